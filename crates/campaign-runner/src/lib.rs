//! Drives the cases of a protocol and seals the run. It prints nothing: a [`Listener`] hears what happens.

mod approvals;
mod attempt;
mod driver;
mod exec;
mod finish;
mod host;
mod journal;
mod live;
mod plan;
mod provenance;
mod run;
mod schemas;
mod scope;
mod server;
mod server_plan;
mod workspace;

use std::path::PathBuf;
use std::sync::Arc;

use campaign_evidence::{SigningKey, Summary};
pub use finish::seal_killed;
pub use host::{ApprovalRequest, Decision, Event, Host, Interrupt, Listener, Operator};
pub use live::{catalog_of, catalog_of_command, check_against_catalog};
pub use plan::validate;
pub use run::run;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Nothing was started or written.
    #[error("{0}")]
    Usage(String),
    #[error("{0}")]
    Unable(String),
    #[error(transparent)]
    Evidence(#[from] campaign_evidence::Error),
}

#[derive(Clone, Default)]
pub struct Options {
    pub out: PathBuf,
    pub campaign_id: Option<String>,
    /// `--set`. Names that the protocol lacks are ignored here, since they may be another protocol's.
    pub set: Vec<(String, String)>,
    pub only: Vec<String>,
    pub approve: Vec<String>,
    pub sign: Option<Arc<SigningKey>>,
}

/// A sealed run.
pub struct Sealed {
    pub folder: PathBuf,
    pub summary: Summary,
    pub manifest_sha256: String,
    pub server_came_up: bool,
    pub quarantine: Option<PathBuf>,
    warnings_heard: usize,
}

impl Sealed {
    /// The warnings that came too late to be events.
    pub fn late_warnings(&self) -> &[String] {
        self.summary.warnings.get(self.warnings_heard..).unwrap_or_default()
    }
}
