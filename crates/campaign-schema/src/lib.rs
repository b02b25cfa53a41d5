//! The one place that knows what a JSON Schema means: drafts 4 to 2020-12, with `format` as a note only.
//!
//! A general library does not do for this. Both the schema and the value come from the server, so the work needs a
//! budget, and one that gives the same answer in every replay. And a redacted value must not count as a wrong one.
//!
//! This crate is shared by the other crates of `campaign`, and is not meant for other programs. Any version may change
//! it.

#![doc(hidden)]

mod coercion;
mod dialect;
mod document;
mod ecma;
mod findings;
mod patterns;
mod released;
mod scalars;
mod shape;
mod soundness;
#[cfg(test)]
mod tests;
mod walk;

pub use document::{Document, Node};
pub use ecma::skeleton;
pub use findings::{Reading, Unusable, Violation};
pub use patterns::Patterns;
pub use shape::{Arguments, Shape, argument_names};
pub use soundness::check_schema;
pub use walk::{validate, validate_node};
