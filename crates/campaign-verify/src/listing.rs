//! The files that a manifest lists.

use campaign_evidence::foreign::{self, Claim, Claims};
use campaign_evidence::{Result, StoredRun, is_sha256, list_entries};
use campaign_os::Kind;
use serde_json::Value;

pub struct Listed {
    pub path: String,
    pub bytes: Option<u64>,
    pub sha256: String,
    /// None where the manifest does not say.
    pub is_link: Option<bool>,
}

pub struct Listing {
    pub files: Vec<Listed>,
    /// Whether a file that is not listed was added later.
    pub is_complete: bool,
    /// How many inputs the manifest names. They lie outside the run.
    pub inputs: usize,
}

impl Listing {
    /// `None` for an unknown shape, and for a manifest that lists nothing.
    pub fn read(manifest: &Value) -> Option<Listing> {
        let listing =
            Listing::of_ours(manifest).unwrap_or_else(|| Listing::of_claims(manifest, Claims::read(manifest, &[], "")));
        Some(listing).filter(|listing| !listing.files.is_empty())
    }

    /// As [`Listing::read`]. Since it sees the files, it also finds those that another tool spelled from elsewhere.
    pub fn of_run(run: &StoredRun, manifest: &Value) -> Result<Option<Listing>> {
        if !run.is_foreign() {
            return Ok(Listing::read(manifest));
        }
        let present = list_entries(run.dir(), "")?;
        let listing = Listing::of_claims(manifest, claims_of(run, manifest, &present));
        Ok(Some(listing).filter(|listing| !listing.files.is_empty()))
    }

    pub(crate) fn of_ours(manifest: &Value) -> Option<Listing> {
        let files = manifest["files"].as_array()?.iter().map(listed).collect::<Option<Vec<Listed>>>()?;
        (!files.is_empty()).then_some(Listing { files, is_complete: true, inputs: 0 })
    }

    pub(crate) fn of_claims(manifest: &Value, claims: Claims) -> Listing {
        let listed = |claim: Claim| Listed {
            path: claim.path,
            bytes: claim.bytes,
            sha256: claim.sha256,
            is_link: claim.is_link.then_some(true),
        };
        let files = claims.files.into_iter().map(listed).collect();
        Listing { files, is_complete: foreign::lists_everything(manifest), inputs: claims.inputs.len() }
    }
}

/// What the manifest of another tool says of the files that are `present` in `run`, and of others.
pub(crate) fn claims_of(run: &StoredRun, manifest: &Value, present: &[(String, Kind)]) -> Claims {
    let paths: Vec<&str> = present.iter().map(|(path, _)| path.as_str()).collect();
    let folder = run.path().canonicalize().unwrap_or_default();
    Claims::read(manifest, &paths, &folder.file_name().unwrap_or_default().to_string_lossy())
}

pub(crate) fn listed(entry: &Value) -> Option<Listed> {
    let sha256 = entry["sha256"].as_str().filter(|hash| is_sha256(hash))?.to_ascii_lowercase();
    let bytes = match entry.get("bytes") {
        Some(bytes) => Some(bytes.as_u64()?),
        None => None,
    };
    let is_link = entry.get("kind").map(|kind| kind == "symlink-target");
    Some(Listed { path: entry["path"].as_str()?.to_owned(), bytes, sha256, is_link })
}
