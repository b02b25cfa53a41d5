//! The run folders of the book's Python scripts, put into our terms. They have no `run.json` and no transcript.

use serde_json::{Value, json};

use crate::layout;

/// Experiment 4-1 has it in place of `catalog.json`.
pub const CATALOG: &str = "catalog_receipt.json";
/// Experiment 4-4 keeps the operator's answer here, and not among the receipts.
pub const DECISION: &str = "human_decision.json";
/// The cases whose polls are numbered, as in `async_status_7`.
const POLLED_CASES: [&str; 1] = ["async_status"];

/// Experiment 4-1 keeps its gates under `acceptance`, and lists no blockers.
pub fn adapt_summary(summary: &mut Value) {
    let Some(gates) = summary["acceptance"]["gates"].as_object().cloned() else { return };
    if summary.get("gates").is_none() {
        let unmet = gates.iter().filter(|(_, met)| **met != true);
        summary["blockers"] = unmet.map(|(name, _)| name.as_str()).collect();
        summary["gates"] = gates.into();
    }
}

/// Gives a receipt the keys that ours have. One that has an `outcome` is ours, and stays as it is.
pub fn adapt_receipt(receipt: &mut Value, seq: u64) {
    if receipt.get("outcome").is_some() {
        return;
    }
    if let Some(answer) = receipt_of_decision(receipt) {
        *receipt = answer;
    }
    let Some(is_error) = receipt["mcp_result_is_error"].as_bool() else { return };
    receipt["outcome"] = if is_error { "tool_error" } else { "ok" }.into();
    receipt["seq"] = seq.into();
    receipt["attempt"] = 1.into();
    if let Some(elapsed) = receipt.get("elapsed_seconds").cloned() {
        receipt["latency_seconds"] = elapsed;
    }
    if let Some((case, attempt)) = receipt["case"].as_str().and_then(poll_of) {
        receipt["case"] = case.into();
        receipt["attempt"] = attempt.into();
    }
}

fn poll_of(name: &str) -> Option<(&'static str, u64)> {
    let (case, number) = name.rsplit_once('_')?;
    Some((POLLED_CASES.into_iter().find(|polled| *polled == case)?, number.parse().ok()?))
}

/// What an `ask` would have left, had the operator typed this decision.
fn receipt_of_decision(decision: &Value) -> Option<Value> {
    decision.get("operator_channel")?;
    let word = if decision["approved"].as_bool()? { "APPROVE" } else { "REJECT" };
    let answer = format!("{word}: {}", decision["admin_notes"].as_str().unwrap_or_default());
    Some(json!({
        "case": "human_decision", "action": "ask", "transport": "operator", "target": DECISION,
        "mcp_result_is_error": false, "payload": {"answer": answer},
    }))
}

/// The value that a run gave a param. The scripts copy their switches into the summary, under the same names.
pub fn param_in<'s>(summary: &'s Value, name: &str) -> Option<&'s Value> {
    summary.get(name).filter(|value| !value.is_null())
}

/// The scripts leave out the null members of a tool's definition, so these are no difference.
pub fn drop_nulls(tool: &mut Value) {
    if let Some(members) = tool.as_object_mut() {
        members.retain(|_, value| !value.is_null());
    }
}

/// Whether a folder with these files is such a run, even if its manifest is gone.
pub fn is_run(has: impl Fn(&str) -> bool) -> bool {
    has(layout::SUMMARY) && has(layout::RECEIPTS) && (has(layout::CATALOG) || has(CATALOG))
}
