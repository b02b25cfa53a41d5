//! What is kept of the trials of one repeated case: counts, times, and the first of each kind of trouble.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use campaign_evidence::figures::{Timing, TrialFigures};
use campaign_evidence::{Epoch, GateDetail, Receipt, Status, seconds};
use campaign_expr::sample;
use campaign_protocol::TrialPlan;
use serde_json::Value;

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
    latencies: Vec<f64>,
    /// When the first call went out and the last one ended, since 1970.
    span: Option<(Duration, Duration)>,
}

impl Series {
    pub const EVERY_TRIAL_IS_RUN: &str = "every trial is run";

    pub fn new(plan: TrialPlan) -> Series {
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
            latencies: Vec::new(),
            span: None,
        }
    }

    /// Trials may come in any order.
    pub fn add(&mut self, trial: u64, receipt: &Receipt, verdict: &Arc<Verdict>) {
        self.count(receipt);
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
        let (by_rate, demands) = self.tally.judge(self.plan.min_pass_rate, reasons);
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

    fn count(&mut self, receipt: &Receipt) {
        self.ran += 1;
        *self.outcomes.entry(receipt.outcome.name()).or_default() += 1;
        if !receipt.outcome.was_sent() {
            return;
        }
        self.latencies.push(receipt.latency_seconds);
        let began = Epoch::default().until(Epoch::parse(&receipt.started_at).unwrap_or_default());
        let ended = began.saturating_add(Duration::from_micros((receipt.latency_seconds * 1e6).round() as u64));
        let (first, last) = self.span.unwrap_or((began, ended));
        self.span = Some((first.min(began), last.max(ended)));
    }

    /// How many trials went out.
    pub fn sent(&self) -> u64 {
        self.latencies.len() as u64
    }

    pub fn measured(&self) -> u64 {
        self.ran - self.tally.unmeasured
    }

    pub fn figures(&mut self) -> Option<TrialFigures> {
        (self.ran > 0).then(|| TrialFigures {
            count: self.plan.count,
            concurrency: self.plan.concurrency,
            warmup: self.plan.warmup,
            ran: self.ran,
            met: self.tally.met,
            unmeasured: self.tally.unmeasured,
            pass_rate: pass_rate(self.tally.met, self.measured()),
            outcomes: self.outcomes.iter().map(|(outcome, count)| ((*outcome).to_owned(), *count)).collect(),
            timing: self.timing(),
        })
    }

    fn timing(&mut self) -> Option<Timing> {
        let (first, last) = self.span?;
        let seconds = seconds(last.saturating_sub(first).max(Duration::from_micros(1)));
        Some(Timing {
            p50: sample::percentile(&mut self.latencies, 50.0)?,
            p95: sample::percentile(&mut self.latencies, 95.0)?,
            p99: sample::percentile(&mut self.latencies, 99.0)?,
            seconds,
            calls_per_second: self.sent() as f64 / seconds,
        })
    }
}
