//! What the server has told the client about itself.

use std::collections::BTreeMap;

use campaign_evidence::{Catalog, http};
use serde_json::Value;

use crate::servers::handshake::Greeting;
use crate::servers::startup::{ALL_LISTS, TOOLS, empty_catalog};
use crate::servers::tools::Tools;

#[derive(Default)]
pub struct SeenCatalog {
    pub greeting: Option<Greeting>,
    /// By key in the catalog: the first list that was read to its end.
    lists: BTreeMap<&'static str, Vec<Value>>,
    pages: BTreeMap<&'static str, Vec<Value>>,
    /// As they were last listed.
    pub tools: Option<Tools>,
}

impl SeenCatalog {
    pub fn on_result(&mut self, method: &str, params: &Value, result: &Value) {
        if method == "initialize" {
            self.greeting = Some(Greeting::of_initialization(result));
        } else if self.greeting.is_none() && params["_meta"].get(crate::session::VERSION_KEY).is_some() {
            // From 2026-07-28 on a client need not ask first, and any result may name the server.
            self.greeting = Some(Greeting::of_discovery(result));
        }
        let Some(list) = ALL_LISTS.iter().find(|list| list.method == method) else { return };
        let pages = self.pages.entry(list.catalog_key).or_default();
        if params["cursor"].is_null() {
            pages.clear();
        }
        pages.extend(result[list.page_key].as_array().into_iter().flatten().cloned());
        if result["nextCursor"].is_null() {
            if *list == TOOLS {
                self.tools.get_or_insert_default().replace(pages.clone());
            }
            self.lists.entry(list.catalog_key).or_insert_with(|| pages.clone());
        }
    }

    /// The content of `catalog.json`. `None` if the server has not greeted.
    pub fn to_json(&self) -> Option<Value> {
        let mut catalog = empty_catalog(self.greeting.as_ref()?, http::STDIO).to_json();
        for (key, items) in &self.lists {
            catalog[key] = items.clone().into();
        }
        catalog["schema_sha256"] = Catalog::schema_hash(&catalog[TOOLS.catalog_key]).into();
        if self.tools.is_none() {
            catalog[Catalog::TOOLS_LISTED] = false.into();
        }
        Some(catalog)
    }
}
