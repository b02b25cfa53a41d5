//! The gates that flipped, and why.

use campaign_evidence::{Result, Status};
use indexmap::IndexSet;
use serde::Serialize;

use super::fields::{ABSENT, Difference, difference};
use super::replies::error_text;
use super::side::Side;
use crate::describe::reasons;

const MAX_REASONS: usize = 5;
const MAX_GATES_EXPLAINED: usize = 200;

/// Why a gate that flipped is unmet in one of the runs.
#[derive(Serialize)]
#[non_exhaustive]
pub struct Cause {
    pub gate: String,
    /// `A` or `B`.
    pub run: &'static str,
    pub why: String,
}

pub fn flipped(sides: &[Side<'_>; 2]) -> Vec<Difference> {
    // Another tool may not say whether an unmet gate is blocked.
    let detailed = sides.iter().all(|side| !side.summary.gate_details.is_empty());
    let state = |side: &Side<'_>, gate: &str| match side.summary.gates.get(gate) {
        None => ABSENT.to_owned(),
        Some(_) if detailed => side.summary.status_of(gate).to_string(),
        Some(true) => "met".to_owned(),
        Some(false) => "unmet".to_owned(),
    };
    let has_foreign = sides.iter().any(|side| side.record.is_none());
    // Another tool gives a setup or a poll no gate of its own. While ours is met, that is no difference.
    let is_compared = |gate: &&String| {
        let is_unmet = sides.iter().any(|side| side.summary.gates.get(*gate) == Some(&false));
        !has_foreign || !gate.starts_with("case:") || is_unmet
    };
    let names: IndexSet<&String> =
        sides.iter().flat_map(|side| side.summary.gates.keys()).filter(is_compared).collect();
    names.into_iter().filter_map(|gate| difference(gate, state(&sides[0], gate), state(&sides[1], gate))).collect()
}

pub fn causes(sides: &[Side<'_>; 2], flipped: &[Difference]) -> Result<Vec<Cause>> {
    let mut causes = Vec::new();
    for gate in flipped.iter().take(MAX_GATES_EXPLAINED).map(|gate| gate.name.as_str()) {
        let is_unmet =
            |side: &&Side<'_>| side.summary.gates.contains_key(gate) && side.summary.status_of(gate) != Status::Passed;
        for side in sides.iter().filter(is_unmet) {
            let mut texts = reasons(side.summary.clauses_of(gate));
            texts.truncate(MAX_REASONS);
            let mut errors = Vec::new();
            for case in cases_behind(gate, sides) {
                let error = side.last_receipt(&case)?.as_deref().and_then(error_text);
                let is_new = |error: &String| !texts.iter().any(|text| text.contains(error.as_str()));
                errors.extend(error.filter(is_new).map(|error| format!("{case} replied: {error}")));
            }
            texts.extend(errors.into_iter().take(MAX_REASONS));
            let cause = |why: String| Cause { gate: gate.to_owned(), run: side.name, why: side.comparable_text(&why) };
            causes.extend(texts.into_iter().map(cause));
        }
    }
    Ok(causes)
}

/// The cases that a gate reads, by the protocol of either run. So ours also explains a gate of another tool's.
fn cases_behind(gate: &str, sides: &[Side<'_>; 2]) -> IndexSet<String> {
    let mut cases = IndexSet::from_iter(gate.strip_prefix("case:").map(str::to_owned));
    for protocol in sides.iter().filter_map(|side| side.protocol.as_ref()) {
        if let Some(gate) = protocol.gates.get(gate) {
            cases.extend(protocol.needed_by(&protocol.grounds_of(gate)).map(|case| protocol.case(case).name.clone()));
        }
    }
    cases
}
