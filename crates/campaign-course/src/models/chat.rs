//! One model's side of a conversation, in whichever API. Its history only grows.

use campaign_evidence::models::{Api, ModelSetup, Usage};
use campaign_protocol::agents::ModelId;
use serde_json::{Value, json};

use super::adapter::{Adapter, CallIds, Part, Reply, ToolResult};
use super::anthropic::{Anthropic, drop_thinking};
use super::completions::Completions;
use super::request::{ModelRequest, merge_options};
use super::responses::Responses;

fn adapter_of(api: Api) -> &'static dyn Adapter {
    match api {
        Api::OpenaiChat => &Completions,
        Api::OpenaiResponses => &Responses,
        Api::Anthropic => &Anthropic,
    }
}

/// The headers that carry `key`, and any other that the API demands.
pub fn authorization(api: Api, key: Option<&str>) -> Vec<(&'static str, String)> {
    adapter_of(api).headers(key)
}

pub fn usage_in(api: Api, body: &Value) -> Usage {
    adapter_of(api).usage(body)
}

pub struct Chat {
    pub model: ModelId,
    adapter: &'static dyn Adapter,
    settings: Value,
    options: Value,
    tools: Vec<Value>,
    history: Vec<Value>,
    ids: CallIds,
    has_changed_tools: bool,
    /// Of the texts that the model has been given.
    text_bytes: usize,
}

impl Chat {
    pub fn new(model: ModelId, setup: &ModelSetup, system: Option<&str>, answer_schema: Option<&Value>) -> Chat {
        let adapter = adapter_of(setup.api);
        let (settings, history) = adapter.open(&setup.model, system, answer_schema);
        Chat {
            model,
            adapter,
            settings,
            options: setup.options.0.clone(),
            tools: Vec::new(),
            history,
            ids: CallIds::default(),
            has_changed_tools: false,
            text_bytes: system.map_or(0, str::len),
        }
    }

    /// Each tool is its name, its description and its schema.
    pub fn offer<'t>(&mut self, tools: impl Iterator<Item = (&'t str, &'t str, &'t Value)>) {
        let tools =
            Vec::from_iter(tools.map(|(name, description, schema)| self.adapter.tool(name, description, schema)));
        self.has_changed_tools |= !self.tools.is_empty() && tools != self.tools;
        self.tools = tools;
    }

    pub fn tool_count(&self) -> usize {
        self.tools.len()
    }

    /// `role` is `user` or `assistant`.
    pub fn say(&mut self, role: &str, text: &str) {
        self.text_bytes += text.len();
        self.history.push(json!({"role": role, "content": text}));
    }

    pub fn add_results(&mut self, results: Vec<ToolResult>) {
        let parts = results.iter().flat_map(|result| &result.parts);
        self.text_bytes += parts.map(|part| if let Part::Text(text) = part { text.len() } else { 0 }).sum::<usize>();
        self.history.extend(self.adapter.results(results));
    }

    pub fn request(&self, path: String) -> ModelRequest {
        let mut body = self.settings.clone();
        if !self.tools.is_empty() {
            body["tools"] = self.tools.clone().into();
        }
        merge_options(&mut body, &self.options);
        body[self.adapter.history_key()] = self.history.clone().into();
        ModelRequest::new(path, self.model, self.adapter.endpoint(), &body)
    }

    /// Whether the model reports so few tokens that its provider must have dropped a part of the request.
    pub fn has_lost_input(&self, usage: Usage) -> bool {
        const MOST_BYTES_IN_A_TOKEN: u64 = 10;
        const LEAST_BYTES_TO_TELL: u64 = 1000;
        let bytes = (self.text_bytes + self.tools.iter().map(|tool| tool.to_string().len()).sum::<usize>()) as u64;
        bytes >= LEAST_BYTES_TO_TELL && usage.input.is_some_and(|tokens| tokens < bytes / MOST_BYTES_IN_A_TOKEN)
    }

    /// Takes a reply into the history. `None` if the body is none.
    pub fn read(&mut self, body: Value) -> Option<Reply> {
        self.ids.of_this_turn.clear();
        let (mut reply, items) = self.adapter.read(body, &mut self.ids)?;
        self.history.extend(items);
        // Some models think in the text, and their template may have written the opening tag for them.
        let unclosed = || reply.text.trim_start().starts_with("<think>").then_some((&reply.text[..], ""));
        if let Some((thought, answer)) = reply.text.split_once("</think>").or_else(unclosed) {
            reply.reasoning += thought.trim().trim_start_matches("<think>").trim_start();
            reply.text = answer.trim_start().to_owned();
        }
        Some(reply)
    }

    /// Anthropic binds thinking to the tools that it was done with, and refuses it once they have changed. True if
    /// that can be the cause of a refusal, and the thinking has now been left out.
    pub fn drop_stale_thinking(&mut self) -> bool {
        std::mem::take(&mut self.has_changed_tools) && drop_thinking(&mut self.history)
    }
}

/// The body of a request of any API, without what each tool gave.
pub fn without_tool_results(mut body: Value) -> Value {
    let blank = |item: &mut Value| {
        let is_result =
            item["role"] == "tool" || item["type"] == "function_call_output" || item["type"] == "tool_result";
        if let Some(result) = item.as_object_mut().filter(|_| is_result) {
            result.retain(|key, _| !["content", "output", "is_error"].contains(&key.as_str()));
        }
    };
    for key in ["messages", "input"] {
        for item in body.get_mut(key).and_then(Value::as_array_mut).into_iter().flatten() {
            blank(item);
            item.get_mut("content").and_then(Value::as_array_mut).into_iter().flatten().for_each(blank);
        }
    }
    body
}
