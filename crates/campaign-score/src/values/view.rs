//! A receipt as expressions see it.

use std::borrow::Cow;
use std::sync::Arc;

use campaign_evidence::{FullReceipt, Parts, ReceiptFields};
use campaign_expr::{Rules, Shape};
use serde_json::{Map, Value};

/// The parts of `receipt` that `shape` reaches.
pub fn view(receipt: &dyn ReceiptFields, shape: &Shape, rules: Rules) -> Value {
    // The first release showed `text` only to those who asked for it by name.
    let is_hidden = |name: &str| rules == Rules::FirstRelease && name == "text" && shape.named(name).is_none();
    let member = |name: &'static str| {
        let read = shape.field(name)?;
        let value = match name {
            Parts::STEPS => view_of_steps(receipt, read, rules)?.into(),
            Parts::CALLS => view_of_calls(receipt, read, rules)?,
            // A first attempt has no earlier one, and that is no missing data.
            Parts::EARLIER if receipt.base().attempt == 1 => shape.named(name).map(|_| Value::Array(Vec::new()))?,
            Parts::EARLIER => view_of_list(&receipt.parts()?.earlier, read, rules)?,
            Parts::TRIALS => view_of_list(&receipt.parts()?.trials, read, rules)?,
            _ => read.project(&*field(receipt, name, rules)?),
        };
        Some((name, value))
    };
    FullReceipt::fields().filter(|name| !is_hidden(name)).filter_map(member).collect()
}

/// `None` unless it is the receipt of a flow.
pub fn view_of_steps(receipt: &dyn ReceiptFields, shape: &Shape, rules: Rules) -> Option<Map<String, Value>> {
    let steps = &receipt.parts().filter(|_| receipt.base().is_flow())?.steps;
    let member =
        |(name, step): (&String, &Arc<FullReceipt>)| Some((name.clone(), view(&**step, shape.field(name)?, rules)));
    Some(steps.iter().filter_map(member).collect())
}

/// `None` unless it is the receipt of an agent.
pub fn view_of_calls(receipt: &dyn ReceiptFields, shape: &Shape, rules: Rules) -> Option<Value> {
    let calls = &receipt.parts().filter(|_| receipt.base().is_agent())?.tool_calls;
    Some(view_of_list(calls, shape, rules).unwrap_or(Value::Array(Vec::new())))
}

fn view_of_list(list: &[Arc<FullReceipt>], shape: &Shape, rules: Rules) -> Option<Value> {
    let elements = shape.element().into_iter().flat_map(|each| list.iter().map(move |part| view(&**part, each, rules)));
    (!list.is_empty()).then(|| elements.collect())
}

/// One field of a receipt, as expressions see it under `rules`.
pub fn field<'r>(receipt: &'r dyn ReceiptFields, name: &str, rules: Rules) -> Option<Cow<'r, Value>> {
    if receipt.base().is_flow() && matches!(name, "payload" | "result" | "text") {
        let last = receipt.parts()?.last_step().filter(|_| receipt.base().outcome.has_result())?;
        return field(last, name, rules);
    }
    let is_always_there = name == FullReceipt::NOTIFICATIONS && rules > Rules::FirstRelease;
    let value = receipt.get(name).or_else(|| is_always_there.then(|| Cow::Owned(Value::Array(Vec::new()))))?;
    let has_resources = name == "text" && rules >= Rules::Format2;
    Some(if has_resources { campaign_wire::joined_text_with_resources(&receipt.base().result) } else { value })
}
