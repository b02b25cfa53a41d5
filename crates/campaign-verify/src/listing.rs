//! The files that a manifest lists, in format 1 and in the shapes that the book's runners write.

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
    /// How many `inputs` the manifest names. They lie outside the run.
    pub inputs: usize,
}

impl Listing {
    pub(crate) fn lists_everything(manifest: &Value) -> bool {
        manifest["files"].is_array()
    }

    /// `None` for an unknown shape, and for a manifest that lists nothing.
    pub fn read(manifest: &Value) -> Option<Listing> {
        let is_complete = Listing::lists_everything(manifest);
        let files: Option<Vec<Listed>> = match &manifest[if is_complete { "files" } else { "artifacts" }] {
            Value::Array(entries) => entries.iter().map(|entry| listed(entry["path"].as_str()?, entry)).collect(),
            Value::Object(entries) => {
                entries.iter().map(|(key, entry)| listed(entry["path"].as_str().unwrap_or(key), entry)).collect()
            }
            _ => None,
        };
        let inputs = manifest["inputs"].as_array().map_or(usize::from(manifest["inputs"].is_object()), Vec::len);
        Some(Listing { files: files.filter(|files| !files.is_empty())?, is_complete, inputs })
    }
}

fn listed(path: &str, entry: &Value) -> Option<Listed> {
    let sha256 = entry
        .as_str()
        .or(entry["sha256"].as_str())
        .filter(|hex| hex.len() == 64 && hex.bytes().all(|byte| byte.is_ascii_hexdigit()))?;
    let bytes = entry.get("bytes").map_or(Some(None), |bytes| bytes.as_u64().map(Some))?;
    let is_link = entry.get("kind").map(|kind| kind == "symlink-target");
    Some(Listed { path: path.to_owned(), bytes, sha256: sha256.to_ascii_lowercase(), is_link })
}
