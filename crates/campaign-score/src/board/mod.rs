//! What a run has come to so far, and the scope in which its expressions are evaluated.

mod scope;
mod scoreboard;

pub use scoreboard::{OLD_ARITHMETIC, Scoreboard, Slot, describe_ending};
