//! `openai-responses`. The provider stores nothing, so reasoning travels with the history.

use campaign_evidence::models::Usage;
use serde_json::{Value, json};

use super::adapter::{
    Adapter, CallIds, Finish, Part, Reply, ToolCall, ToolResult, items, take_arguments, text_of, texts_of,
};

pub struct Responses;

impl Adapter for Responses {
    fn endpoint(&self) -> &'static str {
        "responses"
    }

    fn history_key(&self) -> &'static str {
        "input"
    }

    fn open(&self, model: &str, system: Option<&str>, answer_schema: Option<&Value>) -> (Value, Vec<Value>) {
        let mut body = json!({"model": model, "store": false, "include": ["reasoning.encrypted_content"]});
        if let Some(system) = system {
            body["instructions"] = system.into();
        }
        if let Some(schema) = answer_schema {
            body["text"] =
                json!({"format": {"type": "json_schema", "name": "answer", "schema": schema, "strict": false}});
        }
        (body, Vec::new())
    }

    /// Unless told otherwise, this API makes every optional argument a required one.
    fn tool(&self, name: &str, description: &str, schema: &Value) -> Value {
        json!({"type": "function", "name": name, "description": description, "parameters": schema, "strict": false})
    }

    fn read(&self, mut body: Value, ids: &mut CallIds) -> Option<(Reply, Vec<Value>)> {
        let Value::Array(mut output) = body.get_mut("output")?.take() else { return None };
        let parts = |kind: &'static str, key: &'static str| {
            output.iter().filter(move |item| item["type"] == kind).flat_map(move |item| items(&item[key]))
        };
        let refusal = texts_of(parts("message", "content"), "refusal", "refusal", "");
        let finish = match body["incomplete_details"]["reason"].as_str() {
            _ if !refusal.is_empty() => Finish::Refusal,
            Some("content_filter") => Finish::Refusal,
            _ if body["status"] == "incomplete" => Finish::Length,
            _ => Finish::Answer,
        };
        let text = texts_of(parts("message", "content"), "output_text", "text", "") + &refusal;
        let mut reasoning = texts_of(parts("reasoning", "content"), "reasoning_text", "text", "\n");
        if reasoning.is_empty() {
            reasoning = texts_of(parts("reasoning", "summary"), "summary_text", "text", "\n");
        }
        let count = output.len();
        let mut calls = Vec::new();
        for (position, call) in output.iter_mut().enumerate().filter(|(_, item)| item["type"] == "function_call") {
            let arguments = take_arguments(call, finish == Finish::Length && position + 1 == count);
            calls.push(ToolCall { id: ids.ensure(call, "call_id"), name: text_of(&call["name"]), arguments });
        }
        Some((Reply { text, reasoning, calls, finish }, output))
    }

    fn usage(&self, body: &Value) -> Usage {
        let usage = &body["usage"];
        Usage {
            input: usage["input_tokens"].as_u64(),
            cached_input: usage["input_tokens_details"]["cached_tokens"].as_u64(),
            output: usage["output_tokens"].as_u64(),
        }
    }

    fn results(&self, results: Vec<ToolResult>) -> Vec<Value> {
        let item = |result: &ToolResult| json!({"type": "function_call_output", "call_id": result.id, "output": output(result)});
        results.iter().map(item).collect()
    }
}

fn output(result: &ToolResult) -> Value {
    if result.parts.iter().all(|part| matches!(part, Part::Text(_))) {
        return result.as_text().into();
    }
    let text = |text: &str| json!({"type": "input_text", "text": text});
    let convert = |part: &Part| match part {
        Part::Text(own) => text(own),
        Part::Image { media_type, base64 } => {
            json!({"type": "input_image", "image_url": format!("data:{media_type};base64,{base64}")})
        }
    };
    result.is_error.then(|| text("Error:")).into_iter().chain(result.parts.iter().map(convert)).collect()
}
