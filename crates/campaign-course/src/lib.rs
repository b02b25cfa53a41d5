//! The core of a run. It has no clock and touches nothing: what was observed goes in, and orders come out.
//!
//! The runner feeds a [`Course`] what happens, and carries out its orders. `verify` and `seal` feed it the stored
//! record through [`replay`]. So there is one account of how a receipt follows from the wire.
//!
//! This crate is shared by the other crates of `campaign`, and is not meant for other programs. Any version may change
//! it.

#![doc(hidden)]

mod approvals;
mod calls;
mod context;
mod contradiction;
mod lints;
pub mod models;
mod node_id;
mod nodes;
mod order;
mod place;
mod receipt;
pub mod recording;
mod run;
mod secrets;
mod servers;
pub mod session;
mod templates;
#[cfg(test)]
mod tests;
mod timers;
mod tree;

pub use contradiction::Contradiction;
pub use lints::of_call::tool_of;
pub use lints::spec::NO_SUCH_THING;
pub use order::{ApprovalNeeded, Drawing, Order};
pub use run::course::{Course, UnredactedInputs};
pub use run::derived::{Derived, catalog_paths};
pub use run::replay::{Replayed, model_exchanges, replay};
pub use run::run_json;
pub use secrets::WithSecrets;
pub use servers::handshake;
pub use servers::listing;
pub use servers::opening::UnredactedServer;
pub use servers::revisions::CACHEABLE;
pub use servers::startup::{ALL_LISTS, List};
pub use servers::tools::Tools;
pub use templates::render;
pub use templates::setup;
