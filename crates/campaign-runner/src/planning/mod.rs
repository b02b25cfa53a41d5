//! Everything that is worked out before a run starts.

pub mod copies;
pub mod git;
pub mod models;
pub mod plan;
pub mod preflight;
pub mod provenance;
pub mod replies;
pub mod secrets;
pub mod server_plan;
