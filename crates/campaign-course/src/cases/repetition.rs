//! Where a repeated case stands: which call is next, how many are out, and which receipt will stand for it.

use std::sync::Arc;

use campaign_evidence::{FullReceipt, Outcome};
use campaign_protocol::TrialPlan;

use crate::call_id::Turn;
use crate::receipt::Draft;
use crate::secrets::WithSecrets;

/// After this many trials that ended without waiting for anything, it pauses so that a signal can come in.
const MAX_UNSENT_IN_A_ROW: u64 = 256;

pub struct Repetition {
    pub plan: TrialPlan,
    warm_ups_begun: u64,
    trials_begun: u64,
    in_flight: u64,
    unsent: u64,
    pub is_paused: bool,
    /// A trial was `unsupported` or `denied`, and the rest would be too.
    is_given_up: bool,
    /// Whether one of its calls has gone out, and so its `requires` is known to hold.
    pub has_departed: bool,
    /// The first unmet trial, or else the last.
    exemplar: Option<WithSecrets<Arc<FullReceipt>>>,
}

impl Repetition {
    pub fn new(plan: TrialPlan) -> Repetition {
        Repetition {
            plan,
            warm_ups_begun: 0,
            trials_begun: 0,
            in_flight: 0,
            unsent: 0,
            is_paused: false,
            is_given_up: false,
            has_departed: false,
            exemplar: None,
        }
    }

    fn has_more(&self) -> bool {
        !self.is_given_up && self.trials_begun < self.plan.count
    }

    /// Begins the next call, if there is room for one.
    pub fn next_turn(&mut self) -> Option<Turn> {
        if self.is_paused || !self.has_more() || self.in_flight >= self.plan.concurrency {
            return None;
        }
        let turn = if self.warm_ups_begun < self.plan.warmup {
            self.warm_ups_begun += 1;
            Turn::WarmUp(self.warm_ups_begun)
        } else if self.trials_begun == 0 && self.in_flight > 0 {
            // No trial is measured while the warm-up goes on.
            return None;
        } else {
            self.trials_begun += 1;
            Turn::Trial(self.trials_begun)
        };
        self.in_flight += 1;
        Some(turn)
    }

    pub fn is_over(&self, is_told_to_stop: bool) -> bool {
        self.in_flight == 0 && (is_told_to_stop || !self.has_more())
    }

    pub fn end_warm_up(&mut self, outcome: Outcome) {
        self.in_flight -= 1;
        if !outcome.was_sent() {
            self.warm_ups_begun = self.plan.warmup;
        }
    }

    /// Returns whether the repetition has paused.
    pub fn end_trial(&mut self, receipt: WithSecrets<Arc<FullReceipt>>) -> bool {
        self.in_flight -= 1;
        let outcome = receipt.redacted.outcome;
        let is_met = receipt.redacted.is_met_trial();
        self.is_given_up |= outcome.is_unavailable() && !is_met;
        let is_better_exemplar = self.exemplar.as_ref().is_none_or(|kept| {
            let is_later = receipt.redacted.trial() > kept.redacted.trial();
            if kept.redacted.is_met_trial() { !is_met || is_later } else { !is_met && !is_later }
        });
        if is_better_exemplar {
            self.exemplar = Some(receipt);
        }
        self.unsent = if outcome.was_sent() { 0 } else { self.unsent + 1 };
        let pauses = self.unsent > 0 && self.unsent.is_multiple_of(MAX_UNSENT_IN_A_ROW);
        self.is_paused |= pauses;
        pauses
    }

    pub fn into_exemplar(self) -> Option<Draft> {
        Some(self.exemplar?.into_map(Arc::unwrap_or_clone))
    }
}
