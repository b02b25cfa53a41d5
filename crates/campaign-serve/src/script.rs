//! What a server said in a run.

use std::collections::HashMap;

use campaign_wire::Reply;
use serde_json::Value;

/// One call, over all its requests.
pub struct Exchange {
    pub method: String,
    pub params: Value,
    /// What came before its end.
    pub steps: Vec<Step>,
    pub end: End,
}

pub enum Step {
    Notify {
        method: String,
        params: Value,
    },
    /// `state` is the `requestState` of 2026-07-28, or null.
    Ask {
        questions: Vec<Question>,
        state: Value,
    },
}

pub struct Question {
    pub key: String,
    pub method: String,
    pub params: Value,
    /// Null if the client refused.
    pub answer: Value,
}

#[derive(Clone)]
pub enum End {
    Reply(Reply),
    NoReply(Lack),
}

#[derive(Clone, Copy)]
pub enum Lack {
    /// Something came that was no usable reply.
    Garbled,
    /// Nothing came while the client waited.
    Silence,
    /// The server exited, with this status, or its connection broke.
    Exit(u8),
}

/// One page of a list.
pub struct Page {
    pub calls_before: usize,
    pub reply: Reply,
}

#[derive(Default)]
pub struct Script {
    pub catalog: Value,
    /// The result of `initialize` or `server/discover`, or null.
    pub greeting: Value,
    /// In the order in which they began.
    pub exchanges: Vec<Exchange>,
    /// The cases that made the calls, each with its method and parameters.
    pub cases: Vec<(String, String, Value)>,
    /// By [`page_key`], in order.
    pub pages: HashMap<String, Vec<Page>>,
}

pub fn page_key(method: &str, params: &Value) -> String {
    format!("{method} {}", params["cursor"])
}

/// Whether a request goes on with a call that `input_required` has paused.
pub fn is_continuation(params: &Value) -> bool {
    !params["inputResponses"].is_null() || !params["requestState"].is_null()
}
