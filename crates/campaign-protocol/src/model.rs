//! A protocol whose every name and expression has been checked.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use campaign_evidence::{Action, Outcome, layout};
use campaign_expr::{Expression, Rules, Shape, Template};
use campaign_redact::Secrets;
use campaign_wire::Decode;
use indexmap::IndexMap;
use regex::bytes::Regex;
use serde_json::Value;

use crate::golden::{Golden, GoldenFile};
use crate::repeat::Repeat;

/// A position in [`Protocol::cases`].
pub type CaseId = usize;

#[derive(Debug, Default)]
pub struct Protocol {
    pub experiment: String,
    pub params: IndexMap<String, Param>,
    pub server: Server,
    pub default_timeout: Option<Template>,
    pub files: IndexMap<String, FileSource>,
    pub artifacts: IndexMap<String, Artifact>,
    /// In order, setup first and teardown last, with `for_each` expanded.
    pub cases: Vec<Case>,
    pub steps: Vec<Step>,
    pub teardown: Vec<Step>,
    pub rows: Vec<Rows>,
    pub gates: IndexMap<String, Gate>,
    pub approvals: Vec<ApprovalRule>,
    pub snapshot: Option<String>,
    pub summary: IndexMap<String, Expression>,
    pub secrets: SecretRules,
    /// What all expressions read, and what the templates among them read.
    pub reads: Shape,
    pub template_reads: Shape,
    pub rules: Rules,
    /// The `server` section, of which `server` is the part that the first release knew.
    #[doc(hidden)]
    pub server_spec: ServerSpec,
    /// The steps of `setup`: the `exec` cases that lead it, and the rest.
    pub setup_before_server: Vec<Step>,
    pub setup: Vec<Step>,
    pub default_arguments: IndexMap<String, Template>,
    pub golden_files: BTreeMap<CaseId, GoldenFile>,
    /// Each artifact's `from`, as it is written.
    pub artifact_sources: HashMap<String, String>,
    pub reads_notifications: bool,
    pub measures: IndexMap<String, Measure>,
    /// Present if it has `arms` or `rounds`.
    pub rounds: Option<Rounds>,
    pub(crate) has_trials: bool,
    /// A case whose arguments are texts from a command line, and get their types from the tool's schema.
    #[doc(hidden)]
    pub typed_by_schema: Option<CaseId>,
    /// By case, shared as [`Case::spec`] is.
    pub(crate) more: Vec<Arc<MoreOptions>>,
    pub(crate) main_cases: std::ops::Range<CaseId>,
    /// By lower-case name.
    pub(crate) case_ids: HashMap<Box<str>, CaseId>,
}

impl Protocol {
    pub fn case_id(&self, name: &str) -> Option<CaseId> {
        self.case_ids.get(&*name.to_ascii_lowercase()).copied().filter(|&id| self.cases[id].name == name)
    }

    /// The cases that an expression of this shape names.
    pub fn named_by<'a>(&'a self, reads: &'a Shape) -> impl Iterator<Item = CaseId> + 'a {
        reads.names_in("cases").chain(reads.names_in("trials")).filter_map(|(name, _)| self.case_id(name))
    }

    pub fn repeated_cases(&self) -> impl Iterator<Item = CaseId> + '_ {
        let candidates = if self.has_trials { self.cases.len() } else { 0 };
        (0..candidates).filter(|case| self.more_options(*case).repeat.is_some())
    }

    pub fn has_trials(&self) -> bool {
        self.has_trials
    }

    /// Whether only the runner may write at `path` in a run of this protocol.
    pub fn is_reserved(&self, path: &str) -> bool {
        layout::is_reserved(path) || self.has_trials && layout::is_in(layout::TRIALS, path)
    }

    /// Whether the protocol holds the server to its schemas, and to staying up between calls.
    pub fn is_strict(&self) -> bool {
        self.rules >= Rules::Format2 && !self.server_spec.is_lenient
    }

    /// Whether a case is one of `cases`, and does not merely prepare or tidy up.
    pub fn is_main_case(&self, case: CaseId) -> bool {
        self.main_cases.contains(&case)
    }

    pub fn is_setup_case(&self, case: CaseId) -> bool {
        case < self.main_cases.start
    }

    /// For a name such as `NAME_3`: the case whose rows come from an earlier reply, and the row, counted from 0.
    pub fn live_row(&self, name: &str) -> Option<(CaseId, usize)> {
        let (case, number) = name.rsplit_once('_')?;
        let case = self.case_id(case).filter(|case| self.more_options(*case).live_rows.is_some())?;
        Some((case, number.parse::<usize>().ok()?.checked_sub(1)?))
    }

    /// The case that a receipt or a `case:` gate of this name belongs to.
    pub fn case_behind(&self, name: &str) -> Option<CaseId> {
        self.case_id(name).or_else(|| self.live_row(name).map(|(case, _)| case))
    }

    pub fn more_options(&self, case: CaseId) -> &MoreOptions {
        static NONE: LazyLock<MoreOptions> = LazyLock::new(MoreOptions::default);
        self.more.get(case).map_or(&NONE, |more| more)
    }

    /// Every expression of a case.
    pub fn expressions_of(&self, case: CaseId) -> impl Iterator<Item = &Expression> {
        let more = self.more_options(case);
        let conditions = more.answers.iter().filter_map(|answer| answer.when.as_ref());
        let golden = more.golden.iter().map(|golden| &golden.value);
        let rows = more.live_rows.iter().flat_map(Template::expressions);
        self.cases[case].spec.expressions().chain(conditions).chain(golden).chain(rows)
    }

    pub fn item(&self, case: CaseId) -> Option<&Value> {
        self.cases[case].row.map(|(set, row)| &self.rows[set].values[row])
    }

    /// The line of the gate `name`, or of the case, measure or arm behind it.
    pub fn line_of_gate(&self, name: &str) -> Option<usize> {
        match name.split_once(':') {
            Some(("case", case)) => self.case_behind(case).map(|id| self.cases[id].spec.line),
            Some(("measure", measure)) => self.measures.get(measure).map(|measure| measure.line),
            Some(("arm", arm)) => self.rounds.as_ref()?.arms.get(arm).map(|arm| arm.line),
            _ => {
                let of_the_whole = self.rounds.as_ref().and_then(|rounds| rounds.compare.get(name));
                of_the_whole.or(self.gates.get(name)).map(|gate| gate.line)
            }
        }
    }
}

#[derive(Debug)]
pub struct Param {
    pub description: Option<String>,
    pub default: Option<Template>,
    pub secret: bool,
}

#[derive(Debug, Default)]
pub struct Server {
    /// The command and its arguments as written.
    pub written: String,
    /// A copy of the settings by their keys, for other programs. The runner does not read it.
    pub settings: HashMap<&'static str, Template>,
    pub on_start: Vec<Call>,
}

/// Each setting may be a template; [`crate::settings`] turns its value into a type.
#[derive(Debug, Default)]
#[non_exhaustive]
#[doc(hidden)]
pub struct ServerSpec {
    pub command: Option<Template>,
    pub args: Option<Template>,
    pub env: Option<Template>,
    pub inherit_env: Option<Template>,
    pub cwd: Option<Template>,
    pub era: Option<Template>,
    pub startup_timeout: Option<Template>,
    pub restarts: Option<Template>,
    pub max_message_bytes: Option<Template>,
    pub roots: Option<Template>,
    pub capabilities: Option<Template>,
    pub env_file: Option<Template>,
    pub is_lenient: bool,
}

#[derive(Debug)]
pub enum FileSource {
    Text(String),
    Copy(String),
    Link(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parse {
    Json,
    Lines,
    Text,
}

#[derive(Debug)]
pub struct Artifact {
    pub from: Template,
    pub to: String,
    pub parse: Option<Parse>,
    pub default: Option<Value>,
}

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

#[derive(Debug)]
pub struct Rows {
    pub case: String,
    pub values: Vec<Value>,
    /// Rows from a file are stored with the run; the others are in the protocol.
    pub from_file: bool,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub action: Action,
    /// The tool, URI, prompt, method, argv or question.
    pub target: Template,
    pub arguments: Option<Template>,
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
}

impl MoreOptions {
    pub(crate) fn is_empty(&self) -> bool {
        matches!(
            self,
            MoreOptions { answers, is_invalid: false, tags, known_failure: None, golden: None, live_rows: None, cwd: None, repeat: None }
                if answers.is_empty() && tags.is_empty()
        )
    }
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

#[derive(Debug)]
pub struct Until {
    pub check: Expression,
    pub every: Duration,
    pub attempts: u64,
}

#[derive(Debug, Default)]
pub struct Requires {
    pub tools: Vec<String>,
    pub arguments: Vec<String>,
    pub capabilities: Vec<String>,
    pub env: Vec<String>,
    pub programs: Vec<String>,
}

#[derive(Debug)]
pub struct Rung {
    pub when: Expression,
    pub arguments: Option<Template>,
    pub requires: Option<Requires>,
}

#[derive(Debug)]
pub struct Gate {
    pub line: usize,
    pub description: Option<String>,
    pub check: Vec<Expression>,
    pub blocked_if: Option<Expression>,
}

#[derive(Debug)]
#[non_exhaustive]
pub struct Measure {
    pub line: usize,
    pub expression: Expression,
}

/// `arms`, `rounds` and `compare`.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Rounds {
    pub arms: IndexMap<String, Arm>,
    /// How often each arm is run.
    pub count: u64,
    pub compare: IndexMap<String, Gate>,
}

#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Arm {
    pub line: usize,
    /// Each stands in the place of the param's default.
    pub params: IndexMap<String, Template>,
}

#[derive(Debug)]
pub struct ApprovalRule {
    pub tool: String,
    pub by: Vec<String>,
    pub warning: Option<String>,
}

#[derive(Debug, Default)]
pub struct SecretRules {
    pub env: Vec<String>,
    pub patterns: Vec<Regex>,
    pub allow: Vec<Regex>,
    /// `on_finding` is `redact`.
    pub tolerate_findings: bool,
}

impl SecretRules {
    /// What to redact under these rules, given this process's environment.
    pub fn in_environment(&self) -> Secrets {
        let declared =
            self.env.iter().filter_map(|name| std::env::var(name).ok()).filter(|value| !value.is_empty()).collect();
        Secrets { declared, patterns: self.patterns.clone(), allow: self.allow.clone(), ..Secrets::from_environment() }
    }
}
