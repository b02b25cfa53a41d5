//! Reads a manifest of very many files in little memory. As JSON values its entries would take five times their text.

use std::collections::HashSet;

use campaign_evidence::foreign::Claims;
use campaign_evidence::{FORMAT_VERSION, layout};
use campaign_json::{Limits, parse_unique_but_for};
use campaign_os::Kind;
use serde_json::Value;

use crate::listing::{Listed, Listing, listed};

/// A manifest whose `files` are all plain: the others are read whole.
pub struct LeanManifest {
    /// With an empty `files`.
    pub rest: Value,
    pub listing: Listing,
}

impl LeanManifest {
    pub fn read(bytes: &[u8]) -> Option<LeanManifest> {
        let mut files = Some(Vec::new());
        let mut take = |entry: Value| match (&mut files, plain(&entry)) {
            (Some(files), Some(file)) => files.push(file),
            _ => files = None,
        };
        let rest = parse_unique_but_for(str::from_utf8(bytes).ok()?, Limits::STORED, "files", &mut take).ok()?;
        let is_known = rest["format_version"].as_u64().is_none_or(|version| version <= FORMAT_VERSION);
        let files = files.filter(|files| is_known && !files.is_empty())?;
        Some(LeanManifest { rest, listing: Listing { files, is_complete: true, inputs: 0 } })
    }
}

/// Whether another tool's manifest means no more than `listing` says: it names no file elsewhere, and none is to be
/// looked for under another path.
pub fn is_all_there_is(listing: &Listing, rest: &Value, present: &[(String, Kind)]) -> bool {
    let others = Claims::read(rest, &[], "");
    let present: HashSet<&str> = present.iter().map(|(path, _)| path.as_str()).collect();
    others.files.len() + others.inputs.len() + others.malformed.len() == 0
        && listing.files.iter().all(|file| present.contains(file.path.as_str()))
}

/// An entry as `campaign` writes it.
fn plain(entry: &Value) -> Option<Listed> {
    let has_only_known_keys =
        entry.as_object()?.keys().all(|key| ["path", "bytes", "sha256", "kind"].contains(&key.as_str()));
    let is_normal = |file: &Listed| {
        file.is_link != Some(false) && layout::normalize(&file.path).is_some_and(|path| path == file.path)
    };
    listed(entry).filter(|file| has_only_known_keys && is_normal(file))
}
