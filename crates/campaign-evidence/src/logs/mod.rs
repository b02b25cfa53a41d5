//! The files that grow line by line.

pub mod event_log;
pub mod round_log;
pub mod rows;
pub mod stderr_log;
pub mod transcript;
pub mod trial_reader;
pub mod trial_writer;
