//! Cases as the released versions describe them. These types cannot grow, so they are copies of [`crate::cases`].

use std::sync::Arc;
use std::time::Duration;

use campaign_evidence::Outcome;
use campaign_expr::{Expression, Template};
use campaign_wire::Decode;

use crate::cases::{AnswerRule, Call, CaseId, Requires, Rung, ServerId, Until};
use crate::golden::Golden;
use crate::repeat::Repeat;

#[derive(Debug)]
pub enum Step {
    Case(CaseId),
    Sleep(Duration),
    Await(std::ops::Range<CaseId>),
    Restart,
}

#[derive(Debug)]
pub struct Case {
    pub name: String,
    pub spec: Arc<CaseSpec>,
    /// Which of [`Protocol::rows`], and which row of it.
    pub row: Option<(usize, usize)>,
}

#[derive(Clone, Debug)]
pub struct CaseSpec {
    pub line: usize,
    pub call: Call,
    pub expect: Vec<Expression>,
    pub outcome: Option<Outcome>,
    pub decode: Decode,
    pub background: bool,
    /// Shared between all cases that use none of it.
    pub options: Arc<CaseOptions>,
}

#[derive(Debug, Default)]
pub struct CaseOptions {
    pub description: Option<String>,
    pub timeout: Option<Template>,
    pub when: Option<Expression>,
    pub blocked_if: Option<Expression>,
    pub until: Option<Until>,
    pub requires: Option<Requires>,
    pub escalate: Vec<Rung>,
    pub elicitation: Vec<Template>,
    pub sampling: Vec<Template>,
}

/// The options of a case that [`CaseOptions`] has no field for.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct MoreOptions {
    /// For each of [`CaseOptions::elicitation`] and then of [`CaseOptions::sampling`].
    pub answers: Vec<AnswerRule>,
    /// The call breaks the catalog on purpose.
    pub is_invalid: bool,
    pub tags: Vec<String>,
    pub known_failure: Option<String>,
    pub golden: Option<Golden>,
    /// A `for_each` whose rows are known only once the run has come to it.
    pub live_rows: Option<Template>,
    /// Where an `exec` runs, from the protocol's folder.
    pub cwd: Option<String>,
    pub repeat: Option<Repeat>,
    pub server: ServerId,
}

impl CaseSpec {
    /// The expressions that decide whether and what the case sends.
    pub fn inputs(&self) -> impl Iterator<Item = &Expression> {
        let options = &self.options;
        let templates =
            [Some(&self.call.target), self.call.arguments.as_ref(), options.timeout.as_ref()].into_iter().flatten();
        let templates = templates.chain(options.escalate.iter().filter_map(|rung| rung.arguments.as_ref()));
        templates
            .chain(&options.elicitation)
            .chain(&options.sampling)
            .flat_map(Template::expressions)
            .chain(&options.when)
    }

    pub fn expressions(&self) -> impl Iterator<Item = &Expression> {
        let options = &self.options;
        let flow = options.until.iter().map(|until| &until.check).chain(options.escalate.iter().map(|rung| &rung.when));
        self.inputs().chain(&self.expect).chain(&options.blocked_if).chain(flow)
    }
}
