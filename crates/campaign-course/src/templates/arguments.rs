//! What a tool's `inputSchema` says about its arguments.

use campaign_json::Limits;
use serde_json::Value;

const MAX_DEPTH: usize = 4;

/// A text from a command line as the value that `schema` asks for. It stays a text where that is allowed, or is no JSON.
pub fn typed(value: Value, schema: &Value, root: &Value) -> Value {
    let parsed = value.as_str().and_then(|text| campaign_json::parse(text, Limits::MESSAGE).ok());
    parsed.filter(|_| !takes_text(schema, root, 0)).unwrap_or(value)
}

fn takes_text(schema: &Value, root: &Value, depth: usize) -> bool {
    let items = |key: &str| schema[key].as_array().into_iter().flatten();
    let referred = schema["$ref"].as_str().and_then(|reference| root.pointer(reference.strip_prefix('#')?));
    let mut parts = items("anyOf").chain(items("oneOf")).chain(items("allOf")).chain(referred).take(16);
    schema["type"] == "string"
        || items("type").any(|name| name == "string")
        || items("enum").any(Value::is_string)
        || depth < MAX_DEPTH && parts.any(|part| takes_text(part, root, depth + 1))
}
