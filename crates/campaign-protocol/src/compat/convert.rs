//! From the tree of cases to the released types, and the methods that speak of those.

use std::sync::{Arc, LazyLock};

use campaign_evidence::{Action, Receipt};
use campaign_expr::Template;

use super::cases::{Case, CaseOptions, CaseSpec, MoreOptions, Step};
use crate::cases::{Call, CaseDef, CaseId, Entry, ServerId};
use crate::model::Protocol;
use crate::selection::Selection;

impl Protocol {
    #[doc(hidden)]
    pub fn with_released_copies(mut self) -> Protocol {
        let mut cases: Vec<Case> = Vec::new();
        for (id, case) in self.block.cases.iter().enumerate() {
            let outcome = case.def.wanted_outcomes(self.item_of(case)).unwrap_or_default().first().copied();
            let row_before = cases.last().filter(|_| case.row.is_some_and(|(_, row)| row > 0));
            let spec = match row_before {
                Some(before) if before.spec.outcome == outcome => before.spec.clone(),
                _ => Arc::new(CaseSpec { outcome, ..spec_of(&case.def) }),
            };
            let more = self.more.last().filter(|_| row_before.is_some()).cloned();
            self.more.push(more.unwrap_or_else(|| Arc::new(more_options_of(&case.def))));
            self.golden_files.extend(self.golden_checks.get(&case.name).map(|check| (id, check.file.clone())));
            cases.push(Case { name: case.name.clone(), spec, row: case.row });
        }
        self.cases = cases;
        self.setup_before_server = steps_of(&self.block.before_server);
        self.setup = steps_of(&self.block.setup);
        self.steps = steps_of(&self.block.main);
        self.teardown = steps_of(&self.block.cleanup);
        self
    }

    pub fn more_options(&self, case: CaseId) -> &MoreOptions {
        static NONE: LazyLock<MoreOptions> = LazyLock::new(MoreOptions::default);
        self.more.get(case).map_or(&NONE, |more| more)
    }

    /// The server that `step`, which is one of this protocol's own, restarts.
    pub fn server_restarted_by(&self, step: &Step) -> ServerId {
        let steps = self.setup.iter().chain(&self.steps).chain(&self.teardown);
        let servers = self.block.entries().filter_map(|entry| match entry {
            Entry::Restart { server, .. } => Some(*server),
            _ => None,
        });
        let mut restarts = steps.filter(|other| matches!(other, Step::Restart)).zip(servers);
        restarts.find(|(other, _)| std::ptr::eq(*other, step)).map_or(0, |(_, server)| server)
    }
}

impl Selection {
    /// The steps to take: the chosen cases, and the other steps between them.
    pub fn steps<'p>(&self, steps: &'p [Step]) -> impl Iterator<Item = &'p Step> {
        self.among(steps, |step| if let Step::Case(id) = *step { Some(id..id + 1) } else { None })
    }
}

fn steps_of(entries: &[Entry]) -> Vec<Step> {
    let convert = |entry: &Entry| match entry {
        Entry::Cases(cases) => cases.clone().map(Step::Case).collect(),
        Entry::Sleep(time) => vec![Step::Sleep(*time)],
        Entry::Await(cases) => vec![Step::Await(cases.clone())],
        Entry::Restart { .. } => vec![Step::Restart],
    };
    entries.iter().flat_map(convert).collect()
}

/// A flow shows as a call of the method `steps`, and an agent as one of `agent`.
fn spec_of(def: &CaseDef) -> CaseSpec {
    let method = if def.agent().is_some() { Receipt::AGENT } else { Receipt::FLOW };
    let stand_in = || Call { action: Action::Method, target: Template::Literal(method.into()), arguments: None };
    let options = CaseOptions {
        description: def.description.clone(),
        timeout: def.timeout.clone(),
        when: def.when.clone(),
        blocked_if: def.blocked_if.clone(),
        until: def.until.clone(),
        requires: def.requires.clone(),
        escalate: def.escalate.clone(),
        elicitation: def.answers.elicitation.clone(),
        sampling: def.answers.sampling.clone(),
    };
    CaseSpec {
        line: def.line,
        call: def.call().cloned().unwrap_or_else(stand_in),
        expect: def.expect.clone(),
        outcome: None,
        decode: def.decode,
        background: def.background,
        options: Arc::new(options),
    }
}

fn more_options_of(def: &CaseDef) -> MoreOptions {
    MoreOptions {
        answers: def.answers.rules.clone(),
        is_invalid: def.is_invalid,
        tags: def.tags.clone(),
        known_failure: def.known_failure.clone(),
        golden: def.golden.clone(),
        live_rows: def.rows_from_reply().cloned(),
        cwd: def.cwd.clone(),
        repeat: def.repeat.clone(),
        server: def.server,
    }
}
