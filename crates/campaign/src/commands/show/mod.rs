//! `show`: what happened in a run, or in one of its cases.

mod agents;
mod receipts;

pub use agents::requests;
pub use receipts::show;
