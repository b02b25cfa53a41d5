//! The regular expressions of schemas. Some look ahead, as those from zod do, and can then take very long.

use std::collections::{HashMap, HashSet};

use campaign_expr::{WordBoundary, with_ascii_classes};
use campaign_json::shorten;
use fancy_regex::{Regex, RegexBuilder};

use super::findings::{Budget, Unusable};

const MAX_KEPT: usize = 256;
/// How far a match may backtrack: at first, and then once more. Ten backtracks cost a step.
const BACKTRACK_LIMITS: [usize; 2] = [200, 1_000_000];
const STEPS_TO_COMPILE: usize = 20_000;

/// Compiled patterns, by their text and their backtrack limit.
#[derive(Default)]
pub struct Patterns {
    compiled: HashMap<String, [Option<Regex>; 2]>,
    /// Those that the current check has paid for. Its cost must not depend on the checks before it.
    paid_for: HashSet<String>,
}

impl Patterns {
    pub(super) fn begin_check(&mut self) {
        self.paid_for.clear();
        if self.compiled.len() > MAX_KEPT {
            self.compiled.clear();
        }
    }

    pub(super) fn matches(&mut self, pattern: &str, text: &str, budget: &mut Budget) -> Result<bool, Unusable> {
        budget.spend((pattern.len() + text.len()) / 16)?;
        if !self.paid_for.contains(pattern) {
            budget.spend(STEPS_TO_COMPILE + 100 * pattern.len())?;
            self.paid_for.insert(pattern.to_owned());
        }
        let tiers = self.compiled.entry(pattern.to_owned()).or_default();
        for (regex, limit) in tiers.iter_mut().zip(BACKTRACK_LIMITS) {
            budget.spend(limit / 10)?;
            if regex.is_none() {
                let built = RegexBuilder::new(&with_ascii_classes(pattern, WordBoundary::Unchanged))
                    .backtrack_limit(limit)
                    .build();
                *regex = Some(built.map_err(|_| Unusable::Pattern(shorten(pattern, 80).into_owned()))?);
            }
            if let Some(Ok(found)) = regex.as_ref().map(|regex| regex.is_match(text)) {
                return Ok(found);
            }
        }
        Err(Unusable::TooCostly)
    }
}
