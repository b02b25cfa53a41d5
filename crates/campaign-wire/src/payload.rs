//! From a tool's result to the payload that expressions read.

use std::borrow::Cow;

use campaign_json::{Limits, parse, parse_printed, parse_python};
use serde_json::Value;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Decode {
    #[default]
    Auto,
    /// At the root, also unwrap a sole `result` key, and read a string that holds JSON or a Python literal.
    Nested,
}

/// Anything but `false` or `null` counts, so that a sloppy `"true"` or `1` cannot pass for success.
pub fn is_tool_error(result: &Value) -> bool {
    !matches!(result["isError"], Value::Null | Value::Bool(false))
}

/// The payload of the result of a request to `method`.
pub fn payload_of(method: &str, result: &Value, decode: Decode) -> Value {
    payload_by(method, result, decode, |text| parse_printed(text, Limits::MESSAGE).ok())
}

/// As [`payload_of`] was in evidence format 1, where `nested` left a text with `NaN` in it unread.
#[doc(hidden)]
pub fn first_released_payload_of(method: &str, result: &Value, decode: Decode) -> Value {
    payload_by(method, result, decode, |text| {
        parse(text, Limits::MESSAGE).or_else(|_| parse_python(text, Limits::MESSAGE)).ok()
    })
}

fn payload_by(method: &str, result: &Value, decode: Decode, read_nested: fn(&str) -> Option<Value>) -> Value {
    if method != "tools/call" {
        return result.clone();
    }
    let texts: Vec<&Value> = text_blocks(result).filter(|text| *text != "").collect();
    let payload = match (&result["structuredContent"], texts.as_slice()) {
        (structured, _) if !is_empty(structured) => structured.clone(),
        (_, [sole]) => {
            sole.as_str().and_then(|text| parse(text, Limits::MESSAGE).ok()).unwrap_or_else(|| (*sole).clone())
        }
        (_, several) => several.iter().copied().cloned().collect(),
    };
    if decode == Decode::Nested { unwrap_nested(payload, read_nested) } else { payload }
}

fn is_empty(value: &Value) -> bool {
    value.is_null() || value.as_object().is_some_and(|members| members.is_empty())
}

fn unwrap_nested(mut value: Value, read: fn(&str) -> Option<Value>) -> Value {
    loop {
        let inner = match &mut value {
            Value::Object(members) if members.len() == 1 => members.remove("result"),
            Value::String(text) => read(text),
            _ => None,
        };
        match inner {
            Some(inner) => value = inner,
            None => return value,
        }
    }
}

/// The blocks of a tool result, a resource or a prompt.
fn blocks(result: &Value) -> impl Iterator<Item = &Value> {
    let list = |key: &str| result[key].as_array().into_iter().flatten();
    list("content").chain(list("contents")).chain(list("messages").map(|message| &message["content"]))
}

/// The blocks of a tool result that no payload holds, such as images and embedded resources.
#[doc(hidden)]
pub fn blocks_beside_the_payload(result: &Value) -> impl Iterator<Item = &Value> {
    result["content"].as_array().into_iter().flatten().filter(|block| block.is_object() && !block["text"].is_string())
}

fn text_blocks(result: &Value) -> impl Iterator<Item = &Value> {
    blocks(result).map(|block| &block["text"]).filter(|text| text.is_string())
}

/// All text blocks of a result, joined by newlines.
pub fn joined_text(result: &Value) -> Cow<'_, Value> {
    join(text_blocks(result).collect())
}

/// As [`joined_text`], with the texts of embedded resources in their places.
pub fn joined_text_with_resources(result: &Value) -> Cow<'_, Value> {
    let texts = blocks(result).flat_map(|block| [&block["text"], &block["resource"]["text"]]);
    join(texts.filter(|text| text.is_string()).collect())
}

fn join(texts: Vec<&Value>) -> Cow<'_, Value> {
    match texts[..] {
        [sole] => Cow::Borrowed(sole),
        ref several => {
            Cow::Owned(several.iter().filter_map(|text| text.as_str()).collect::<Vec<_>>().join("\n").into())
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn payload(result: Value, decode: Decode) -> Value {
        payload_of("tools/call", &result, decode)
    }

    #[test]
    fn prefers_structure_then_json_then_text() {
        let text = |text: &str| json!({"type": "text", "text": text});
        assert_eq!(
            payload(json!({"structuredContent": {"a": 1}, "content": [text("2")]}), Decode::Auto),
            json!({"a": 1})
        );
        assert_eq!(payload(json!({"structuredContent": {}, "content": [text("[2]")]}), Decode::Auto), json!([2]));
        assert_eq!(payload(json!({"content": [text("{'a': 1}")]}), Decode::Auto), json!("{'a': 1}"));
        assert_eq!(
            payload(json!({"content": [text("1"), {"type": "image"}, text("2")]}), Decode::Auto),
            json!(["1", "2"])
        );
        assert_eq!(payload(json!({}), Decode::Auto), json!([]));
    }

    #[test]
    fn nested_unwraps_the_root_only() {
        let result = json!({"structuredContent": {"result": "{'result': \"{'ok': True, 'inner': '[1]'}\"}"}});
        assert_eq!(payload(result, Decode::Nested), json!({"ok": true, "inner": "[1]"}));
    }
}
