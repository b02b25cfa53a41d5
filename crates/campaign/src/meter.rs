//! How far some long work has come: a bar on a terminal, and now and then a line in a log.

use std::time::{Duration, Instant};

use indicatif::ProgressBar;

use crate::console::{Console, describe_pace};

pub const HEARTBEAT: Duration = Duration::from_secs(5);

pub struct Meter {
    label: String,
    bar: Option<ProgressBar>,
    pub total: usize,
    pub done: usize,
    unmet: usize,
    began: Instant,
    last_line: Instant,
}

impl Meter {
    pub fn new(console: &Console, prefix: &str, label: String, total: usize) -> Meter {
        let bar = console.bar(&format!("{prefix}{label}"), total);
        Meter { label, bar, total, done: 0, unmet: 0, began: Instant::now(), last_line: Instant::now() }
    }

    /// Returns a line for the log, if one is due.
    pub fn advance(&mut self, is_met: bool) -> Option<String> {
        self.done += 1;
        self.unmet += usize::from(!is_met);
        let unmet = || if self.unmet > 0 { format!(", {} unmet", self.unmet) } else { String::new() };
        if let Some(bar) = &self.bar {
            bar.inc(1);
            if !is_met {
                bar.set_message(unmet());
            }
            return None;
        }
        if self.last_line.elapsed() < HEARTBEAT {
            return None;
        }
        let rate = self.done as f64 / self.began.elapsed().as_secs_f64();
        let left = Duration::try_from_secs_f64(self.total.saturating_sub(self.done) as f64 / rate).unwrap_or_default();
        let line = format!("{} {}/{}{}{}", self.label, self.done, self.total, describe_pace(rate, left), unmet());
        self.last_line = Instant::now();
        Some(line)
    }
}
