//! `record` and `serve`.

pub mod recording;
mod serving;
