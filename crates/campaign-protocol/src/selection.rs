//! Which cases run and which gates are judged, with or without `--only`.

use campaign_expr::Shape;
use wildmatch::WildMatch;

use crate::model::{CaseId, Gate, Protocol, Step};

pub struct Selection {
    /// By case. `None` selects everything.
    chosen: Option<Vec<bool>>,
}

impl Selection {
    /// The cases that match any of `globs`, and those that they need. The error is a glob that matches nothing.
    pub fn new<'g>(protocol: &Protocol, globs: &'g [String]) -> Result<Selection, &'g str> {
        if globs.is_empty() {
            return Ok(Selection { chosen: None });
        }
        let mut chosen = vec![false; protocol.cases.len()];
        for glob in globs {
            let pattern = WildMatch::new(glob);
            let matching = protocol.cases.iter().zip(&mut chosen).filter(|(case, _)| {
                pattern.matches(&case.name)
                    || case.row.is_some_and(|(set, _)| pattern.matches(&protocol.rows[set].case))
            });
            if matching.map(|(_, chosen)| *chosen = true).count() == 0 {
                return Err(glob);
            }
        }
        let needs =
            |id: CaseId| protocol.expressions_of(id).flat_map(|expression| protocol.named_by(expression.reads()));
        // A case can name only earlier ones, so one pass from the end finds everything.
        for id in (0..chosen.len()).rev() {
            if chosen[id] {
                needs(id).for_each(|needed| chosen[needed] = true);
            }
        }
        for step in &protocol.teardown {
            if let Step::Case(id) = *step {
                chosen[id] |= needs(id).all(|needed| needed == id || chosen[needed]);
            }
        }
        Ok(Selection { chosen: Some(chosen) })
    }

    pub fn is_partial(&self) -> bool {
        self.chosen.is_some()
    }

    pub fn has(&self, case: CaseId) -> bool {
        self.chosen.as_ref().is_none_or(|chosen| chosen[case])
    }

    /// In a partial run, whether the gate is about chosen cases and no others.
    pub fn covers(&self, protocol: &Protocol, gate: &Gate) -> bool {
        let reads = || gate.check.iter().map(|clause| clause.reads());
        let reads_all =
            |reads: &Shape| reads.named("receipts").is_some() || reads.named("cases").is_some_and(Shape::is_open);
        let named = || reads().flat_map(|reads| protocol.named_by(reads));
        !self.is_partial() || !reads().any(reads_all) && named().next().is_some() && named().all(|id| self.has(id))
    }

    /// The steps to take: the chosen cases, and the other steps between them.
    pub fn steps<'p>(&self, steps: &'p [Step]) -> impl Iterator<Item = &'p Step> {
        let runs = |step: &Step| !self.is_partial() || matches!(step, Step::Case(id) if self.has(*id));
        let between = steps.iter().position(runs).zip(steps.iter().rposition(runs));
        let steps = between.map_or(&[][..], |(first, last)| &steps[first..=last]);
        steps.iter().filter(move |step| !matches!(step, Step::Case(_)) || runs(step))
    }
}
