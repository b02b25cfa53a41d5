//! What counts as a lint. `verify` works each out again, so these rules and their words are part of the evidence format.

pub mod exceptions;
pub mod of_call;
pub mod of_catalog;
pub mod quoting;
pub mod spec;
