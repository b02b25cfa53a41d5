//! One MCP server process and its connection.
//!
//! rmcp numbers the requests and matches replies to them. It runs over a transport of our own, which records each line
//! before it is parsed and hands replies on as raw JSON, because rmcp's typed results drop what they do not know.

mod connection;
mod handshake;
mod link;
mod process;
mod reader;
mod script;
mod transport;

pub use connection::{Connection, Ending, Exchange, Request};
pub use handshake::{Era, Greeting, SetupError};
pub use process::{Exit, Launch, Process};
pub use script::{Client, Script};

/// How much a line matters, which decides whether a flood of its kind may be dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Traffic {
    /// Our requests, their replies, and scripted answers.
    Essential,
    /// Requests from the server that nobody scripted, and our answers.
    Unscripted,
    /// Notifications and noise.
    Chatter,
}

/// Hears everything that passes between the runner and a server. `process` is the number given to [`Connection::spawn`].
pub trait Recorder: Send + Sync {
    fn sent(&self, process: u64, line: &[u8], traffic: Traffic);
    fn received(&self, process: u64, line: &[u8], traffic: Traffic);
    fn stderr(&self, bytes: &[u8]);
    fn warn(&self, warning: String);
}
