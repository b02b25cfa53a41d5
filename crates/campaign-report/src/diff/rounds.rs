//! How the rounds of two runs differ. Their order is chance, so each arm is compared by how often each thing happened.

use std::collections::BTreeMap;

use campaign_evidence::{Result, StoredRun};
use indexmap::{IndexMap, IndexSet};

use super::fields::{ABSENT, Difference, difference};

/// By the name of a gate or a case in an arm: how many rounds had each of its states.
#[derive(Default)]
pub struct Tallies(IndexMap<String, BTreeMap<String, u64>>);

impl Tallies {
    fn count(&mut self, name: String, state: impl ToString) {
        *self.0.entry(name).or_default().entry(state.to_string()).or_default() += 1;
    }

    pub fn differences(&self, other: &Tallies) -> Vec<Difference> {
        let describe = |tallies: &Tallies, name: &str| {
            let Some(states) = tallies.0.get(name) else { return ABSENT.to_owned() };
            Vec::from_iter(states.iter().map(|(state, count)| format!("{count} {state}"))).join(", ")
        };
        let names: IndexSet<&String> = self.0.keys().chain(other.0.keys()).collect();
        names.into_iter().filter_map(|name| difference(name, describe(self, name), describe(other, name))).collect()
    }
}

#[derive(Default)]
pub struct InRounds {
    pub gates: Tallies,
    pub outcomes: Tallies,
}

impl InRounds {
    pub fn add(&mut self, arm: &str, round: &StoredRun, is_pooled: impl Fn(&str) -> bool) -> Result<()> {
        let summary = round.summary()?;
        summary.gates.keys().for_each(|gate| self.gates.count(format!("{arm}: {gate}"), summary.status_of(gate)));
        let mut last_outcomes = IndexMap::new();
        for (seq, path) in round.receipt_files()? {
            let receipt = round.full_receipt(seq, &path)?;
            // A trial stands for its case by chance, so it says only that the case was repeated.
            if receipt.trial().is_some() || is_pooled(&receipt.case) {
                last_outcomes.insert(receipt.case.clone(), "repeated");
                continue;
            }
            last_outcomes.insert(receipt.case.clone(), receipt.outcome.name());
            let steps = receipt.all_steps().into_iter();
            last_outcomes.extend(steps.map(|(step, it)| (format!("{}.{step}", receipt.case), it.outcome.name())));
        }
        last_outcomes.into_iter().for_each(|(case, outcome)| self.outcomes.count(format!("{arm}: {case}"), outcome));
        Ok(())
    }
}
