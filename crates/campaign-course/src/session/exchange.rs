//! A call as it is asked for, and as it turned out.

use std::time::Duration;

use campaign_evidence::LintName;
use campaign_evidence::events::ProcessEnd;
use campaign_evidence::http::HttpFailure;
use campaign_json::shorten;
use serde_json::Value;

use super::routing::Headers;
use super::script::Script;
use crate::lints::quoting::Fault;
use crate::secrets::WithSecrets;

/// Names a call for as long as it lasts. Each of its requests has a JSON-RPC id of its own.
pub type Ticket = u64;

/// What a call does about tasks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TaskUse {
    /// It follows one if the client has declared the extension, and the server makes one.
    IfMade,
    Wanted,
    /// The task itself is the result, for a case that goes on by hand.
    AsResult,
}

pub struct Request {
    pub method: WithSecrets<String>,
    pub params: WithSecrets<Value>,
    /// Counted from when the call is written. It is also how long the call may wait to be written.
    pub timeout: Option<Duration>,
    /// A case has one, and the runner's own requests have none. A call with a script also asks for progress.
    pub script: Option<Script>,
    /// The arguments that go into headers too, and the case's own headers.
    pub mirrored: Headers,
    pub tasks: TaskUse,
}

impl Request {
    pub fn own(method: &str, params: impl Into<WithSecrets<Value>>) -> Request {
        Request {
            method: method.to_owned().into(),
            params: params.into(),
            timeout: None,
            script: None,
            mirrored: Headers::new(),
            tasks: TaskUse::IfMade,
        }
    }
}

#[derive(Clone, Debug)]
pub enum ExchangeEnd {
    Result(WithSecrets<Value>),
    Error(WithSecrets<Value>),
    BadReply(String),
    TimedOut,
    /// The caller stopped waiting.
    GivenUp,
    Gone(ProcessEnd),
    Http(HttpFailure),
}

impl ExchangeEnd {
    pub fn is_answer(&self) -> bool {
        matches!(self, ExchangeEnd::Result(_) | ExchangeEnd::Error(_))
    }
}

pub struct Exchange {
    pub ending: ExchangeEnd,
    /// The parameters as they went out, less what the session added.
    pub params: WithSecrets<Value>,
    /// The `_meta` of the first request, as it went out.
    pub meta: WithSecrets<Value>,
    /// Of the requests that were written. If there is none, the call was never sent.
    pub ids: Vec<u64>,
    /// When the first request was written.
    pub began: Duration,
    pub ended: Duration,
    pub script: Script,
    pub stderr: String,
    pub notifications: Vec<Value>,
    /// What the server did wrong while the call was out.
    pub faults: Vec<Fault>,
    /// Its id and statuses, if the call became one.
    pub task: Option<WithSecrets<Value>>,
    /// Whether the result is a task that nobody has followed.
    pub ends_in_a_task: bool,
    /// Why a request was sent again.
    pub retries: Vec<String>,
}

impl Exchange {
    /// With those that its ending shows.
    pub fn take_faults(&mut self, timeout: Duration) -> Vec<Fault> {
        let shows_progress =
            self.notifications.iter().any(|notification| notification["method"] == "notifications/progress");
        let statuses = self.task.as_ref().and_then(|task| task.redacted["statuses"].as_array());
        let is_cancelled = statuses.and_then(|statuses| statuses.last()).is_some_and(|status| status == "cancelled");
        let of_ending = match &self.ending {
            ExchangeEnd::TimedOut if shows_progress || self.task.is_some() => None,
            _ if is_cancelled => None,
            ExchangeEnd::TimedOut => Some(Fault::new(
                LintName::Hang,
                "did not answer",
                &format!("nothing came within {} s", timeout.as_secs_f64()),
            )),
            // The others are limits and gaps of the protocol's own.
            ExchangeEnd::BadReply(why) if !why.contains("the limit of") && !why.contains("`answers`") => {
                Some(Fault::new(LintName::ReplySchema, "sent a reply that cannot be used", why))
            }
            _ => None,
        };
        std::mem::take(&mut self.faults).into_iter().chain(of_ending).collect()
    }
}

/// Completes "the server …".
pub fn describe_exit(end: &ProcessEnd) -> String {
    match (end.code, end.signal) {
        (Some(code), _) => format!("exited with status {code}"),
        (_, Some(signal)) => format!("was killed by signal {signal}"),
        _ => "closed its stdout".to_owned(),
    }
}

pub const HOW_TO_AUTHORIZE: &str =
    r#"give a token through the server's `headers`, as in {"Authorization": "Bearer ${{ env.TOKEN }}"}"#;

pub fn describe_failure(failure: &HttpFailure) -> String {
    match failure {
        HttpFailure::Unreached { why } => format!("the server cannot be reached: {why}"),
        HttpFailure::Unauthorized { why } => why.clone(),
        HttpFailure::Lost { why } => format!("the connection was lost: {why}"),
        HttpFailure::Unusable { status, why } => format!("the server answered HTTP {status}, but {why}"),
        HttpFailure::Refused { status, body } => {
            let body = body.split_whitespace().collect::<Vec<_>>().join(" ");
            let body = if body.is_empty() { body } else { format!(": {}", shorten(&body, 300)) };
            let advice = match status {
                401 => format!("; {HOW_TO_AUTHORIZE}"),
                300..=399 => {
                    "; only a 307 or 308 within the same origin is followed, so put the final address into `url`"
                        .to_owned()
                }
                _ => String::new(),
            };
            format!("the server answered HTTP {status}{body}{advice}")
        }
    }
}
