//! The cases that have begun and not ended.

mod attempt;
mod flow;
mod prepare;

pub use flow::Cases;
