//! The lints of a run: the first of each kind.

use std::collections::{BTreeMap, BTreeSet};

use campaign_evidence::{EvidenceRules, Lint, LintName, Summary};
use campaign_protocol::Protocol;
use serde_json::json;

/// For each name, so that a flood of one cannot hide another.
const MAX_KEPT: usize = 100;

#[derive(Default)]
pub struct Lints {
    all: Vec<Lint>,
    kinds: BTreeMap<(LintName, bool), BTreeSet<String>>,
}

/// A `known_failure` covers the lints of its case.
fn is_denied(lint: &Lint, protocol: &Protocol) -> bool {
    let case = lint.case.as_ref().and_then(|path| protocol.case_behind(path.split('.').next()?));
    protocol.lints.denies(lint.name) && case.is_none_or(|case| protocol.case(case).def.known_failure.is_none())
}

impl Lints {
    /// If it is kept: how many of its name are.
    pub fn add(&mut self, lint: &Lint, protocol: &Protocol) -> Option<usize> {
        let kinds = self.kinds.entry((lint.name, is_denied(lint, protocol))).or_default();
        let is_new =
            !protocol.lints.allows(lint.name) && kinds.len() < MAX_KEPT && kinds.insert(lint.kind().1.to_owned());
        self.all.extend(is_new.then(|| lint.clone()));
        is_new.then_some(kinds.len())
    }

    /// The reasons of the gate `run:lints`.
    pub fn denied(&self, protocol: &Protocol) -> Vec<String> {
        self.all.iter().filter(|lint| is_denied(lint, protocol)).map(Lint::to_string).collect()
    }

    pub fn add_to(&self, summary: &mut Summary, protocol: &Protocol) {
        // Protocols could name a key of their own so before there were lints.
        if (EvidenceRules { format: summary.format_version }).has_lints()
            && !protocol.summary.contains_key(Summary::LINTS)
        {
            summary.extra.insert(Summary::LINTS.to_owned(), json!(self.all));
        }
    }
}
