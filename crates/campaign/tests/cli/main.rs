//! These tests run the real program in a temporary folder. Those that need more than Rust are ignored, and `.ci/run`
//! runs them.

#![allow(clippy::unwrap_used)]

mod agents;
mod audits;
mod experiments;
mod hosted;
mod probing;
mod project;
mod properties;
mod real;
mod results;
mod running;
mod sessions;
mod support;
mod writing;
