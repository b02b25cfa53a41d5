//! What the record of a run with arms says about its rounds.

use serde::{Deserialize, Serialize};

use crate::hash::sha256_hex;
use crate::layout;

/// One round of one arm.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RoundId {
    pub arm: String,
    /// From 1.
    pub round: u64,
}

impl RoundId {
    pub fn folder(&self) -> String {
        format!("{}/{}/{}", layout::ARMS, self.arm, self.round)
    }

    /// The `campaign_id` of this round, when the run `whole` makes it.
    pub fn campaign_id(&self, whole: &str) -> String {
        format!("{whole}.{}.{}", self.arm, self.round)
    }
}

/// The order in which the rounds are run.
///
/// With N arms, the seed shuffles them anew every N rounds, and in between they move up by one. So the order changes
/// from round to round, and each arm gets each place equally often.
pub fn order_of_rounds<'a>(arms: impl Iterator<Item = &'a String>, rounds: u64, seed: u32) -> Vec<RoundId> {
    let mut arms: Vec<&String> = arms.collect();
    let mut order = Vec::new();
    for round in 1..=rounds {
        if (round - 1).is_multiple_of(arms.len() as u64) {
            arms.sort_by_cached_key(|arm| sha256_hex(format!("{seed} {round} {arm}").as_bytes()));
        } else {
            arms.rotate_left(1);
        }
        order.extend(arms.iter().map(|arm| RoundId { arm: (*arm).clone(), round }));
    }
    order
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Resumption {
    /// The `campaign_id` of the run that this one goes on from.
    pub from: String,
    /// When that run started, which tells it from others with its id. Format 2 lacks it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from_started_at: Option<String>,
    /// The markers of this run are numbered from after it, since the values behind the earlier ones are not known.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub highest_marker: u64,
    pub taken_over: Vec<TakenOver>,
    /// The `campaign_id` of each attempt that was begun and is not kept, also in the runs before that one.
    pub replaced: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TakenOver {
    pub round: RoundId,
    /// The `campaign_id` of the run that made it, and how many rounds that could run at once.
    pub made_by: String,
    pub jobs: usize,
    pub manifest_sha256: String,
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}
