//! The protocol of a recording: a case for each call, which expects what came back.

use campaign_evidence::{Action, FullReceipt, Outcome};
use campaign_expr::{Compiler, Rules, as_literal};
use campaign_protocol::settings;
use campaign_redact::holds_marker;
use serde_json::{Value, json};

use crate::session::{ELICITATION, SAMPLING};

/// A longer payload is expected by its hash.
const MAX_LITERAL_BYTES: usize = 2000;
/// These keep the protocol within the limits of the loader.
const MAX_BYTES_OF_CASES: usize = 16 << 20;
const MAX_DEPTH: usize = 60;
const SHORTEST_TIMEOUT: f64 = 0.05;

/// `value` as a template that gives it.
pub fn literal(value: &Value) -> Value {
    match value {
        Value::String(text) => as_literal(text).into(),
        Value::Array(items) => items.iter().map(literal).collect(),
        Value::Object(members) => members.iter().map(|(key, member)| (key.as_str(), literal(member))).collect(),
        other => other.clone(),
    }
}

pub fn fits_a_protocol(value: &Value) -> bool {
    !crate::templates::render::is_deeper_than(value, MAX_DEPTH)
}

#[derive(Default)]
pub struct Cases {
    /// Each with the number of its call.
    written: Vec<(usize, Value)>,
    bytes: usize,
}

impl Cases {
    /// `was_cancelled` says that the client itself gave the call up.
    pub fn add(&mut self, number: usize, receipt: &FullReceipt, was_cancelled: bool) {
        let mut case = json!({"name": receipt.case});
        let target = if receipt.action == Action::Tool { receipt.tool.clone().into() } else { receipt.target.clone() };
        case[receipt.action.name()] = literal(&target);
        if receipt.action != Action::Resource {
            case[if receipt.action == Action::Method { "params" } else { "arguments" }] = literal(&receipt.arguments);
        }
        add_answers(&mut case, receipt);
        if receipt.added.contains_key(FullReceipt::CALL_FLAW) {
            case["invalid"] = true.into();
        }
        if holds_marker(&case) {
            case["description"] = "A credential was taken out of this call. Put a template in its place.".into();
        }
        let bytes = format!("{case:#}").len();
        if !fits_a_protocol(&case) || self.bytes + bytes > MAX_BYTES_OF_CASES {
            let description = "It is too large for a protocol. Its receipt has the whole call.";
            case = json!({"name": receipt.case, "description": description, "method": "ping", "when": false});
        } else if let Some(expectation) = expectation(receipt) {
            self.bytes += bytes + expectation.len();
            case["expect"] = expectation.into();
        } else {
            self.bytes += bytes;
        }
        // A call that got no answer keeps the demand for one, and so fails the run.
        if was_cancelled || matches!(receipt.outcome, Outcome::ToolError | Outcome::RpcError) {
            case["outcome"] = receipt.outcome.name().into();
        }
        if was_cancelled {
            case["timeout"] = receipt.latency_seconds.clamp(SHORTEST_TIMEOUT, 86_400.0).into();
        }
        self.written.push((number, case));
    }

    /// In the order in which they were made.
    pub fn into_json(mut self) -> Value {
        self.written.sort_by_key(|(number, _)| *number);
        self.written.into_iter().map(|(_, case)| case).collect()
    }
}

fn add_answers(case: &mut Value, receipt: &FullReceipt) {
    for (key, method) in [("elicitation", ELICITATION), ("sampling", SAMPLING)] {
        let check = if method == ELICITATION { settings::elicitation_answer } else { settings::sampling_answer };
        let asked = receipt.interactions.iter().filter(|interaction| interaction["method"] == method);
        let mut answers: Vec<Value> = asked.filter_map(|interaction| check(&interaction["result"]).ok()).collect();
        // In a protocol these two would be rules about the answer.
        answers
            .iter_mut()
            .filter_map(Value::as_object_mut)
            .for_each(|answer| answer.retain(|key, _| key != "when" && key != "defaults"));
        if !answers.is_empty() {
            case["answers"][key] = literal(&answers.into());
        }
    }
}

fn value_of(source: &str, scope: &Value) -> Option<Value> {
    Compiler::under(Rules::Format2).compile(source).ok()?.evaluate(scope).ok()
}

/// A condition that holds of this reply and of no other. There is none for one with a credential in it.
fn expectation(receipt: &FullReceipt) -> Option<String> {
    if receipt.outcome == Outcome::RpcError {
        return receipt.error["code"]
            .as_i64()
            .filter(|code| i32::try_from(*code).is_ok())
            .map(|code| format!("error.code == {code}"));
    }
    if !receipt.outcome.has_result() || holds_marker(&receipt.payload) {
        return None;
    }
    let scope = Value::from_iter([("payload", receipt.payload.clone())]);
    // Nearly all JSON is an expression too.
    let spelled_out = format!("payload == {}", receipt.payload);
    if spelled_out.len() <= MAX_LITERAL_BYTES && value_of(&spelled_out, &scope) == Some(true.into()) {
        return Some(spelled_out);
    }
    const HASH: &str = "sha256(to_json(payload))";
    Some(format!("{HASH} == '{}'", value_of(HASH, &scope)?.as_str()?))
}
