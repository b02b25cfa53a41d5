//! The verdict of a whole run: measures, gates, and the summary.

mod agents;
mod compare;
mod facts;
mod gates;
mod rows;
mod run_gates;
mod summary;

pub use agents::AgentFigures;
pub use compare::{Comparison, Round, why_absent};
pub use facts::Facts;
pub use run_gates::{RunFaults, draw_verdict};
