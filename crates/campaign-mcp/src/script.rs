//! Answers to what a server asks, in either era.

use std::collections::VecDeque;

use campaign_wire::Reply;
use serde_json::{Value, json};

/// What the runner offers as a client.
#[derive(Clone, Debug, Default)]
pub struct Client {
    pub roots: Option<Vec<Value>>,
    pub elicitation: bool,
    pub sampling: bool,
}

impl Client {
    pub(crate) fn capabilities(&self) -> Value {
        let offered = [("roots", self.roots.is_some()), ("elicitation", self.elicitation), ("sampling", self.sampling)];
        offered.into_iter().filter(|(_, offered)| *offered).map(|(name, _)| (name, json!({}))).collect()
    }

    /// The answer to a request that needs no script.
    pub(crate) fn routine_answer(&self, method: &str) -> Option<Value> {
        match method {
            "ping" => Some(json!({})),
            "roots/list" => Some(json!({"roots": self.roots.clone().unwrap_or_default()})),
            _ => None,
        }
    }
}

/// The answers for one call, and the record of what was asked during it.
#[derive(Debug, Default)]
pub struct Script {
    pub elicitation: VecDeque<Value>,
    pub sampling: VecDeque<Value>,
    pub interactions: Vec<Value>,
}

impl Script {
    fn queue(&mut self, method: &str) -> Option<&mut VecDeque<Value>> {
        match method {
            "elicitation/create" => Some(&mut self.elicitation),
            "sampling/createMessage" => Some(&mut self.sampling),
            _ => None,
        }
    }

    pub(crate) fn can_answer(&mut self, method: &str) -> bool {
        self.queue(method).is_some_and(|queue| !queue.is_empty())
    }

    /// The next scripted answer, or else a refusal.
    pub(crate) fn answer(&mut self, method: &str, params: Value) -> Reply {
        const MAX_UNSCRIPTED_KEPT: usize = 16;
        let scripted = self.queue(method).and_then(VecDeque::pop_front);
        let mut interaction = json!({"method": method, "scripted": scripted.is_some()});
        let reply = match (scripted, method) {
            (Some(answer), _) => Reply::Result(answer),
            (None, "elicitation/create") => Reply::Result(json!({"action": "decline"})),
            (None, "sampling/createMessage") => {
                Reply::Error(json!({"code": -1, "message": "declined: no answer is scripted"}))
            }
            (None, _) => Reply::Error(json!({"code": -32601, "message": "Method not found"})),
        };
        if interaction["scripted"] == true || self.interactions.len() < MAX_UNSCRIPTED_KEPT {
            let (key, value) = reply.clone().into_member();
            (interaction["params"], interaction[key]) = (params, value);
            self.interactions.push(interaction);
        }
        reply
    }
}
