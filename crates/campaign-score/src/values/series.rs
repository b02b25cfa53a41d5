//! What is kept of the trials of one repeated case: counts, times, and the first of each kind of trouble.

use std::collections::BTreeMap;
use std::sync::Arc;

use campaign_evidence::figures::TrialFigures;
use campaign_evidence::{EvidenceRules, FullReceipt, GateDetail, Outcome, Status};
use campaign_protocol::TrialPlan;
use serde_json::Value;

use super::timings::Timings;
use super::verdict::{Tally, Verdict, pass_rate, unmet};

/// Something about the trial with the lowest number, whichever ended first.
struct First<T>(Option<(u64, T)>);

impl<T> First<T> {
    fn offer(&mut self, trial: u64, what: impl FnOnce() -> T) {
        if self.0.as_ref().is_none_or(|(first, _)| trial < *first) {
            self.0 = Some((trial, what()));
        }
    }
}

pub struct Series {
    pub plan: TrialPlan,
    ran: u64,
    tally: Tally,
    /// Whether a trial was `unsupported` or `denied`, which ends the series.
    is_unavailable: bool,
    is_mistake: bool,
    unmet: First<Arc<Verdict>>,
    void: First<Box<str>>,
    golden_values: BTreeMap<String, Option<Value>>,
    outcomes: BTreeMap<&'static str, u64>,
    of_sent: Timings,
    of_met: Timings,
    /// By the server and its start: how many unmet trials ended with it.
    crashes: BTreeMap<(String, u64), u64>,
    rules: EvidenceRules,
}

impl Series {
    pub const EVERY_TRIAL_IS_RUN: &str = "every trial is run";

    pub fn new(plan: TrialPlan, rules: EvidenceRules) -> Series {
        Series {
            plan,
            ran: 0,
            tally: Tally { count: plan.count, ..Tally::default() },
            is_unavailable: false,
            is_mistake: false,
            unmet: First(None),
            void: First(None),
            golden_values: BTreeMap::new(),
            outcomes: BTreeMap::new(),
            of_sent: Timings::default(),
            of_met: Timings::default(),
            crashes: BTreeMap::new(),
            rules,
        }
    }

    /// Trials may come in any order.
    pub fn add(&mut self, trial: u64, receipt: &FullReceipt, verdict: &Arc<Verdict>) {
        self.count(receipt, verdict.is_met());
        self.tally = self.tally.plus(Tally { count: 0, ..verdict.tally });
        self.is_unavailable |= verdict.is_unavailable;
        self.is_mistake |= verdict.is_mistake;
        if let Some(why) = &verdict.void {
            self.void.offer(trial, || why.clone());
        }
        if !verdict.is_met() {
            self.unmet.offer(trial, || verdict.clone());
        }
        for (path, value) in &verdict.golden_values {
            if self.golden_values.get(path).is_none_or(Option::is_some) {
                self.golden_values.insert(path.clone(), value.clone());
            }
        }
    }

    pub fn is_unavailable(&self) -> bool {
        self.is_unavailable
    }

    /// By all trials together. The gate has no description, and its clauses name no receipt.
    pub fn verdict(&self) -> Verdict {
        let mut clauses = Vec::new();
        let mut status = Status::Passed;
        let mut void = self.void.0.as_ref().map(|(trial, why)| format!("in trial {trial}, {why}"));
        if let Some(why) = &void {
            clauses.push(self.tally.void_clause(why.clone()));
            status = Status::Failed;
        }
        if self.ran != self.plan.count {
            let why = format!("{} of {} trials have a receipt", self.ran, self.plan.count);
            void = void.or((!self.is_unavailable).then(|| why.clone()));
            clauses.push(unmet(Series::EVERY_TRIAL_IS_RUN, why));
            status = status.max(if self.is_unavailable { Status::Blocked } else { Status::Failed });
        }
        let first_unmet = self.unmet.0.as_ref().map(|(trial, verdict)| (format!("trial {trial}"), verdict));
        let reasons = first_unmet.iter().flat_map(|(place, verdict)| verdict.reasons(place));
        let (by_rate, mut demands) = self.tally.judge(self.plan.min_pass_rate, reasons);
        if let Some(why) = demands[0].why.as_mut().filter(|_| self.taken_by_crashes() > 0) {
            *why +=
                &format!("; {} crash(es) took {} more trials with them", self.crashes.len(), self.taken_by_crashes());
        }
        clauses.extend(demands);
        Verdict {
            void: void.map(Into::into),
            is_unavailable: self.is_unavailable,
            is_mistake: self.is_mistake,
            tally: self.tally,
            golden_values: self.golden_values.clone(),
            ..Verdict::of(GateDetail { status: status.max(by_rate), description: None, clauses })
        }
    }

    fn count(&mut self, receipt: &FullReceipt, is_met: bool) {
        self.ran += 1;
        *self.outcomes.entry(receipt.outcome.name()).or_default() += 1;
        if !receipt.outcome.was_sent() {
            return;
        }
        self.of_sent.add(receipt);
        if !self.rules.has_figures_for_comparing() {
            return;
        }
        if is_met {
            return self.of_met.add(receipt);
        }
        // Over HTTP a single connection can be lost, and that has no exit code.
        let has_crashed =
            |call: &&FullReceipt| call.outcome == Outcome::ServerExit && call.error.get("exit_code").is_some();
        if let Some(call) =
            (receipt.outcome == Outcome::ServerExit).then(|| receipt.calls().into_iter().find(has_crashed)).flatten()
        {
            let server = call.added.get(FullReceipt::SERVER).map(Value::to_string).unwrap_or_default();
            *self.crashes.entry((server, call.server_generation)).or_default() += 1;
        }
    }

    /// Nothing tells which of the trials that were out brought the server down, so one of each crash counts as a failure.
    fn taken_by_crashes(&self) -> u64 {
        self.crashes.values().map(|trials| trials - 1).sum()
    }

    /// How many trials went out.
    pub fn sent(&self) -> u64 {
        self.of_sent.count()
    }

    pub fn measured(&self) -> u64 {
        self.ran - self.tally.unmeasured
    }

    pub fn figures(&mut self) -> Option<TrialFigures> {
        let mut figures = TrialFigures {
            count: self.plan.count,
            concurrency: self.plan.concurrency,
            warmup: self.plan.warmup,
            ran: self.ran,
            met: self.tally.met,
            unmeasured: self.tally.unmeasured,
            crashes: self.crashes.len() as u64,
            taken_by_crashes: self.taken_by_crashes(),
            pass_rate: None,
            outcomes: self.outcomes.iter().map(|(outcome, count)| ((*outcome).to_owned(), *count)).collect(),
            timing: self.of_sent.timing(),
            timing_of_met: (self.tally.met < self.ran).then(|| self.of_met.timing()).flatten(),
            rate: self.plan.rate.and_then(|asked| self.of_sent.pace(asked)),
        };
        figures.pass_rate = pass_rate(figures.met, figures.counted());
        (self.ran > 0).then_some(figures)
    }
}
