//! Checks values against the JSON Schemas in a catalog: drafts 4 to 2020-12, with `format` as a note only.
//!
//! A general library does not do for this. Both the schema and the value come from the server, so the work needs a
//! budget, and one that gives the same answer in every replay. And a redacted value must not count as a wrong one.

mod findings;
mod patterns;
mod references;
mod scalars;
#[cfg(test)]
mod tests;
mod walk;

pub use findings::{Unusable, Violation};
pub use patterns::Patterns;
pub use walk::validate;
