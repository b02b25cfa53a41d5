//! Runs a tree on JSON values, within a budget.

pub mod budget;
pub mod convert;
pub mod evaluate;
pub mod hoist;
pub mod shortcut;
pub mod table;
pub mod variables;
