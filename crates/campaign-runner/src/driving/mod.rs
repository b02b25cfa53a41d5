//! Carries out the orders of a course, and records what happens.

mod drawing;
pub mod driver;
pub mod exec;
pub mod journal;
pub mod local;
pub mod mailbox;
pub mod models;
pub mod scope;
pub mod server_link;
pub mod services;
pub mod stderr;
mod watch;
