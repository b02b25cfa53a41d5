//! Agents, against stand-in models that these tests start.

mod apis;
mod composing;
mod conversations;
mod faults;
mod proof;
pub mod provider;
pub mod reading;
mod writing;
