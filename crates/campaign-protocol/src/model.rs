//! A protocol whose every name and expression has been checked.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use campaign_evidence::{EvidenceRules, Feature, layout};
use campaign_expr::{Expression, Rules, Shape, Template};
use campaign_redact::Secrets;
use indexmap::IndexMap;
use regex::bytes::Regex;
use serde_json::Value;

use crate::agents::{Budget, Model};
use crate::cases::{Block, Call, CaseId, NamedCase, Requires, ServerId, split_row_name};
use crate::compat::{Case, MoreOptions, Step};
use crate::golden::{GoldenCheck, GoldenFile};
use crate::lint_levels::LintLevels;
use crate::row_files::RowFile;

/// `cases`, `steps`, `teardown`, `setup`, `setup_before_server` and `golden_files` are copies for other programs. The
/// runner does not read them.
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
    /// Globs of the files that are hashed before the run.
    pub inputs: Vec<Template>,
    #[doc(hidden)]
    pub block: Block,
    #[doc(hidden)]
    pub services: IndexMap<String, Service>,
    /// Those whose port only `models` read. They are not started where no model is asked.
    #[doc(hidden)]
    pub services_of_models: Vec<String>,
    #[doc(hidden)]
    pub models: IndexMap<String, Model>,
    #[doc(hidden)]
    pub budget: Budget,
    /// It has `models` and no `server`. Its one server is then empty, and is never started.
    #[doc(hidden)]
    pub is_serverless: bool,
    #[doc(hidden)]
    pub default_expect: Vec<Expression>,
    /// By the path of the case or step, such as `lifecycle_a.read`.
    #[doc(hidden)]
    pub golden_checks: IndexMap<String, GoldenCheck>,
    /// What is valid and most likely not meant, each with its line.
    #[doc(hidden)]
    pub warnings: Vec<(usize, String)>,
    #[doc(hidden)]
    pub evidence_rules: EvidenceRules,
    /// By the path of the case or step.
    pub(crate) row_files: IndexMap<String, RowFile>,
    pub(crate) has_flows: bool,
    #[doc(hidden)]
    pub has_generated_cases: bool,
    #[doc(hidden)]
    pub lints: LintLevels,
    /// Among its own cases.
    pub(crate) has_pooled_rows: bool,
    pub(crate) cases_with_rows: IndexMap<String, Range<CaseId>>,
    pub(crate) max_workspace_bytes: Option<u64>,
    pub(crate) has_trials: bool,
    /// The `servers` after the first, which is in `server` and `server_spec`.
    pub(crate) more_servers: Vec<(Server, ServerSpec)>,
    /// For each of `approvals`.
    pub(crate) approval_servers: Vec<Option<ServerId>>,
    /// A case whose arguments are texts from a command line, and get their types from the tool's schema.
    #[doc(hidden)]
    pub typed_by_schema: Option<CaseId>,
    /// For each of `cases`.
    pub(crate) more: Vec<Arc<MoreOptions>>,
    pub(crate) main_cases: Range<CaseId>,
    /// By lower-case name.
    pub(crate) case_ids: HashMap<Box<str>, CaseId>,
}

impl Protocol {
    #[doc(hidden)]
    pub fn case(&self, case: CaseId) -> &NamedCase {
        &self.block.cases[case]
    }

    #[doc(hidden)]
    pub fn case_ids(&self) -> Range<CaseId> {
        0..self.block.cases.len()
    }

    #[doc(hidden)]
    pub fn case_names(&self) -> impl Iterator<Item = &str> + Clone {
        self.block.cases.iter().map(|case| case.name.as_str())
    }

    pub fn case_id(&self, name: &str) -> Option<CaseId> {
        self.case_ids.get(&*name.to_ascii_lowercase()).copied().filter(|&id| self.case(id).name == name)
    }

    /// The cases that an expression of this shape names.
    pub fn named_by<'a>(&'a self, reads: &'a Shape) -> impl Iterator<Item = CaseId> + 'a {
        reads.names_in("cases").chain(reads.names_in("trials")).filter_map(|(name, _)| self.case_id(name))
    }

    pub fn repeated_cases(&self) -> impl Iterator<Item = CaseId> + '_ {
        let candidates = if self.has_trials { self.block.cases.len() } else { 0 };
        (0..candidates).filter(|case| self.case(*case).def.repeat.is_some())
    }

    /// How much the files in the run folder that are not the runner's may take together, and each artifact.
    pub fn max_workspace_bytes(&self) -> u64 {
        self.max_workspace_bytes.unwrap_or(4 << 30)
    }

    pub fn has_trials(&self) -> bool {
        self.has_trials
    }

    /// The folders that are the runner's in a run of this protocol, though not in every run.
    pub fn own_folders(&self) -> impl Iterator<Item = &'static str> + use<> {
        let folders = [
            (layout::TRIALS, self.has_trials),
            (layout::SERVERS, self.server_spec.name.is_some()),
            (layout::SERVICES, !self.services.is_empty()),
        ];
        folders.into_iter().filter(|(_, is_own)| *is_own).map(|(folder, _)| folder)
    }

    /// Whether only the runner may write at `path` in a run of this protocol.
    pub fn is_reserved(&self, path: &str) -> bool {
        layout::is_reserved(path) || self.own_folders().any(|folder| layout::is_in(folder, path))
    }

    /// Whether the protocol holds the server to its schemas, and to staying up between calls.
    pub fn is_strict(&self) -> bool {
        self.is_strict_with(0)
    }

    /// As [`Protocol::is_strict`], for any of its servers.
    pub fn is_strict_with(&self, server: ServerId) -> bool {
        self.rules >= Rules::Format2 && !self.spec_of(server).is_lenient
    }

    /// As [`Protocol::is_strict`], for the server of a case.
    pub fn is_strict_in(&self, case: CaseId) -> bool {
        self.is_strict_with(self.case(case).def.server)
    }

    pub fn servers(&self) -> Range<ServerId> {
        0..1 + self.more_servers.len()
    }

    pub fn server_at(&self, server: ServerId) -> &Server {
        server.checked_sub(1).map_or(&self.server, |further| &self.more_servers[further].0)
    }

    #[doc(hidden)]
    pub fn spec_of(&self, server: ServerId) -> &ServerSpec {
        server.checked_sub(1).map_or(&self.server_spec, |further| &self.more_servers[further].1)
    }

    /// `None` in a protocol with a single `server`.
    pub fn server_name(&self, server: ServerId) -> Option<&str> {
        self.spec_of(server).name.as_deref()
    }

    pub fn server_names(&self) -> impl Iterator<Item = &str> + Clone {
        self.servers().filter_map(|server| self.server_name(server))
    }

    pub fn server_id(&self, name: &str) -> Option<ServerId> {
        self.server_names().position(|known| known == name)
    }

    /// Each snapshot that a catalog must match: its server, its path, and that of its copy in a run.
    pub fn snapshots(&self) -> impl Iterator<Item = (ServerId, &str, String)> {
        let of_server = |server| {
            let spec = self.spec_of(server);
            Some((server, spec.snapshot.as_deref()?, layout::snapshot_of(spec.name.as_deref()?)))
        };
        let general = self.snapshot.as_deref().map(|path| (0, path, layout::SNAPSHOT.to_owned()));
        general.into_iter().chain(self.servers().filter_map(of_server))
    }

    /// The rule for a tool of a server. One that names the server comes before one that does not.
    pub fn approval_for(&self, server: ServerId, tool: &str) -> Option<&ApprovalRule> {
        let rules = self.approvals.iter().enumerate().filter(|(_, rule)| rule.tool == tool);
        let rules = rules.map(|(position, rule)| (self.approval_servers.get(position).copied().flatten(), rule));
        rules
            .filter(|(of, _)| of.is_none_or(|of| of == server))
            .max_by_key(|(of, _)| of.is_some())
            .map(|(_, rule)| rule)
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
        let (case, row) = split_row_name(name)?;
        Some((self.case_id(case).filter(|case| self.case(*case).def.rows_from_reply().is_some())?, row))
    }

    /// The case that a receipt or a `case:` gate of this name belongs to.
    pub fn case_behind(&self, name: &str) -> Option<CaseId> {
        let of_shared_gate =
            || self.rows_of(name).map(|rows| rows.start).filter(|row| self.case(*row).def.pools_rows());
        self.case_id(name).or_else(|| self.live_row(name).map(|(case, _)| case)).or_else(of_shared_gate)
    }

    /// Every expression of a case, with those of its steps.
    pub fn expressions_of(&self, case: CaseId) -> impl Iterator<Item = &Expression> {
        self.case(case).def.expressions()
    }

    pub fn item(&self, case: CaseId) -> Option<&Value> {
        self.item_of(self.case(case))
    }

    #[doc(hidden)]
    pub fn item_of(&self, case: &NamedCase) -> Option<&Value> {
        case.row.map(|(set, row)| &self.rows[set].values[row])
    }

    /// The case with `for_each` of this name: its listed rows, or itself if they come from a reply.
    #[doc(hidden)]
    pub fn rows_of(&self, name: &str) -> Option<Range<CaseId>> {
        self.cases_with_rows.get(name).cloned()
    }

    #[doc(hidden)]
    pub fn cases_with_rows(&self) -> impl Iterator<Item = &str> {
        self.cases_with_rows.keys().map(String::as_str)
    }

    /// Whether its summary counts tasks: it has models, or rows that share a gate.
    #[doc(hidden)]
    pub fn has_tasks(&self) -> bool {
        !self.models.is_empty() || self.has_pooled_rows
    }

    #[doc(hidden)]
    pub fn features(&self) -> Vec<Feature> {
        let used = [
            (Feature::Flows, self.has_flows),
            (Feature::Services, !self.services.is_empty()),
            (Feature::Agents, !self.models.is_empty()),
            (Feature::Generated, self.has_generated_cases),
            (Feature::Tasks, self.block.definitions().iter().any(|case| case.def.is_task)),
            (Feature::Oauth, self.servers().any(|server| self.spec_of(server).oauth.is_some())),
        ];
        used.into_iter().filter(|(_, is_used)| *is_used).map(|(feature, _)| feature).collect()
    }

    /// The line of the gate `name`, or of the case, measure or arm behind it.
    pub fn line_of_gate(&self, name: &str) -> Option<usize> {
        match name.split_once(':') {
            Some(("case", case)) => self.case_behind(case).map(|id| self.case(id).def.line),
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
    /// Its `env` and `programs`. Without them it is not started.
    pub requires: Requires,
    /// Its key in `servers`.
    pub name: Option<String>,
    pub url: Option<Template>,
    pub headers: Option<Template>,
    pub oauth: Option<Template>,
    pub ca_file: Option<Template>,
    pub snapshot: Option<String>,
}

/// A helper program that runs beside the servers.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[doc(hidden)]
pub struct Service {
    pub program: Arc<ServerSpec>,
    /// A URL that answers 200 once it is ready.
    pub ready: Option<Template>,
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
pub struct Rows {
    pub case: String,
    pub values: Vec<Value>,
    /// Rows from a file are stored with the run; the others are in the protocol.
    pub from_file: bool,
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
