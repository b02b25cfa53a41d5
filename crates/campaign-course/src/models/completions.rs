//! `openai-chat`: OpenAI's chat completions, which most other providers speak too.

use campaign_evidence::models::Usage;
use serde_json::{Value, json};

use super::adapter::{Adapter, CallIds, Finish, Reply, ToolCall, ToolResult, items, take_arguments, text_of, texts_of};

pub struct Completions;

impl Adapter for Completions {
    fn endpoint(&self) -> &'static str {
        "chat/completions"
    }

    fn history_key(&self) -> &'static str {
        "messages"
    }

    fn open(&self, model: &str, system: Option<&str>, answer_schema: Option<&Value>) -> (Value, Vec<Value>) {
        let mut body = json!({"model": model});
        if let Some(schema) = answer_schema {
            body["response_format"] =
                json!({"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}});
        }
        (body, Vec::from_iter(system.map(|system| json!({"role": "system", "content": system}))))
    }

    fn tool(&self, name: &str, description: &str, schema: &Value) -> Value {
        json!({"type": "function", "function": {"name": name, "description": description, "parameters": schema}})
    }

    fn read(&self, mut body: Value, ids: &mut CallIds) -> Option<(Reply, Vec<Value>)> {
        let choice = body.pointer_mut("/choices/0")?;
        let mut finish = match choice["finish_reason"].as_str() {
            Some("length") => Finish::Length,
            Some("content_filter") => Finish::Refusal,
            _ => Finish::Answer,
        };
        let mut message = Some(choice.get_mut("message")?.take()).filter(Value::is_object)?;
        let mut text = match &message["content"] {
            Value::Array(parts) => texts_of(parts.iter(), "text", "text", ""),
            content => text_of(content),
        };
        if let Some(refusal) = message["refusal"].as_str().filter(|refusal| !refusal.is_empty()) {
            (text, finish) = (refusal.to_owned(), Finish::Refusal);
        }
        let reasoning = message["reasoning_content"].as_str().or(message["reasoning"].as_str());
        let of_details = || texts_of(items(&message["reasoning_details"]), "reasoning.text", "text", "\n");
        let reasoning = reasoning.map_or_else(of_details, str::to_owned);

        let count = items(&message["tool_calls"]).count();
        let mut calls = Vec::new();
        for call in message.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten() {
            let function = call.get_mut("function").filter(|function| function.is_object())?;
            let was_cut = finish == Finish::Length && calls.len() + 1 == count;
            let (name, arguments) = (text_of(&function["name"]), take_arguments(function, was_cut));
            calls.push(ToolCall { id: ids.ensure(call, "id"), name, arguments });
        }
        // OpenAI refuses an empty list of calls, and a message that has neither calls nor content.
        if calls.is_empty() {
            message.as_object_mut()?.shift_remove("tool_calls");
            if message["content"].is_null() {
                message["content"] = "".into();
            }
        }
        message["role"] = "assistant".into();
        Some((Reply { text, reasoning, calls, finish }, vec![message]))
    }

    fn usage(&self, body: &Value) -> Usage {
        let usage = &body["usage"];
        let cached = usage["prompt_tokens_details"]["cached_tokens"].as_u64();
        Usage {
            input: usage["prompt_tokens"].as_u64(),
            cached_input: cached.or(usage["prompt_cache_hit_tokens"].as_u64()),
            output: usage["completion_tokens"].as_u64(),
        }
    }

    fn results(&self, results: Vec<ToolResult>) -> Vec<Value> {
        results
            .iter()
            .map(|result| json!({"role": "tool", "tool_call_id": result.id, "content": result.as_text()}))
            .collect()
    }
}
