//! The verdict of a whole run: measures, gates, and the summary.

mod arm_rows;
mod compare;
mod facts;
mod gates;
mod rows;
mod run_gates;
mod summary;
mod tasks;

pub use compare::{Comparison, Round, why_absent};
pub use facts::Facts;
pub use run_gates::{RunFaults, draw_verdict};
pub use tasks::TaskSummary;
