//! The rules for one clause, and for the checks on one reply.

use campaign_evidence::{ClauseDetail, GateDetail, Outcome, ReceiptFields, Status, layout};
use campaign_expr::{Expression, Rules, Scope, Shape};
use campaign_json::shorten;
use campaign_protocol::{CaseId, CaseSpec};

use crate::circumstances::{error_text, stderr_of};
use crate::scorer::Scorer;

/// A clause's details, and whether it is unmet only because it reads an `unsupported` or `denied` case.
pub(crate) type Judged = (ClauseDetail, bool);

fn own_clauses(spec: &CaseSpec) -> impl Iterator<Item = &Expression> {
    spec.options.until.iter().map(|until| &until.check).chain(&spec.expect)
}

/// The demand on the outcome, where it is a clause of its own.
fn outcome_clause(spec: &CaseSpec) -> Option<Outcome> {
    spec.outcome.or(own_clauses(spec).next().is_none().then_some(Outcome::Ok))
}

pub(crate) fn met(check: String) -> ClauseDetail {
    ClauseDetail { check, met: true, ..ClauseDetail::default() }
}

impl Scorer<'_> {
    /// Adds the row, the reply's error and stderr to the last unmet clause of a case's own gate.
    fn add_circumstances(&self, id: CaseId, reply: &dyn ReceiptFields, gate: &mut GateDetail) {
        let Some(last) = gate.clauses.iter().rposition(|clause| !clause.met) else { return };
        let is_told =
            |text: &String| gate.clauses.iter().any(|clause| clause.why.as_ref().is_some_and(|why| why.contains(text)));
        let error = error_text(reply).filter(|text| !is_told(text)).map(|text| format!("\nreply: {text}"));
        let row = self.item(id).map(|item| format!("\nrow: {}", shorten(&item.to_string(), 400)));
        gate.clauses[last].why.get_or_insert_default().extend(row.into_iter().chain(error).chain([stderr_of(reply)]));
    }

    fn judge_golden(&self, id: CaseId, scope: &dyn Scope) -> Option<Judged> {
        let check = self.golden_check(id)?;
        let why = if self.ended_well(id) {
            self.compare_with_golden_file(id, scope).err().map(|mismatch| mismatch.to_string())
        } else {
            Some(self.describe_ending(id))
        };
        if why.is_none() {
            return Some((met(check), false));
        }
        Some((ClauseDetail { check, met: false, why, receipts: self.receipt_paths([id]) }, self.is_unavailable(id)))
    }

    fn ended_well(&self, id: CaseId) -> bool {
        self.outcome(id)
            .is_some_and(|outcome| outcome == Outcome::Ok || Some(outcome) == self.protocol.cases[id].spec.outcome)
    }

    /// By the case's `outcome`, `expect` and `golden`.
    pub(crate) fn judge_reply(&self, id: CaseId, reply: Option<&dyn ReceiptFields>) -> GateDetail {
        let spec = &self.protocol.cases[id].spec;
        let scope = self.scope_of(Some(id), reply);
        let demand = outcome_clause(spec).map(|wanted| {
            let clause = met(format!("outcome == '{wanted}'"));
            if self.outcome(id) == Some(wanted) {
                return (clause, false);
            }
            let why = Some(format!("{}, expected {wanted}", self.describe_ending(id)));
            (ClauseDetail { met: false, why, receipts: self.receipt_paths([id]), ..clause }, self.is_unavailable(id))
        });
        let clauses = demand
            .into_iter()
            .chain(own_clauses(spec).map(|clause| self.judge_clause(clause, &scope, Some(id), |_| false)));
        let mut gate = conclude(
            clauses.chain(self.judge_golden(id, &scope)).collect(),
            spec.options.blocked_if.as_ref(),
            &scope,
            &spec.options.description,
        );
        if let Some(flaw) = self.call_flaws.get(&id) {
            let why = Some(format!("{flaw}; if that is the point of the case, give it \"invalid\": true"));
            let check = "the call fits the catalog".to_owned();
            gate.clauses.insert(0, ClauseDetail { check, met: false, why, receipts: self.receipt_paths([id]) });
            gate.status = Status::Failed;
        }
        let has_no_rows = self.protocol.more_options(id).live_rows.is_some() && self.current_row(id).is_none();
        if has_no_rows && gate.status == Status::Passed {
            let check = "there are rows".to_owned();
            let why = Some(self.describe_ending(id));
            gate.clauses.push(ClauseDetail { check, met: false, why, receipts: self.receipt_paths([id]) });
            gate.status = Status::Failed;
        }
        if let Some(reply) = reply.filter(|_| self.protocol.rules > Rules::FirstRelease) {
            self.add_circumstances(id, reply, &mut gate);
        }
        gate
    }

    /// The details of a case's own gate that is known to be met.
    pub(crate) fn met_case(&self, id: CaseId) -> GateDetail {
        let spec = &self.protocol.cases[id].spec;
        let checks = outcome_clause(spec).map(|wanted| format!("outcome == '{wanted}'"));
        let mut clauses: Vec<_> = checks
            .into_iter()
            .chain(own_clauses(spec).map(|clause| clause.source().to_owned()))
            .chain(self.golden_check(id))
            .map(met)
            .collect();
        clauses.shrink_to_fit();
        GateDetail { status: Status::Passed, description: spec.options.description.clone(), clauses }
    }

    /// The cases that an expression of this shape rests on and that let it down, each with how. `own` is the case whose
    /// `expect` it is, and `is_fit` says which endings will do where the expression does not ask for the outcome.
    pub(crate) fn unfit_cases(
        &self,
        reads: &Shape,
        own: Option<CaseId>,
        is_fit: impl Fn(CaseId) -> bool,
    ) -> Vec<(CaseId, String)> {
        let reads_outcome = |id: CaseId| {
            let case = reads.named("cases").and_then(|cases| cases.named(&self.protocol.cases[id].name));
            case.into_iter().chain((own == Some(id)).then_some(reads)).any(|reads| reads.named("outcome").is_some())
        };
        let named = reads.names_in("cases").filter_map(|(name, _)| self.protocol.case_id(name));
        let cases = own.into_iter().chain(named.filter(|id| Some(*id) != own));
        let ended_badly =
            cases.filter(|&id| !is_fit(id) && !reads_outcome(id)).map(|id| (id, self.describe_ending(id)));
        let lacking = self.protocol.trials_read_by(reads).filter_map(|id| Some((id, self.lack_of_trials(id)?)));
        ended_badly.chain(lacking).collect()
    }

    /// Whether an expression of this shape names a case that was `unsupported` or `denied`.
    pub(crate) fn names_unavailable_case(&self, reads: &Shape) -> bool {
        self.protocol.named_by(&self.protocol.through_measures(reads)).any(|id| self.is_unavailable(id))
    }

    /// `own` is the case whose `expect` this is, and `is_excused` tells the parts that are blocked by what else they read.
    pub(crate) fn judge_clause(
        &self,
        clause: &Expression,
        scope: &dyn Scope,
        own: Option<CaseId>,
        is_excused: impl Fn(&Shape) -> bool,
    ) -> Judged {
        let reads = self.protocol.through_measures(clause.reads());
        let unfit = self.unfit_cases(&reads, own, |id| self.ended_well(id));
        let why = if unfit.is_empty() {
            match why_unmet(clause, scope) {
                None => return (met(clause.source().to_owned()), false),
                Some(why) => why,
            }
        } else {
            unfit.iter().map(|(_, how)| how.as_str()).collect::<Vec<_>>().join("; ")
        };
        let excused = |part: &Shape| {
            own.is_some_and(|id| self.is_unavailable(id)) || self.names_unavailable_case(part) || is_excused(part)
        };
        let blocked = excused(clause.reads())
            && unfit.iter().all(|(id, _)| self.is_unavailable(*id))
            && clause.unmet_parts(scope).iter().all(excused);
        let cases = own.into_iter().chain(self.protocol.named_by(&reads).filter(|id| Some(*id) != own));
        let receipts = self.receipt_paths(cases);
        (ClauseDetail { check: clause.source().to_owned(), met: false, why: Some(why), receipts }, blocked)
    }

    pub(crate) fn describe_ending(&self, id: CaseId) -> String {
        let name = self.name_of(id);
        match &self.endings[id] {
            None => format!("the case {name} has no receipt"),
            Some(ending) => {
                let trouble = ending.trouble.as_ref().map(|trouble| format!(" ({trouble})")).unwrap_or_default();
                format!("the case {name} ended {}{trouble}", ending.outcome)
            }
        }
    }

    pub(crate) fn receipt_paths(&self, cases: impl IntoIterator<Item = CaseId>) -> Vec<String> {
        let path = |id: CaseId| Some(layout::receipt(self.endings[id].as_ref()?.seq, &self.name_of(id)));
        cases.into_iter().filter_map(path).collect()
    }
}

pub(crate) fn why_unmet(clause: &Expression, scope: &dyn Scope) -> Option<String> {
    match clause.test(scope) {
        Ok(true) => None,
        Ok(false) => Some(clause.why_false(scope)),
        Err(error) => Some(error.0),
    }
}

pub(crate) fn conclude(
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
