//! What a summary says about trials and rounds.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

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
    /// Of those that have a receipt.
    pub pass_rate: Rate,
    pub outcomes: BTreeMap<String, u64>,
    /// Of those that were sent, met or not. Absent if none was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timing: Option<Timing>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Rate {
    pub rate: f64,
    pub low: f64,
    pub high: f64,
}

/// In seconds.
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
}

// A protocol without these features may have keys of its own by the same names, so what does not fit is passed over.
impl Summary {
    #[doc(hidden)]
    pub fn trial_figures(&self) -> IndexMap<String, TrialFigures> {
        self.extra.get(Summary::TRIALS).and_then(|figures| Deserialize::deserialize(figures).ok()).unwrap_or_default()
    }

    pub fn measures(&self) -> Option<&Map<String, Value>> {
        self.extra.get(Summary::MEASURES)?.as_object()
    }

    #[doc(hidden)]
    pub fn round_figures(&self) -> Option<RoundFigures> {
        RoundFigures::deserialize(Value::Object(self.extra.clone())).ok()
    }
}
