//! The core of a run. It has no clock and touches nothing: what was observed goes in, and orders come out.
//!
//! The runner feeds a [`Course`] what happens, and carries out its orders. `verify` and `seal` feed it the stored
//! record through [`replay`]. So there is one account of how a receipt follows from the wire.
//!
//! This crate is shared by the other crates of `campaign`, and is not meant for other programs. Any version may change
//! it.

#![doc(hidden)]

pub mod account;
mod approvals;
mod arguments;
mod call_id;
mod cases;
mod context;
mod contradiction;
mod course;
mod derived;
pub mod handshake;
pub mod listing;
mod order;
mod receipt;
pub mod recording;
pub mod render;
mod replay;
mod revisions;
pub mod schema;
mod secrets;
mod server;
mod servers;
pub mod session;
pub mod setup;
mod startup;
mod timers;
mod tools;

pub use call_id::{CallId, Turn};
pub use contradiction::Contradiction;
pub use course::{Course, Private};
pub use derived::{Derived, catalog_paths};
pub use order::{Consultation, Order};
pub use replay::{Replayed, replay};
pub use revisions::CACHEABLE;
pub use secrets::WithSecrets;
pub use servers::PrivateServer;
pub use startup::{ALL_LISTS, List};
pub use tools::Tools;
