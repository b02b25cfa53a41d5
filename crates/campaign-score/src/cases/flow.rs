//! How the steps of a flow decide it.

use std::collections::BTreeMap;

use campaign_evidence::{ClauseDetail, FullReceipt, GateDetail, Outcome, Status};
use campaign_protocol::cases::NamedCase;
use serde_json::Value;

use super::clause::Judged;
use super::known_failure::allow_for_known_failure;
use super::subject::Subject;
use crate::board::Scoreboard;
use crate::values::{Verdict, met, unmet};

const EVERY_STEP_IS_MET: &str = "every step is met";
/// All the rows of a step are run, and all of them may be unmet.
const MAX_STEPS_NAMED: usize = 5;

/// The last receipt of a step, or of one of its rows.
#[derive(Clone, Copy)]
pub struct StepResult<'a> {
    pub receipt: &'a FullReceipt,
    pub verdict: &'a Verdict,
}

struct UnmetStep {
    name: String,
    outcome: Outcome,
    is_cleanup: bool,
    verdict: Verdict,
}

/// What the steps of one pass through a flow have come to.
#[derive(Default)]
pub struct FlowTally {
    unmet: Vec<UnmetStep>,
    pub(super) golden_values: BTreeMap<String, Option<Value>>,
}

impl FlowTally {
    /// Takes a step with all its rows. `missing` of them have no receipt.
    pub fn add(
        &mut self,
        board: &Scoreboard<'_>,
        step: &NamedCase,
        results: &[StepResult<'_>],
        missing: usize,
        is_cleanup: bool,
    ) {
        let def = &step.def;
        let name = def.for_each.as_ref().map_or(&step.name, |rows| &rows.name);
        let judged: Vec<_> = results.iter().filter(|result| result.receipt.outcome != Outcome::Skipped).collect();
        judged.iter().for_each(|result| self.golden_values.extend(result.verdict.golden_values.clone()));
        let mut note = |name: &str, outcome, verdict: &Verdict| {
            if !verdict.is_met() || def.known_failure.is_some() {
                let mut verdict = verdict.clone();
                allow_for_known_failure(def, board.protocol.evidence_rules, &mut verdict, Vec::new());
                self.unmet.push(UnmetStep { name: name.to_owned(), outcome, is_cleanup, verdict });
            }
        };
        if def.pools_rows() {
            let rows = judged.iter().map(|result| (result.receipt.case.as_str().into(), result.verdict));
            if let Some(verdict) = board.pool(def, rows, missing) {
                note(name, if verdict.void.is_some() { Outcome::NotSent } else { Outcome::ToolError }, &verdict);
            }
            return;
        }
        judged.iter().for_each(|result| note(&result.receipt.case, result.receipt.outcome, result.verdict));
        if missing > 0 {
            let why = if def.for_each.is_some() {
                format!("{missing} rows have no receipt")
            } else {
                "there is no receipt".to_owned()
            };
            let gate = GateDetail {
                status: Status::Failed,
                description: None,
                clauses: vec![unmet("every step is run", why.clone())],
            };
            note(name, Outcome::NotSent, &Verdict { void: Some(why.into()), ..Verdict::of(gate) });
        }
    }

    pub fn is_met(&self) -> bool {
        self.unmet.is_empty()
    }

    /// The name of the first unmet step, and the outcome that it gives the flow.
    pub fn first_unmet(&self) -> Option<(&str, Outcome)> {
        let UnmetStep { name, outcome, .. } = self.unmet.first()?;
        Some((name, if *outcome == Outcome::Ok { Outcome::ToolError } else { *outcome }))
    }

    pub(super) fn void(&self) -> Option<String> {
        self.unmet.iter().find_map(|step| Some(format!("in the step {}, {}", step.name, step.verdict.void.as_ref()?)))
    }

    pub(super) fn has_mistake(&self) -> bool {
        self.unmet.iter().any(|step| step.verdict.is_mistake)
    }

    /// The clauses that the steps give to the gate of `flow`. There are none if it is a call.
    pub(super) fn clauses(&self, flow: Subject<'_>) -> Vec<Judged> {
        let def = &flow.case.def;
        if def.flow().is_none() {
            return Vec::new();
        }
        // A flow with an `outcome` may be meant to stop at a step, but not by a mistake or in its cleanup.
        let counts = |step: &&UnmetStep| def.outcome.is_none() || step.is_cleanup || step.verdict.is_mistake;
        let mut clauses = Vec::new();
        for (position, step) in self.unmet.iter().filter(counts).enumerate() {
            let is_blocked = step.verdict.gate.status == Status::Blocked;
            if position < MAX_STEPS_NAMED || !is_blocked && clauses.iter().all(|(_, is_blocked)| *is_blocked) {
                let place = format!("the step {}", step.name);
                let reasons = step.verdict.reasons(&place);
                clauses.extend(
                    reasons.map(|clause| (ClauseDetail { receipts: flow.receipt_paths(), ..clause }, is_blocked)),
                );
            }
        }
        let is_told = self.first_unmet().is_some_and(|(_, outcome)| flow.outcome() == Some(outcome));
        if def.outcome.is_none() && flow.outcome() != Some(Outcome::Ok) && !is_told {
            let clause =
                ClauseDetail { receipts: flow.receipt_paths(), ..unmet(EVERY_STEP_IS_MET, flow.describe_ending()) };
            clauses.insert(0, (clause, flow.is_unavailable()));
        }
        if clauses.is_empty() && def.outcome.is_none() {
            clauses.push((met(EVERY_STEP_IS_MET), false));
        }
        clauses
    }
}
