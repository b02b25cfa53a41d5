use std::borrow::Cow;

use campaign_evidence::{FullReceipt, Receipt, ReceiptFields};
use campaign_expr::{Rules, Shape};
use campaign_redact::holds_marker;
use serde_json::{Map, Value};

/// The value of `cases`: of each case's last receipt, only what some expression reads.
pub struct CaseStore<'p> {
    reads: Option<&'p Shape>,
    cases: Value,
    /// Those of `cases` that hold something redacted. Without it, every template would search them all.
    redacted: Value,
    rules: Rules,
}

impl<'p> CaseStore<'p> {
    /// `reads` is what the expressions read, by variable.
    pub fn new(reads: &'p Shape) -> Self {
        CaseStore::under(reads, Rules::default())
    }

    pub fn under(reads: &'p Shape, rules: Rules) -> Self {
        CaseStore { reads: reads.named("cases"), cases: Map::new().into(), redacted: Map::new().into(), rules }
    }

    pub fn add(&mut self, receipt: &Receipt) {
        self.add_fields(receipt);
    }

    pub fn add_fields(&mut self, receipt: &dyn ReceiptFields) {
        let case = &receipt.base().case;
        if let Some(shape) = self.reads.and_then(|reads| reads.field(case)) {
            let view = view(receipt, shape, self.rules);
            if holds_marker(&view) {
                self.redacted[case] = view.clone();
            } else if let Some(redacted) = self.redacted.as_object_mut() {
                redacted.swap_remove(case);
            }
            self.cases[case] = view;
        }
    }

    pub(crate) fn redacted_part(&self) -> &Value {
        &self.redacted
    }

    pub fn value(&self) -> &Value {
        &self.cases
    }
}

/// The parts of `receipt` that `shape` reaches.
pub(crate) fn view(receipt: &dyn ReceiptFields, shape: &Shape, rules: Rules) -> Value {
    // The first release showed `text` only to those who asked for it by name.
    let is_hidden = |name: &str| rules == Rules::FirstRelease && name == "text" && shape.named(name).is_none();
    let fields = FullReceipt::fields().filter(|name| !is_hidden(name));
    fields.filter_map(|name| Some((name, shape.field(name)?.project(&*field(receipt, name, rules)?)))).collect()
}

/// One field of a receipt, as expressions see it under `rules`.
pub(crate) fn field<'r>(receipt: &'r dyn ReceiptFields, name: &str, rules: Rules) -> Option<Cow<'r, Value>> {
    let is_always_there = name == FullReceipt::NOTIFICATIONS && rules > Rules::FirstRelease;
    let value = receipt.get(name).or_else(|| is_always_there.then(|| Cow::Owned(Value::Array(Vec::new()))))?;
    let has_resources = name == "text" && rules >= Rules::Format2;
    Some(if has_resources { campaign_wire::joined_text_with_resources(&receipt.base().result) } else { value })
}
