//! Cases, and the servers that they go to.

mod cases;
mod conversation;
mod failures;
mod faults;
mod flows;
mod http;
mod ladder;
mod limits;
mod rows;
mod servers;
mod services;
mod several_servers;
mod signals;
