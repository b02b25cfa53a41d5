//! The server's tools as they were last listed, and what is checked against them.

use std::collections::HashMap;

use campaign_protocol::Requires;
use serde_json::Value;

use crate::schema::{Patterns, Unusable, Violation, validate};

#[derive(Default)]
pub struct Tools {
    by_name: HashMap<String, Value>,
    patterns: Patterns,
}

impl Tools {
    pub fn replace(&mut self, tools: Vec<Value>) {
        // In reverse, so that the first of two tools with one name wins.
        let named = tools.into_iter().rev().filter_map(|tool| Some((tool["name"].as_str()?.to_owned(), tool)));
        self.by_name = named.collect();
    }

    /// What the catalog lacks of `requires`, for a call of `tool`.
    pub fn missing(&self, requires: &Requires, tool: Option<&str>) -> Vec<String> {
        let tool = tool.and_then(|name| self.by_name.get(name)).unwrap_or(&Value::Null);
        let capabilities = tool["capabilities"].as_array().map_or(&[][..], Vec::as_slice);
        let mut missing = Vec::new();
        for name in requires.tools.iter().filter(|name| !self.by_name.contains_key(*name)) {
            missing.push(format!("the tool {name}"));
        }
        for name in requires.arguments.iter().filter(|name| tool["inputSchema"]["properties"].get(name).is_none()) {
            missing.push(format!("the argument {name}"));
        }
        for name in requires.capabilities.iter().filter(|name| !capabilities.iter().any(|has| has == *name)) {
            missing.push(format!("the capability {name}"));
        }
        missing
    }

    /// How a result breaks the tool's `outputSchema`, if the tool has one.
    pub fn check_output(&mut self, tool: &str, result: &Value) -> Result<Vec<Violation>, Unusable> {
        let Some(schema) = self.by_name.get(tool).map(|tool| &tool["outputSchema"]).filter(|schema| !schema.is_null())
        else {
            return Ok(Vec::new());
        };
        match result.get("structuredContent") {
            Some(content) => validate(schema, content, &mut self.patterns),
            None => Ok(vec![Violation::here("there is no structuredContent")]),
        }
    }
}
