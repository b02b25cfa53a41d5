//! Keeps the calls of a repeated case going, and ends it with one receipt.

use std::sync::Arc;

use campaign_evidence::{FullReceipt, Outcome};
use campaign_protocol::CaseId;

use super::Cases;
use crate::call_id::{CallId, Turn};
use crate::cases::attempt::Attempt;
use crate::cases::repetition::Repetition;
use crate::context::Context;
use crate::order::Order;
use crate::receipt::{Cutoff, Draft};

impl Cases {
    pub(super) fn begin_trials(&mut self, case: CaseId, run: &mut Context<'_>) {
        let Some(plan) = run.scorer.plan_of(case) else {
            return self.leave_unsent(case, "its `repeat` cannot be worked out from the params", run);
        };
        run.order(Order::Repeat { case, plan });
        self.repetitions.insert(case, Repetition::new(plan));
    }

    /// Begins one call, or ends one repeated case. False if all of them must wait.
    pub(super) fn go_on_with_trials(&mut self, run: &mut Context<'_>) -> bool {
        let is_told_to_stop = run.stopped_by.is_some();
        if let Some((&case, _)) = self.repetitions.iter().find(|(_, repetition)| repetition.is_over(is_told_to_stop)) {
            self.end_trials(case, run);
            return true;
        }
        let next = self.repetitions.iter_mut().filter(|_| !is_told_to_stop).find_map(|(&case, repetition)| {
            let id = CallId { case, turn: repetition.next_turn()? };
            Some(Attempt { is_past_requirements: repetition.has_departed, ..Attempt::first(id) })
        });
        let Some(attempt) = next else { return false };
        self.advance(attempt, run);
        true
    }

    pub(super) fn finish_turn(&mut self, id: CallId, mut draft: Draft, run: &mut Context<'_>) {
        let Some(repetition) = self.repetitions.get_mut(&id.case) else { return };
        let outcome = draft.redacted.outcome;
        repetition.has_departed |= outcome.was_sent();
        let Turn::Trial(trial) = id.turn else {
            repetition.end_warm_up(outcome);
            return self.warn_of_warm_up(id.case, &draft.redacted, run);
        };
        draft.redacted.added.insert(FullReceipt::TRIAL.to_owned(), trial.into());
        run.scorer.add_trial(id.case, &mut draft.redacted);
        if let Some(real) = &mut draft.real {
            let verdict = [FullReceipt::TRIAL, FullReceipt::MET].map(|key| draft.redacted.added.get_key_value(key));
            real.added.extend(verdict.into_iter().flatten().map(|(key, value)| (key.clone(), value.clone())));
        }
        let trial = draft.into_map(Arc::new);
        run.order(Order::Trial(trial.redacted.clone()));
        if repetition.end_trial(trial) {
            self.timers.set(CallId::sole(id.case), run.now);
        }
    }

    /// A warm-up is not judged, but what goes wrong in it must not pass without a word.
    fn warn_of_warm_up(&mut self, case: CaseId, receipt: &FullReceipt, run: &mut Context<'_>) {
        let outcome = receipt.outcome;
        let trouble = match receipt.added.get(FullReceipt::REPLY_FLAW).and_then(|flaw| flaw.as_str()) {
            _ if run.stopped_by.is_some() || !outcome.was_sent() => return,
            _ if outcome != run.protocol.cases[case].spec.outcome.unwrap_or(Outcome::Ok) => format!("ended {outcome}"),
            Some(flaw) if run.protocol.is_strict_in(case) => format!("is flawed: {flaw}"),
            _ => return,
        };
        if self.warned_of.insert((outcome.name(), receipt.case.clone())) {
            run.order(Order::Warn(format!("a warm-up call of the case {} {trouble}", receipt.case)));
        }
    }

    fn end_trials(&mut self, case: CaseId, run: &mut Context<'_>) {
        self.timers.cancel(CallId::sole(case));
        let Some(mut exemplar) = self.repetitions.remove(&case).and_then(Repetition::into_exemplar) else {
            return self.leave_unsent(case, &run.stopped_by.unwrap_or(Cutoff::Signal).reason(), run);
        };
        exemplar.edit(|receipt| receipt.base.seq = run.scorer.receipt_count() + 1);
        let gate = run.scorer.add_fields(&exemplar.redacted);
        run.order(Order::Receipt { receipt: Box::new(exemplar), ends_case: true, gate });
    }
}
