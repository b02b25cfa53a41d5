//! The protocol's measures, and then its gates.

use std::borrow::Cow;

use campaign_evidence::{ClauseDetail, GateDetail, Outcome, Status};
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
        let read: Vec<_> = self.failed_measures.iter().filter(|(name, _)| measures.field(name).is_some()).collect();
        let (name, first) = read.first()?;
        let is_blocked = read.iter().all(|(_, failure)| failure.is_blocked);
        Some(Failure { why: format!("the measure {name} failed: {}", first.why), is_blocked })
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
        for (name, measure) in &self.protocol.measures {
            if !self.selection.has_all_of(self.protocol, &self.protocol.through_measures(measure.expression.reads())) {
                continue;
            }
            match self.measure(&measure.expression, findings) {
                Ok(value) => findings.measures[name] = value,
                Err(failure) => drop(findings.failed_measures.insert(name, failure)),
            }
        }
    }

    fn measure(&self, expression: &Expression, findings: &Findings<'_>) -> Result<Value, Failure> {
        if let Some(failure) = findings.failure_read_by(expression.reads()) {
            return Err(failure);
        }
        // A call that never went out has a latency of 0, which is no measurement.
        let unfit = self.unfit_cases(expression.reads(), None, |id| self.outcome(id).is_some_and(Outcome::was_sent));
        let is_blocked =
            self.names_unavailable_case(expression.reads()) && unfit.iter().all(|(_, is_unavailable)| *is_unavailable);
        let value = match unfit.into_iter().next() {
            Some((how, _)) => Err(how),
            None => expression.evaluate(findings).map_err(|error| error.0),
        };
        value.map_err(|why| Failure { why, is_blocked })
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
        let receipts = self.receipts_named_by(&self.protocol.through_measures(expression.reads()), None);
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
