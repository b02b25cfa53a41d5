//! A protocol from a catalog.

use std::collections::HashSet;

use campaign_evidence::Catalog;
use campaign_expr::as_literal;
use campaign_generate::example;
use campaign_json::shorten;
use serde_json::{Value, json};

use super::server::Written;
use crate::draft_protocol::as_template;

/// It stands for the workspace until it becomes a template.
const WORKSPACE: &str = "/run.workspace";

pub fn identifier(text: &str) -> String {
    let name: String = text.chars().take(56).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
    if name.is_empty() { "unnamed".to_owned() } else { name }
}

pub fn draft(catalog: &Catalog, written: Written) -> Value {
    let mut cases = Vec::new();
    let mut clauses = Vec::new();
    let mut taken = HashSet::new();
    for (tool, name) in catalog
        .schemas
        .iter()
        .filter_map(|tool| Some((tool, tool["name"].as_str().filter(|name| !name.trim().is_empty())?)))
    {
        let stem = identifier(name);
        let mut candidates = std::iter::once(stem.clone()).chain((2u64..).map(|number| format!("{stem}_{number}")));
        let mut case = json!({"name": candidates.find(|candidate| taken.insert(candidate.to_lowercase()))});
        if let Some(description) = tool["description"].as_str().and_then(|text| text.trim().lines().next()) {
            case["description"] = shorten(description, 120).into();
        }
        if tool["annotations"]["readOnlyHint"] != true {
            case["when"] = "false".into();
        }
        case["tool"] = as_literal(name).into();
        case["arguments"] = example(&tool["inputSchema"], WORKSPACE)
            .map_or_else(|| json!({}), |arguments| as_template(&arguments, WORKSPACE));
        cases.push(case);
        // A JSON string is also a CEL string.
        let quoted = if name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c)) {
            format!("'{name}'")
        } else {
            Value::from(name).to_string()
        };
        clauses.push(format!("catalog.schemas.exists(t, t.name == {quoted})"));
    }
    if clauses.is_empty() {
        clauses.push("size(catalog.schemas) == 0".to_owned());
    }
    let experiment = identifier(catalog.server_name.as_str().unwrap_or("server"));
    let mut protocol = json!({"format_version": 2, "experiment": experiment, "server": written.server, "deny": "all"});
    if let Some(seconds) = written.call_timeout {
        protocol["defaults"] = json!({"timeout": seconds});
    }
    if !written.declared.is_empty() {
        protocol["secrets"] = json!({"env": written.declared});
    }
    protocol["cases"] = cases.into();
    protocol["gates"] = json!({"catalog": clauses});
    protocol
}
