//! The regular expressions of schemas. Some look ahead, as those from zod do, and can then take very long.

use std::collections::{HashMap, HashSet};

use campaign_json::shorten;
use fancy_regex::{Regex, RegexBuilder};

use crate::ecma::{Target, translate};
use crate::findings::{Budget, Reading, Unusable};
use crate::released;

const MAX_KEPT: usize = 256;
/// How far a match may backtrack: at first, and then once more. Ten backtracks cost a step.
const BACKTRACK_LIMITS: [usize; 2] = [200, 1_000_000];
const STEPS_TO_COMPILE: usize = 20_000;

/// Compiled patterns, by their text and their backtrack limit.
#[derive(Default)]
pub struct Patterns {
    compiled: HashMap<String, [Option<Regex>; 2]>,
    /// Whether they were read as evidence format 2 did.
    are_released: bool,
    /// Those that the current check has paid for. Its cost must not depend on the checks before it.
    paid_for: HashSet<String>,
}

impl Patterns {
    pub(crate) fn begin_check(&mut self, reading: Reading) {
        self.paid_for.clear();
        let were_released = std::mem::replace(&mut self.are_released, reading == Reading::Released);
        if self.compiled.len() > MAX_KEPT || were_released != self.are_released {
            self.compiled.clear();
        }
    }

    pub(crate) fn matches(&mut self, pattern: &str, text: &str, budget: &mut Budget) -> Result<bool, Unusable> {
        budget.spend((pattern.len() + text.len()) / 16)?;
        if !self.paid_for.contains(pattern) {
            budget.spend(STEPS_TO_COMPILE + 100 * pattern.len())?;
            self.paid_for.insert(pattern.to_owned());
        }
        let tiers = self.compiled.entry(pattern.to_owned()).or_default();
        for (regex, limit) in tiers.iter_mut().zip(BACKTRACK_LIMITS) {
            budget.spend(limit / 10)?;
            if regex.is_none() {
                let build = |source: String| RegexBuilder::new(&source).backtrack_limit(limit).build().ok();
                let built = if self.are_released {
                    build(released::regex_of(pattern))
                } else {
                    build(translate(pattern, Target::Matching))
                        .or_else(|| build(translate(pattern, Target::Backtracking)))
                };
                *regex = Some(built.ok_or_else(|| Unusable::Pattern(shorten(pattern, 80).into_owned()))?);
            }
            if let Some(Ok(found)) = regex.as_ref().map(|regex| regex.is_match(text)) {
                return Ok(found);
            }
        }
        Err(Unusable::TooCostly)
    }
}

/// It only parses, which is far quicker than compiling.
pub fn is_well_formed(pattern: &str) -> bool {
    fancy_regex::Expr::parse_tree(&translate(pattern, Target::Matching)).is_ok()
        && regex_syntax::parse(&translate(pattern, Target::Skeleton)).is_ok()
}
