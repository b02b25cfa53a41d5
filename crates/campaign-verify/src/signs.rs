//! How to tell a run of ours from one of another tool.

use campaign_evidence::{StoredRun, layout};
use serde_json::Value;

pub fn has_our_files(run: &StoredRun) -> bool {
    let is_our_record =
        || run.json(layout::RUN).is_ok_and(|record| record["runner"]["name"] == campaign_evidence::RunRecord::RUNNER);
    let has_all = |names: &[&str]| names.iter().all(|name| run.has(name));
    has_all(&[layout::TRANSCRIPT, layout::STDERR])
        || run.has(layout::RUN) && (run.has(layout::PROTOCOL) || is_our_record())
}

/// Any one sign is enough, so that a forger cannot escape the checks by deleting a few keys.
pub fn is_ours(run: &StoredRun, manifest: &Value, pointer: Option<&Value>) -> bool {
    let has_key =
        |path: &str, keys: &[&str]| run.json(path).is_ok_and(|json| keys.iter().any(|key| json.get(key).is_some()));
    let in_receipts = || {
        run.receipt_files()
            .unwrap_or_default()
            .iter()
            .any(|(_, path)| has_key(path, &["server_generation", "request_ids", "rung"]))
    };
    manifest.get("format_version").is_some()
        || pointer.is_some_and(|pointer| pointer.get("format_version").is_some())
        || has_our_files(run)
        || run.has(layout::STDERR)
        || run.has(layout::EVENTS)
        || run.has(layout::TRANSCRIPT) && run.has(layout::RECEIPTS)
        || has_key(layout::SUMMARY, &["format_version", "gate_details"])
        || run.json(layout::PROTOCOL).is_ok_and(|protocol| protocol["server"]["command"].is_string())
        || in_receipts()
}
