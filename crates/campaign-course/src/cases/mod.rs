//! The cases that have begun and not ended.

mod attempt;
mod flow;
mod prepare;
mod repetition;

pub use flow::Cases;
