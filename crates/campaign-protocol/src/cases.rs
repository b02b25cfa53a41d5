//! The cases of a protocol, as a tree: a case is a call, an agent, or a flow that holds further cases.
//!
//! This is the model that `campaign` itself works with. Any version may change it.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use campaign_evidence::{Action, Outcome};
use campaign_expr::{Expression, Template};
use campaign_wire::Decode;
use serde_json::{Value, json};

use crate::agents::Agent;
use crate::golden::Golden;
use crate::repeat::Generate;
use crate::repeat::{Repeat, RowSettings};
use crate::settings::{self, Checked};

/// A position among the protocol's own cases, or among the steps of one flow.
pub type CaseId = usize;

/// A position in [`crate::Protocol::servers`].
pub type ServerId = usize;

/// The cases of a protocol or of a flow, and the lists that say in which order they are run.
#[derive(Debug, Default)]
pub struct Block {
    /// Each listed row of a `for_each` is one.
    pub cases: Vec<NamedCase>,
    /// The `exec` cases that lead the protocol's `setup`.
    pub before_server: Vec<Entry>,
    pub setup: Vec<Entry>,
    /// `cases` or `steps`.
    pub main: Vec<Entry>,
    /// `teardown` or `finally`.
    pub cleanup: Vec<Entry>,
}

#[derive(Clone, Debug)]
pub enum Entry {
    /// One case, or its listed rows.
    Cases(Range<CaseId>),
    Sleep(Duration),
    Await(Range<CaseId>),
    /// `at` is its place in the protocol's text.
    Restart {
        server: ServerId,
        at: usize,
    },
}

#[derive(Debug)]
pub struct NamedCase {
    pub name: String,
    /// All the rows of a case share it.
    pub def: Arc<CaseDef>,
    /// Which of [`crate::Protocol::rows`], and which row of it.
    pub row: Option<(usize, usize)>,
}

/// All that a case says.
#[derive(Debug)]
pub struct CaseDef {
    pub line: usize,
    /// Its place in the protocol's text.
    pub at: usize,
    pub work: Work,
    pub expect: Vec<Expression>,
    pub decode: Decode,
    pub background: bool,
    /// Shared by all cases that use none of it, which matters at 100,000 cases.
    pub keys: Arc<OptionalKeys>,
}

#[derive(Debug)]
pub enum Work {
    Call(Call),
    Flow(Box<Block>),
    Agent(Box<Agent>),
}

#[derive(Debug, Default)]
pub struct OptionalKeys {
    pub description: Option<String>,
    pub tags: Vec<String>,
    pub when: Option<Expression>,
    pub for_each: Option<ForEach>,
    pub repeat: Option<Repeat>,
    /// With it, `repeat` holds the number of trials.
    pub generate: Option<Generate>,
    pub headers: Vec<(String, String)>,
    pub is_task: bool,
    pub until: Option<Until>,
    pub escalate: Vec<Rung>,
    pub timeout: Option<Template>,
    pub requires: Option<Requires>,
    pub server: ServerId,
    /// Where an `exec` runs, from the protocol's folder.
    pub cwd: Option<String>,
    pub answers: Answers,
    /// The call breaks the catalog on purpose.
    pub is_invalid: bool,
    /// An outcome or a list of them, which may depend on `item`.
    pub outcome: Option<Template>,
    pub golden: Option<Golden>,
    /// The path of the golden file, if the case names one.
    pub golden_path: Option<Template>,
    pub blocked_if: Option<Expression>,
    pub known_failure: Option<String>,
}

#[derive(Debug)]
pub struct ForEach {
    /// The name of the case, without the suffix of a row.
    pub name: String,
    /// If the rows are known only once the run has come to them.
    pub from_reply: Option<Template>,
    pub settings: RowSettings,
}

#[derive(Debug, Default)]
pub struct Answers {
    pub elicitation: Vec<Template>,
    pub sampling: Vec<Template>,
    /// For each of `elicitation` and then of `sampling`.
    pub rules: Vec<AnswerRule>,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub action: Action,
    /// The tool, URI, prompt, method, argv or question.
    pub target: Template,
    pub arguments: Option<Template>,
}

/// When an answer is given, and what is added to it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct AnswerRule {
    /// A condition on `request`.
    pub when: Option<Expression>,
    /// Whether the fields of a form that the answer leaves out get the defaults of the form's schema.
    pub fills_defaults: bool,
}

#[derive(Clone, Debug)]
pub struct Until {
    pub check: Expression,
    pub every: Duration,
    pub attempts: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Requires {
    pub tools: Vec<String>,
    pub arguments: Vec<String>,
    pub capabilities: Vec<String>,
    pub env: Vec<String>,
    pub programs: Vec<String>,
}

impl Requires {
    /// How messages name each of `variables` and `programs`.
    #[doc(hidden)]
    pub fn describe<'n>(
        variables: impl IntoIterator<Item = &'n String>,
        programs: impl IntoIterator<Item = &'n String>,
    ) -> Vec<String> {
        let variables = variables.into_iter().map(|name| format!("the variable {name}"));
        variables.chain(programs.into_iter().map(|name| format!("the program {name}"))).collect()
    }
}

#[derive(Clone, Debug)]
pub struct Rung {
    pub when: Expression,
    pub arguments: Option<Template>,
    pub requires: Option<Requires>,
}

impl Block {
    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        [&self.before_server, &self.setup, &self.main, &self.cleanup].into_iter().flatten()
    }

    /// Each case as it is written, here and in the flows below, with the name of its first row.
    pub fn definitions(&self) -> Vec<&NamedCase> {
        let written = self.cases.iter().filter(|case| case.row.is_none_or(|(_, row)| row == 0));
        let mut all = Vec::new();
        for case in written {
            all.push(case);
            all.extend(case.def.flow().into_iter().flat_map(Block::definitions));
        }
        all
    }

    /// The case that a receipt of this name is of.
    pub fn case_behind(&self, name: &str) -> Option<&NamedCase> {
        let of_a_reply = |case: &&NamedCase| {
            case.def.rows_from_reply().is_some() && split_row_name(name).is_some_and(|(stem, _)| stem == case.name)
        };
        self.cases.iter().find(|case| case.name == name).or_else(|| self.cases.iter().find(of_a_reply))
    }
}

/// What a row from a reply is called. Rows are counted from 0 here, and from 1 in names.
pub fn row_name(case: &str, row: usize) -> String {
    format!("{case}_{}", row + 1)
}

/// The inverse of [`row_name`].
pub fn split_row_name(name: &str) -> Option<(&str, usize)> {
    let (case, number) = name.rsplit_once('_')?;
    Some((case, number.parse::<usize>().ok()?.checked_sub(1)?))
}

impl std::ops::Deref for CaseDef {
    type Target = OptionalKeys;

    fn deref(&self) -> &OptionalKeys {
        &self.keys
    }
}

impl CaseDef {
    pub fn call(&self) -> Option<&Call> {
        if let Work::Call(call) = &self.work { Some(call) } else { None }
    }

    pub fn flow(&self) -> Option<&Block> {
        if let Work::Flow(flow) = &self.work { Some(flow) } else { None }
    }

    pub fn agent(&self) -> Option<&Agent> {
        if let Work::Agent(agent) = &self.work { Some(agent) } else { None }
    }

    /// Whether it, or one of its steps, is an agent.
    pub fn has_agent(&self) -> bool {
        self.agent().is_some() || self.flow().is_some_and(|flow| flow.cases.iter().any(|step| step.def.has_agent()))
    }

    /// Whether its rows and trials are counted together, as tasks.
    pub fn is_of_tasks(&self) -> bool {
        self.pools_rows() || self.has_agent()
    }

    pub fn action(&self) -> Option<Action> {
        self.call().map(|call| call.action)
    }

    pub fn rows_from_reply(&self) -> Option<&Template> {
        self.for_each.as_ref()?.from_reply.as_ref()
    }

    /// Whether its rows share one gate.
    pub fn pools_rows(&self) -> bool {
        self.for_each.as_ref().is_some_and(|rows| rows.settings.min_pass_rate.is_some())
    }

    /// Whether it, or one of its steps, calls or restarts a server.
    pub fn needs_server(&self) -> bool {
        match &self.work {
            Work::Call(call) => !matches!(call.action, Action::Exec | Action::Ask),
            Work::Agent(agent) => agent.may_call_tools(),
            Work::Flow(flow) => {
                flow.cases.iter().any(|step| step.def.needs_server())
                    || flow.entries().any(|entry| matches!(entry, Entry::Restart { .. }))
            }
        }
    }

    /// Whether it, or one of its steps, has the tag.
    pub fn has_tag(&self, tag: &str) -> bool {
        self.tags.iter().any(|own| own == tag)
            || self.flow().is_some_and(|flow| flow.cases.iter().any(|step| step.def.has_tag(tag)))
    }

    /// The outcomes of which it must have one, in the row `item`. There are none if it does not say.
    pub fn wanted_outcomes(&self, item: Option<&Value>) -> Checked<Vec<Outcome>> {
        match &self.outcome {
            None if let Some(generate) = &self.generate => Ok([Outcome::Ok, Outcome::ToolError]
                .into_iter()
                .chain(generate.is_invalid.then_some(Outcome::RpcError))
                .collect()),
            None => Ok(Vec::new()),
            Some(Template::Literal(literal)) => settings::outcomes(literal),
            Some(by_row) => match by_row.render(&json!({"item": item})) {
                Ok(cell) if cell == "" || cell.is_null() => Ok(vec![Outcome::Ok]),
                Ok(cell) => settings::outcomes(&cell),
                Err(_) => Err("can read only the columns of `item`".to_owned()),
            },
        }
    }

    /// The expressions that decide whether and what it sends. Those of its steps are not among them.
    pub fn inputs(&self) -> impl Iterator<Item = &Expression> {
        let of_call = self.call().into_iter().flat_map(|call| [&call.target].into_iter().chain(&call.arguments));
        let of_rungs = self.escalate.iter().filter_map(|rung| rung.arguments.as_ref());
        let of_agent = self.agent().into_iter().flat_map(|agent| &agent.settings).map(|(_, template)| template);
        let templates = of_call.chain(of_agent).chain(&self.timeout).chain(of_rungs);
        let templates = templates.chain(&self.answers.elicitation).chain(&self.answers.sampling);
        templates.flat_map(Template::expressions).chain(&self.when)
    }

    /// All but those of its steps.
    pub fn own_expressions(&self) -> impl Iterator<Item = &Expression> {
        let of_attempts =
            self.until.iter().map(|until| &until.check).chain(self.escalate.iter().map(|rung| &rung.when));
        let of_answers = self.answers.rules.iter().filter_map(|answer| answer.when.as_ref());
        let of_rows = self.rows_from_reply().into_iter().flat_map(Template::expressions);
        let checks = self.expect.iter().chain(&self.blocked_if).chain(self.golden.iter().map(|golden| &golden.value));
        let of_user = self
            .agent()
            .and_then(|agent| agent.follow_up.as_ref())
            .into_iter()
            .flat_map(|user| user.say.expressions().into_iter().chain([&user.when]));
        self.inputs().chain(of_user).chain(checks).chain(of_attempts).chain(of_answers).chain(of_rows)
    }

    /// Its own, and those of its steps at every depth.
    pub fn expressions(&self) -> impl Iterator<Item = &Expression> {
        let steps = self.flow().map(Block::definitions).unwrap_or_default();
        self.own_expressions().chain(steps.into_iter().flat_map(|step| step.def.own_expressions()))
    }
}
