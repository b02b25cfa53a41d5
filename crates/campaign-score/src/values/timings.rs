//! The times of the trials of one repeated case that were sent.

use std::time::Duration;

use campaign_evidence::figures::{Pace, Timing};
use campaign_evidence::{Epoch, FullReceipt, seconds};
use campaign_expr::sample::percentile;

#[derive(Default)]
pub struct Timings {
    /// With the time that each waited to leave.
    latencies: Vec<f64>,
    waits: Vec<f64>,
    /// Since 1970: when the first was due, when the last left, and when the last ended.
    span: Option<(Duration, Duration, Duration)>,
}

fn microseconds(seconds: f64) -> Duration {
    Duration::from_micros((seconds * 1e6).round() as u64)
}

impl Timings {
    pub fn add(&mut self, receipt: &FullReceipt) {
        let wait = receipt.wait_seconds();
        self.latencies.push(receipt.latency_seconds + wait.unwrap_or(0.0));
        self.waits.extend(wait);
        let left = Epoch::default().until(Epoch::parse(&receipt.started_at).unwrap_or_default());
        let due = left.saturating_sub(microseconds(wait.unwrap_or(0.0)));
        let ended = left.saturating_add(microseconds(receipt.latency_seconds));
        let (first_due, last_left, last_ended) = self.span.unwrap_or((due, left, ended));
        self.span = Some((first_due.min(due), last_left.max(left), last_ended.max(ended)));
    }

    pub fn count(&self) -> u64 {
        self.latencies.len() as u64
    }

    pub fn timing(&mut self) -> Option<Timing> {
        let (first, _, last) = self.span?;
        let seconds = seconds(last.saturating_sub(first).max(Duration::from_micros(1)));
        Some(Timing {
            p50: percentile(&mut self.latencies, 50.0)?,
            p95: percentile(&mut self.latencies, 95.0)?,
            p99: percentile(&mut self.latencies, 99.0)?,
            seconds,
            calls_per_second: self.count() as f64 / seconds,
        })
    }

    pub fn pace(&mut self, asked: f64) -> Option<Pace> {
        let (first, last, _) = self.span?;
        let gaps = Some(self.count() - 1).filter(|gaps| *gaps > 0 && last > first);
        Some(Pace {
            asked,
            reached: gaps.map(|gaps| gaps as f64 / seconds(last - first)),
            wait_p50: percentile(&mut self.waits, 50.0)?,
            wait_p99: percentile(&mut self.waits, 99.0)?,
            wait_max: percentile(&mut self.waits, 100.0)?,
        })
    }
}
