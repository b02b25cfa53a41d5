//! The greeting and the lists, which can be asked for any number of times.

use campaign_course::ALL_LISTS;
use campaign_course::handshake::LEGACY;
use campaign_course::session::MODERN;
use campaign_evidence::Catalog;
use campaign_wire::Reply;
use serde_json::{Value, json};

use crate::script::{Script, page_key};

const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
/// How a method begins, and the capability that it needs.
const IMPLIED: [(&str, &str); 4] =
    [("tools/", "tools"), ("prompts/", "prompts"), ("resources/", "resources"), ("completion/", "completions")];

impl Script {
    pub fn revision(&self) -> &str {
        self.catalog["protocol_version"].as_str().filter(|revision| !revision.is_empty()).unwrap_or(MODERN)
    }

    /// A client may have asked for them in another process, and then the calls tell.
    pub fn capabilities(&self) -> Value {
        let declared =
            [&self.greeting, &self.catalog].into_iter().filter_map(|source| source["capabilities"].as_object());
        if let Some(declared) = declared.into_iter().find(|declared| !declared.is_empty()) {
            return declared.clone().into();
        }
        let methods = || self.pages.keys().chain(self.exchanges.iter().map(|exchange| &exchange.method));
        let used = IMPLIED.into_iter().filter(|(start, _)| methods().any(|method| method.starts_with(start)));
        used.map(|(_, capability)| (capability, json!({}))).collect()
    }

    fn server_info(&self) -> Value {
        let text = |key: &str| self.catalog[key].as_str().unwrap_or_default();
        let recorded = self.greeting["_meta"].get(SERVER_INFO).or(self.greeting.get("serverInfo"));
        recorded.cloned().unwrap_or_else(|| json!({"name": text("server_name"), "version": text("server_version")}))
    }

    /// The recorded greeting if it is of this era, or else the part that both eras have.
    fn greeting_in(&self, is_modern: bool) -> Value {
        let is_same_era = is_modern == self.greeting["protocolVersion"].is_null();
        let recorded = self.greeting.as_object().into_iter().flatten();
        let mut greeting: Value = recorded
            .filter(|(key, _)| is_same_era || *key == "instructions")
            .map(|(key, value)| (key.as_str(), value.clone()))
            .collect();
        greeting["capabilities"] = self.capabilities();
        greeting
    }

    pub fn initialization(&self, asked_for: &Value) -> Value {
        let newest = LEGACY.into_iter().find(|revision| *revision == self.revision()).unwrap_or(LEGACY[0]);
        let mut result = self.greeting_in(false);
        result["protocolVersion"] =
            LEGACY.into_iter().find(|revision| asked_for == revision && *revision <= newest).unwrap_or(newest).into();
        result["serverInfo"] = self.server_info();
        result
    }

    /// `None` if the run has tasks of 2025-11-25, so that a client of both eras takes the old one.
    pub fn discovery(&self) -> Option<Value> {
        if self.revision() != MODERN && self.exchanges.iter().any(|exchange| exchange.method.starts_with("tasks/")) {
            return None;
        }
        let mut result = self.greeting_in(true);
        if result["supportedVersions"].is_null() {
            result["supportedVersions"] = json!([MODERN]);
        }
        if result["_meta"].is_null() {
            result["_meta"] = json!({SERVER_INFO: self.server_info()});
        }
        Some(result)
    }

    /// As it was after the first `calls` of the run. `None` if this is no list, or the run does not have it.
    pub fn page(&self, method: &str, params: &Value, calls: usize) -> Option<Reply> {
        let list = ALL_LISTS.iter().find(|list| list.method == method)?;
        if let Some(pages) = self.pages.get(&page_key(method, params)) {
            let so_far = pages.partition_point(|page| page.calls_before <= calls);
            return Some(pages[so_far.saturating_sub(1)].reply.clone());
        }
        let is_unknown =
            method == "tools/list" && self.catalog[Catalog::TOOLS_LISTED] == false || !params["cursor"].is_null();
        let items = self.catalog.get(list.catalog_key).filter(|_| !is_unknown)?;
        Some(Reply::Result(json!({list.page_key: items})))
    }
}
