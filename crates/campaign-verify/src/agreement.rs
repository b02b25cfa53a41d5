//! Check 2: the pointer, the manifest and the summary speak of the same run and status.

use campaign_evidence::{StoredRun, foreign, layout};
use campaign_json::preview;
use serde_json::Value;

use crate::files::{LINE_END_HINT, differs_by_line_ends};
use crate::report::Check;

const SHARED_KEYS: [&str; 4] = ["experiment", "campaign_id", "status", "official_complete"];

/// `manifest` is the parsed form of `manifest_bytes`.
pub fn check(
    run: &StoredRun,
    manifest: &Value,
    manifest_bytes: &[u8],
    manifest_sha256: &str,
    pointer: Option<&Value>,
    is_ours: bool,
) -> Check {
    let mut problems = Vec::new();
    let summary = run.json(layout::SUMMARY).map_err(|error| problems.extend(is_ours.then(|| error.to_string()))).ok();
    let summary = summary.filter(|_| is_ours || foreign::shares_our_keys(manifest));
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
        return Check::not_checked("there is no summary or pointer to compare");
    }
    let note = if pointer.is_none() { "; no latest.json that was given names this run" } else { "" };
    Check::of(problems, format!("{} agree{note}", compared.join(", ")))
}
