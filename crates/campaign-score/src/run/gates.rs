//! The protocol's measures, and then its gates.

use std::borrow::Cow;
use std::rc::Rc;

use campaign_evidence::{ClauseDetail, GateDetail, Status};
use campaign_expr::{Expression, Rules, Scope, Shape, Tables};
use campaign_protocol::Gate;
use indexmap::IndexMap;
use serde_json::{Value, json};

use crate::board::Scoreboard;
use crate::cases::{Judged, conclude};

/// Why a measure has no value.
pub struct Failure {
    pub why: String,
    /// Whether the surroundings stood in the way.
    is_blocked: bool,
    /// The measure that failed first, which may be this one. Older formats trace it anew for each.
    cause: Option<Rc<Cause>>,
}

/// A measure that failed by itself.
struct Cause {
    why: String,
    receipts: Vec<String>,
}

/// What is known at the end of a run. Each measure and each gate adds to it.
pub struct Findings<'s> {
    evidence: &'s dyn Scope,
    trials: &'s Tables,
    /// Further variables by their names.
    more: Vec<(&'static str, Value)>,
    pub measures: Value,
    pub failed_measures: IndexMap<&'s str, Failure>,
    pub gates: EarlierGates,
}

impl<'s> Findings<'s> {
    pub fn new(evidence: &'s dyn Scope, trials: &'s Tables, more: Vec<(&'static str, Value)>) -> Self {
        Findings {
            evidence,
            trials,
            more,
            measures: json!({}),
            failed_measures: IndexMap::new(),
            gates: EarlierGates::new(),
        }
    }

    /// An error must not turn into a value by way of `has` or `orValue`, so reading it at all counts.
    fn failure_read_by(&self, reads: &Shape) -> Option<Failure> {
        let measures = reads.named("measures")?;
        let named = measures.names().filter_map(|(name, _)| self.failed_measures.get_index_of(name));
        let mut read = if measures.is_open() { Vec::from_iter(0..self.failed_measures.len()) } else { named.collect() };
        read.sort_unstable();
        let (name, first) = self.failed_measures.get_index(*read.first()?)?;
        let is_blocked = read.iter().all(|index| self.failed_measures[*index].is_blocked);
        let why = first
            .cause
            .as_ref()
            .map_or_else(|| format!("the measure {name} failed: {}", first.why), |cause| cause.why.clone());
        Some(Failure { why, is_blocked, cause: first.cause.clone() })
    }
}

impl Scope for Findings<'_> {
    fn get(&self, name: &str) -> Option<Cow<'_, Value>> {
        match name {
            "measures" => Some(Cow::Borrowed(&self.measures)),
            "gates" => Some(Cow::Borrowed(&self.gates.value)),
            _ => match self.more.iter().find(|(known, _)| *known == name) {
                Some((_, value)) => Some(Cow::Borrowed(value)),
                None => self.evidence.get(name),
            },
        }
    }

    fn tables(&self, name: &str) -> Option<&Tables> {
        (name == "trials").then_some(self.trials)
    }

    fn note_old_arithmetic(&self) {
        self.evidence.note_old_arithmetic();
    }
}

/// The variable `gates`.
pub struct EarlierGates {
    pub value: Value,
    unmet: Vec<(String, Status)>,
}

impl EarlierGates {
    pub fn new() -> EarlierGates {
        EarlierGates { value: json!({}), unmet: Vec::new() }
    }

    pub fn add(&mut self, name: &str, status: Status) {
        self.value[name] = (status == Status::Passed).into();
        if status != Status::Passed {
            self.unmet.push((name.to_owned(), status));
        }
    }

    /// Whether an expression of this shape reads a blocked gate, and no failed one.
    pub fn block(&self, reads: &Shape) -> bool {
        let Some(gates) = reads.named("gates") else { return false };
        let read = self.unmet.iter().filter(|(name, _)| gates.field(name).is_some());
        read.map(|(_, status)| *status).max() == Some(Status::Blocked)
    }
}

impl Scoreboard<'_> {
    /// In a partial run, a measure of a case that was not chosen is left out.
    pub(crate) fn take_measures<'s>(&'s self, findings: &mut Findings<'s>) {
        let mut is_left_out = Vec::new();
        for (index, (name, measure)) in self.protocol.measures.iter().enumerate() {
            let reads = measure.expression.reads();
            let reads_left_out =
                || self.protocol.measures_read_by(reads, index).iter().any(|earlier| is_left_out[*earlier]);
            let lacks_a_case =
                self.selection.is_partial() && (!self.selection.has_all_of(self.protocol, reads) || reads_left_out());
            is_left_out.push(lacks_a_case);
            if lacks_a_case {
                continue;
            }
            match findings.failure_read_by(reads).map_or_else(|| self.measure(name, &measure.expression, findings), Err)
            {
                Ok(value) => findings.measures[name] = value,
                Err(failure) => drop(findings.failed_measures.insert(name, failure)),
            }
        }
    }

    fn measure(&self, name: &str, expression: &Expression, findings: &Findings<'_>) -> Result<Value, Failure> {
        let unfit = self.unfit_cases(expression.reads(), None, |id| self.was_measured(id.into()));
        let value = match unfit.first() {
            Some((how, _)) => Err(how.clone()),
            None => expression.evaluate(findings).map_err(|error| error.0),
        };
        value.map_err(|why| {
            let is_blocked = self.names_unavailable_case(expression.reads())
                && unfit.iter().all(|(_, is_unavailable)| *is_unavailable);
            let cause = || Cause {
                why: format!("the measure {name} failed: {why}"),
                receipts: self.receipts_behind(expression),
            };
            Failure {
                is_blocked,
                cause: self.protocol.evidence_rules.bounds_explanations().then(cause).map(Rc::new),
                why,
            }
        })
    }

    fn receipts_behind(&self, expression: &Expression) -> Vec<String> {
        self.receipts_named_by(&self.protocol.through_measures(expression.reads()), None)
    }

    /// A failed measure that no gate reads gets one of its own, as a case does.
    pub(crate) fn gates_of_failed_measures(&self, findings: &Findings<'_>) -> Vec<(String, GateDetail)> {
        let mut read = Shape::default();
        let judged = self.protocol.gates.values().filter(|gate| self.selection.covers(self.protocol, gate));
        if !findings.failed_measures.is_empty() {
            judged.for_each(|gate| read.merge(&self.protocol.grounds_of(gate)));
        }
        let is_read = |name: &str| read.named("measures").is_some_and(|measures| measures.field(name).is_some());
        let gate_of = |(name, failure): (&&str, &Failure)| {
            let clause = self.unmet_by(&self.protocol.measures[*name].expression, failure);
            (format!("measure:{name}"), conclude(vec![clause], None, findings, &None))
        };
        findings.failed_measures.iter().filter(|(name, _)| !is_read(name)).map(gate_of).collect()
    }

    fn unmet_by(&self, expression: &Expression, failure: &Failure) -> Judged {
        let receipts =
            failure.cause.as_ref().map_or_else(|| self.receipts_behind(expression), |cause| cause.receipts.clone());
        let check = expression.source().to_owned();
        (ClauseDetail { check, met: false, why: Some(failure.why.clone()), receipts }, failure.is_blocked)
    }

    pub(crate) fn judge_gate(&self, gate: &Gate, findings: &Findings<'_>) -> GateDetail {
        let judge = |clause: &Expression| {
            let (mut detail, is_blocked) = match findings.failure_read_by(clause.reads()) {
                Some(failure) => self.unmet_by(clause, &failure),
                None => self.judge_clause(clause, findings, None, |part| findings.gates.block(part)),
            };
            if let Some(why) = detail.why.as_mut().filter(|_| self.protocol.rules > Rules::FirstRelease) {
                *why += &self.circumstances_of_gate(clause, findings);
            }
            (detail, is_blocked)
        };
        conclude(gate.check.iter().map(judge).collect(), gate.blocked_if.as_ref(), findings, &gate.description)
    }

    /// The missing artifacts that a clause reads, and the stderr of the failed cases that it names.
    fn circumstances_of_gate(&self, clause: &Expression, scope: &dyn Scope) -> String {
        let is_missing =
            |name: &&str| scope.get("artifacts").is_some_and(|artifacts| artifacts[*name]["found"] == false);
        let missing = clause.reads().names_in("artifacts").map(|(name, _)| name).filter(is_missing);
        let missing = missing.filter_map(|name| {
            Some(format!("; the artifact {name} was not found at {}", self.protocol.artifact_sources.get(name)?))
        });
        let stderr = self
            .protocol
            .named_by(clause.reads())
            .filter_map(|id| Some(self.result(id.into())?.stderr.as_deref()?.to_owned()));
        missing.chain(stderr).collect()
    }
}
