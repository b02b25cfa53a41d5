//! Walks the syntax tree once, and goes on after each mistake so that all are reported together.

mod cases;
mod credentials;
mod expressions;
mod nodes;
mod sections;
mod syntax;

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use campaign_evidence::{StoredRun, layout};
use campaign_expr::Compiler;
use campaign_redact::Finder;
use campaign_wire::Decode;

use crate::diagnostics::{Diagnostic, Refusal};
use crate::model::{CaseId, CaseOptions, Protocol};

/// A protocol with what is needed to run it.
pub struct Loaded {
    pub protocol: Protocol,
    /// Where its relative paths start.
    pub dir: PathBuf,
    /// The same protocol as plain JSON, for `protocol.json`.
    pub json: String,
}

#[derive(Clone, Copy)]
enum Origin<'a> {
    Folder(&'a Path),
    Run(&'a StoredRun),
}

struct Loader<'a> {
    text: &'a str,
    line_starts: Vec<usize>,
    origin: Origin<'a>,
    protocol: Protocol,
    diagnostics: Vec<Diagnostic>,
    compiler: Compiler,
    default_decode: Decode,
    no_options: Arc<CaseOptions>,
    /// Background cases that have not been awaited, by the name that `await` takes.
    running: HashMap<String, Range<CaseId>>,
    /// Names of cases that were not known where they were used. Only the end tells a typo from a later case.
    unresolved: Vec<(String, Range<usize>)>,
    /// Literals that stand where a secret belongs.
    typed_secrets: Vec<String>,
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
    let file = run.path().join(layout::PROTOCOL).display().to_string();
    let bytes = run.read(layout::PROTOCOL).map_err(|error| Refusal::unreadable(&file, error))?;
    let text = campaign_json::decode_text(bytes).map_err(|error| Refusal::unreadable(&file, error))?;
    load(&file, &text, Origin::Run(run)).map(|(protocol, _)| protocol)
}

fn load(file: &str, text: &str, origin: Origin<'_>) -> Result<(Protocol, String), Refusal> {
    let mut loader = Loader {
        text,
        line_starts: std::iter::once(0).chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect(),
        origin,
        protocol: Protocol::default(),
        diagnostics: Vec::new(),
        compiler: Compiler::default(),
        default_decode: Decode::Auto,
        no_options: Arc::default(),
        running: HashMap::new(),
        unresolved: Vec::new(),
        typed_secrets: Vec::new(),
    };
    let mut json = String::new();
    if let Some(root) = loader.parse() {
        if matches!(origin, Origin::Folder(_)) {
            json = syntax::to_plain_json(&root);
        }
        loader.read_protocol(&root);
    }
    if loader.diagnostics.is_empty() && matches!(origin, Origin::Run(_)) {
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

impl Loader<'_> {
    fn error(&mut self, span: Range<usize>, message: impl Into<String>, help: impl Into<String>) {
        // Suggestions are costly, and nobody reads this many.
        if self.diagnostics.len() < 10_000 {
            self.diagnostics.push(Diagnostic { span, message: message.into(), help: help.into() });
        }
    }

    fn line(&self, offset: usize) -> usize {
        self.line_starts.partition_point(|start| *start <= offset)
    }
}
