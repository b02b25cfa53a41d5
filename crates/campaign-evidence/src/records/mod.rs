//! What the files of a run hold.

pub mod encodings;
mod event_redaction;
pub mod events;
pub mod features;
pub mod figures;
pub mod full_receipt;
pub mod http;
pub mod inputs;
pub mod lints;
pub mod manifest;
pub mod models;
pub mod receipt;
pub mod rounds;
pub mod rules;
pub mod run_json;
pub mod summary;
pub mod take;
