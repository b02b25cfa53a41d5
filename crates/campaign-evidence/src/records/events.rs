//! What happened in a run besides the lines of its transcript. With those lines, these decide every derived file.

use std::collections::BTreeMap;
use std::time::Duration;

use campaign_redact::Ledger;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use crate::records::encodings::Json;
use crate::records::encodings::in_seconds;
use crate::records::http::{Heads, HttpFailure};
use crate::records::inputs::RunInputs;
use crate::records::models::{AgentSetup, ModelEnding};
use crate::records::rounds::{Resumption, RoundId};
use crate::records::rules::EvidenceRules;
use crate::records::run_json::{ArtifactRecord, Tool};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Event {
    /// Always the first.
    Opened(Box<Opening>),
    /// The server's program runs. Processes are numbered from 1.
    Started {
        process: u64,
    },
    NotStarted {
        process: u64,
        why: String,
    },
    /// It has begun to read its input.
    Listening {
        process: u64,
    },
    /// It exited, or closed a pipe, by itself.
    Ended(ProcessEnd),
    /// The runner has stopped it, and everything that it started.
    Stopped(ProcessEnd),
    /// The last lines of what it has written to stderr while calls were out.
    Stderr {
        text: String,
        /// Only in a run with named servers.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        process: Option<u64>,
    },
    /// Over HTTP, a process is one session.
    Http {
        process: u64,
        heads: Box<Heads>,
    },
    HttpFailed {
        process: u64,
        request: u64,
        failure: HttpFailure,
    },
    /// What came over HTTP and is no message: an event of another type, half an event, or the start of a packed body.
    Unused {
        process: u64,
        what: String,
        text: String,
    },
    /// The server speaks the HTTP+SSE of 2024-11-05.
    FellBack {
        process: u64,
    },
    SessionLost {
        process: u64,
    },
    ServiceReady {
        service: String,
    },
    /// It could not be started, was not ready in time, or ended by itself.
    ServiceFailed {
        service: String,
        why: String,
    },
    /// The runner has stopped all services, and everything that they started.
    ServicesStopped,
    /// The second event of a run in which another client makes the calls. It has the protocol without its cases.
    Recording {
        protocol: Json,
    },
    /// The earliest of the run's deadlines has passed: a timeout, a pause or a `sleep`.
    Timer,
    Signal {
        number: i32,
    },
    /// A case's templates, as rendered with values that the evidence does not hold.
    Rendered {
        case: String,
        call: RenderedCall,
    },
    /// The rows of a `for_each`, as worked out from values that the evidence does not hold.
    Rows {
        case: String,
        rows: Json,
    },
    /// The arguments that were generated for a trial, or smaller ones. Null if there are no smaller ones.
    Drawn {
        case: String,
        arguments: Json,
    },
    /// These paths in the workspace have changed since the call that is out was sent.
    WorkspaceChanged {
        process: u64,
        paths: Vec<String>,
    },
    /// The templates of an agent, or what its scripted user says: rendered and redacted, by their keys.
    Prompted {
        case: String,
        values: Json,
    },
    /// A request to a model has ended. Each attempt is one.
    Replied {
        case: String,
        request_sha256: String,
        ending: ModelEnding,
    },
    /// A template or the `when` of a case failed.
    Unusable {
        case: String,
        why: String,
    },
    /// The variables and programs that a case requires and this machine lacks.
    Missing {
        case: String,
        missing: Vec<String>,
    },
    /// The operator's answer to a request for approval.
    Decided {
        decision: Decision,
    },
    /// The program of an `exec` runs, or the question of an `ask` is put.
    Began {
        case: String,
    },
    Returned {
        case: String,
        ending: LocalEnding,
    },
    Warning {
        text: String,
    },
    /// What the redactor has taken out: its counts so far, and its new findings.
    Redacted(Ledger),
    /// The second event of a run with arms. Such a run has no server of its own.
    Scheduled(Box<Schedule>),
    RoundBegan(RoundId),
    RoundSealed {
        round: RoundId,
        manifest_sha256: String,
    },
    /// Something wrote to these input files while the run went on.
    InputsChanged {
        paths: Vec<String>,
    },
    /// Files of the server's are not in the run, or a golden file was not written. So the run is not complete.
    LeftOut {
        why: String,
    },
    /// Added by `seal`.
    Killed,
    Finished(Box<Closing>),
    /// Always the last.
    Sealed(Seal),
}

/// What the summary holds that a replay cannot give.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Seal {
    /// It covers the wording in the summary, which later versions may improve.
    pub wording_sha256: String,
    /// A measure or another key made a credential of harmless parts, and has a marker in its place.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_redacted_figures: bool,
}

/// What went into a run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Opening {
    pub runner: Tool,
    pub evaluator: Tool,
    pub platform: String,
    pub campaign_id: String,
    pub started_at: String,
    pub git_commit: Option<String>,
    pub protocol_sha256: String,
    pub params: Json,
    pub only: Vec<String>,
    pub approve: Vec<String>,
    /// What each path of `files` held at the start.
    pub files: BTreeMap<String, String>,
    #[serde(with = "in_seconds")]
    pub default_timeout: Duration,
    pub server: ServerSetup,
    /// The folders that golden files hold a placeholder for, the longest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub folders: Vec<FolderMark>,
    /// The protocol's `servers` after the first, which is `server`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub more_servers: Vec<FurtherServer>,
    /// Older runs have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inputs: Option<RunInputs>,
    /// Present if the protocol has `models`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agents: Option<AgentSetup>,
    /// The evidence format. Format 2 does not name itself here.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub format_version: Option<u64>,
}

impl Opening {
    pub fn rules(&self) -> EvidenceRules {
        EvidenceRules { format: self.format_version.unwrap_or(2) }
    }

    /// By server.
    pub fn setups(&self) -> impl Iterator<Item = &ServerSetup> {
        [&self.server].into_iter().chain(self.more_servers.iter().map(|further| &further.setup))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FurtherServer {
    pub setup: ServerSetup,
    pub executable_sha256: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Schedule {
    pub seed: u32,
    /// How many rounds can run at once.
    pub jobs: usize,
    /// By arm: its params, but for those that differ from round to round.
    pub params: Json,
    pub resumed: Option<Resumption>,
}

impl Schedule {
    /// The params that are the same in all arms. They are those of the run around the rounds.
    pub fn shared_params(&self) -> Value {
        let arms = Vec::from_iter(self.params.0.as_object().into_iter().flat_map(|arms| arms.values()));
        let of_first = arms.first().and_then(|arm| arm.as_object()).into_iter().flatten();
        let shared = of_first.filter(|(name, value)| arms.iter().all(|arm| arm.get(name) == Some(value)));
        shared.map(|(name, value)| (name.as_str(), value.clone())).collect()
    }
}

/// Enough of a path to know it again in a reply, without writing it down.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FolderMark {
    pub name: String,
    pub bytes: usize,
    pub check: String,
}

impl FolderMark {
    pub fn new(name: &str, path: &str) -> FolderMark {
        FolderMark {
            name: name.to_owned(),
            bytes: path.len(),
            check: crate::sha256_hex(path.as_bytes())[..12].to_owned(),
        }
    }

    pub fn is_start_of(&self, text: &str) -> bool {
        text.get(..self.bytes).is_some_and(|start| !start.is_empty() && FolderMark::new("", start).check == self.check)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Era {
    #[default]
    Auto,
    Legacy,
    Modern,
}

/// The settings of `server` that steer the conversation, with their templates rendered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ServerSetup {
    pub era: Era,
    #[serde(with = "in_seconds")]
    pub startup_timeout: Duration,
    pub restarts: u64,
    pub max_message_bytes: usize,
    /// What the client declares.
    pub capabilities: Json,
    /// The method and parameters of each call.
    pub on_start: Vec<(String, Json)>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_url: bool,
    /// What it requires and this machine lacks. It is then not started.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub missing: Vec<String>,
}

impl Default for ServerSetup {
    fn default() -> ServerSetup {
        ServerSetup {
            era: Era::Auto,
            startup_timeout: Duration::from_secs(60),
            restarts: 3,
            max_message_bytes: 64 << 20,
            capabilities: Json(Value::Object(Default::default())),
            on_start: Vec::new(),
            has_url: false,
            missing: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProcessEnd {
    pub process: u64,
    pub code: Option<i32>,
    pub signal: Option<i32>,
    /// The last lines of its stderr.
    pub stderr: String,
}

/// One attempt at a case, with nothing left to fill in.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RenderedCall {
    /// The tool, URI, prompt, method, argv or question.
    pub target: Json,
    pub arguments: Json,
    #[serde(with = "in_seconds")]
    pub timeout: Duration,
    /// The results of the case's `answers`, in their order.
    pub answers: Vec<Json>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Once,
    Scope,
    Everything,
    Deny,
}

/// How an `exec` or an `ask` ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum LocalEnding {
    NotStarted {
        why: String,
    },
    Exited {
        exit_code: Option<i32>,
        stdout: String,
        stderr: String,
    },
    TooMuchOutput,
    Answered {
        answer: String,
    },
    /// The runner stopped waiting, or stdin ended.
    Nothing,
}

/// What was found once the server had stopped.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Closing {
    pub executable_sha256: Option<String>,
    pub artifacts: BTreeMap<String, ArtifactRecord>,
    /// The starting hashes of `files`, put in terms of the files as the sweep left them.
    pub files: BTreeMap<String, String>,
    pub tampered: Vec<String>,
    pub quarantined: Vec<String>,
    pub removed: Vec<String>,
    pub renamed: Vec<String>,
    pub lines_quoting_markers: u64,
    pub dropped_lines: u64,
    pub dropped_stderr_bytes: u64,
}
