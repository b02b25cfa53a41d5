//! What changed between two snapshots, and whether it breaks callers.

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;
use serde_json::{Value, json};

use crate::detail::{Detail, differing_keys, from_to};
use crate::schema_diff::{Flow, compare_schemas};
use crate::snapshot::{Items, Snapshot};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ChangeKind {
    Added,
    Removed,
    Changed,
}

#[derive(Clone, Debug, Serialize)]
pub struct Change {
    /// `tool`, `prompt`, `resource` or `resource template`.
    pub item: &'static str,
    pub name: String,
    pub change: ChangeKind,
    pub breaking: bool,
    pub details: Vec<Detail>,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = self.change;
        write!(f, "{verb} {} {}{}", self.item, self.name, if self.breaking { " (breaking)" } else { "" })
    }
}

pub fn diff(old: &Snapshot, new: &Snapshot) -> Vec<Change> {
    old.groups().into_iter().zip(new.groups()).flat_map(|((item, old), (_, new))| diff_items(item, old, new)).collect()
}

pub fn diff_items(item: &'static str, old: &Items, new: &Items) -> Vec<Change> {
    let mut changes = Vec::new();
    for name in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
        let (change, details) = match (old.get(name), new.get(name)) {
            (Some(old), Some(new)) => (ChangeKind::Changed, compare_items(old, new)),
            (None, _) => (ChangeKind::Added, Vec::new()),
            (_, None) => (ChangeKind::Removed, Vec::new()),
        };
        if change != ChangeKind::Changed || !details.is_empty() {
            let breaking = change == ChangeKind::Removed || details.iter().any(|detail| detail.breaking);
            changes.push(Change { item, name: name.clone(), change, breaking, details });
        }
    }
    changes
}

fn compare_items(old: &Value, new: &Value) -> Vec<Detail> {
    let mut details = Vec::new();
    for key in differing_keys(old, new) {
        let detail = |what: String, breaking| Detail { what, breaking };
        match key {
            "inputSchema" => details.extend(compare_schemas(&old[key], &new[key], Flow::In)),
            "outputSchema" if old[key].is_null() => details.push(detail("outputSchema was added".into(), false)),
            "outputSchema" if new[key].is_null() => details.push(detail("outputSchema was removed".into(), true)),
            "outputSchema" => details.extend(compare_schemas(&old[key], &new[key], Flow::Out)),
            "arguments" => {
                details.extend(compare_schemas(&prompt_schema(&old[key]), &prompt_schema(&new[key]), Flow::In))
            }
            "unloaded" if new[key] == true => details.push(detail("is now unloaded".into(), true)),
            "unloaded" => details.push(detail("is loaded again".into(), false)),
            "source" | "files" => details.push(detail(format!("{key} changed"), false)),
            _ => details.push(detail(from_to(key, old, new), false)),
        }
    }
    details
}

/// A prompt's list of arguments, as the schema that it amounts to.
fn prompt_schema(arguments: &Value) -> Value {
    let named = || {
        arguments.as_array().into_iter().flatten().filter_map(|argument| Some((argument["name"].as_str()?, argument)))
    };
    let properties: Value = named()
        .map(|(name, argument)| (name, json!({"description": argument["description"], "title": argument["title"]})))
        .collect();
    let required: Value = named().filter(|(_, argument)| argument["required"] == true).map(|(name, _)| name).collect();
    json!({"properties": properties, "required": required})
}
