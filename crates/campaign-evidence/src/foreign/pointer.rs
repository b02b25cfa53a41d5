//! The `latest.json` of another tool.

use campaign_os::Dir;
use serde_json::Value;

use super::paths::ends_of;
use crate::layout::MANIFEST;

/// The keys that may hold the path of the run or of its manifest.
const PATH_KEYS: [&str; 5] = ["manifest", "run_dir", "run_directory", "run", "run_id"];

/// Whether it pins the hash of a manifest. Other files of that name are mere reports.
pub fn is_pointer(json: &Value) -> bool {
    json.get("manifest_sha256").is_some()
}

/// Whether `status` and the like mean in this file what they mean in ours. They do where there is a `campaign_id`.
pub fn shares_our_keys(json: &Value) -> bool {
    json.get("campaign_id").is_some()
}

/// The run below `folder` that `pointer` names, as a path from there.
pub fn run_named_by(pointer: &Value, folder: &Dir) -> Option<String> {
    let paths = PATH_KEYS.iter().filter_map(|key| pointer[key].as_str());
    let folders = paths.map(|path| path.strip_suffix(MANIFEST).unwrap_or(path).trim_end_matches('/'));
    let candidates: Vec<String> =
        folders.flat_map(ends_of).flat_map(|end| [end.to_owned(), format!("runs/{end}")]).collect();
    candidates.into_iter().find(|run| folder.kind(format!("{run}/{MANIFEST}")).is_some())
}
