//! Answers to what a server asks during a call, in either era.

use std::borrow::Cow;

use campaign_expr::{Expression, Scope};
use campaign_wire::Reply;
use serde_json::{Map, Value, json};

use crate::secrets::WithSecrets;

pub const ELICITATION: &str = "elicitation/create";
pub const SAMPLING: &str = "sampling/createMessage";
/// A call keeps an unscripted request only while it has fewer interactions than this.
pub const MAX_UNSCRIPTED_KEPT: usize = 16;

pub struct Answer {
    pub method: &'static str,
    pub result: WithSecrets<Value>,
    pub when: Option<Expression>,
    pub fills_defaults: bool,
}

/// The answers that are left for one call, and the record of what was asked during it.
#[derive(Default)]
pub struct Script {
    /// Whether the protocol reads notifications. Since 2026-07-28 a server logs only for a request that asks for it.
    pub wants_logs: bool,
    pub answers: Vec<Answer>,
    /// What the conditions of the answers read, besides `request`.
    pub scope: Value,
    pub interactions: WithSecrets<Vec<Value>>,
}

/// What a request gets if nobody scripted an answer.
pub fn refusal(method: &str) -> Reply {
    match method {
        ELICITATION => Reply::Result(json!({"action": "decline"})),
        SAMPLING => Reply::Error(json!({"code": -1, "message": "declined: no answer is scripted"})),
        _ => Reply::Error(json!({"code": -32601, "message": "Method not found"})),
    }
}

struct RequestScope<'s> {
    request: Value,
    others: &'s Value,
}

impl Scope for RequestScope<'_> {
    fn get(&self, name: &str) -> Option<Cow<'_, Value>> {
        if name == "request" { Some(Cow::Borrowed(&self.request)) } else { Scope::get(self.others, name) }
    }
}

impl Script {
    /// The first answer whose `when` holds, or else the first without one. So the order of requests does not matter.
    fn choose(&self, method: &str, params: &Value) -> Option<usize> {
        let candidates = || self.answers.iter().enumerate().filter(|(_, answer)| answer.method == method);
        candidates().next()?;
        let mut request = params.as_object().cloned().unwrap_or_default();
        request.insert("method".into(), method.into());
        request.insert("params".into(), params.clone());
        let scope = RequestScope { request: request.into(), others: &self.scope };
        let holds = |when: &Expression| when.test(&scope) == Ok(true);
        let matched = candidates().find(|(_, answer)| answer.when.as_ref().is_some_and(holds));
        matched.or_else(|| candidates().find(|(_, answer)| answer.when.is_none())).map(|(index, _)| index)
    }

    pub fn can_answer(&self, method: &str, params: &Value) -> bool {
        self.choose(method, params).is_some()
    }

    pub fn keeps_unscripted(&self) -> bool {
        self.interactions.redacted.len() < MAX_UNSCRIPTED_KEPT
    }

    /// The scripted answer, or else a refusal, and whether it is the former.
    pub fn answer(&mut self, method: &str, params: WithSecrets<Value>) -> (WithSecrets<Reply>, bool) {
        let chosen = self.choose(method, &params.redacted).map(|index| self.answers.remove(index));
        let is_scripted = chosen.is_some();
        let reply = match chosen {
            None => refusal(method).into(),
            Some(Answer { mut result, fills_defaults, .. }) => {
                if fills_defaults {
                    result.absorb(params.map(defaults_of_form), fill_form);
                }
                result.into_map(Reply::Result)
            }
        };
        if is_scripted || self.keeps_unscripted() {
            let mut interaction = WithSecrets::from(json!({"method": method, "scripted": is_scripted}));
            interaction.absorb(params, |interaction, params| interaction["params"] = params);
            interaction.absorb(reply.clone(), |interaction, reply| {
                let (key, value) = reply.into_member();
                interaction[key] = value;
            });
            self.interactions.absorb(interaction, Vec::push);
        }
        (reply, is_scripted)
    }
}

/// `None` for a request that has no form, as in URL mode.
fn defaults_of_form(params: &Value) -> Option<Map<String, Value>> {
    let fields = params["requestedSchema"]["properties"].as_object()?;
    Some(fields.iter().filter_map(|(name, field)| Some((name.clone(), field.get("default")?.clone()))).collect())
}

fn fill_form(result: &mut Value, defaults: Option<Map<String, Value>>) {
    if let (Some(mut content), true) = (defaults, result["action"] == "accept") {
        content.extend(result["content"].as_object().cloned().unwrap_or_default());
        result["content"] = content.into();
    }
}
