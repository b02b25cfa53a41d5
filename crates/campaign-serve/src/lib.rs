//! An MCP server that answers from a run, on stdio or over HTTP.
//!
//! The record is read into a script that belongs to no revision. [`Playback`] then says it in that of each client.

mod housekeeping;
mod http;
mod lookup;
mod messages;
mod playback;
mod reading;
mod revisions;
mod script;
mod stdio;

pub use http::serve_http;
pub use playback::Playback;
pub use stdio::serve_stdio;
