//! What a stranger can learn from a run, and what must not be in it.

mod auditing;
mod chain;
mod copies;
mod credentials;
pub mod forged_records;
pub mod forging;
mod other_tools;
mod reference;
mod rounds;
mod secrets;
mod strictness;
mod zips;
