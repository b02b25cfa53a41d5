//! Takes receipts one at a time, so that none has to stay in memory.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};

use campaign_evidence::events::FolderMark;
use campaign_evidence::{FullReceipt, GateDetail, Outcome, Receipt, ReceiptFields};
use campaign_expr::{EvalError, Expression, Rules, Scope, Tables};
use campaign_protocol::{CaseId, Protocol, Selection, ServerId};
use serde_json::{Value, json};

use crate::case_store::{CaseStore, field, view};
use crate::circumstances::stderr_of;
use crate::series::Series;

/// What a protocol of format 1 is told when it meets arithmetic that format 2 does otherwise.
pub const OLD_ARITHMETIC: &str = "whole numbers were divided and the remainder dropped, or were mixed with fractions; \
    with \"format_version\": 2, `3 / 4` is 0.75 and the two mix";
const MAX_REPLY_FLAWS: usize = 20;

/// How a case's last receipt ended.
#[derive(Clone)]
pub(crate) struct CaseEnding {
    pub outcome: Outcome,
    pub seq: u64,
    pub trouble: Option<Box<str>>,
    /// Kept only if it ended in an error.
    pub stderr: Option<Box<str>>,
}

/// The rows that a case got from an earlier reply.
pub(crate) struct LiveRows {
    pub items: Vec<Value>,
    pub current: usize,
    /// By row that has a receipt. A skipped one has no gate.
    pub gates: BTreeMap<usize, Option<GateDetail>>,
}

pub struct Scorer<'p> {
    pub(crate) protocol: &'p Protocol,
    pub(crate) selection: Selection,
    pub(crate) params: Value,
    catalog: Value,
    /// By name, in a protocol with `servers`.
    catalogs: Value,
    run: Value,
    cases: CaseStore<'p>,
    redacted_rows: Vec<Option<Vec<Value>>>,
    pub(crate) receipts: Vec<Value>,
    receipt_count: u64,
    pub(crate) endings: Vec<Option<CaseEnding>>,
    /// By case: whether it has a gate of its own, and the details of that gate while it is unmet.
    pub(crate) has_own_gate: Vec<bool>,
    pub(crate) unmet_own_gates: Vec<Option<Box<GateDetail>>>,
    /// By case: how one of its calls broke the catalog, where that makes it unmet.
    pub(crate) call_flaws: HashMap<CaseId, String>,
    /// How replies broke their schemas, where that fails the run; each with its receipt.
    pub(crate) reply_flaws: Vec<(String, String)>,
    pub(crate) live_rows: HashMap<CaseId, LiveRows>,
    pub(crate) series: BTreeMap<CaseId, Series>,
    /// The value of `trials`: of each trial, only what some expression reads.
    pub(crate) trials: Tables,
    pub(crate) folders: Vec<FolderMark>,
    pub(crate) golden_values: BTreeMap<CaseId, Value>,
    met_old_arithmetic: AtomicBool,
}

impl<'p> Scorer<'p> {
    pub fn new(protocol: &'p Protocol, selection: Selection, campaign_id: &str, params: Value) -> Self {
        let mut has_own_gate = vec![true; protocol.cases.len()];
        let clauses =
            protocol.gates.values().filter(|gate| selection.covers(protocol, gate)).flat_map(|gate| &gate.check);
        let named_by =
            |clause: &Expression| Vec::from_iter(protocol.named_by(&protocol.through_measures(clause.reads())));
        for id in clauses.flat_map(named_by) {
            let spec = &protocol.cases[id].spec;
            let more = protocol.more_options(id);
            let has_checks = !spec.expect.is_empty() || spec.outcome.is_some() || spec.options.until.is_some();
            has_own_gate[id] = has_checks
                || more.repeat.is_some()
                || more.golden.is_some()
                || more.known_failure.is_some()
                || protocol.is_setup_case(id);
        }
        Scorer {
            protocol,
            selection,
            params,
            catalog: Value::Null,
            catalogs: json!({}),
            run: json!({"id": campaign_id}),
            cases: CaseStore::under(&protocol.reads, protocol.rules),
            redacted_rows: Vec::new(),
            receipts: Vec::new(),
            receipt_count: 0,
            endings: vec![None; protocol.cases.len()],
            unmet_own_gates: vec![None; protocol.cases.len()],
            has_own_gate,
            call_flaws: HashMap::new(),
            reply_flaws: Vec::new(),
            live_rows: HashMap::new(),
            series: BTreeMap::new(),
            trials: Tables::new(),
            folders: Vec::new(),
            golden_values: BTreeMap::new(),
            met_old_arithmetic: false.into(),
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

    /// As [`Scorer::set_catalog`], for any of the protocol's servers.
    pub fn set_catalog_of(&mut self, server: ServerId, catalog: Value) {
        if let Some(name) = self.protocol.server_name(server) {
            self.catalogs[name] = catalog.clone();
        }
        if server == 0 {
            self.catalog = catalog;
        }
    }

    /// By set of rows: what conditions see in place of the protocol's own, where those hold a credential.
    #[doc(hidden)]
    pub fn set_redacted_rows(&mut self, rows: Vec<Option<Vec<Value>>>) {
        self.redacted_rows = rows;
    }

    /// Whether the case has a gate of its own, which its last receipt leaves unmet.
    pub fn is_unmet(&self, case: CaseId) -> bool {
        self.unmet_own_gates[case].is_some()
    }

    pub(crate) fn item(&self, case: CaseId) -> Option<&Value> {
        if let Some(rows) = self.live_rows.get(&case) {
            return rows.items.get(rows.current);
        }
        let (set, row) = self.protocol.cases[case].row?;
        match self.redacted_rows.get(set) {
            Some(Some(rows)) => rows.get(row),
            _ => self.protocol.item(case),
        }
    }

    /// Null if the server never came up.
    pub(crate) fn catalog_of(&self, server: ServerId) -> &Value {
        self.protocol.server_name(server).filter(|_| server > 0).map_or(&self.catalog, |name| &self.catalogs[name])
    }

    /// Notes a receipt for the expressions that will read it, and returns its case.
    pub(crate) fn remember(&mut self, fields: &dyn ReceiptFields) -> Option<CaseId> {
        self.receipt_count += 1;
        self.cases.add_fields(fields);
        let each_receipt = self.protocol.reads.named("receipts").and_then(|reads| reads.element());
        self.receipts.extend(each_receipt.map(|shape| view(fields, shape, self.protocol.rules)));
        let receipt = fields.base();
        let id = self.protocol.case_behind(&receipt.case);
        if fields.get(FullReceipt::TRIAL).is_none() {
            self.note_reply_flaw(id, flaw_of(fields, FullReceipt::REPLY_FLAW).map(|flaw| (flaw, receipt.path())));
        }
        let id = id?;
        self.note_ending(id, fields);
        Some(id)
    }

    /// Takes how a reply breaks a schema, and where that reply is stored.
    pub(crate) fn note_reply_flaw(&mut self, case: Option<CaseId>, flaw: Option<(String, String)>) {
        let is_strict = case.map_or(self.protocol.is_strict(), |case| self.protocol.is_strict_in(case));
        if is_strict && self.reply_flaws.len() < MAX_REPLY_FLAWS {
            self.reply_flaws.extend(flaw);
        }
    }

    pub(crate) fn note_ending(&mut self, id: CaseId, fields: &dyn ReceiptFields) {
        let receipt = fields.base();
        if self.protocol.rules >= Rules::Format2
            && !self.protocol.more_options(id).is_invalid
            && let Some(flaw) = flaw_of(fields, FullReceipt::CALL_FLAW)
        {
            self.call_flaws.entry(id).or_insert(flaw);
            self.has_own_gate[id] = true;
        }
        let stderr =
            (receipt.outcome.is_error() && self.protocol.rules > Rules::FirstRelease).then(|| stderr_of(fields).into());
        self.endings[id] = Some(CaseEnding {
            outcome: receipt.outcome,
            seq: receipt.seq,
            trouble: receipt.trouble().map(Into::into),
            stderr,
        });
    }

    pub(crate) fn is_unavailable(&self, id: CaseId) -> bool {
        self.outcome(id).is_some_and(Outcome::is_unavailable)
    }

    /// Whether an expression has met what [`OLD_ARITHMETIC`] warns of, since this was last asked.
    #[doc(hidden)]
    pub fn take_met_old_arithmetic(&self) -> bool {
        self.met_old_arithmetic.swap(false, Ordering::Relaxed)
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
        self.scope_of(case, reply.map(|reply| reply as _))
    }

    /// As [`Scorer::scope`], for a receipt of either kind.
    pub fn scope_of<'s>(
        &'s self,
        case: Option<CaseId>,
        reply: Option<&'s dyn ReceiptFields>,
    ) -> impl Scope + use<'s, 'p> {
        Evidence { scorer: self, case, reply, trial: None }
    }

    /// What the templates of a call see, as far as it is evidence.
    #[doc(hidden)]
    pub fn scope_of_call<'s>(&'s self, case: CaseId, trial: Option<u64>) -> impl Scope + use<'s, 'p> {
        Evidence { scorer: self, case: Some(case), reply: None, trial: trial.map(Value::from) }
    }
}

pub(crate) fn flaw_of(receipt: &dyn ReceiptFields, kind: &str) -> Option<String> {
    receipt.get(kind)?.as_str().map(str::to_owned)
}

struct Evidence<'s, 'p> {
    scorer: &'s Scorer<'p>,
    case: Option<CaseId>,
    reply: Option<&'s dyn ReceiptFields>,
    /// While there is no reply that says so.
    trial: Option<Value>,
}

impl Scope for Evidence<'_, '_> {
    fn get(&self, name: &str) -> Option<Cow<'_, Value>> {
        let scorer = self.scorer;
        Some(Cow::Borrowed(match name {
            "cases" => scorer.cases.value(),
            "params" => &scorer.params,
            "catalog" => Some(&scorer.catalog).filter(|catalog| !catalog.is_null())?,
            "catalogs" => &scorer.catalogs,
            "run" => &scorer.run,
            "trial" if self.reply.is_none() => self.trial.as_ref()?,
            "item" => scorer.item(self.case?)?,
            _ => return field(self.reply?, name, scorer.protocol.rules),
        }))
    }

    fn redacted_part(&self, name: &str) -> Option<Cow<'_, Value>> {
        if name == "cases" { Some(Cow::Borrowed(self.scorer.cases.redacted_part())) } else { self.get(name) }
    }

    fn note_old_arithmetic(&self) {
        self.scorer.met_old_arithmetic.store(true, Ordering::Relaxed);
    }

    fn label(&self, name: &str) -> String {
        match self.reply.map(ReceiptFields::base).filter(|_| FullReceipt::fields().any(|field| field == name)) {
            Some(_) if self.reply.is_some_and(|reply| reply.get(FullReceipt::TRIAL).is_some()) => name.to_owned(),
            Some(reply) if reply.case.contains('-') => format!("cases['{}'].{name}", reply.case),
            Some(reply) => format!("cases.{}.{name}", reply.case),
            None => name.to_owned(),
        }
    }
}
