//! Snapshots of a tool environment: data that describes tools, and never anything to run.

mod diff;
mod harness;
mod schema_diff;

use std::collections::BTreeMap;
use std::path::Path;

use campaign_json::{Limits, did_you_mean};
pub use diff::{Change, ChangeKind, Detail, diff};
use serde_json::{Map, Value, json};

const KIND: &str = "campaign-snapshot";
const FORMAT_VERSION: u64 = 1;

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(String);

/// Definitions by name, or by URI for resources.
pub type Items = BTreeMap<String, Value>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Snapshot {
    pub tools: Items,
    pub prompts: Items,
    pub resources: Items,
}

impl Snapshot {
    /// From a `catalog.json`.
    pub fn of_catalog(catalog: &Value) -> Result<Snapshot, Invalid> {
        Snapshot::of_lists(&catalog["schemas"], &catalog["prompts"], &catalog["resources"])
    }

    fn of_lists(tools: &Value, prompts: &Value, resources: &Value) -> Result<Snapshot, Invalid> {
        Ok(Snapshot {
            tools: items(tools, "tools", "name")?,
            prompts: items(prompts, "prompts", "name")?,
            resources: items(resources, "resources", "uri")?,
        })
    }

    /// Reads a snapshot or a harness file.
    pub fn read(path: &Path) -> Result<Snapshot, Invalid> {
        let located = |why: String| Invalid(format!("{}: {why}", path.display()));
        let text = campaign_json::read_text(path).map_err(|error| located(error.to_string()))?;
        let json = campaign_json::parse_unique(&text, Limits::STORED).map_err(|error| located(error.to_string()))?;
        Snapshot::from_json(&json).map_err(|error| located(error.0))
    }

    pub fn from_json(json: &Value) -> Result<Snapshot, Invalid> {
        if json.get("kind").is_none() {
            return harness::read(json);
        }
        if json["kind"] != KIND {
            return Err(Invalid(format!("`kind` must be \"{KIND}\"")));
        }
        check_version(&json["format_version"], FORMAT_VERSION)?;
        record(json, "the snapshot", &["format_version", "kind", "tools", "prompts", "resources"])?;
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

    /// Each group with the word for one of its items.
    pub fn groups(&self) -> [(&'static str, &Items); 3] {
        [("tool", &self.tools), ("prompt", &self.prompts), ("resource", &self.resources)]
    }
}

fn check_version(version: &Value, newest: u64) -> Result<u64, Invalid> {
    match version.as_u64() {
        Some(found) if found > newest => {
            Err(Invalid(format!("format_version {found} is newer than this campaign reads; upgrade campaign")))
        }
        Some(found @ 1..) => Ok(found),
        _ => Err(Invalid(format!("format_version must be a whole number from 1 to {newest}"))),
    }
}

/// `json` as an object with no keys but `known`.
fn record<'j>(json: &'j Value, what: &str, known: &[&str]) -> Result<&'j Map<String, Value>, Invalid> {
    let members = json.as_object().ok_or_else(|| Invalid(format!("{what} must be an object")))?;
    match members.keys().find(|key| !known.contains(&key.as_str())) {
        Some(key) => {
            Err(Invalid(format!("{what} has the unknown key `{key}`; {}", did_you_mean(key, known.iter().copied()))))
        }
        None => Ok(members),
    }
}

fn items(list: &Value, group: &str, key: &str) -> Result<Items, Invalid> {
    if !list.is_array() && !list.is_null() {
        return Err(Invalid(format!("`{group}` must be a list")));
    }
    let mut items = Items::new();
    for (index, item) in list.as_array().into_iter().flatten().enumerate() {
        let name = item[key].as_str().ok_or_else(|| Invalid(format!("{group}[{index}] has no `{key}`")))?;
        if items.insert(name.to_owned(), item.clone()).is_some() {
            return Err(Invalid(format!("`{group}` has the duplicate name {name:?}; names must be unique")));
        }
    }
    Ok(items)
}
