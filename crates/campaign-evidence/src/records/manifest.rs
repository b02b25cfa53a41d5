//! `manifest.json` and `latest.json`.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::hash::{Entry, is_sha256};
use crate::layout::is_campaign_id;
use crate::records::features::Feature;
use crate::records::summary::Verdict;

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

/// A manifest's `previous`: the run that `latest.json` named when this one was sealed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Link {
    pub campaign_id: String,
    pub manifest_sha256: String,
}

impl Link {
    /// `None` unless `json` has both keys, in the form that the runner gives them.
    pub fn read(json: &Value) -> Option<Link> {
        let campaign_id = json["campaign_id"].as_str().filter(|id| is_campaign_id(id))?;
        let manifest_sha256 = json["manifest_sha256"].as_str().filter(|hash| is_sha256(hash))?;
        Some(Link { campaign_id: campaign_id.to_owned(), manifest_sha256: manifest_sha256.to_owned() })
    }
}

/// All that `manifest.json` holds.
#[derive(Serialize)]
pub(crate) struct LinkedManifest<'a> {
    #[serde(flatten)]
    pub base: Manifest<'a>,
    pub previous: Option<Link>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub features: Option<&'a [Feature]>,
}
