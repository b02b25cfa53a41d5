//! The rules by which a case or a step is met.

mod attempt;
mod clause;
mod flow;
mod golden;
mod known_failure;
mod own_gate;
mod rows;
mod subject;

pub use clause::{Judged, conclude, why_unmet};
pub use flow::{FlowTally, StepResult};
pub use rows::{MAX_ROWS, rows_in};
pub use subject::Subject;
