//! What the APIs have in common.

use campaign_evidence::models::Usage;
use campaign_json::Limits;
use serde_json::{Value, json};

pub trait Adapter {
    /// What is added to a model's `url`.
    fn endpoint(&self) -> &'static str;
    /// The key of the history in a request.
    fn history_key(&self) -> &'static str;
    fn headers(&self, key: Option<&str>) -> Vec<(&'static str, String)> {
        Vec::from_iter(key.map(|key| ("authorization", format!("Bearer {key}"))))
    }
    /// A request without its history and its tools, and the items that the history starts with.
    fn open(&self, model: &str, system: Option<&str>, answer_schema: Option<&Value>) -> (Value, Vec<Value>);
    fn tool(&self, name: &str, description: &str, schema: &Value) -> Value;
    /// The reply, and the items that take it into the history. `None` if the body is no reply of this API.
    fn read(&self, body: Value, ids: &mut CallIds) -> Option<(Reply, Vec<Value>)>;
    fn usage(&self, body: &Value) -> Usage;
    /// The items that answer all the calls of a turn.
    fn results(&self, results: Vec<ToolResult>) -> Vec<Value>;
}

#[derive(Default)]
pub struct Reply {
    pub text: String,
    pub reasoning: String,
    pub calls: Vec<ToolCall>,
    /// It counts only where there are no calls, since providers disagree on it where there are.
    pub finish: Finish,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Finish {
    #[default]
    Answer,
    Length,
    Refusal,
    /// The provider wants the same history again.
    Pause,
}

pub struct ToolCall {
    pub id: String,
    /// As the model knows the tool.
    pub name: String,
    /// An object, or else what came in its place.
    pub arguments: Result<Value, Value>,
}

pub struct ToolResult {
    pub id: String,
    pub is_error: bool,
    pub parts: Vec<Part>,
}

pub enum Part {
    Text(String),
    Image { media_type: String, base64: String },
}

impl ToolResult {
    /// For an API that has no flag for errors, or takes no images.
    pub fn as_text(&self) -> String {
        let describe = |part: &Part| match part {
            Part::Text(text) => text.clone(),
            Part::Image { media_type, .. } => format!("[{media_type}, which cannot be shown here]"),
        };
        let lead = if self.is_error { "Error: " } else { "" };
        format!("{lead}{}", Vec::from_iter(self.parts.iter().map(describe)).join("\n"))
    }
}

/// A result finds its call by id, and some providers give none, or the same one twice.
#[derive(Default)]
pub struct CallIds {
    pub of_this_turn: Vec<String>,
    count: u64,
}

impl CallIds {
    /// The id of `call` under `key`, which it is given there if it lacks one of its own.
    pub fn ensure(&mut self, call: &mut Value, key: &str) -> String {
        self.count += 1;
        let own = call[key].as_str().filter(|id| !id.is_empty() && !self.of_this_turn.iter().any(|taken| taken == id));
        let id = own.map_or_else(|| format!("campaign_call_{}", self.count), str::to_owned);
        call[key] = id.as_str().into();
        self.of_this_turn.push(id.clone());
        id
    }
}

/// Reads the `arguments` of `call`, and leaves there what can be sent back: providers refuse their own broken ones.
/// Empty ones are none, unless the reply `was_cut` at this call.
pub fn take_arguments(call: &mut Value, was_cut: bool) -> Result<Value, Value> {
    let given = call["arguments"].clone();
    let parsed = match &given {
        Value::String(text) if text.trim().is_empty() => Some(Value::Null),
        Value::String(text) => campaign_json::parse(text, Limits::MESSAGE).ok(),
        other => Some(other.clone()),
    };
    if let Some(object @ Value::Object(_)) = parsed {
        return Ok(object);
    }
    call["arguments"] = "{}".into();
    if parsed == Some(Value::Null) && !was_cut { Ok(json!({})) } else { Err(given) }
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn text_of(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

/// The texts under `key` in those of `parts` that are of this type.
pub fn texts_of<'v>(parts: impl Iterator<Item = &'v Value>, kind: &str, key: &str, between: &str) -> String {
    Vec::from_iter(parts.filter(|part| part["type"] == kind).filter_map(|part| part[key].as_str())).join(between)
}
