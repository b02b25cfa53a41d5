//! Finds the files that a protocol extends.

use std::path::{Path, PathBuf};

use campaign_evidence::folder_of;
use campaign_redact::{Finder, Secrets};
use jsonc_parser::ast::Value as Node;

use super::loader::{Loader, Origin};
use super::nodes::Field;
use crate::diagnostics::Refusal;
use crate::settings;

const MAX_FILES: usize = 64;

/// One file of a protocol.
pub struct Source {
    pub path: PathBuf,
    /// Its folder, from that of the protocol that is being loaded.
    pub folder: PathBuf,
    pub text: String,
    pub has_extends: bool,
    identity: PathBuf,
}

/// The protocol's files in the order in which they are merged, which ends with its own. Each is there once.
pub fn gather(path: &Path, text: String) -> Result<Vec<Source>, Refusal> {
    let own = Source {
        path: path.to_owned(),
        folder: PathBuf::new(),
        text,
        has_extends: false,
        identity: path.canonicalize().unwrap_or_default(),
    };
    if !own.text.contains("extends") {
        return Ok(vec![own]);
    }
    let mut gathered = Vec::new();
    add_with_bases(own, &mut Vec::new(), &mut gathered)?;
    Ok(gathered)
}

/// `chain` holds the files that extend `source`.
fn add_with_bases(source: Source, chain: &mut Vec<PathBuf>, gathered: &mut Vec<Source>) -> Result<(), Refusal> {
    let mut loader = Loader::new(&source.text, Origin::Folder(folder_of(&source.path)));
    let root = loader.parse();
    chain.push(source.identity.clone());
    for field in root.iter().flat_map(|root| named_bases(root, &mut loader)).collect::<Vec<_>>() {
        let Some(name) = loader.setting(Some(field), settings::name) else { continue };
        let path = source.path.with_file_name("").join(&name);
        let identity = path.canonicalize().unwrap_or_else(|_| path.clone());
        if chain.contains(&identity) {
            loader.error(
                field.span(),
                format!("extending {name} makes a cycle"),
                "move what the files share to one that extends neither",
            );
        } else if chain.len() + gathered.len() >= MAX_FILES {
            loader.error(
                field.span(),
                format!("a protocol is made of more files than the limit of {MAX_FILES}"),
                "merge some",
            );
        } else if gathered.iter().all(|earlier| earlier.identity != identity) {
            let folder = source.folder.join(&name).with_file_name("");
            match campaign_json::read_text(&path) {
                Ok(text) => {
                    add_with_bases(Source { path, folder, text, has_extends: false, identity }, chain, gathered)?
                }
                Err(why) => loader.error(
                    field.span(),
                    format!("cannot read {name}: {why}"),
                    "the path starts at this file's folder",
                ),
            }
        }
    }
    chain.pop();
    if !loader.diagnostics.is_empty() {
        let finder = Finder::new(Secrets::from_environment());
        return Err(Refusal::new(&source.path.display().to_string(), &source.text, loader.diagnostics, &finder));
    }
    let has_extends = root.as_ref().and_then(|root| root.as_object()?.get("extends")).is_some();
    drop((root, loader));
    gathered.push(Source { has_extends, ..source });
    Ok(())
}

fn named_bases<'n>(root: &'n Node<'n>, loader: &mut Loader<'_>) -> Vec<Field<'n>> {
    match loader.map(Some(Field { key: "the protocol", node: root })).get("extends") {
        Some(list) if list.node.as_array().is_some() => loader.list(Some(list)).collect(),
        one => Vec::from_iter(one),
    }
}
