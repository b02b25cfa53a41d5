//! What changed between two snapshots, and whether it breaks callers.

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;
use serde_json::{Value, json};

use crate::detail::{Detail, differing_keys, from_to};
use crate::schema_diff::compare_schemas;
use crate::snapshot::Snapshot;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeKind {
    Added,
    Removed,
    Changed,
}

#[derive(Clone, Debug, Serialize)]
pub struct Change {
    /// `tool`, `prompt` or `resource`.
    pub item: &'static str,
    pub name: String,
    pub change: ChangeKind,
    pub breaking: bool,
    pub details: Vec<Detail>,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = ["added", "removed", "changed"][self.change as usize];
        write!(f, "{verb} {} {}{}", self.item, self.name, if self.breaking { " (breaking)" } else { "" })
    }
}

pub fn diff(old: &Snapshot, new: &Snapshot) -> Vec<Change> {
    let mut changes = Vec::new();
    for ((item, old), (_, new)) in old.groups().into_iter().zip(new.groups()) {
        for name in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
            let (change, details) = match (old.get(name), new.get(name)) {
                (Some(old), Some(new)) if old == new => continue,
                (Some(old), Some(new)) => (ChangeKind::Changed, compare_items(old, new)),
                (None, _) => (ChangeKind::Added, Vec::new()),
                (_, None) => (ChangeKind::Removed, Vec::new()),
            };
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
            "inputSchema" => compare_schemas(&old[key], &new[key], &mut details),
            "arguments" => compare_schemas(&prompt_schema(&old[key]), &prompt_schema(&new[key]), &mut details),
            "unloaded" if new[key] == true => details.push(detail("is now unloaded".into(), true)),
            "unloaded" => details.push(detail("is loaded again".into(), false)),
            "source" | "files" | "outputSchema" => details.push(detail(format!("{key} changed"), false)),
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
    let properties: Value =
        named().map(|(name, argument)| (name, json!({"description": argument["description"]}))).collect();
    let required: Value = named().filter(|(_, argument)| argument["required"] == true).map(|(name, _)| name).collect();
    json!({"properties": properties, "required": required})
}
