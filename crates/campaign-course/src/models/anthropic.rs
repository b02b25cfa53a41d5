//! `anthropic`: the Messages API.

use campaign_evidence::models::Usage;
use serde_json::{Value, json};

use super::adapter::{Adapter, CallIds, Finish, Part, Reply, ToolCall, ToolResult, text_of, texts_of};
use super::schemas::closed;

/// The API demands a limit, and every model takes this one.
const MAX_TOKENS: u64 = 4096;

pub struct Anthropic;

impl Adapter for Anthropic {
    fn endpoint(&self) -> &'static str {
        "messages"
    }

    fn history_key(&self) -> &'static str {
        "messages"
    }

    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)> {
        let version = ("anthropic-version", "2023-06-01".to_owned());
        key.map(|key| ("x-api-key", key.to_owned())).into_iter().chain([version]).collect()
    }

    fn open(&self, model: &str, system: Option<&str>, answer_schema: Option<&Value>) -> (Value, Vec<Value>) {
        let mut body = json!({"model": model, "max_tokens": MAX_TOKENS});
        if let Some(system) = system {
            body["system"] = system.into();
        }
        if let Some(schema) = answer_schema {
            body["output_config"] = json!({"format": {"type": "json_schema", "schema": closed(schema)}});
        }
        (body, Vec::new())
    }

    fn tool(&self, name: &str, description: &str, schema: &Value) -> Value {
        json!({"name": name, "description": description, "input_schema": schema})
    }

    fn read(&self, mut body: Value, ids: &mut CallIds) -> Option<(Reply, Vec<Value>)> {
        let Value::Array(mut blocks) = body.get_mut("content")?.take() else { return None };
        let finish = match body["stop_reason"].as_str() {
            Some("max_tokens" | "model_context_window_exceeded") => Finish::Length,
            Some("refusal") => Finish::Refusal,
            Some("pause_turn") => Finish::Pause,
            _ => Finish::Answer,
        };
        let count = blocks.len();
        let mut calls = Vec::new();
        for (position, call) in blocks.iter_mut().enumerate().filter(|(_, block)| block["type"] == "tool_use") {
            // A call that was cut comes as an object all the same, with some of its arguments.
            let was_cut = finish == Finish::Length && position + 1 == count;
            let arguments = match call["input"].clone() {
                input if was_cut => Err(input),
                input @ Value::Object(_) => Ok(input),
                input if input.is_null() || input == "" => Ok(json!({})),
                input => Err(input),
            };
            if !call["input"].is_object() {
                call["input"] = json!({});
            }
            calls.push(ToolCall { id: ids.ensure(call, "id"), name: text_of(&call["name"]), arguments });
        }
        let text = texts_of(blocks.iter(), "text", "text", "");
        let reasoning = texts_of(blocks.iter(), "thinking", "thinking", "\n");
        // The API refuses an empty text and an empty message, though it sends both.
        blocks.retain(|block| block["type"] != "text" || block["text"] != "");
        let message = (!blocks.is_empty()).then(|| json!({"role": "assistant", "content": blocks}));
        Some((Reply { text, reasoning, calls, finish }, Vec::from_iter(message)))
    }

    /// Its `input_tokens` leaves out those that were read from the cache, or written to it.
    fn usage(&self, body: &Value) -> Usage {
        let count = |key: &str| body["usage"][key].as_u64();
        let cached_input = count("cache_read_input_tokens");
        let of_cache = cached_input.unwrap_or(0).saturating_add(count("cache_creation_input_tokens").unwrap_or(0));
        Usage {
            input: count("input_tokens").map(|own| own.saturating_add(of_cache)),
            cached_input,
            output: count("output_tokens"),
        }
    }

    fn results(&self, results: Vec<ToolResult>) -> Vec<Value> {
        let convert = |part: &Part| match part {
            Part::Text(text) => json!({"type": "text", "text": text}),
            Part::Image { media_type, base64 } => {
                json!({"type": "image", "source": {"type": "base64", "media_type": media_type, "data": base64}})
            }
        };
        let block = |result: &ToolResult| {
            let content: Value = result.parts.iter().map(convert).collect();
            json!({"type": "tool_result", "tool_use_id": result.id, "content": content, "is_error": result.is_error})
        };
        vec![json!({"role": "user", "content": Value::from_iter(results.iter().map(block))})]
    }
}

/// Takes the thinking blocks out of a history. False if it has none.
pub fn drop_thinking(history: &mut Vec<Value>) -> bool {
    let mut had_any = false;
    for blocks in history.iter_mut().filter_map(|message| message.get_mut("content")?.as_array_mut()) {
        let count = blocks.len();
        blocks.retain(|block| block["type"] != "thinking" && block["type"] != "redacted_thinking");
        had_any |= blocks.len() < count;
    }
    history.retain(|message| message["content"] != json!([]));
    had_any
}
