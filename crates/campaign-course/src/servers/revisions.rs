//! What a reply must look like in each revision of MCP, as JSON Schemas of our own.
//!
//! They hold what the specification requires of a reply. Unknown members are allowed, as they are there.

use serde_json::{Value, json};

use crate::session::MODERN;

/// The methods whose results say how long they may be kept.
pub const CACHEABLE: [&str; 6] =
    ["server/discover", "tools/list", "prompts/list", "resources/list", "resources/templates/list", "resources/read"];

fn object(required: &[&str], properties: Value) -> Value {
    json!({"type": "object", "required": required, "properties": properties})
}

fn list_of(items: Value) -> Value {
    json!({"type": "array", "items": items})
}

fn texts(required: &[&str]) -> Value {
    object(required, required.iter().map(|name| (*name, json!({"type": "string"}))).collect())
}

fn resource_contents() -> Value {
    let mut contents = texts(&["uri"]);
    contents["properties"]["mimeType"] = json!({"type": "string"});
    contents["anyOf"] = json!([texts(&["text"]), texts(&["blob"])]);
    contents
}

/// Revisions are dates, so they compare as text.
fn content_block(revision: &str) -> Value {
    let kinds = [
        ("text", "", texts(&["text"])),
        ("image", "", texts(&["data", "mimeType"])),
        ("resource", "", object(&["resource"], json!({"resource": resource_contents()}))),
        ("audio", "2025-03-26", texts(&["data", "mimeType"])),
        ("resource_link", "2025-06-18", texts(&["uri", "name"])),
    ];
    let kinds: Vec<_> = kinds.into_iter().filter(|(_, since, _)| revision >= *since).collect();
    let annotations = json!({"audience": list_of(role()), "priority": {"type": "number", "minimum": 0, "maximum": 1}});
    let names: Vec<&str> = kinds.iter().map(|(name, ..)| *name).collect();
    let mut block = object(&["type"], json!({"type": {"enum": names}, "annotations": object(&[], annotations)}));
    let by_kind =
        |(name, _, schema)| json!({"if": object(&["type"], json!({"type": {"const": name}})), "then": schema});
    block["allOf"] = kinds.into_iter().map(by_kind).collect();
    block
}

fn role() -> Value {
    json!({"enum": ["user", "assistant"]})
}

pub fn result_schema(method: &str, revision: &str) -> Value {
    let list = |key: &str, items| object(&[key], json!({key: list_of(items), "nextCursor": {"type": "string"}}));
    let mut schema = match method {
        "tools/call" => {
            object(&["content"], json!({"content": list_of(content_block(revision)), "isError": {"type": "boolean"}}))
        }
        "resources/read" => list("contents", resource_contents()),
        "prompts/get" => {
            list("messages", object(&["role", "content"], json!({"role": role(), "content": content_block(revision)})))
        }
        "tools/list" => list(
            "tools",
            object(&["name", "inputSchema"], json!({"name": {"type": "string"}, "inputSchema": {"type": "object"}})),
        ),
        "prompts/list" => list("prompts", texts(&["name"])),
        "resources/list" => list("resources", texts(&["uri", "name"])),
        "resources/templates/list" => list("resourceTemplates", texts(&["uriTemplate", "name"])),
        "completion/complete" => object(
            &["completion"],
            json!({"completion": object(&["values"], json!({"values": list_of(json!({"type": "string"}))}))}),
        ),
        _ => object(&[], json!({})),
    };
    schema["properties"]["_meta"] = json!({"type": "object"});
    if method == "tools/call" && ("2025-06-18"..MODERN).contains(&revision) {
        schema["properties"]["structuredContent"] = json!({"type": "object"});
    }
    if revision >= MODERN {
        let caching = json!({"ttlMs": {"type": "number", "minimum": 0}, "cacheScope": {"enum": ["public", "private"]}});
        let caching = CACHEABLE.contains(&method).then(|| object(&["ttlMs", "cacheScope"], caching));
        schema["allOf"] = [texts(&["resultType"])].into_iter().chain(caching).collect();
    }
    schema
}

pub fn error_schema() -> Value {
    object(&["code", "message"], json!({"code": {"type": "integer"}, "message": {"type": "string"}}))
}

/// Whether a tool's result is so plain that it fits [`result_schema`] at a glance. Most are, and a glance is cheaper.
pub fn is_plain_tool_result(result: &Value, revision: &str) -> bool {
    let is_text_block = |block: &Value| {
        let is_fit =
            |(key, value): (&String, &Value)| key == "type" && value == "text" || key == "text" && value.is_string();
        block.as_object().is_some_and(|members| members.len() == 2 && members.iter().all(is_fit))
    };
    let Some(members) = result.as_object() else { return false };
    let mut has_content = false;
    let mut has_result_type = false;
    for (key, value) in members {
        match (key.as_str(), value) {
            ("content", Value::Array(blocks)) if blocks.iter().all(is_text_block) => has_content = true,
            ("resultType", Value::String(_)) => has_result_type = true,
            ("isError", Value::Bool(_)) | ("structuredContent" | "_meta", Value::Object(_)) => {}
            _ => return false,
        }
    }
    has_content && (has_result_type || revision < MODERN)
}

#[cfg(test)]
mod tests {
    use super::*;
    use campaign_schema::{Patterns, Reading, validate};

    #[test]
    fn a_plain_result_fits_the_schema_of_its_revision() {
        let blocks = [
            json!({"type": "text", "text": "a"}),
            json!({"type": "text", "text": 1}),
            json!({"type": "image", "text": "a"}),
        ];
        let values =
            [json!(true), json!("a"), json!({}), json!([])].into_iter().chain(blocks.map(|block| json!([block])));
        let keys = ["content", "resultType", "isError", "structuredContent", "_meta"];
        let members: Vec<(&str, Value)> = values.flat_map(|value| keys.map(|key| (key, value.clone()))).collect();
        let mut plain = 0;
        for revision in ["2024-11-05", "2025-06-18", MODERN] {
            let schema = result_schema("tools/call", revision);
            let results = members
                .iter()
                .flat_map(|first| members.iter().map(|second| Value::from_iter([first.clone(), second.clone()])));
            for result in results.filter(|result| is_plain_tool_result(result, revision)) {
                assert!(
                    validate(&schema, &result, Reading::Exact, &mut Patterns::default())
                        .is_ok_and(|found| found.is_empty()),
                    "{result}"
                );
                plain += 1;
            }
        }
        assert!(plain > 20);
    }
}
