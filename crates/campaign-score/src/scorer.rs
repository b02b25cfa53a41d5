//! Takes receipts one at a time, so that none has to stay in memory.

use std::borrow::Cow;

use campaign_evidence::{GateDetail, Outcome, Receipt, Status};
use campaign_expr::{EvalError, Expression, Scope};
use campaign_protocol::{CaseId, Protocol, Selection};
use serde_json::{Value, json};

use crate::case_store::{CaseStore, view};

/// How a case's last receipt ended.
#[derive(Clone)]
pub(crate) struct Ending {
    pub outcome: Outcome,
    pub seq: u64,
    pub trouble: Option<Box<str>>,
}

pub struct Scorer<'p> {
    pub(crate) protocol: &'p Protocol,
    pub(crate) selection: Selection,
    params: Value,
    catalog: Value,
    run: Value,
    cases: CaseStore<'p>,
    pub(crate) receipts: Vec<Value>,
    receipt_count: u64,
    pub(crate) endings: Vec<Option<Ending>>,
    /// By case: whether it has a gate of its own, and the details of that gate while it is unmet.
    pub(crate) has_own_gate: Vec<bool>,
    pub(crate) unmet_own_gates: Vec<Option<Box<GateDetail>>>,
}

impl<'p> Scorer<'p> {
    pub fn new(protocol: &'p Protocol, selection: Selection, campaign_id: &str, params: Value) -> Self {
        let mut has_own_gate = vec![true; protocol.cases.len()];
        let clauses =
            protocol.gates.values().filter(|gate| selection.covers(protocol, gate)).flat_map(|gate| &gate.check);
        for id in clauses.flat_map(|clause| protocol.named_by(clause.reads())) {
            let spec = &protocol.cases[id].spec;
            has_own_gate[id] = !spec.expect.is_empty() || spec.outcome.is_some() || spec.options.until.is_some();
        }
        Scorer {
            protocol,
            selection,
            params,
            catalog: Value::Null,
            run: json!({"id": campaign_id}),
            cases: CaseStore::new(&protocol.reads),
            receipts: Vec::new(),
            receipt_count: 0,
            endings: vec![None; protocol.cases.len()],
            unmet_own_gates: vec![None; protocol.cases.len()],
            has_own_gate,
        }
    }

    pub fn selection(&self) -> &Selection {
        &self.selection
    }

    pub fn receipt_count(&self) -> u64 {
        self.receipt_count
    }

    pub fn set_catalog(&mut self, catalog: Value) {
        self.catalog = catalog;
    }

    pub(crate) fn catalog(&self) -> &Value {
        &self.catalog
    }

    /// Adds a redacted receipt. Returns the status of its case's own gate so far, if it has one.
    pub fn add(&mut self, receipt: &Receipt) -> Option<Status> {
        self.receipt_count += 1;
        self.cases.add(receipt);
        self.receipts.extend(
            self.protocol.reads.named("receipts").and_then(|reads| reads.element()).map(|each| view(receipt, each)),
        );
        let id = self.protocol.case_id(&receipt.case)?;
        self.endings[id] =
            Some(Ending { outcome: receipt.outcome, seq: receipt.seq, trouble: receipt.trouble().map(Into::into) });
        // What a case's conditions name has finished before it, so its gate can be judged while the reply is at hand.
        let gate =
            (self.has_own_gate[id] && receipt.outcome != Outcome::Skipped).then(|| self.judge_case(id, Some(receipt)));
        let status = gate.as_ref().map(|gate| gate.status);
        self.unmet_own_gates[id] = gate.filter(|gate| gate.status != Status::Passed).map(Box::new);
        status
    }

    pub fn outcome(&self, case: CaseId) -> Option<Outcome> {
        self.endings[case].as_ref().map(|ending| ending.outcome)
    }

    /// A case that `expression` names and that was `unsupported` or `denied`.
    pub fn unavailable_input(&self, expression: &Expression) -> Option<CaseId> {
        self.protocol.named_by(expression.reads()).find(|&id| self.is_unavailable(id))
    }

    /// Evaluates a `when`, an `until` or a rung of `case`, the last two on its `reply`.
    pub fn test(&self, condition: &Expression, case: CaseId, reply: Option<&Receipt>) -> Result<bool, EvalError> {
        condition.test(&self.scope(Some(case), reply))
    }

    /// What conditions see: evidence only.
    pub fn scope<'s>(&'s self, case: Option<CaseId>, reply: Option<&'s Receipt>) -> impl Scope + use<'s, 'p> {
        Evidence { scorer: self, case, reply }
    }
}

struct Evidence<'s, 'p> {
    scorer: &'s Scorer<'p>,
    case: Option<CaseId>,
    reply: Option<&'s Receipt>,
}

impl Scope for Evidence<'_, '_> {
    fn get(&self, name: &str) -> Option<Cow<'_, Value>> {
        let scorer = self.scorer;
        Some(Cow::Borrowed(match name {
            "cases" => scorer.cases.value(),
            "params" => &scorer.params,
            "catalog" => Some(&scorer.catalog).filter(|catalog| !catalog.is_null())?,
            "run" => &scorer.run,
            "item" => scorer.protocol.item(self.case?)?,
            _ => return self.reply?.field(name),
        }))
    }

    fn label(&self, name: &str) -> String {
        match self.reply.filter(|_| Receipt::FIELDS.contains(&name)) {
            Some(reply) if reply.case.contains('-') => format!("cases['{}'].{name}", reply.case),
            Some(reply) => format!("cases.{}.{name}", reply.case),
            None => name.to_owned(),
        }
    }
}
