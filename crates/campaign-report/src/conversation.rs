//! An agent's receipt as people read it, in the terminal and in HTML alike.

use campaign_evidence::FullReceipt;
use campaign_evidence::models::{Message, Role, Usage};
use serde::Deserialize;
use serde_json::Value;

use crate::quantity::number;

/// A message, with the receipts of the calls that it asks for.
pub fn turns_of(agent: &FullReceipt) -> Vec<(Message, Vec<&FullReceipt>)> {
    let with_calls = |message: Message| {
        let calls = message.calls.iter().filter_map(|position| agent.parts.tool_calls.get(*position));
        let calls = calls.map(|call| &**call).collect();
        (message, calls)
    };
    agent.conversation().into_iter().map(with_calls).collect()
}

/// Such as `assistant`, or `user (played by customer)`.
pub fn describe_speaker(message: &Message) -> String {
    match message.model.as_ref().filter(|_| message.role == Role::User) {
        Some(model) => format!("user (played by {model})"),
        None => message.role.to_string(),
    }
}

/// What a call gave, or else why it gave nothing.
pub fn describe_result(call: &FullReceipt) -> String {
    let text = call.field("text").and_then(|text| text.as_str().map(str::to_owned)).filter(|text| !text.is_empty());
    let of_payload = || Some(call.payload.to_string()).filter(|_| call.payload.is_object());
    text.or_else(|| call.trouble()).or_else(of_payload).unwrap_or_default()
}

/// Such as `3 turns, 2 calls, 812 tokens, cost 0.000431`. What one of the agents does not report is left out.
pub fn describe_effort(agents: &[&FullReceipt]) -> String {
    let field = |agent: &FullReceipt, name: &str| agent.added.get(name).cloned().unwrap_or(Value::Null);
    let turns =
        agents.iter().filter_map(|agent| field(agent, FullReceipt::TURNS).as_u64()).fold(0, u64::saturating_add);
    let calls = agents.iter().map(|agent| agent.parts.tool_calls.len() as u64).sum();
    let tokens =
        agents.iter().map(|agent| Some(Usage::deserialize(field(agent, FullReceipt::USAGE)).ok()?.tokens()? as f64));
    let cost = agents.iter().map(|agent| field(agent, FullReceipt::COST).as_f64());
    let counted = |count: u64, noun: &str| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    let spent = describe_spending(tokens.sum::<Option<f64>>().map(|tokens| tokens as u64), cost.sum());
    format!("{}, {}{spent}", counted(turns, "turn"), counted(calls, "call"))
}

/// Each known part has a comma before it.
pub fn describe_spending(tokens: Option<u64>, cost: Option<f64>) -> String {
    let parts =
        [tokens.map(|tokens| format!(", {tokens} tokens")), cost.map(|cost| format!(", cost {}", number(cost)))];
    parts.into_iter().flatten().collect()
}
