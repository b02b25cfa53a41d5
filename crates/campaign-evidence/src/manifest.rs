//! `manifest.json` and `latest.json`.

use serde::Serialize;

use crate::hash::Entry;
use crate::records::Verdict;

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
