//! What a summary says about trials and rounds.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::records::models::{ReplayedFrom, Spent};
use crate::records::rounds::Resumption;
use crate::records::summary::{Status, Summary};

/// Of one repeated case.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TrialFigures {
    /// How many were planned.
    pub count: u64,
    pub concurrency: u64,
    pub warmup: u64,
    /// How many have a receipt.
    pub ran: u64,
    pub met: u64,
    /// How many say nothing of the model, as when its provider failed.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub unmeasured: u64,
    /// How often the server went while trials were out, and how many more than one it took with it each time.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub crashes: u64,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub taken_by_crashes: u64,
    /// Of those that have a receipt, were measured, and were not taken by a crash. Absent if none was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pass_rate: Option<Rate>,
    pub outcomes: BTreeMap<String, u64>,
    /// Of those that were sent, met or not. Absent if none was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timing: Option<Timing>,
    /// Of the met ones alone, if some are met and some are not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timing_of_met: Option<Timing>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rate: Option<Pace>,
}

impl TrialFigures {
    /// How many trials the pass rate is of.
    pub fn counted(&self) -> u64 {
        self.ran.saturating_sub(self.unmeasured).saturating_sub(self.taken_by_crashes)
    }
}

/// Of trials at a fixed rate: how many a second were to begin and did, and how late they left, in seconds.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Pace {
    pub asked: f64,
    /// Absent for a single trial.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reached: Option<f64>,
    pub wait_p50: f64,
    pub wait_p99: f64,
    pub wait_max: f64,
}

/// One row of a case, in a round or over all the rounds of an arm.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RowFigures {
    pub name: String,
    /// Of a row from a template, whose name does not tell which it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub item_sha256: Option<String>,
    pub met: u64,
    /// How many trials it was to have, and how many of them were sent and measured.
    pub count: u64,
    pub measured: u64,
    /// The first that is unmet, or else any.
    pub receipt: Option<String>,
}

impl RowFigures {
    /// `None` unless every trial was measured.
    pub fn rate(&self) -> Option<f64> {
        (self.measured == self.count).then(|| self.met as f64 / self.count as f64)
    }

    /// Whether two lists are of the same rows, so that they can be paired.
    pub fn are_paired(a: &[RowFigures], b: &[RowFigures]) -> bool {
        a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.name == b.name && a.item_sha256 == b.item_sha256)
    }
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// Of all the rows and trials of one case that has an agent, or whose rows share a gate.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct TaskFigures {
    pub met: u64,
    pub missed: u64,
    /// With those that were never begun.
    pub unmeasured: u64,
    /// Of the met and the missed. Absent if there are none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pass_rate: Option<Rate>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Rate {
    pub rate: f64,
    pub low: f64,
    pub high: f64,
}

/// In seconds. At a fixed rate, a trial counts from when it was due.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Timing {
    pub p50: f64,
    pub p95: f64,
    pub p99: f64,
    /// From the first byte of the first trial to the last byte of the last.
    pub seconds: f64,
    pub calls_per_second: f64,
}

/// The keys that the summary of a run with rounds adds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RoundFigures {
    /// How many each arm was to have.
    pub rounds: u64,
    /// How many could run at once.
    pub jobs: usize,
    pub seed: u32,
    /// The folders of the rounds, in the order in which they began.
    pub order: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resumed: Option<Resumption>,
    pub arms: IndexMap<String, ArmFigures>,
}

/// Each list has one value for each of `rounds`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ArmFigures {
    pub params: Value,
    /// The numbers of the rounds that are there.
    pub rounds: Vec<u64>,
    pub status: Vec<Status>,
    /// A round in which a measure has no value has `{"error": WHY}` here, and no clause can read such a list.
    pub measures: IndexMap<String, Vec<Value>>,
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub trials: IndexMap<String, Vec<Option<TrialFigures>>>,
    /// By case, over all rounds. A case whose rows differ from round to round is left out.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub rows: IndexMap<String, Vec<RowFigures>>,
}

// A protocol without these features may have keys of its own by the same names, so what does not fit is passed over.
impl Summary {
    #[doc(hidden)]
    pub fn trial_figures(&self) -> IndexMap<String, TrialFigures> {
        self.figures(Summary::TRIALS).unwrap_or_default()
    }

    #[doc(hidden)]
    pub fn task_figures(&self) -> IndexMap<String, TaskFigures> {
        self.figures(Summary::TASKS).unwrap_or_default()
    }

    /// Only a round has them.
    #[doc(hidden)]
    pub fn row_figures(&self) -> IndexMap<String, Vec<RowFigures>> {
        self.figures(Summary::ROW_FIGURES).unwrap_or_default()
    }

    #[doc(hidden)]
    pub fn spent_by_model(&self) -> IndexMap<String, Spent> {
        self.figures(Summary::MODELS).unwrap_or_default()
    }

    #[doc(hidden)]
    pub fn replayed_from(&self) -> Option<ReplayedFrom> {
        self.figures(Summary::REPLAYED_FROM)
    }

    fn figures<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        T::deserialize(self.extra.get(key)?).ok()
    }

    pub fn measures(&self) -> Option<&Map<String, Value>> {
        self.extra.get(Summary::MEASURES)?.as_object()
    }

    #[doc(hidden)]
    pub fn round_figures(&self) -> Option<RoundFigures> {
        RoundFigures::deserialize(Value::Object(self.extra.clone())).ok()
    }
}
