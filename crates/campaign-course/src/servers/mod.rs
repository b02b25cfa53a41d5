//! Starts a server, learns what it offers, and keeps it running.

pub mod handshake;
pub mod listing;
pub mod opening;
pub mod revisions;
pub mod server;
pub mod startup;
pub mod tools;
