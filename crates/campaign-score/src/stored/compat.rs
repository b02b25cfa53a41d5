//! The released [`Scorer`], for receipts that come without their place in the run.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use campaign_evidence::Lint;
use campaign_evidence::{FullReceipt, Outcome, Receipt, ReceiptFields, Result, RunRecord, Status, StoredRun, Summary};
use campaign_expr::{EvalError, Expression, Scope};
use campaign_protocol::{CaseId, Protocol, Selection, ServerId, TrialPlan};
use serde_json::Value;

use super::facts::read_facts;
use super::steps::judge_attempts;
use crate::board::{Scoreboard, Slot};
use crate::cases::{MAX_ROWS, Subject, rows_in};
use crate::values::{Bindings, Series, Standing, Verdict};

/// The rows that a case got from an earlier reply.
struct Rows {
    items: Vec<Arc<Value>>,
    current: usize,
}

/// Takes stored receipts one at a time. It works out from a receipt's name which case and row it is of.
pub struct Scorer<'p> {
    pub(super) board: Scoreboard<'p>,
    rows: HashMap<CaseId, Rows>,
    /// Of the cases whose own receipt has not come.
    series: BTreeMap<Slot, Series>,
    /// Of the cases with `until`: what their next attempt sees.
    polls: BTreeMap<Slot, Bindings>,
}

impl<'p> Scorer<'p> {
    pub fn new(protocol: &'p Protocol, selection: Selection, campaign_id: &str, params: Value) -> Self {
        let board = Scoreboard::new(protocol, selection, campaign_id, params);
        Scorer { board, rows: HashMap::new(), series: BTreeMap::new(), polls: BTreeMap::new() }
    }

    pub fn selection(&self) -> &Selection {
        self.board.selection()
    }

    pub fn receipt_count(&self) -> u64 {
        self.board.receipt_count()
    }

    pub fn set_catalog(&mut self, catalog: Value) {
        self.board.set_catalog(0, None, catalog);
    }

    /// As [`Scorer::set_catalog`], for any of the protocol's servers.
    pub fn set_catalog_of(&mut self, server: ServerId, catalog: Value) {
        self.board.set_catalog(server, self.board.protocol.server_name(server), catalog);
    }

    /// Adds a redacted receipt. Returns the status of its case's own gate so far, if it has one.
    pub fn add(&mut self, receipt: &Receipt) -> Option<Status> {
        self.add_fields(receipt)
    }

    /// As [`Scorer::add`], for a receipt of either kind.
    pub fn add_fields(&mut self, receipt: &dyn ReceiptFields) -> Option<Status> {
        let protocol = self.board.protocol;
        self.add_lints(receipt);
        self.turn_to_row_of(receipt);
        let Some(slot) = protocol.case_behind(&receipt.base().case).map(|case| self.slot(case)) else {
            self.board.add_receipt(None, receipt, &Bindings::default());
            return None;
        };
        let case = protocol.case(slot.case);
        let mut bindings = self.polls.remove(&slot).unwrap_or_else(|| self.bindings(slot.case, None));
        let earlier = self.board.result(slot).and_then(|result| result.verdict.as_ref());
        let earlier = earlier.map(|verdict| verdict.standing.clone()).unwrap_or_default();
        self.board.add_receipt(Some(slot), receipt, &bindings);
        let subject = Subject { case, id: Some(slot.case), flows: "", bindings: &bindings, reply: Some(receipt) };
        let series = self.series.remove(&slot);
        let verdict = match (&case.def.repeat, case.def.rows_from_reply()) {
            (_, Some(_)) if slot.row.is_none() => self.board.judge_without_rows(subject),
            (Some(_), _) => self.board.judge_trials(subject, series.as_ref()),
            (None, _) => judge_attempts(&self.board, subject, &earlier),
        };
        self.board.set_verdict(slot, Arc::new(verdict));
        series.into_iter().for_each(|series| self.board.set_series(slot, series));
        if case.def.until.is_some() {
            bindings.set_previous(Some(receipt), protocol);
            self.polls.insert(slot, bindings);
        }
        self.board.status(slot)
    }

    /// Judges a receipt that has its `trial`, and gives it its `met`. The case's own receipt must follow its trials.
    pub fn add_trial(&mut self, case: CaseId, receipt: &mut FullReceipt) {
        self.judge_trial(case, receipt);
    }

    pub(super) fn judge_trial(&mut self, case: CaseId, receipt: &mut FullReceipt) -> Option<Arc<Verdict>> {
        self.add_lints(receipt);
        self.turn_to_row_of(receipt);
        let (plan, trial) = self.plan_of(case).zip(receipt.trial())?;
        let (slot, bindings) = (self.slot(case), self.bindings(case, Some(trial)));
        let subject = Subject {
            case: self.board.protocol.case(case),
            id: Some(case),
            flows: "",
            bindings: &bindings,
            reply: Some(receipt),
        };
        let verdict = Arc::new(judge_attempts(&self.board, subject, &Standing::default()));
        receipt.added.insert(FullReceipt::MET.to_owned(), verdict.is_met().into());
        self.series
            .entry(slot)
            .or_insert_with(|| Series::new(plan, self.board.protocol.evidence_rules))
            .add(trial, receipt, &verdict);
        self.board.add_trial(slot, trial, receipt, &bindings);
        Some(verdict)
    }

    fn add_lints(&mut self, receipt: &dyn ReceiptFields) {
        let inner = receipt.parts().map(|parts| parts.calls()).unwrap_or_default();
        let lints = inner.into_iter().flat_map(|call| Lint::of_receipt(call)).chain(Lint::of_receipt(receipt));
        lints.for_each(|lint| _ = self.board.add_lint(&lint));
    }

    /// Of the case's last receipt.
    pub(super) fn verdict_of(&self, case: CaseId) -> Option<Arc<Verdict>> {
        self.board.result(self.slot(case))?.verdict.clone()
    }

    /// `None` if the case has no `repeat`, or none that these params make sense of.
    pub fn plan_of(&self, case: CaseId) -> Option<TrialPlan> {
        self.board.protocol.case(case).def.repeat.as_ref()?.plan(self.board.params()).ok()
    }

    /// Works out the rows, unless that has been done, and gives their number. The error says why there are none.
    pub fn open_rows(&mut self, case: CaseId) -> std::result::Result<usize, String> {
        if let Some(rows) = self.rows.get(&case) {
            return Ok(rows.items.len());
        }
        let template = self.board.protocol.case(case).def.rows_from_reply().ok_or("it has no `for_each`")?;
        let items = rows_in(template.render(&self.scope(None, None)))?;
        Ok(self.set_rows(case, items.into_iter().map(Arc::new).collect()))
    }

    fn set_rows(&mut self, case: CaseId, items: Vec<Arc<Value>>) -> usize {
        let count = items.len();
        self.board.open_rows(case, count);
        self.rows.insert(case, Rows { items, current: 0 });
        count
    }

    pub fn turn_to_row(&mut self, case: CaseId, row: usize) {
        self.rows.entry(case).and_modify(|rows| rows.current = row);
    }

    /// The row that a receipt holds is the one that was used, whatever the evidence makes of the `for_each`.
    fn turn_to_row_of(&mut self, receipt: &dyn ReceiptFields) {
        let Some((case, row)) = self.board.protocol.live_row(&receipt.base().case) else { return };
        let count = self.open_rows(case).unwrap_or(0);
        if let Some(item) = receipt.get(FullReceipt::ITEM).filter(|_| row < MAX_ROWS) {
            let mut items = self.rows.remove(&case).map(|rows| rows.items).unwrap_or_default();
            items.resize_with(count.max(row + 1), Arc::default);
            items[row] = Arc::new(item.into_owned());
            self.set_rows(case, items);
        }
        self.turn_to_row(case, row);
    }

    pub fn current_row(&self, case: CaseId) -> Option<usize> {
        self.rows.get(&case).map(|rows| rows.current)
    }

    fn slot(&self, case: CaseId) -> Slot {
        Slot { case, row: self.current_row(case) }
    }

    fn bindings(&self, case: CaseId, trial: Option<u64>) -> Bindings {
        let mut bindings = self.polls.get(&self.slot(case)).filter(|_| trial.is_none()).cloned().unwrap_or_default();
        let from_reply = self.rows.get(&case).and_then(|rows| rows.items.get(rows.current)).cloned();
        bindings.item = from_reply.or_else(|| self.board.listed_item(self.board.protocol.case(case)));
        bindings.trial = trial;
        bindings
    }

    /// What the case's next receipt is called.
    pub fn name_of(&self, case: CaseId) -> Cow<'p, str> {
        self.board.name_of(self.slot(case))
    }

    /// Whether the case has a gate of its own, which its last receipt leaves unmet.
    pub fn is_unmet(&self, case: CaseId) -> bool {
        self.board.status(self.slot(case)).is_some_and(|status| status != Status::Passed)
    }

    pub fn outcome(&self, case: CaseId) -> Option<Outcome> {
        self.board.outcome(self.slot(case))
    }

    /// A case that `expression` names and that was `unsupported` or `denied`.
    pub fn unavailable_input(&self, expression: &Expression) -> Option<CaseId> {
        self.board.unavailable_input(expression)
    }

    /// Evaluates a `when`, an `until` or a rung of `case`, the last two on its `reply`.
    pub fn test(
        &self,
        condition: &Expression,
        case: CaseId,
        reply: Option<&Receipt>,
    ) -> std::result::Result<bool, EvalError> {
        condition.test(&self.scope(Some(case), reply))
    }

    /// What conditions see: evidence only.
    pub fn scope<'s>(&'s self, case: Option<CaseId>, reply: Option<&'s Receipt>) -> impl Scope + use<'s, 'p> {
        self.scope_of(case, reply.map(|reply| reply as _))
    }

    /// As [`Scorer::scope`], for a receipt of either kind.
    pub fn scope_of<'s>(
        &'s self,
        case: Option<CaseId>,
        reply: Option<&'s dyn ReceiptFields>,
    ) -> impl Scope + use<'s, 'p> {
        let trial = reply.and_then(|reply| reply.get(FullReceipt::TRIAL)?.as_u64());
        self.board.scope_with(&case.map(|case| self.bindings(case, trial)).unwrap_or_default(), reply, false)
    }

    /// What the templates of a call see, as far as it is evidence.
    #[doc(hidden)]
    pub fn scope_of_call<'s>(&'s self, case: CaseId, trial: Option<u64>) -> impl Scope + use<'s, 'p> {
        self.board.scope(&self.bindings(case, trial))
    }

    /// Under `--update`: by case, what its golden file should hold. Only cases that are otherwise met are there.
    pub fn take_golden_values(&mut self) -> BTreeMap<CaseId, Value> {
        let values = self.board.golden_values().into_iter();
        values.filter_map(|(name, value)| self.board.protocol.case_id(&name).zip(value)).collect()
    }

    /// Judges the run. `run` is read for `files`, artifacts and the snapshot. `generated_at` is left to the caller.
    pub fn finish(self, run: &StoredRun, record: &RunRecord) -> Result<Summary> {
        let facts = read_facts(self.board.protocol, run, record)?;
        Ok(self.board.finish(facts, record))
    }
}
