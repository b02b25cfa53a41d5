use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use campaign_evidence::SigningKey;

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

/// What only a protocol with `arms`, `rounds` or `models` takes.
#[derive(Clone)]
#[non_exhaustive]
pub struct RoundOptions {
    /// How many rounds run at once.
    pub jobs: NonZeroUsize,
    /// An earlier run, whose finished rounds are taken over.
    pub resume: Option<PathBuf>,
    /// An earlier run, whose replies stand in for the models.
    pub replay_models: Option<PathBuf>,
    /// Whether such a replay goes on where only tool results differ.
    pub replay_loosely: bool,
}

impl Default for RoundOptions {
    fn default() -> RoundOptions {
        RoundOptions { jobs: NonZeroUsize::MIN, resume: None, replay_models: None, replay_loosely: false }
    }
}
