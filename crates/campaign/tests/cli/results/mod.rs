//! Verdicts, and the ways to read them.

mod diffing;
mod idle_checks;
pub mod reports;
mod soundness;
mod steps;
mod verdicts;
