//! What is kept of the trials of one repeated case: counts, times, and the first of each kind of trouble.

use std::collections::BTreeMap;
use std::time::Duration;

use campaign_evidence::figures::{Rate, Timing, TrialFigures};
use campaign_evidence::{Epoch, GateDetail, Receipt, seconds};
use campaign_expr::sample;
use campaign_protocol::TrialPlan;

/// Something about the trial with the lowest number, whichever ended first.
pub struct First<T>(pub Option<(u64, T)>);

impl<T> First<T> {
    pub fn offer(&mut self, trial: u64, what: impl FnOnce() -> T) {
        if self.0.as_ref().is_none_or(|(first, _)| trial < *first) {
            self.0 = Some((trial, what()));
        }
    }
}

pub struct Series {
    pub plan: TrialPlan,
    pub ran: u64,
    pub met: u64,
    /// Unmet, and not merely blocked.
    pub failed: u64,
    /// Whether a trial was `unsupported` or `denied`, which ends the series.
    pub is_unavailable: bool,
    pub unmet: First<GateDetail>,
    /// Why a trial says nothing about the server, so that no pass rate allows for it.
    pub void: First<String>,
    pub reply_flaw: First<String>,
    outcomes: BTreeMap<&'static str, u64>,
    latencies: Vec<f64>,
    /// When the first call went out and the last one ended, since 1970.
    span: Option<(Duration, Duration)>,
}

impl Series {
    pub fn new(plan: TrialPlan) -> Series {
        Series {
            plan,
            ran: 0,
            met: 0,
            failed: 0,
            is_unavailable: false,
            unmet: First(None),
            void: First(None),
            reply_flaw: First(None),
            outcomes: BTreeMap::new(),
            latencies: Vec::new(),
            span: None,
        }
    }

    pub fn count(&mut self, receipt: &Receipt) {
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

    /// Whether this many met trials are enough.
    pub fn is_enough(&self, met: u64) -> bool {
        met as f64 / self.plan.count as f64 >= self.plan.min_pass_rate
    }

    pub fn figures(&mut self) -> Option<TrialFigures> {
        let rate = sample::wilson(self.met as f64, self.ran as f64)?;
        Some(TrialFigures {
            count: self.plan.count,
            concurrency: self.plan.concurrency,
            warmup: self.plan.warmup,
            ran: self.ran,
            met: self.met,
            pass_rate: Rate { rate: rate.value, low: rate.low, high: rate.high },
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
