//! A snapshot as a file.

use std::path::Path;

use campaign_json::Limits;
use serde_json::{Value, json};

use crate::harness;
use crate::invalid::{Invalid, check_version, record};
use crate::snapshot::{Items, Snapshot};

const KIND: &str = "campaign-snapshot";
const FORMAT_VERSION: u64 = 1;

pub const TEMPLATES: &str = "resource_templates";

pub fn read_file<T>(path: &Path, from_json: fn(&Value) -> Result<T, Invalid>) -> Result<T, Invalid> {
    let located = |why: String| Invalid(format!("{}: {why}", path.display()));
    let text = campaign_json::read_text(path).map_err(|error| located(error.to_string()))?;
    let json = campaign_json::parse_typed(&text, Limits::STORED).map_err(|error| located(error.to_string()))?;
    from_json(&json).map_err(|error| located(error.0))
}

impl Snapshot {
    /// Reads a snapshot or a harness file.
    pub fn read(path: &Path) -> Result<Snapshot, Invalid> {
        read_file(path, Snapshot::from_json)
    }

    pub fn from_json(json: &Value) -> Result<Snapshot, Invalid> {
        if json.get("kind").is_none() {
            return harness::read(json);
        }
        if json["kind"] != KIND {
            return Err(Invalid(format!("`kind` must be \"{KIND}\"")));
        }
        check_version(&json["format_version"], FORMAT_VERSION)?;
        record(json, "the snapshot", &["format_version", "kind", "tools", "prompts", "resources", TEMPLATES])?;
        Snapshot::of_lists(&json["tools"], &json["prompts"], &json["resources"])
    }

    /// The same for the same catalog, whatever order the server lists it in.
    pub fn to_json(&self) -> Value {
        let list = |items: &Items| items.values().cloned().collect::<Value>();
        let mut json = json!({"format_version": FORMAT_VERSION, "kind": KIND});
        (json["tools"], json["prompts"], json["resources"]) =
            (list(&self.tools), list(&self.prompts), list(&self.resources));
        json.sort_all_objects();
        json
    }
}
