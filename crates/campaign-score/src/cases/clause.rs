//! The rule for one clause, be it of a case or of a gate.

use campaign_evidence::{ClauseDetail, GateDetail, Outcome, Status};
use campaign_expr::{Expression, Scope, Shape};
use campaign_protocol::CaseId;

use super::subject::Subject;
use crate::board::{Scoreboard, Slot};
use crate::values::{met, unmet};

const MAX_ROWS_NAMED: usize = 5;

/// A clause's details, and whether it is unmet only because it reads an `unsupported` or `denied` case.
pub type Judged = (ClauseDetail, bool);

/// How something that an expression rests on lets it down, and whether that is by being unavailable.
pub type Lack = (String, bool);

impl Scoreboard<'_> {
    /// The cases that an expression of this shape rests on and that let it down. `is_fit` says which endings will do
    /// where the expression does not ask for the outcome.
    pub(crate) fn unfit_cases(&self, reads: &Shape, own: Option<CaseId>, is_fit: impl Fn(CaseId) -> bool) -> Vec<Lack> {
        let named = reads.names_in("cases").filter(|(_, read)| read.named("outcome").is_none());
        let named = named.filter_map(|(name, _)| self.protocol.case_id(name)).filter(|id| Some(*id) != own);
        let ended_badly =
            named.filter(|&id| !is_fit(id)).map(|id| (self.describe_ending(id.into()), self.is_unavailable(id)));
        let lack_of = |slot: Slot| Some((self.lack_of_trials(slot)?, self.is_unavailable(slot)));
        let of_trials = self.protocol.trials_read_by(reads).flat_map(|id| self.slots_of(id)).filter_map(lack_of);
        let of_rows = self.protocol.rows_read_by(reads).flat_map(|id| self.slots_of(id));
        let of_rows = of_rows.filter(|slot| !self.is_skipped(*slot)).filter_map(lack_of).take(MAX_ROWS_NAMED);
        ended_badly.chain(of_trials).chain(of_rows).collect()
    }

    fn is_skipped(&self, slot: Slot) -> bool {
        self.outcome(slot) == Some(Outcome::Skipped)
    }

    /// A call that never went out has a latency of 0, and an agent whose provider failed has too few turns.
    pub(crate) fn was_measured(&self, slot: Slot) -> bool {
        self.result(slot).is_some_and(|result| result.outcome.was_sent() && !result.is_unmeasured)
    }

    /// Why the trials of a slot are no sample that a gate or a measure can rest on, if they are not.
    fn lack_of_trials(&self, slot: Slot) -> Option<String> {
        if self.protocol.case(slot.case).def.repeat.is_none() {
            return (!self.was_measured(slot)).then(|| self.describe_ending(slot));
        }
        let Some(series) = self.series.get(&slot) else {
            return Some(format!("{}, and has no trials", self.describe_ending(slot)));
        };
        let (sent, count) = (series.sent(), series.plan.count);
        let (had, what) = if sent == count { (series.measured(), "measured") } else { (sent, "sent") };
        (had != count).then(|| format!("{had} of the {count} trials of the case {} were {what}", self.name_of(slot)))
    }

    /// Whether an expression of this shape names a case that was `unsupported` or `denied`.
    pub(crate) fn names_unavailable_case(&self, reads: &Shape) -> bool {
        let reads = self.protocol.through_measures(reads);
        self.protocol.needed_by(&reads).flat_map(|id| self.slots_of(id)).any(|slot| self.is_unavailable(slot))
    }

    pub(crate) fn receipts_named_by(&self, reads: &Shape, own: Option<CaseId>) -> Vec<String> {
        let others = self.protocol.named_by(reads).filter(|id| Some(*id) != own);
        others.filter_map(|id| self.receipt_path(id.into())).collect()
    }

    /// `own` is the case whose check this is, and `is_excused` tells the parts that are blocked by what else they read.
    pub(crate) fn judge_clause(
        &self,
        clause: &Expression,
        scope: &dyn Scope,
        own: Option<Subject<'_>>,
        is_excused: impl Fn(&Shape) -> bool,
    ) -> Judged {
        let reads = self.protocol.through_measures(clause.reads());
        let own_id = own.and_then(|own| own.id);
        let reads_outcome = |own: &Subject<'_>| {
            let by_name = own.id.and_then(|_| reads.named("cases")?.named(&own.case.name));
            by_name.into_iter().chain([&*reads]).any(|reads| reads.named("outcome").is_some())
        };
        let own_lack = own.filter(|own| !own.ended_well() && !reads_outcome(own));
        let mut unfit = Vec::from_iter(own_lack.map(|own| (own.describe_ending(), own.is_unavailable())));
        unfit.extend(self.unfit_cases(&reads, own_id, |id| self.result(id.into()).is_some_and(|it| it.ended_well)));
        let why = if unfit.is_empty() {
            match why_unmet(clause, scope) {
                None => return (met(clause.source()), false),
                Some(why) => why,
            }
        } else {
            unfit.iter().map(|(how, _)| how.as_str()).collect::<Vec<_>>().join("; ")
        };
        let excused = |part: &Shape| {
            own.is_some_and(|own| own.is_unavailable()) || self.names_unavailable_case(part) || is_excused(part)
        };
        let blocked = excused(clause.reads())
            && unfit.iter().all(|(_, is_unavailable)| *is_unavailable)
            && clause.unmet_parts(scope).iter().all(excused);
        let mut receipts = own.map(|own| own.receipt_paths()).unwrap_or_default();
        receipts.extend(self.receipts_named_by(&reads, own_id));
        (ClauseDetail { receipts, ..unmet(clause.source(), why) }, blocked)
    }
}

pub fn why_unmet(clause: &Expression, scope: &dyn Scope) -> Option<String> {
    match clause.test(scope) {
        Ok(true) => None,
        Ok(false) => Some(clause.why_false(scope)),
        Err(error) => Some(clause.why_failed(error, scope)),
    }
}

pub fn conclude(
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
    // A run keeps one of these for each of its cases, so it has no room to spare.
    let mut details = Vec::with_capacity(clauses.len());
    details.extend(clauses.into_iter().map(|(clause, _)| clause));
    GateDetail { status, description: description.clone(), clauses: details }
}
