//! Writing and keeping a suite.

mod authoring;
mod checking;
mod client_configs;
mod edit_loop;
mod golden;
mod quoting;
mod suite_commands;
mod suites;
mod tables;
