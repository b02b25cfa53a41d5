use std::collections::BTreeMap;

use serde_json::Value;

use crate::invalid::Invalid;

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

    pub(crate) fn of_lists(tools: &Value, prompts: &Value, resources: &Value) -> Result<Snapshot, Invalid> {
        Ok(Snapshot {
            tools: items(tools, "tools", "name")?,
            prompts: items(prompts, "prompts", "name")?,
            resources: items(resources, "resources", "uri")?,
        })
    }

    /// Each group with the word for one of its items.
    pub fn groups(&self) -> [(&'static str, &Items); 3] {
        [("tool", &self.tools), ("prompt", &self.prompts), ("resource", &self.resources)]
    }
}

pub fn items(list: &Value, group: &str, key: &str) -> Result<Items, Invalid> {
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
