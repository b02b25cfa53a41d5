//! Which cases run and which gates are judged, with or without `--only`.

use std::ops::Range;

use campaign_expr::Shape;
use wildmatch::WildMatch;

use crate::cases::{CaseId, Entry};
use crate::model::{Gate, Protocol};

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
        let matches = |&id: &CaseId| match (tag, protocol.case(id)) {
            (Some(tag), case) => case.def.has_tag(tag),
            (None, case) => {
                pattern.matches(&case.name)
                    || case.row.is_some_and(|(set, _)| pattern.matches(&protocol.rows[set].case))
            }
        };
        match protocol.case_id(selector).filter(|_| protocol.rows_of(selector).is_none()) {
            Some(exact) => vec![exact],
            None => protocol.case_ids().filter(matches).collect(),
        }
    }

    /// The setup, the cases that match any of `globs`, and those that they need. The error is a glob that matches nothing.
    pub fn new<'g>(protocol: &Protocol, globs: &'g [String]) -> Result<Selection, &'g str> {
        let (updates, globs): (Vec<&String>, Vec<&String>) = globs.iter().partition(|glob| *glob == Selection::UPDATE);
        let updates_golden_files = !updates.is_empty();
        if globs.is_empty() {
            return Ok(Selection { chosen: None, updates_golden_files });
        }
        let mut chosen: Vec<bool> = protocol.case_ids().map(|id| protocol.is_setup_case(id)).collect();
        for glob in globs {
            let matching = Selection::matching(protocol, glob);
            if matching.is_empty() {
                return Err(glob);
            }
            matching.into_iter().for_each(|id| chosen[id] = true);
        }
        let needs =
            |id: CaseId| protocol.expressions_of(id).flat_map(|expression| protocol.named_by(expression.reads()));
        let computes_names = |id: CaseId| {
            protocol.evidence_rules.selects_for_computed_names()
                && protocol.expressions_of(id).any(|input| input.reads().named("cases").is_some_and(Shape::is_open))
        };
        // A case can name only earlier ones, so one pass from the end finds everything.
        let mut done_from = chosen.len();
        for id in (0..chosen.len()).rev() {
            // All the rows of a case need the same.
            if !chosen[id] || id >= done_from {
                continue;
            }
            let case = protocol.case(id);
            let first_row = id - case.row.map_or(0, |(_, row)| row);
            done_from = first_row;
            // Rows that share a gate are judged together, so they are chosen together.
            if let Some((set, _)) = case.row.filter(|_| case.def.pools_rows()) {
                chosen[first_row..first_row + protocol.rows[set].values.len()].fill(true);
            }
            if computes_names(id) {
                chosen[..first_row].fill(true);
            }
            needs(id).for_each(|needed| chosen[needed] = true);
        }
        for entry in &protocol.block.cleanup {
            let Entry::Cases(cases) = entry else { continue };
            for id in cases.clone() {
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
        protocol.needed_by(&reads).next().is_some() && self.has_all_of(protocol, &reads)
    }

    /// Whether every case that an expression of this shape can read is chosen.
    pub fn has_all_of(&self, protocol: &Protocol, reads: &Shape) -> bool {
        let is_open = |variable| reads.named(variable).is_some_and(Shape::is_open);
        let reads_any_case = reads.named("receipts").is_some() || is_open("cases") || is_open("trials");
        self.chosen.is_none() || !reads_any_case && protocol.needed_by(reads).all(|id| self.has(id))
    }

    /// The entries to take: those with a chosen case, and the sleeps, waits and restarts between them.
    #[doc(hidden)]
    pub fn entries<'p>(&self, entries: &'p [Entry]) -> impl Iterator<Item = &'p Entry> {
        self.among(entries, |entry| if let Entry::Cases(cases) = entry { Some(cases.clone()) } else { None })
    }

    pub(crate) fn among<'p, T>(
        &self,
        list: &'p [T],
        cases_of: fn(&T) -> Option<Range<CaseId>>,
    ) -> impl Iterator<Item = &'p T> {
        let runs = move |item: &T| {
            self.chosen.is_none() || cases_of(item).is_some_and(|mut cases| cases.any(|id| self.has(id)))
        };
        let between = list.iter().position(runs).zip(list.iter().rposition(runs));
        let list = between.map_or(&[][..], |(first, last)| &list[first..=last]);
        list.iter().filter(move |item| cases_of(item).is_none() || runs(item))
    }
}
