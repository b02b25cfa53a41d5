//! What is sent to models, and what their replies mean.
//!
//! The record has each request only as a hash, so all that shapes a request here is part of the evidence format. See
//! [`campaign_evidence::models::REQUEST_BUILDER`].

mod adapter;
mod anthropic;
pub(crate) mod chat;
mod completions;
pub(crate) mod embeddings;
pub(crate) mod ranking;
pub(crate) mod refusals;
mod request;
mod responses;
pub(crate) mod results;
mod schemas;
pub(crate) mod state;
pub(crate) mod toolbox;

pub(crate) use adapter::{Finish, Reply, ToolCall};
pub use chat::{authorization, without_tool_results};
pub use request::ModelRequest;
