//! Check 2: the pointer, the manifest and the summary speak of the same run and status.

use campaign_evidence::{StoredRun, foreign, layout};
use campaign_json::preview;
use serde_json::Value;

use crate::files::{LINE_END_HINT, differs_by_line_ends};
use crate::report::Check;

const SHARED_KEYS: [&str; 4] = ["experiment", "campaign_id", "status", "official_complete"];

/// `manifest` is the parsed form of `manifest_bytes`. Also says whether the run is partial.
pub fn check(
    run: &StoredRun,
    manifest: &Value,
    manifest_bytes: &[u8],
    manifest_sha256: &str,
    pointer: Option<&Value>,
    is_ours: bool,
) -> (Check, bool) {
    let mut problems = Vec::new();
    let summary = run.json(layout::SUMMARY).map_err(|error| problems.extend(is_ours.then(|| error.to_string()))).ok();
    let summary = summary.filter(|_| is_ours || foreign::shares_our_keys(manifest));
    let is_partial = is_ours && summary.as_ref().is_some_and(|summary| summary["partial"] == true);
    if is_ours {
        problems.extend(unknown_key(layout::MANIFEST, manifest, &["files", "previous", "features"]));
        problems.extend(
            pointer.and_then(|pointer| unknown_key(layout::POINTER, pointer, &["manifest", "manifest_sha256"])),
        );
        problems.extend(
            pointer
                .filter(|_| is_partial)
                .map(|_| "latest.json names a partial run, which is never the latest".to_owned()),
        );
    }
    let mut compared = vec![layout::MANIFEST];
    for (name, other) in [(layout::SUMMARY, summary.as_ref()), (layout::POINTER, pointer)] {
        let Some(other) = other else { continue };
        compared.push(name);
        if !is_ours && name == layout::POINTER && !foreign::shares_our_keys(other) {
            continue;
        }
        for key in SHARED_KEYS.into_iter().chain(is_ours.then_some("format_version")) {
            match (manifest.get(key), other.get(key)) {
                (Some(ours), Some(theirs)) if ours == theirs => {}
                (Some(ours), Some(theirs)) => problems.push(format!(
                    "{key} is {} in {name}, and {} in manifest.json",
                    preview(theirs),
                    preview(ours)
                )),
                _ if is_ours => problems.push(format!("{key} is missing from {name} or manifest.json")),
                _ => {}
            }
        }
    }
    if let Some(pointer) = pointer {
        let claimed = pointer["manifest_sha256"].as_str().unwrap_or_default();
        if claimed != manifest_sha256 {
            let hint = if differs_by_line_ends(manifest_bytes, claimed) {
                format!("; manifest.json{LINE_END_HINT}")
            } else {
                String::new()
            };
            problems.push(format!("manifest_sha256 in latest.json is not the hash of manifest.json{hint}"));
        }
        let ending = format!("/{}/{}", pointer["campaign_id"].as_str().unwrap_or_default(), layout::MANIFEST);
        if is_ours && !pointer["manifest"].as_str().is_some_and(|path| path.ends_with(&ending)) {
            problems.push("manifest in latest.json is not the path of this run's manifest".into());
        }
    }
    if compared.len() == 1 && problems.is_empty() {
        return (Check::not_checked("there is no summary or pointer to compare"), is_partial);
    }
    let note = if pointer.is_none() { "; no latest.json that was given names this run" } else { "" };
    (Check::of(problems, format!("{} agree{note}", compared.join(", "))), is_partial)
}

/// Nothing else in the run would vouch for such a key. `own` are those besides the shared ones.
fn unknown_key(file: &str, json: &Value, own: &[&str]) -> Option<String> {
    let is_known = |key: &str| SHARED_KEYS.contains(&key) || own.contains(&key) || key == "format_version";
    let key = json.as_object()?.keys().find(|key| !is_known(key))?;
    Some(format!("{file} has the key {}, which campaign does not write", preview(&key.as_str().into())))
}
