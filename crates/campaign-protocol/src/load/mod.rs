//! Walks the syntax tree once, and goes on after each mistake so that all are reported together.

mod answers;
mod cases;
mod credentials;
mod expressions;
mod loader;
mod names;
mod nodes;
mod sections;
mod server;
mod syntax;
mod tree;

use std::path::{Path, PathBuf};

use campaign_evidence::{StoredRun, layout};
use campaign_redact::Finder;

use self::loader::{Loader, Origin};
use crate::diagnostics::Refusal;
use crate::model::Protocol;

/// A protocol with what is needed to run it.
pub struct Loaded {
    pub protocol: Protocol,
    /// Where its relative paths start.
    pub dir: PathBuf,
    /// The same protocol as plain JSON, for `protocol.json`.
    pub json: String,
}

/// Loads a protocol that someone wrote.
pub fn load_file(path: &Path) -> Result<Loaded, Refusal> {
    let file = path.display().to_string();
    let text = campaign_json::read_text(path).map_err(|error| Refusal::unreadable(&file, error))?;
    let dir = campaign_evidence::folder_of(path).canonicalize().map_err(|error| Refusal::unreadable(&file, error))?;
    let (protocol, json) = load(&file, &text, Origin::Folder(&dir))?;
    Ok(Loaded { protocol, dir, json })
}

/// Loads the protocol of a run, and reads nothing outside the run.
pub fn load_stored(run: &StoredRun) -> Result<Protocol, Refusal> {
    load_from_run(run, Origin::Run(run))
}

/// As [`load_stored`], but by the rules and the checks that a new run would get.
#[doc(hidden)]
pub fn load_stored_as_of_today(run: &StoredRun) -> Result<Protocol, Refusal> {
    load_from_run(run, Origin::RunAsOfToday(run))
}

fn load_from_run(run: &StoredRun, origin: Origin<'_>) -> Result<Protocol, Refusal> {
    let file = run.path().join(layout::PROTOCOL).display().to_string();
    let bytes = run.read(layout::PROTOCOL).map_err(|error| Refusal::unreadable(&file, error))?;
    let text = campaign_json::decode_text(bytes).map_err(|error| Refusal::unreadable(&file, error))?;
    load(&file, &text, origin).map(|(protocol, _)| protocol)
}

fn load(file: &str, text: &str, origin: Origin<'_>) -> Result<(Protocol, String), Refusal> {
    let mut loader = Loader::new(text, origin);
    let mut json = String::new();
    if let Some(root) = loader.parse() {
        if matches!(origin, Origin::Folder(_)) {
            json = tree::to_plain_json(&root);
        }
        loader.read_protocol(&root);
    }
    if loader.diagnostics.is_empty() && !matches!(origin, Origin::Folder(_)) {
        return Ok((loader.protocol, json));
    }
    // A stored protocol is not searched for credentials: rules that came later must not keep it from opening.
    let finder = Finder::new(loader.secrets_to_refuse());
    loader.refuse_credentials(&finder);
    if loader.diagnostics.is_empty() {
        Ok((loader.protocol, json))
    } else {
        Err(Refusal::new(file, text, loader.diagnostics, &finder))
    }
}
