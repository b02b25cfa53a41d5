//! Servers as they are hosted: behind gateways and OAuth, and with tasks.

mod gateways;
mod logins;
mod site;
mod tasks;
