//! A whole run: its phases, what follows from it, and its replay.

pub mod course;
pub mod derived;
pub mod replay;
pub mod run_json;
