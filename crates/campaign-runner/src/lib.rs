//! Carries out a protocol and seals the run. It prints nothing: a [`Listener`] hears what happens.
//!
//! ```
//! use campaign_evidence::Status;
//! use campaign_runner::{Host, Options, run_protocol};
//!
//! let out = tempfile::tempdir()?;
//! let loaded = campaign_protocol::load_file("examples/hello/protocol.json".as_ref())?;
//! let options = Options { out: out.path().into(), ..Options::default() };
//! let sealed = run_protocol(&loaded, &options, &Host::unattended())?;
//!
//! assert_eq!(sealed.summary.status, Status::Passed);
//! assert!(sealed.folder.join("receipts/01_greet.json").exists());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A flow has one receipt, with those of its steps inside:
//!
//! ```
//! use campaign_evidence::StoredRun;
//! use campaign_runner::{Host, Options, run_protocol};
//!
//! let out = tempfile::tempdir()?;
//! let loaded = campaign_protocol::load_file("examples/hello/flow.json".as_ref())?;
//! let sealed = run_protocol(&loaded, &Options { out: out.path().into(), ..Options::default() }, &Host::unattended())?;
//!
//! let receipt = StoredRun::folder(&sealed.folder)?.json("receipts/01_twice.json")?;
//! assert_eq!(receipt["steps"]["again"]["met"], true);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! An agent is a case like any other. This one's model is a stand-in on loopback, which always says the same:
//!
//! ```
//! use campaign_evidence::{Status, StoredRun};
//! use campaign_runner::{Host, Options, run_protocol};
//!
//! # use std::io::{Read, Write};
//! # let listener = std::net::TcpListener::bind("127.0.0.1:0")?;
//! # let url = format!("http://{}/v1", listener.local_addr()?);
//! # std::thread::spawn(move || {
//! #     let (mut stream, _) = listener.accept()?;
//! #     stream.read_exact(&mut [0])?;
//! #     let body = r#"{"choices": [{"message": {"role": "assistant", "content": "42"}, "finish_reason": "stop"}]}"#;
//! #     write!(stream, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len())?;
//! #     std::io::copy(&mut stream, &mut std::io::sink())
//! # });
//! let out = tempfile::tempdir()?;
//! let loaded = campaign_protocol::load_file("examples/hello/agent.json".as_ref())?;
//! let options = Options { out: out.path().into(), set: vec![("url".into(), url)], ..Options::default() };
//! let sealed = run_protocol(&loaded, &options, &Host::unattended())?;
//!
//! assert_eq!(sealed.summary.status, Status::Passed);
//! assert_eq!(StoredRun::folder(&sealed.folder)?.json("receipts/01_sum.json")?["turns"], 1);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod driving;
mod entry;
mod error;
mod golden;
mod host;
mod inputs;
mod live;
mod login;
mod options;
mod planning;
mod recording;
mod rounds;
mod run;
mod sealing;
mod workspace;

#[doc(hidden)]
pub use campaign_mcp::http::{Person, is_logged_in};
pub use entry::{run, run_experiment, run_protocol, seal_killed, seal_killed_with, validate};
pub use error::Error;
pub use golden::GoldenUpdate;
pub use host::{ApprovalRequest, Decision, Event, Host, Interrupt, Listener, Operator, Progress};
pub use live::{LiveCatalog, catalog_of, catalog_of_command, catalog_of_command_in, live_catalog, live_catalog_of};
#[doc(hidden)]
pub use login::{login, logout};
pub use options::{Options, RoundOptions};
pub use planning::preflight::{check_against_catalog, check_against_live_catalog};
#[doc(hidden)]
pub use recording::Hosted;
pub use recording::{Recorded, record};
pub use sealing::sealer::Sealed;
