//! What an expression reads by way of measures and earlier gates.

use std::borrow::Cow;
use std::collections::BTreeSet;

use campaign_expr::Shape;

use crate::cases::CaseId;
use crate::model::{Gate, Protocol};

impl Protocol {
    /// `reads`, and what the measures among it read.
    pub fn through_measures<'s>(&self, reads: &'s Shape) -> Cow<'s, Shape> {
        let mut all = Cow::Borrowed(reads);
        // A measure can read only earlier ones, so taking the latest first finds each once.
        let mut pending = BTreeSet::from_iter(self.measures_read_by(reads, self.measures.len()));
        while let Some(index) = pending.pop_last() {
            let reads = self.measures[index].expression.reads();
            all.to_mut().merge(reads);
            pending.extend(self.measures_read_by(reads, index));
        }
        all
    }

    /// The places of the measures, among the first `count`, that an expression of this shape can read.
    #[doc(hidden)]
    pub fn measures_read_by(&self, reads: &Shape, count: usize) -> Vec<usize> {
        match reads.named("measures") {
            Some(all) if all.is_open() => (0..count).collect(),
            _ => reads
                .names_in("measures")
                .filter_map(|(name, _)| self.measures.get_index_of(name))
                .filter(|index| *index < count)
                .collect(),
        }
    }

    /// Everything that a gate's clauses rest on, also through measures and earlier gates.
    pub fn grounds_of(&self, gate: &Gate) -> Shape {
        let mut all = Shape::default();
        gate.check.iter().for_each(|clause| all.merge(clause.reads()));
        if all.named("gates").is_some() {
            for (name, earlier) in self.gates.iter().rev() {
                if reaches(&all, "gates", name) {
                    earlier.check.iter().for_each(|clause| all.merge(clause.reads()));
                }
            }
        }
        self.through_measures(&all).into_owned()
    }

    /// The repeated cases whose trials an expression of this shape can read.
    pub fn trials_read_by<'a>(&'a self, reads: &'a Shape) -> impl Iterator<Item = CaseId> + 'a {
        let candidates = reads.named("trials").into_iter().flat_map(|_| self.repeated_cases());
        candidates.filter(|case| reaches(reads, "trials", &self.case(*case).name))
    }

    /// The cases whose rows an expression of this shape can read through `rows`.
    #[doc(hidden)]
    pub fn rows_read_by<'a>(&'a self, reads: &'a Shape) -> impl Iterator<Item = CaseId> + 'a {
        let candidates = reads.named("rows").into_iter().flat_map(|_| &self.cases_with_rows);
        candidates.filter(|(name, _)| reaches(reads, "rows", name)).flat_map(|(_, rows)| rows.clone())
    }

    /// The cases that an expression of this shape names, one by one or as `rows`.
    #[doc(hidden)]
    pub fn needed_by<'a>(&'a self, reads: &'a Shape) -> impl Iterator<Item = CaseId> + 'a {
        self.named_by(reads).chain(self.rows_read_by(reads))
    }
}

/// Whether an expression of this shape can read `variable.member`.
fn reaches(reads: &Shape, variable: &str, member: &str) -> bool {
    reads.named(variable).is_some_and(|all| all.field(member).is_some())
}
