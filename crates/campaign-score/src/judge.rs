//! The rules for one clause and one gate.

use campaign_evidence::{ClauseDetail, GateDetail, Outcome, Receipt, ReceiptFields, Status, layout};
use campaign_expr::{Expression, Scope, Shape};
use campaign_protocol::{CaseId, CaseSpec, Gate};

use crate::scorer::Scorer;

/// A clause's details, and whether it is unmet only because it reads an `unsupported` or `denied` case.
type Judged = (ClauseDetail, bool);

fn own_clauses(spec: &CaseSpec) -> impl Iterator<Item = &Expression> {
    spec.options.until.iter().map(|until| &until.check).chain(&spec.expect)
}

/// The demand on the outcome, where it is a clause of its own.
fn outcome_clause(spec: &CaseSpec) -> Option<Outcome> {
    spec.outcome.or(own_clauses(spec).next().is_none().then_some(Outcome::Ok))
}

fn met(check: String) -> ClauseDetail {
    ClauseDetail { check, met: true, ..ClauseDetail::default() }
}

impl Scorer<'_> {
    /// Adds a redacted receipt. Returns the status of its case's own gate so far, if it has one.
    pub fn add(&mut self, receipt: &Receipt) -> Option<Status> {
        self.add_fields(receipt)
    }

    /// As [`Scorer::add`], for a receipt of either kind.
    pub fn add_fields(&mut self, receipt: &dyn ReceiptFields) -> Option<Status> {
        let id = self.remember(receipt)?;
        // What a case's conditions name has finished before it, so its gate can be judged while the reply is at hand.
        let is_judged = self.has_own_gate[id] && receipt.base().outcome != Outcome::Skipped;
        let gate = is_judged.then(|| self.judge_case(id, Some(receipt)));
        let status = gate.as_ref().map(|gate| gate.status);
        self.unmet_own_gates[id] = gate.filter(|gate| gate.status != Status::Passed).map(Box::new);
        status
    }

    pub(crate) fn judge_gate(&self, gate: &Gate, scope: &dyn Scope) -> GateDetail {
        let clauses = gate.check.iter().map(|clause| self.judge_clause(clause, scope, None)).collect();
        conclude(clauses, gate.blocked_if.as_ref(), scope, &gate.description)
    }

    pub(crate) fn judge_case(&self, id: CaseId, reply: Option<&dyn ReceiptFields>) -> GateDetail {
        let (spec, scope) = (&self.protocol.cases[id].spec, self.scope_of(Some(id), reply));
        let demand = outcome_clause(spec).map(|wanted| {
            let clause = met(format!("outcome == '{wanted}'"));
            if self.outcome(id) == Some(wanted) {
                return (clause, false);
            }
            let why = Some(format!("{}, expected {wanted}", self.describe_ending(id)));
            (ClauseDetail { met: false, why, receipts: self.receipt_paths([id]), ..clause }, self.is_unavailable(id))
        });
        let clauses =
            demand.into_iter().chain(own_clauses(spec).map(|clause| self.judge_clause(clause, &scope, Some(id))));
        let mut gate = conclude(clauses.collect(), spec.options.blocked_if.as_ref(), &scope, &spec.options.description);
        if let Some(flaw) = self.call_flaws.get(&id) {
            let why = Some(format!("{flaw}; if that is the point of the case, give it \"invalid\": true"));
            let check = "the call fits the catalog".to_owned();
            gate.clauses.insert(0, ClauseDetail { check, met: false, why, receipts: self.receipt_paths([id]) });
            gate.status = Status::Failed;
        }
        gate
    }

    /// The details of a case's own gate that is known to be met.
    pub(crate) fn met_case(&self, id: CaseId) -> GateDetail {
        let spec = &self.protocol.cases[id].spec;
        let checks = outcome_clause(spec).map(|wanted| format!("outcome == '{wanted}'"));
        let mut clauses: Vec<_> =
            checks.into_iter().chain(own_clauses(spec).map(|clause| clause.source().to_owned())).map(met).collect();
        clauses.shrink_to_fit();
        GateDetail { status: Status::Passed, description: spec.options.description.clone(), clauses }
    }

    /// `own` is the case whose `expect` this is.
    fn judge_clause(&self, clause: &Expression, scope: &dyn Scope, own: Option<CaseId>) -> Judged {
        let reads = clause.reads();
        let named = |reads: &Shape| {
            own.into_iter().chain(self.protocol.named_by(reads).filter(|id| Some(*id) != own)).collect::<Vec<_>>()
        };
        let reads_outcome = |id: CaseId| {
            let case = reads.named("cases").and_then(|cases| cases.named(&self.protocol.cases[id].name));
            case.into_iter().chain((own == Some(id)).then_some(reads)).any(|reads| reads.named("outcome").is_some())
        };
        let ended_well = |id: CaseId| {
            self.outcome(id)
                .is_some_and(|outcome| outcome == Outcome::Ok || Some(outcome) == self.protocol.cases[id].spec.outcome)
        };
        let cases = named(reads);
        let ended_badly: Vec<CaseId> =
            cases.iter().copied().filter(|&id| !ended_well(id) && !reads_outcome(id)).collect();

        let why = if ended_badly.is_empty() {
            match clause.test(scope) {
                Ok(true) => return (met(clause.source().to_owned()), false),
                Ok(false) => clause.why_false(scope),
                Err(error) => error.0,
            }
        } else {
            ended_badly.iter().map(|&id| self.describe_ending(id)).collect::<Vec<_>>().join("; ")
        };
        let excused = |part: &Shape| named(part).into_iter().any(|id| self.is_unavailable(id));
        let blocked = excused(reads)
            && ended_badly.iter().all(|&id| self.is_unavailable(id))
            && clause.unmet_parts(scope).iter().all(excused);
        (
            ClauseDetail {
                check: clause.source().to_owned(),
                met: false,
                why: Some(why),
                receipts: self.receipt_paths(cases),
            },
            blocked,
        )
    }

    fn describe_ending(&self, id: CaseId) -> String {
        let name = &self.protocol.cases[id].name;
        match &self.endings[id] {
            None => format!("the case {name} has no receipt"),
            Some(ending) => {
                let trouble = ending.trouble.as_ref().map(|trouble| format!(" ({trouble})")).unwrap_or_default();
                format!("the case {name} ended {}{trouble}", ending.outcome)
            }
        }
    }

    fn receipt_paths(&self, cases: impl IntoIterator<Item = CaseId>) -> Vec<String> {
        let path = |id: CaseId| Some(layout::receipt(self.endings[id].as_ref()?.seq, &self.protocol.cases[id].name));
        cases.into_iter().filter_map(path).collect()
    }
}

fn conclude(
    clauses: Vec<Judged>,
    blocked_if: Option<&Expression>,
    scope: &dyn Scope,
    description: &Option<String>,
) -> GateDetail {
    let status = if clauses.iter().all(|(clause, _)| clause.met) {
        Status::Passed
    } else if clauses.iter().all(|(clause, blocked)| clause.met || *blocked)
        || blocked_if.is_some_and(|condition| condition.test(scope) == Ok(true))
    {
        Status::Blocked
    } else {
        Status::Failed
    };
    GateDetail {
        status,
        description: description.clone(),
        clauses: clauses.into_iter().map(|(clause, _)| clause).collect(),
    }
}
