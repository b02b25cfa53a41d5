//! What an attempt, a series of trials or a group of rows comes to.

use std::collections::BTreeMap;
use std::sync::Arc;

use campaign_evidence::figures::Rate;
use campaign_evidence::{ClauseDetail, GateDetail, Status};
use campaign_expr::sample;
use serde_json::Value;

/// It does not yet allow for a `known_failure`.
#[derive(Clone, Debug)]
pub struct Verdict {
    pub gate: GateDetail,
    /// Why it says nothing about the server, so that no pass rate allows for it.
    pub void: Option<Box<str>>,
    /// It is unmet because something was `unsupported` or `denied`.
    pub is_unavailable: bool,
    /// It is unmet by a mistake in the protocol, which no `known_failure` excuses.
    pub is_mistake: bool,
    pub tally: Tally,
    pub standing: Standing,
    /// Under `--update`, by the path of each case or step that was tried: what its golden file should hold, if it is met.
    pub golden_values: BTreeMap<String, Option<Value>>,
}

/// A case without `repeat` is one trial.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub count: u64,
    pub met: u64,
    /// Unmet, and not merely blocked.
    pub failed: u64,
    /// Unmet, and neither a hit nor a miss of a model. Only a case with an agent has any.
    pub unmeasured: u64,
}

/// What an attempt did wrong that no later poll or rung makes good.
#[derive(Clone, Debug, Default)]
pub struct Standing {
    /// How the call broke the catalog.
    pub call_flaw: Option<Arc<String>>,
    /// An unmet clause of `defaults.expect`.
    pub default_clause: Option<Arc<ClauseDetail>>,
}

impl Standing {
    pub fn is_empty(&self) -> bool {
        self.call_flaw.is_none() && self.default_clause.is_none()
    }
}

impl Verdict {
    /// Of a single trial.
    pub fn of(gate: GateDetail) -> Verdict {
        let is = |status| u64::from(gate.status == status);
        Verdict {
            tally: Tally { count: 1, met: is(Status::Passed), failed: is(Status::Failed), unmeasured: 0 },
            gate,
            void: None,
            is_unavailable: false,
            is_mistake: false,
            standing: Standing::default(),
            golden_values: BTreeMap::new(),
        }
    }

    pub fn is_met(&self) -> bool {
        self.gate.status == Status::Passed
    }

    /// Its unmet clauses, each with `place` before its reason.
    pub fn reasons(&self, place: &str) -> impl Iterator<Item = ClauseDetail> {
        let clauses = self.gate.clauses.iter();
        clauses.filter_map(move |clause| Some(unmet(&clause.check, format!("in {place}, {}", clause.why.as_ref()?))))
    }
}

/// With its 95% interval. `None` of no trials.
pub fn pass_rate(met: u64, of: u64) -> Option<Rate> {
    sample::wilson(met as f64, of as f64).map(|rate| Rate { rate: rate.value, low: rate.low, high: rate.high })
}

/// Whether `met` of `count` are a share of at least `rate`.
fn is_enough(met: u64, count: u64, rate: f64) -> bool {
    met as f64 / count as f64 >= rate
}

pub fn met(check: impl Into<String>) -> ClauseDetail {
    ClauseDetail { check: check.into(), met: true, ..ClauseDetail::default() }
}

pub fn unmet(check: impl Into<String>, why: String) -> ClauseDetail {
    ClauseDetail { check: check.into(), why: Some(why), ..ClauseDetail::default() }
}

impl Tally {
    pub fn plus(self, other: Tally) -> Tally {
        Tally {
            count: self.count + other.count,
            met: self.met + other.met,
            failed: self.failed + other.failed,
            unmeasured: self.unmeasured + other.unmeasured,
        }
    }

    /// The clause that a void trial leaves unmet.
    pub fn void_clause(self, why: String) -> ClauseDetail {
        unmet(
            if self.unmeasured > 0 { "every trial is measured" } else { "every trial is sent, and fits the catalog" },
            why,
        )
    }

    /// The clauses that hold it to a pass rate, and their status. `first_unmet` has the reasons of one trial.
    pub fn judge(self, rate: f64, first_unmet: impl Iterator<Item = ClauseDetail>) -> (Status, Vec<ClauseDetail>) {
        let Tally { count, met: passes, failed, unmeasured } = self;
        let demand = if rate == 1.0 {
            format!("all {count} trials are met")
        } else {
            format!("a share of at least {rate} of the {count} trials is met")
        };
        if is_enough(passes, count, rate) {
            return (Status::Passed, vec![met(demand)]);
        }
        let is_only_blocked = is_enough(count.saturating_sub(failed), count, rate);
        let share = match unmeasured {
            0 => format!("{passes} of {count} are"),
            _ => format!(
                "{passes} of the {} that were measured are; {unmeasured} were not measured",
                count.saturating_sub(unmeasured)
            ),
        };
        let clauses = [unmet(demand, share)].into_iter().chain(first_unmet).collect();
        (if is_only_blocked { Status::Blocked } else { Status::Failed }, clauses)
    }
}
