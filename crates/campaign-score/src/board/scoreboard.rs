//! Takes receipts one at a time, so that none has to stay in memory.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use campaign_evidence::Lint;
use campaign_evidence::events::FolderMark;
use campaign_evidence::models::{ReplayedFrom, Spent};
use campaign_evidence::{FullReceipt, Outcome, ReceiptFields, layout, sha256_hex};
use campaign_expr::{Expression, Rules, Shape, Tables};
use campaign_json::python_dumps;
use campaign_protocol::cases::{NamedCase, row_name};
use campaign_protocol::{CaseId, Protocol, Selection, ServerId};
use serde_json::{Value, json};

use super::input_schemas::add_input_schemas;
use crate::values::lints::Lints;
use crate::values::{Bindings, CaseStore, Series, Verdict, stderr_of, view};

/// What a protocol of format 1 is told when it meets arithmetic that format 2 does otherwise.
pub const OLD_ARITHMETIC: &str = "whole numbers were divided and the remainder dropped, or were mixed with fractions; \
    with \"format_version\": 2, `3 / 4` is 0.75 and the two mix";
const MAX_REPLY_FLAWS: usize = 20;
const MAX_IDLE_CHECKS: usize = 20;

/// What has a receipt and a gate of its own: one of the protocol's cases, or one of the rows that it got from a reply.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot {
    pub case: CaseId,
    pub row: Option<usize>,
}

impl From<CaseId> for Slot {
    fn from(case: CaseId) -> Slot {
        Slot { case, row: None }
    }
}

/// How the last receipt of a slot ended.
pub struct CaseResult {
    pub outcome: Outcome,
    pub seq: u64,
    /// Its outcome is `ok`, or one that the case asks for.
    pub ended_well: bool,
    /// It, or one of its trials, says nothing of a model.
    pub is_unmeasured: bool,
    /// No further attempt will follow.
    pub is_final: bool,
    /// In a round, of a row from a template: the start of its hash, by which arms know it to be the same.
    pub item_sha256: Option<Box<str>>,
    pub trouble: Option<Box<str>>,
    /// Kept only if it ended in an error.
    pub stderr: Option<Box<str>>,
    /// A skipped case has none.
    pub verdict: Option<Arc<Verdict>>,
}

/// The rows that a case got from a reply.
#[derive(Default)]
pub struct ReplyRows {
    pub count: usize,
    pub results: BTreeMap<usize, CaseResult>,
}

/// What `rows.NAME` needs of one row.
#[derive(Default)]
pub struct RowFacts {
    pub item: Value,
    pub trials: BTreeMap<u64, Value>,
}

pub struct Scoreboard<'p> {
    pub(crate) protocol: &'p Protocol,
    pub(crate) selection: Selection,
    pub(crate) params: Value,
    pub(super) catalog: Value,
    /// By name, in a protocol with `servers`.
    pub(super) catalogs: Value,
    pub input_schemas: Value,
    pub(super) run: Value,
    pub(super) cases: CaseStore<'p>,
    pub(crate) receipts: Vec<Value>,
    receipt_count: u64,
    pub(crate) results: Vec<Option<CaseResult>>,
    pub(crate) reply_rows: BTreeMap<CaseId, ReplyRows>,
    /// By case: it has no checks of its own, and a gate names it.
    pub(crate) is_left_to_gates: Vec<bool>,
    /// How replies broke their schemas, where that fails the run; each with its receipt.
    pub(crate) reply_flaws: Vec<(String, String)>,
    /// Of a repeated case that has not ended: the first of its trials with such a reply, and how.
    flawed_trials: BTreeMap<Slot, (u64, String)>,
    pub(crate) series: BTreeMap<Slot, Series>,
    /// The value of `trials`: of each trial, only what some expression reads.
    pub(crate) trials: Tables,
    pub(crate) row_facts: BTreeMap<Slot, RowFacts>,
    pub(crate) lints: Lints,
    pub folders: Vec<FolderMark>,
    /// By model. Receipts do not tell it, since warm-ups and embeddings are in none.
    pub spent: Vec<Spent>,
    pub replayed_from: Option<ReplayedFrom>,
    /// By set of rows: what conditions see in place of the protocol's own, where those hold a credential.
    pub redacted_rows: Vec<Option<Vec<Value>>>,
    pub(super) met_old_arithmetic: AtomicBool,
    /// Warnings of checks that have turned out to check less than they seem to.
    idle_checks: Mutex<BTreeSet<String>>,
}

impl<'p> Scoreboard<'p> {
    pub fn new(protocol: &'p Protocol, selection: Selection, campaign_id: &str, params: Value) -> Self {
        let mut is_left_to_gates = vec![false; protocol.case_ids().len()];
        let clauses =
            protocol.gates.values().filter(|gate| selection.covers(protocol, gate)).flat_map(|gate| &gate.check);
        let mut reads = Shape::default();
        clauses.for_each(|clause| reads.merge(clause.reads()));
        for id in protocol.named_by(&protocol.through_measures(&reads)) {
            let def = &protocol.case(id).def;
            let has_checks =
                !def.expect.is_empty() || def.outcome.is_some() || def.until.is_some() || def.golden.is_some();
            let always_has_a_gate = def.repeat.is_some() || def.flow().is_some() || def.known_failure.is_some();
            is_left_to_gates[id] = !has_checks && !always_has_a_gate && !protocol.is_setup_case(id);
        }
        Scoreboard {
            protocol,
            selection,
            params,
            catalog: Value::Null,
            catalogs: json!({}),
            input_schemas: Value::Null,
            run: json!({"id": campaign_id}),
            cases: CaseStore::under(&protocol.reads, protocol.rules),
            receipts: Vec::new(),
            receipt_count: 0,
            results: protocol.case_ids().map(|_| None).collect(),
            reply_rows: BTreeMap::new(),
            is_left_to_gates,
            reply_flaws: Vec::new(),
            flawed_trials: BTreeMap::new(),
            series: BTreeMap::new(),
            trials: Tables::new(),
            row_facts: BTreeMap::new(),
            lints: Lints::default(),
            folders: Vec::new(),
            spent: Vec::new(),
            replayed_from: None,
            redacted_rows: Vec::new(),
            met_old_arithmetic: false.into(),
            idle_checks: Mutex::default(),
        }
    }

    pub fn selection(&self) -> &Selection {
        &self.selection
    }

    pub fn params(&self) -> &Value {
        &self.params
    }

    pub fn receipt_count(&self) -> u64 {
        self.receipt_count
    }

    /// `name` is that of the server, if the catalog is to be in `catalogs` too.
    pub fn set_catalog(&mut self, server: ServerId, name: Option<&str>, catalog: Value) {
        add_input_schemas(&mut self.input_schemas, self.protocol, server, &catalog);
        if let Some(name) = name {
            self.catalogs[name] = catalog.clone();
        }
        if server == 0 {
            self.catalog = catalog;
        }
    }

    /// Null if the server never came up.
    pub(crate) fn catalog_of(&self, server: ServerId) -> &Value {
        self.protocol.server_name(server).filter(|_| server > 0).map_or(&self.catalog, |name| &self.catalogs[name])
    }

    /// The row of a case whose rows are listed, as the evidence has it.
    pub fn listed_item(&self, case: &NamedCase) -> Option<Arc<Value>> {
        let (set, row) = case.row?;
        let rows = self.redacted_rows.get(set).and_then(Option::as_ref).unwrap_or(&self.protocol.rows[set].values);
        rows.get(row).cloned().map(Arc::new)
    }

    /// If it is the first of its kind, and is not allowed: how many of its name there are.
    pub fn add_lint(&mut self, lint: &Lint) -> Option<usize> {
        self.lints.add(lint, self.protocol)
    }

    /// A case has got its rows from a reply.
    pub fn open_rows(&mut self, case: CaseId, count: usize) {
        self.reply_rows.entry(case).or_default().count = count;
    }

    /// Notes a receipt that has a file of its own, for the expressions that will read it. Its verdict must follow, unless
    /// it is skipped or is of no case of the protocol.
    pub fn add_receipt(&mut self, slot: Option<Slot>, fields: &dyn ReceiptFields, bindings: &Bindings) {
        self.receipt_count += 1;
        self.cases.add_fields(fields);
        let each_receipt = self.protocol.reads.named("receipts").and_then(|reads| reads.element());
        let receipt = fields.base();
        if let Some(mut seen) = each_receipt.map(|shape| view(fields, shape, self.protocol.rules)) {
            // A message about one of them names its case.
            if self.protocol.rules > Rules::FirstRelease {
                seen["case"] = receipt.case.as_str().into();
            }
            self.receipts.push(seen);
        }
        let is_trial = fields.get(FullReceipt::TRIAL).is_some();
        let flaw = if is_trial {
            let flawed = slot.and_then(|slot| self.flawed_trials.remove(&slot));
            flawed.map(|(trial, flaw)| (flaw, format!("{} line {trial}", layout::trials(&receipt.case))))
        } else {
            self.reply_flaw_in(slot, fields).map(|flaw| (flaw, receipt.path()))
        };
        if self.reply_flaws.len() < MAX_REPLY_FLAWS {
            self.reply_flaws.extend(flaw);
        }
        let Some(slot) = slot else { return };
        if !is_trial {
            self.keep_for_rows(slot, 1, fields, bindings);
        }
        let wanted = self.protocol.case(slot.case).def.wanted_outcomes(bindings.item.as_deref()).unwrap_or_default();
        let has_stderr = receipt.outcome.is_error() && self.protocol.rules > Rules::FirstRelease;
        let result = CaseResult {
            outcome: receipt.outcome,
            seq: receipt.seq,
            ended_well: receipt.outcome == Outcome::Ok || wanted.contains(&receipt.outcome),
            is_unmeasured: false,
            is_final: false,
            item_sha256: bindings
                .item
                .as_ref()
                .filter(|_| slot.row.is_some() && self.protocol.rounds.is_some())
                .map(|item| sha256_hex(python_dumps(item).as_bytes())[..16].into()),
            trouble: receipt.trouble().map(Into::into),
            stderr: has_stderr.then(|| stderr_of(fields).into()),
            verdict: None,
        };
        match slot.row.zip(self.reply_rows.get_mut(&slot.case)) {
            Some((row, rows)) => drop(rows.results.insert(row, result)),
            None => self.results[slot.case] = Some(result),
        }
    }

    /// It is that of the slot's last receipt.
    pub fn set_verdict(&mut self, slot: Slot, verdict: Arc<Verdict>) {
        if let Some(result) = self.result_mut(slot).filter(|result| result.outcome != Outcome::Skipped) {
            result.is_unmeasured = verdict.tally.unmeasured > 0;
            result.verdict = Some(verdict);
        }
    }

    pub fn set_final(&mut self, slot: Slot) {
        self.result_mut(slot).into_iter().for_each(|result| result.is_final = true);
    }

    /// Notes a line of the slot's file of trials.
    pub fn add_trial(&mut self, slot: Slot, trial: u64, receipt: &FullReceipt, bindings: &Bindings) {
        if let Some(flaw) = self.reply_flaw_in(Some(slot), receipt)
            && self.flawed_trials.get(&slot).is_none_or(|(first, _)| trial < *first)
        {
            self.flawed_trials.insert(slot, (trial, flaw));
        }
        self.keep_for_rows(slot, trial, receipt, bindings);
        let Some(reads) = self.protocol.reads.named("trials").and_then(|all| all.field(&receipt.case)) else { return };
        let members = match reads.element().map(|each| view(receipt, each, self.protocol.rules)) {
            Some(Value::Object(members)) => members,
            _ => serde_json::Map::new(),
        };
        let table = self.trials.entry(receipt.case.clone()).or_default();
        Arc::make_mut(table).set_row(trial.saturating_sub(1) as usize, members);
    }

    /// The slot's trials have ended.
    pub fn set_series(&mut self, slot: Slot, series: Series) {
        self.series.insert(slot, series);
    }

    fn keep_for_rows(&mut self, slot: Slot, trial: u64, receipt: &dyn ReceiptFields, bindings: &Bindings) {
        let for_each = self.protocol.case(slot.case).def.for_each.as_ref();
        let reads = self.protocol.reads.named("rows").zip(for_each).and_then(|(all, rows)| all.field(&rows.name));
        let Some((row, item)) = reads.and_then(Shape::element).zip(bindings.item.as_deref()) else { return };
        let facts = self.row_facts.entry(slot).or_insert_with(|| RowFacts {
            item: row.field("item").map(|read| read.project(item)).unwrap_or_default(),
            trials: BTreeMap::new(),
        });
        if let Some(each) = row.field("trials").and_then(Shape::element) {
            facts.trials.insert(trial, view(receipt, each, self.protocol.rules));
        }
    }

    /// The first reply in a receipt that breaks a schema to which its server is held.
    pub fn reply_flaw_in(&self, slot: Option<Slot>, receipt: &dyn ReceiptFields) -> Option<String> {
        let protocol = self.protocol;
        let flaw_of = |call: &dyn ReceiptFields, server: ServerId| {
            Some(call.get(FullReceipt::REPLY_FLAW)?.as_str()?.to_owned()).filter(|_| protocol.is_strict_with(server))
        };
        let named_server = |call: &dyn ReceiptFields| protocol.server_id(call.get(FullReceipt::SERVER)?.as_str()?);
        let server = slot.map(|slot| protocol.case(slot.case).def.server).or_else(|| named_server(receipt));
        let inner = receipt.parts().map(|parts| parts.calls()).unwrap_or_default();
        let of_inner = inner.into_iter().find_map(|call| flaw_of(call, named_server(call).unwrap_or(0)));
        of_inner.or_else(|| flaw_of(receipt, server.unwrap_or(0)))
    }

    pub(crate) fn result(&self, slot: Slot) -> Option<&CaseResult> {
        match slot.row {
            Some(row) => self.reply_rows.get(&slot.case)?.results.get(&row),
            None => self.results[slot.case].as_ref(),
        }
    }

    pub(crate) fn result_mut(&mut self, slot: Slot) -> Option<&mut CaseResult> {
        match slot.row {
            Some(row) => self.reply_rows.get_mut(&slot.case)?.results.get_mut(&row),
            None => self.results[slot.case].as_mut(),
        }
    }

    /// The case itself, or each row that it got from a reply.
    pub(crate) fn slots_of(&self, case: CaseId) -> impl Iterator<Item = Slot> + use<> {
        let count = self.reply_rows.get(&case).map(|rows| rows.count);
        (0..count.unwrap_or(1)).map(move |row| Slot { case, row: count.map(|_| row) })
    }

    /// What the slot's receipts are called.
    pub fn name_of(&self, slot: Slot) -> Cow<'p, str> {
        let name = &self.protocol.case(slot.case).name;
        slot.row.map_or(name.into(), |row| row_name(name, row).into())
    }

    pub fn outcome(&self, slot: impl Into<Slot>) -> Option<Outcome> {
        self.result(slot.into()).map(|result| result.outcome)
    }

    pub(crate) fn is_unavailable(&self, slot: impl Into<Slot>) -> bool {
        self.outcome(slot).is_some_and(Outcome::is_unavailable)
    }

    /// A case that `expression` names and that was `unsupported` or `denied`.
    pub fn unavailable_input(&self, expression: &Expression) -> Option<CaseId> {
        self.protocol.named_by(expression.reads()).find(|&id| self.is_unavailable(id))
    }

    /// Whether an expression has met what [`OLD_ARITHMETIC`] warns of, since this was last asked.
    pub fn take_met_old_arithmetic(&self) -> bool {
        self.met_old_arithmetic.swap(false, Ordering::Relaxed)
    }

    pub(crate) fn warn_of_idle_check(&self, warning: String) {
        let mut warnings = self.idle_checks.lock().unwrap_or_else(PoisonError::into_inner);
        warnings.extend(self.protocol.evidence_rules.warns_of_idle_checks().then_some(warning));
        if warnings.len() > MAX_IDLE_CHECKS {
            warnings.pop_last();
        }
    }

    pub(crate) fn take_idle_checks(&mut self) -> BTreeSet<String> {
        std::mem::take(self.idle_checks.get_mut().unwrap_or_else(PoisonError::into_inner))
    }

    pub(crate) fn describe_ending(&self, slot: Slot) -> String {
        let ending = self.result(slot).map(|result| (result.outcome, result.trouble.as_deref()));
        describe_ending("case", &self.name_of(slot), ending)
    }

    pub(crate) fn receipt_path(&self, slot: Slot) -> Option<String> {
        Some(layout::receipt(self.result(slot)?.seq, &self.name_of(slot)))
    }
}

/// `kind` is `case` or `step`, and `ending` has the outcome and what went wrong.
pub fn describe_ending(kind: &str, name: &str, ending: Option<(Outcome, Option<&str>)>) -> String {
    match ending {
        None => format!("the {kind} {name} has no receipt"),
        Some((outcome, None)) => format!("the {kind} {name} ended {outcome}"),
        Some((outcome, Some(trouble))) => format!("the {kind} {name} ended {outcome} ({trouble})"),
    }
}
