//! Verdicts, and the ways to read them.

mod diffing;
pub mod reports;
mod soundness;
mod steps;
mod verdicts;
