//! Which cases run and which gates are judged, with or without `--only`.

use campaign_expr::Shape;
use wildmatch::WildMatch;

use crate::model::{CaseId, Gate, Protocol, Step};

pub struct Selection {
    /// By case. `None` selects everything.
    chosen: Option<Vec<bool>>,
    updates_golden_files: bool,
}

impl Selection {
    /// Starts a selector that is a tag. No case's name holds a colon.
    pub const TAG: &str = "tag:";
    /// Among the selectors of a run that writes its golden files, and so does not check them.
    pub const UPDATE: &str = "golden:update";

    /// The cases that a selector, which is a glob or a tag, matches.
    pub fn matching(protocol: &Protocol, selector: &str) -> Vec<CaseId> {
        let tag = selector.strip_prefix(Selection::TAG);
        let pattern = WildMatch::new(selector);
        let matches = |&id: &CaseId| match (tag, &protocol.cases[id]) {
            (Some(tag), _) => protocol.more_options(id).tags.iter().any(|own| own == tag),
            (None, case) => {
                pattern.matches(&case.name)
                    || case.row.is_some_and(|(set, _)| pattern.matches(&protocol.rows[set].case))
            }
        };
        match protocol.case_id(selector).filter(|_| protocol.rows.iter().all(|rows| rows.case != selector)) {
            Some(exact) => vec![exact],
            None => (0..protocol.cases.len()).filter(matches).collect(),
        }
    }

    /// The setup, the cases that match any of `globs`, and those that they need. The error is a glob that matches nothing.
    pub fn new<'g>(protocol: &Protocol, globs: &'g [String]) -> Result<Selection, &'g str> {
        let (updates, globs): (Vec<&String>, Vec<&String>) = globs.iter().partition(|glob| *glob == Selection::UPDATE);
        let updates_golden_files = !updates.is_empty();
        if globs.is_empty() {
            return Ok(Selection { chosen: None, updates_golden_files });
        }
        let mut chosen: Vec<bool> = (0..protocol.cases.len()).map(|id| protocol.is_setup_case(id)).collect();
        for glob in globs {
            let matching = Selection::matching(protocol, glob);
            if matching.is_empty() {
                return Err(glob);
            }
            matching.into_iter().for_each(|id| chosen[id] = true);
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
        Ok(Selection { chosen: Some(chosen), updates_golden_files })
    }

    pub fn is_partial(&self) -> bool {
        self.chosen.is_some() || self.updates_golden_files
    }

    pub fn updates_golden_files(&self) -> bool {
        self.updates_golden_files
    }

    pub fn has(&self, case: CaseId) -> bool {
        self.chosen.as_ref().is_none_or(|chosen| chosen[case])
    }

    /// In a partial run, whether the gate is about chosen cases and no others.
    pub fn covers(&self, protocol: &Protocol, gate: &Gate) -> bool {
        if self.chosen.is_none() {
            return true;
        }
        let reads = protocol.grounds_of(gate);
        protocol.named_by(&reads).next().is_some() && self.has_all_of(protocol, &reads)
    }

    /// Whether every case that an expression of this shape can read is chosen.
    pub fn has_all_of(&self, protocol: &Protocol, reads: &Shape) -> bool {
        let is_open = |variable| reads.named(variable).is_some_and(Shape::is_open);
        let reads_any_case = reads.named("receipts").is_some() || is_open("cases") || is_open("trials");
        self.chosen.is_none() || !reads_any_case && protocol.named_by(reads).all(|id| self.has(id))
    }

    /// The steps to take: the chosen cases, and the other steps between them.
    pub fn steps<'p>(&self, steps: &'p [Step]) -> impl Iterator<Item = &'p Step> {
        let runs = |step: &Step| self.chosen.is_none() || matches!(step, Step::Case(id) if self.has(*id));
        let between = steps.iter().position(runs).zip(steps.iter().rposition(runs));
        let steps = between.map_or(&[][..], |(first, last)| &steps[first..=last]);
        steps.iter().filter(move |step| !matches!(step, Step::Case(_)) || runs(step))
    }
}
