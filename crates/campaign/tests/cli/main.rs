//! These tests run the real program in a temporary folder. Those that need more than Rust are ignored, and `.ci/run`
//! runs them.

#![allow(clippy::unwrap_used)]

mod arms;
mod auditing;
mod authoring;
mod book;
mod cases;
mod chain;
mod checking;
mod client_configs;
mod conversation;
mod copies;
mod credentials;
mod diffing;
mod failures;
mod faults;
mod forging;
mod golden;
mod http;
mod inputs;
mod ladder;
mod limits;
mod manual;
mod measures;
mod other_tools;
mod outside_tools;
mod random;
mod random_sessions;
mod real_clients;
mod real_http;
mod real_servers;
mod recording;
mod reference;
mod reports;
mod resuming;
mod servers;
mod serving;
mod several_servers;
mod signals;
mod soundness;
mod structure;
mod suite_commands;
mod suites;
mod support;
mod tables;
mod trials;
mod verdicts;
mod zips;
