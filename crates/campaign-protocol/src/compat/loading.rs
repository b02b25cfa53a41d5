//! The loaders for other programs. They also fill in the copies that [`Protocol`] keeps for those.

use std::path::Path;

use campaign_evidence::StoredRun;

use crate::diagnostics::Refusal;
use crate::load::{self, Loaded};
use crate::model::Protocol;

fn with_copies(loaded: Loaded) -> Loaded {
    Loaded { protocol: loaded.protocol.with_released_copies(), ..loaded }
}

/// Loads a protocol that someone wrote.
pub fn load_file(path: &Path) -> Result<Loaded, Refusal> {
    load::file(path).map(with_copies)
}

/// As [`load_file`], for a protocol that a stored run is scored by. It may do without a server.
pub fn load_for_scoring(path: &Path) -> Result<Loaded, Refusal> {
    load::for_scoring(path).map(with_copies)
}

/// Loads a protocol that a program made. Messages call it `file`, and its paths start at `dir`.
pub fn load_text(file: &str, text: &str, dir: &Path) -> Result<Loaded, Refusal> {
    load::text(file, text, dir).map(with_copies)
}

/// Loads the protocol of a run, and reads nothing outside the run.
pub fn load_stored(run: &StoredRun) -> Result<Protocol, Refusal> {
    load::stored(run).map(Protocol::with_released_copies)
}
