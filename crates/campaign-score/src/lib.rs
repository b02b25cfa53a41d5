//! Protocol + evidence = verdict.
//!
//! The rules are in `values`, `board`, `cases` and `run`, which are pure: they are handed receipts and facts, and read no
//! file and no clock. `clippy.toml` holds them to that. `stored` reads a run folder for them.

mod board;
mod cases;
mod run;
mod stored;
mod values;

#[doc(hidden)]
pub use board::{INPUT_SCHEMAS, OLD_ARITHMETIC, Scoreboard, Slot, add_input_schemas, unused_defaults};
#[doc(hidden)]
pub use cases::{FlowTally, StepResult, Subject, rows_in};
#[doc(hidden)]
pub use run::Facts;
#[doc(hidden)]
pub use stored::{ScoredRounds, read_facts};
pub use stored::{Scorer, record_for_scoring, score_stored};
pub use values::CaseStore;
#[doc(hidden)]
pub use values::{Bindings, Series, Standing, Tally, Verdict};
