//! How far the agents of a run have come: a line below the bars on a terminal, and now and then one in a log.

use std::time::Instant;

use campaign_report::conversation::describe_spending;
use indicatif::{ProgressBar, ProgressStyle};

use crate::console::Console;
use crate::meter::HEARTBEAT;

pub struct Tasks {
    line: Option<ProgressBar>,
    met: usize,
    missed: usize,
    unmeasured: usize,
    spending: String,
    last_line: Instant,
}

impl Tasks {
    pub fn new(console: &Console, prefix: &str) -> Tasks {
        let line = console.bar(&format!("{prefix}tasks"), 0).zip(ProgressStyle::with_template("{prefix} {msg}").ok());
        let line = line.map(|(bar, style)| bar.with_style(style));
        Tasks { line, met: 0, missed: 0, unmeasured: 0, spending: String::new(), last_line: Instant::now() }
    }

    /// Like [`Tasks::spend`], it returns a line for the log if one is due.
    pub fn count(&mut self, is_met: bool, is_measured: bool) -> Option<String> {
        match (is_met, is_measured) {
            (_, false) => self.unmeasured += 1,
            (true, _) => self.met += 1,
            (false, _) => self.missed += 1,
        }
        self.show()
    }

    pub fn spend(&mut self, tokens: Option<u64>, cost: Option<f64>) -> Option<String> {
        self.spending = describe_spending(tokens, cost);
        self.show()
    }

    fn show(&mut self) -> Option<String> {
        if let Some(line) = &self.line {
            line.set_message(self.describe());
        } else if self.last_line.elapsed() >= HEARTBEAT {
            self.last_line = Instant::now();
            return Some(format!("tasks {}", self.describe()));
        }
        None
    }

    fn describe(&self) -> String {
        let measured = self.met + self.missed;
        let rate = (100 * self.met).checked_div(measured).map(|percent| format!(", pass rate {percent}%"));
        let apart = (self.unmeasured > 0).then(|| format!(", {} not measured", self.unmeasured));
        format!(
            "{} done{}{}{}",
            measured + self.unmeasured,
            rate.unwrap_or_default(),
            apart.unwrap_or_default(),
            self.spending
        )
    }
}
