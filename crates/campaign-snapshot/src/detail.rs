//! One difference inside a tool, prompt or resource.

use std::collections::BTreeSet;

use campaign_json::{preview, shorten};
use serde::Serialize;
use serde_json::{Map, Value};

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Detail {
    pub what: String,
    pub breaking: bool,
}

/// The keys of two objects whose values differ.
pub fn differing_keys<'v>(old: &'v Value, new: &'v Value) -> impl Iterator<Item = &'v str> {
    let keys: BTreeSet<&String> = [old, new].into_iter().filter_map(Value::as_object).flat_map(Map::keys).collect();
    keys.into_iter().filter(move |key| old.get(key) != new.get(key)).map(String::as_str)
}

pub fn from_to(key: &str, old: &Value, new: &Value) -> String {
    // A description steers a model, so its end matters as much as its start.
    let show = |value: &Value| match value {
        Value::Null => "nothing".to_owned(),
        Value::String(text) if key == "description" => Value::from(shorten(text, 4000)).to_string(),
        other => preview(other),
    };
    format!("{key} changed from {} to {}", show(&old[key]), show(&new[key]))
}
