use campaign_evidence::{FullReceipt, Receipt, ReceiptFields};
use campaign_expr::Shape;
use serde_json::{Map, Value};

/// The value of `cases`: of each case's last receipt, only what some expression reads.
pub struct CaseStore<'p> {
    reads: Option<&'p Shape>,
    cases: Value,
}

impl<'p> CaseStore<'p> {
    /// `reads` is what the expressions read, by variable.
    pub fn new(reads: &'p Shape) -> Self {
        CaseStore { reads: reads.named("cases"), cases: Value::Object(Map::new()) }
    }

    pub fn add(&mut self, receipt: &Receipt) {
        self.add_fields(receipt);
    }

    pub fn add_fields(&mut self, receipt: &dyn ReceiptFields) {
        let case = &receipt.base().case;
        if let Some(shape) = self.reads.and_then(|reads| reads.field(case)) {
            self.cases[case] = view(receipt, shape);
        }
    }

    pub fn value(&self) -> &Value {
        &self.cases
    }
}

/// The parts of `receipt` that `shape` reaches.
pub(crate) fn view(receipt: &dyn ReceiptFields, shape: &Shape) -> Value {
    // `text` repeats the result, so it is there only for those who ask by name.
    let fields = FullReceipt::fields().filter(|name| *name != "text" || shape.named(name).is_some());
    fields.filter_map(|name| Some((name, shape.field(name)?.project(&*receipt.get(name)?)))).collect()
}
