use campaign_evidence::{Receipt, ReceiptFields};
use campaign_expr::{Rules, Shape};
use campaign_redact::holds_marker;
use serde_json::{Map, Value};

use super::view::view;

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
