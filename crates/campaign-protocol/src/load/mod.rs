//! Walks the syntax tree once, and goes on after each mistake so that all are reported together.

mod agents;
mod answers;
mod bases;
mod calls;
mod cases;
mod credentials;
mod experiment;
mod expressions;
mod flows;
mod golden;
mod idle;
mod loader;
mod merge;
mod names;
mod nodes;
mod probing;
mod rows;
mod sections;
mod server;
mod services;
mod syntax;
mod tree;
mod variables;

use std::path::{Path, PathBuf};

use campaign_evidence::{StoredRun, layout};
use campaign_redact::Finder;
use jsonc_parser::ast::Value as Node;

use self::bases::Source;
use self::loader::{Loader, Origin};
use self::merge::Merged;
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
pub fn file(path: &Path) -> Result<Loaded, Refusal> {
    load_path(path, true)
}

/// As [`file`], for a protocol that a stored run is scored by. It may do without a server.
pub fn for_scoring(path: &Path) -> Result<Loaded, Refusal> {
    load_path(path, false)
}

fn load_path(path: &Path, needs_server: bool) -> Result<Loaded, Refusal> {
    let file = path.display().to_string();
    let text = campaign_json::read_text(path).map_err(|error| Refusal::unreadable(&file, error))?;
    let dir = campaign_evidence::folder_of(path).canonicalize().map_err(|error| Refusal::unreadable(&file, error))?;
    let sources = bases::gather(path, text)?;
    let (protocol, json) = match sources.as_slice() {
        [own] if !own.has_extends => {
            let mut loader = Loader { needs_server, ..Loader::new(&own.text, Origin::Folder(&dir)) };
            let root = loader.parse();
            read(&file, loader, root)?
        }
        _ => load_merged(&sources, &dir, needs_server)?,
    };
    Ok(Loaded { protocol, dir, json })
}

/// Loads a protocol that a program made. Messages call it `file`, and its paths start at `dir`.
pub fn text(file: &str, text: &str, dir: &Path) -> Result<Loaded, Refusal> {
    let (protocol, json) = load(file, text, Origin::Folder(dir))?;
    Ok(Loaded { protocol, dir: dir.to_owned(), json })
}

/// The protocol `json` as it must be written elsewhere. `folder` is the way from there to its own folder.
pub fn moved(json: &str, folder: &Path) -> Option<serde_json::Value> {
    let tree = Loader::new(json, Origin::Folder(folder)).parse()?;
    merge::merge([(tree, folder)].into_iter()).root.as_ref().map(tree::to_value)
}

/// The files that the protocol at `path` extends, directly or not. None if that cannot be told.
pub fn bases_of(path: &Path) -> Vec<PathBuf> {
    let mut sources =
        campaign_json::read_text(path).ok().and_then(|text| bases::gather(path, text).ok()).unwrap_or_default();
    sources.pop();
    sources.into_iter().map(|source| source.path).collect()
}

/// As [`stored`], with `text` in the place of the run's own protocol.
#[doc(hidden)]
pub fn load_stored_as(run: &StoredRun, text: &str) -> Result<Protocol, Refusal> {
    load(layout::PROTOCOL, text, Origin::Run(run)).map(|(protocol, _)| protocol)
}

/// Loads the protocol of a run, and reads nothing outside the run.
pub fn stored(run: &StoredRun) -> Result<Protocol, Refusal> {
    load_from_run(run, Origin::Run(run))
}

/// As [`stored`], but by the rules and the checks that a new run would get.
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
    let root = loader.parse();
    read(file, loader, root)
}

/// Reads the files as the items of one list, the protocol's own first, so that every node has a place in one text.
fn load_merged(sources: &[Source], dir: &Path, needs_server: bool) -> Result<(Protocol, String), Refusal> {
    let mut text = "[".to_owned();
    let mut files = Vec::new();
    for source in sources.iter().rev() {
        files.push((source.path.display().to_string(), text.len()));
        text += &source.text;
        text += "\n,\n";
    }
    text += "]";
    let mut loader = Loader { needs_server, ..Loader::new(&text, Origin::Folder(dir)) };
    let trees = if let Some(Node::Array(list)) = loader.parse() { list.elements } else { Vec::new() };
    let named_at = trees.first().and_then(|own| own.as_object()?.get("extends")).map(|extends| extends.range.start);
    loader.bases = files.get(1).map(|(_, start)| *start).zip(named_at);
    let folders = sources.iter().map(|source| source.folder.as_path());
    let Merged { root, dropped_approvals } = merge::merge(trees.into_iter().rev().zip(folders));
    for (at, tool) in dropped_approvals {
        let warning =
            format!("`approvals` replaces those of a base, so {tool} now needs none; list it again if it should");
        loader.protocol.warnings.push((loader.line(at), warning));
    }
    read("", loader, root).map_err(|refusal| refusal.of_files(files))
}

fn read(file: &str, mut loader: Loader<'_>, root: Option<Node<'_>>) -> Result<(Protocol, String), Refusal> {
    let text = loader.text;
    let origin = loader.origin;
    let mut json = String::new();
    if let Some(root) = root {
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
