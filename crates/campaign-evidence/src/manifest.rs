//! `manifest.json` and `latest.json`.

use serde::{Deserialize, Serialize};

use crate::hash::Entry;
use crate::records::Status;

/// What the summary, the manifest and the pointer must all say alike.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verdict {
    pub experiment: String,
    pub campaign_id: String,
    pub status: Status,
    pub official_complete: bool,
}

#[derive(Serialize)]
pub struct Manifest<'a> {
    #[serde(flatten)]
    pub verdict: &'a Verdict,
    pub files: Vec<&'a Entry>,
    pub format_version: u64,
}

#[derive(Serialize)]
pub struct Pointer<'a> {
    #[serde(flatten)]
    pub verdict: &'a Verdict,
    pub manifest: String,
    pub manifest_sha256: &'a str,
    pub format_version: u64,
}
