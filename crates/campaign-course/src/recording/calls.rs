//! One call of the client's, over all its requests.

use std::time::Duration;

use campaign_evidence::{Action, FullReceipt};
use campaign_wire::Reply;
use serde_json::{Value, json};

use crate::receipt::asking;
use crate::servers::startup::ALL_LISTS;

/// What a client does to set a session up and keep it going.
const HOUSEKEEPING: [&str; 5] = ["initialize", "server/discover", "ping", "logging/setLevel", "subscriptions/listen"];

pub fn is_call(method: &str) -> bool {
    !method.trim().is_empty() && !HOUSEKEEPING.contains(&method) && ALL_LISTS.iter().all(|list| list.method != method)
}

/// A request as a case says it: its action, its target and its arguments. What belongs to one request only is left out.
pub fn subject_of(method: &str, params: &Value) -> (Action, Value, Value) {
    let mut rest = params.as_object().cloned().unwrap_or_default();
    rest.retain(|key, _| !["_meta", "requestState", "inputResponses"].contains(&key.as_str()));
    let is_named = |key: &str| params[key].as_str().is_some_and(|name| !name.trim().is_empty());
    let arguments =
        Some(params["arguments"].clone()).filter(|arguments| !arguments.is_null()).unwrap_or_else(|| json!({}));
    let is_plain =
        is_named("name") && arguments.is_object() && rest.keys().all(|key| key == "name" || key == "arguments");
    match method {
        "tools/call" if is_plain => (Action::Tool, params["name"].clone(), arguments),
        "prompts/get" if is_plain => (Action::Prompt, params["name"].clone(), arguments),
        "resources/read" if is_named("uri") && rest.len() == 1 => (Action::Resource, params["uri"].clone(), json!({})),
        _ => (Action::Method, method.into(), rest.into()),
    }
}

pub struct OpenCall {
    pub method: String,
    pub receipt: FullReceipt,
    pub began: Duration,
    /// The result that asked for input, until the client comes back with it.
    pub paused_by: Option<Value>,
}

impl OpenCall {
    /// `number` counts the calls of the run from 1.
    pub fn new(number: usize, method: &str, params: &Value, began: Duration) -> OpenCall {
        let (action, target, arguments) = subject_of(method, params);
        let subject = if action == Action::Resource { "resource" } else { target.as_str().unwrap_or_default() };
        let stem: String = subject.chars().take(50).map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
        let mut receipt = asking(action, target, arguments);
        receipt.base.case = format!("{stem}_{number}");
        receipt.added.insert(FullReceipt::META.to_owned(), params["_meta"].clone());
        OpenCall { method: method.to_owned(), receipt, began, paused_by: None }
    }

    /// Whether a request is this call's next request.
    pub fn is_continued_by(&self, method: &str, params: &Value) -> bool {
        let Some(asked) = self.paused_by.as_ref().filter(|_| self.method == method) else { return false };
        let (action, target, arguments) = subject_of(method, params);
        let again = asking(action, target, arguments);
        let Self { receipt, .. } = self;
        asked["requestState"] == params["requestState"]
            && (&again.tool, &again.target, &again.arguments) == (&receipt.tool, &receipt.target, &receipt.arguments)
    }

    pub fn note_interaction(&mut self, method: &str, params: Value, reply: Reply) {
        let (key, answer) = reply.into_member();
        let mut interaction = json!({"method": method, "scripted": false});
        interaction["params"] = params;
        interaction[key] = answer;
        self.receipt.base.interactions.push(interaction);
    }
}
