//! How the last receipts of each case differ.

use campaign_evidence::{Action, FullReceipt, Outcome, Receipt, Result};
use campaign_json::shorten;
use campaign_protocol::IgnoredPaths;
use indexmap::IndexSet;
use serde_json::Value;

use super::fields::{ABSENT, Difference, difference, differences};
use super::side::Side;

const MAX_FIELDS_PER_CASE: usize = 20;
const MAX_ERROR_CHARS: usize = 300;

#[derive(Default)]
pub struct Replies {
    pub outcomes: Vec<Difference>,
    pub errors: Vec<Difference>,
    pub payloads: Vec<Difference>,
    pub latency: Vec<Difference>,
}

/// What a reply says went wrong. Many servers say so in a payload with `"success": false`, and not as an error.
pub fn error_text(receipt: &Receipt) -> Option<String> {
    let payload = &receipt.payload;
    let is_failure = receipt.outcome.is_error() || payload["success"] == false || payload["ok"] == false;
    let told = [&payload["error"], &payload["error"]["message"]];
    let told_of_failure = [&payload["message"], &payload["stderr"], payload].into_iter().filter(|_| is_failure);
    let in_payload = || told.into_iter().chain(told_of_failure).filter_map(Value::as_str).find(|text| !text.is_empty());
    let text = receipt.trouble().or_else(|| in_payload().map(str::to_owned))?;
    Some(shorten(text.trim(), MAX_ERROR_CHARS).into_owned())
}

pub fn compare(sides: &[Side<'_>; 2], ignored: &IgnoredPaths) -> Result<Replies> {
    let [a, b] = sides;
    let repeated: IndexSet<String> = sides.iter().flat_map(|side| side.summary.trial_figures().into_keys()).collect();
    let has_foreign = sides.iter().any(|side| side.record.is_none());
    let mut replies = Replies::default();
    for case in a.cases().chain(b.cases()).collect::<IndexSet<_>>() {
        let receipts = [a.last_receipt(case)?, b.last_receipt(case)?];
        let [in_a, in_b] = receipts.each_ref().map(|receipt| receipt.as_ref().map_or(ABSENT, |it| it.outcome.name()));
        let outcome = difference(case, in_a.to_owned(), in_b.to_owned());
        match receipts {
            // A trial stands for its case by chance, so it says nothing. The figures do, as for rows with one gate.
            [Some(first), Some(second)]
                if (repeated.contains(case) || a.is_pooled(case))
                    && (first.outcome == Outcome::Skipped) == (second.outcome == Outcome::Skipped) => {}
            [Some(first), Some(second)] => {
                replies.outcomes.extend(outcome);
                replies.add_steps(case, [(a, &first), (b, &second)], ignored);
            }
            // Another tool keeps no receipt of what it skips, or of the programs that it runs.
            [Some(only), None] | [None, Some(only)]
                if has_foreign && (only.outcome == Outcome::Skipped || only.action == Action::Exec) => {}
            _ => replies.outcomes.extend(outcome),
        }
    }
    Ok(replies)
}

impl Replies {
    /// A flow is compared step by step, and anything else as it is.
    fn add_steps(&mut self, case: &str, pair: [(&Side<'_>, &FullReceipt); 2], ignored: &IgnoredPaths) {
        let [(a, first), (b, second)] = pair;
        if !first.is_flow() || !second.is_flow() {
            return self.add_pair(case, [(a, first.base.clone()), (b, second.base.clone())], ignored);
        }
        for name in first.parts.steps.keys().chain(second.parts.steps.keys()).collect::<IndexSet<_>>() {
            let (path, steps) = (format!("{case}.{name}"), [first, second].map(|flow| flow.parts.steps.get(name)));
            let [in_a, in_b] = steps.map(|step| step.map_or(ABSENT, |step| step.outcome.name()).to_owned());
            self.outcomes.extend(difference(&path, in_a, in_b));
            if let [Some(first), Some(second)] = steps {
                self.add_steps(&path, [(a, first), (b, second)], ignored);
            }
        }
    }

    fn add_pair(&mut self, case: &str, pair: [(&Side<'_>, Receipt); 2], ignored: &IgnoredPaths) {
        let [first, second] = pair.each_ref().map(|(_, receipt)| receipt.latency_seconds);
        let (fast, slow) = (first.min(second), first.max(second));
        if slow >= 2.0 * fast && slow - fast >= 0.05 {
            self.latency.extend(difference(case, format!("{first:.3} s"), format!("{second:.3} s")));
        }
        let [first, second] =
            pair.each_ref().map(|(side, receipt)| error_text(receipt).map(|text| side.comparable_text(&text)));
        // If both have a payload and an error, that is told with the payloads, where `--ignore` applies.
        let is_in_payloads = first.is_some() && second.is_some() && pair.iter().all(|(_, it)| it.outcome.has_result());
        if !is_in_payloads && pair.iter().all(|(_, receipt)| receipt.outcome != Outcome::Skipped) {
            let show = |error: Option<String>| error.unwrap_or_else(|| "no error".to_owned());
            self.errors.extend(difference(case, show(first), show(second)));
        }
        let [first, second] = pair.map(|(side, receipt)| ignored.remove_from(side.comparable(receipt.payload)));
        self.payloads.extend(differences(&format!("{case}.payload"), &first, &second, MAX_FIELDS_PER_CASE));
    }
}
