//! Carries out a protocol and seals the run. It prints nothing: a [`Listener`] hears what happens.
//!
//! ```no_run
//! # fn example(host: &campaign_runner::Host) -> Result<(), Box<dyn std::error::Error>> {
//! let loaded = campaign_protocol::load_file("protocol.json".as_ref())?;
//! let options = campaign_runner::Options { out: "validation".into(), ..Default::default() };
//! let sealed = campaign_runner::run_protocol(&loaded, &options, host)?;
//! println!("{} is {}", sealed.folder.display(), sealed.summary.status);
//! # Ok(())
//! # }
//! ```

mod copies;
mod driver;
mod entry;
mod error;
mod exec;
mod git;
mod golden;
mod host;
mod inputs;
mod journal;
mod line;
mod live;
mod local;
mod mailbox;
mod options;
mod plan;
mod preflight;
mod provenance;
mod recording;
mod recover;
mod rounds;
mod run;
mod scope;
mod sealer;
mod server_plan;
mod stderr;
mod sweep_watch;
mod workspace;

pub use entry::{run, run_experiment, run_protocol, seal_killed, validate};
pub use error::Error;
pub use golden::GoldenUpdate;
pub use host::{ApprovalRequest, Decision, Event, Host, Interrupt, Listener, Operator, Progress};
pub use live::{LiveCatalog, catalog_of, catalog_of_command, catalog_of_command_in, live_catalog, live_catalog_of};
pub use options::{Options, RoundOptions};
pub use preflight::{check_against_catalog, check_against_live_catalog};
pub use recording::{Recorded, record};
pub use sealer::Sealed;
