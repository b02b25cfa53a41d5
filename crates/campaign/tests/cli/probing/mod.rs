//! Bugs that nobody wrote a case for.

mod generated;
mod lints;
pub mod probe;
