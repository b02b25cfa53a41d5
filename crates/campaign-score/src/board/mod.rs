//! What a run has come to so far, and the scope in which its expressions are evaluated.

mod input_schemas;
mod scope;
mod scoreboard;

pub use input_schemas::{INPUT_SCHEMAS, add_input_schemas, unused_defaults};
pub use scoreboard::{OLD_ARITHMETIC, Scoreboard, Slot, describe_ending};
