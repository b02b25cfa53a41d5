//! Reads a run folder, and hands what it finds to the scoreboard.

#![allow(clippy::disallowed_methods)]

mod compat;
mod facts;
mod folder;
mod rounds;
mod steps;

pub use compat::Scorer;
pub use facts::read_facts;
pub use folder::{record_for_scoring, score_stored};
pub use rounds::ScoredRounds;
