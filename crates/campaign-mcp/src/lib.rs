//! Server processes, and the transports that move lines to and from them.
//!
//! A [`Transport`] knows nothing of MCP: what the lines mean is the business of `campaign-course`. [`Connection`] joins
//! the two for a program that only wants to make calls.

mod connection;
mod endings;
#[doc(hidden)]
pub mod http;
mod process;
mod reader;
mod recorder;
mod script;
mod shared;
mod stdio;
mod transport;

pub use connection::{Connection, Exchange, Request};
pub use endings::{Ending, Era, Greeting, SetupError};
pub use process::{Exit, Launch, Process};
pub use recorder::{Recorder, Traffic};
pub use script::{Client, Script};
#[doc(hidden)]
pub use stdio::Stdio;
#[doc(hidden)]
pub use transport::{Arrival, Inbox, News, Transport};
