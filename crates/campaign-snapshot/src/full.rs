//! A snapshot with its resource templates.

use std::path::Path;

use serde_json::Value;

use crate::diff::{Change, diff, diff_items};
use crate::file::{TEMPLATES, read_file};
use crate::invalid::Invalid;
use crate::snapshot::{Items, Snapshot, items};

const ITEM: &str = "resource template";

/// What a snapshot file holds. [`Snapshot`] is the part that every such file has.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct FullSnapshot {
    pub base: Snapshot,
    /// By `uriTemplate`. `None` in a snapshot from before they were recorded, which then says nothing of them.
    pub resource_templates: Option<Items>,
}

impl FullSnapshot {
    /// From a `catalog.json`.
    pub fn of_catalog(catalog: &Value) -> Result<FullSnapshot, Invalid> {
        FullSnapshot::around(Snapshot::of_catalog(catalog)?, catalog)
    }

    /// Reads a snapshot or a harness file.
    pub fn read(path: &Path) -> Result<FullSnapshot, Invalid> {
        read_file(path, FullSnapshot::from_json)
    }

    pub fn from_json(json: &Value) -> Result<FullSnapshot, Invalid> {
        FullSnapshot::around(Snapshot::from_json(json)?, json)
    }

    fn around(base: Snapshot, json: &Value) -> Result<FullSnapshot, Invalid> {
        let resource_templates = json.get(TEMPLATES).map(|list| items(list, TEMPLATES, "uriTemplate")).transpose()?;
        Ok(FullSnapshot { base, resource_templates })
    }

    /// The same for the same catalog, whatever order the server lists it in.
    pub fn to_json(&self) -> Value {
        let mut json = self.base.to_json();
        if let Some(templates) = &self.resource_templates {
            json[TEMPLATES] = templates.values().cloned().collect();
            json.sort_all_objects();
        }
        json
    }

    /// Each group with the word for one of its items.
    pub fn groups(&self) -> Vec<(&'static str, &Items)> {
        let templates = self.resource_templates.as_ref().filter(|templates| !templates.is_empty());
        self.base.groups().into_iter().chain(templates.map(|templates| (ITEM, templates))).collect()
    }

    pub fn diff(&self, new: &FullSnapshot) -> Vec<Change> {
        let mut changes = diff(&self.base, &new.base);
        if let (Some(old), Some(new)) = (&self.resource_templates, &new.resource_templates) {
            changes.extend(diff_items(ITEM, old, new));
        }
        changes
    }
}
