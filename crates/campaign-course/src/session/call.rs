//! One call over its requests: what each carries, and whether a reply ends the call.

use std::time::Duration;

use campaign_json::preview;
use campaign_wire::Reply;
use serde_json::{Map, Value};

use super::client::{Client, MODERN, VERSION_KEY};
use super::exchange::{Exchange, ExchangeEnd, Request};
use super::outgoing::request_line;
use super::routing::{Headers, standard_headers};
use super::script::Script;
use crate::lints::quoting::Fault;
use crate::secrets::WithSecrets;

pub const MISSING_CAPABILITY: i64 = -32021;
pub const UNSUPPORTED_VERSION: i64 = -32022;
/// Requests that only poll do not count, since the timeout bounds them.
const MAX_REQUESTS_FOR_INPUT: usize = 32;
const MAX_STDERR_BYTES: usize = 4000;
const MAX_NOTIFICATIONS: usize = 1000;
const MAX_NOTIFICATION_BYTES: usize = 1 << 20;
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

type Members = Map<String, Value>;

#[derive(Clone, Debug, PartialEq)]
pub enum Stage {
    /// The next request waits to be written, or for its pause to end.
    Unsent,
    Awaited,
    /// What came looks like a broken reply, for this reason. A proper one may yet follow.
    Doubted(String),
}

pub enum Next {
    End(ExchangeEnd),
    SendAfter(Duration),
}

pub struct Call {
    pub request: Request,
    pub stage: Stage,
    pub ids: Vec<u64>,
    pub began: Duration,
    /// The `_meta` of the first request.
    meta: WithSecrets<Value>,
    /// `inputResponses` and `requestState`, once a reply has asked for them.
    input: WithSecrets<Members>,
    requests_for_input: usize,
    pause: Duration,
    was_retried: bool,
    stderr: String,
    notifications: Vec<Value>,
    notification_bytes: usize,
    faults: Vec<Fault>,
}

/// Whether a list of versions has `version`.
pub fn offers(versions: &Value, version: &str) -> bool {
    versions.as_array().is_some_and(|versions| versions.iter().any(|offered| offered == version))
}

/// What to tell the user of an error -32021.
pub fn refusal_of_capabilities(error: &Value) -> String {
    let wanted = preview(&error["data"]["requiredCapabilities"]);
    format!("the server requires the client capabilities {wanted}; add them to `server.capabilities`")
}

/// Why a result cannot be used, if it asks for no further request and cannot.
pub fn flaw_of(method: &str, result: &Value, is_modern: bool) -> Option<&'static str> {
    match result["resultType"].as_str() {
        _ if method == "tools/call" && !result.is_object() => Some("the result is not an object"),
        None | Some("complete" | "input_required") => None,
        Some(_) => is_modern.then_some("the result has an unknown resultType"),
    }
}

impl Call {
    pub fn new(request: Request, now: Duration) -> Call {
        Call {
            request,
            stage: Stage::Unsent,
            ids: Vec::new(),
            began: now,
            meta: WithSecrets::default(),
            input: WithSecrets::default(),
            requests_for_input: 0,
            pause: FIRST_PAUSE,
            was_retried: false,
            stderr: String::new(),
            notifications: Vec::new(),
            notification_bytes: 0,
            faults: Vec::new(),
        }
    }

    pub fn is_sent_case(&self) -> bool {
        self.request.script.is_some() && !self.ids.is_empty()
    }

    /// It keeps the first of each name.
    pub fn add_fault(&mut self, fault: Fault) {
        if self.faults.iter().all(|known| known.name != fault.name) {
            self.faults.push(fault);
        }
    }

    pub fn add_stderr(&mut self, text: &str) {
        self.stderr.push_str(text);
        let excess = self.stderr.ceil_char_boundary(self.stderr.len().saturating_sub(MAX_STDERR_BYTES));
        self.stderr.drain(..excess);
    }

    /// Nothing tells which call a log message is about, so each that is out takes it.
    pub fn takes_notification(&self, method: &str, params: &Value) -> bool {
        let token = &params["progressToken"];
        let is_own = match method {
            "notifications/progress" => {
                *token == self.meta.redacted["progressToken"] || self.ids.iter().any(|id| token == id)
            }
            _ => method == "notifications/message",
        };
        is_own && self.is_sent_case() && !self.is_full_of_notifications()
    }

    pub fn wants_logs(&self) -> bool {
        self.request.script.as_ref().is_some_and(|script| script.wants_logs)
    }

    pub fn is_full_of_notifications(&self) -> bool {
        self.notifications.len() >= MAX_NOTIFICATIONS || self.notification_bytes >= MAX_NOTIFICATION_BYTES
    }

    pub fn add_notification(&mut self, method: &str, params: &Value) {
        self.notification_bytes += params.to_string().len();
        self.notifications.push(serde_json::json!({"method": method, "params": params}));
    }

    /// The line of the next request.
    pub fn line(&mut self, id: u64, envelope: Option<&WithSecrets<Members>>) -> WithSecrets<Vec<u8>> {
        let mut defaults = envelope.cloned().unwrap_or_default();
        if self.request.script.is_some() {
            defaults.edit(|defaults| drop(defaults.insert("progressToken".into(), id.into())));
        }
        if envelope.is_some() && self.wants_logs() {
            defaults.edit(|defaults| drop(defaults.insert("io.modelcontextprotocol/logLevel".into(), "debug".into())));
        }
        let mut meta = self.request.params.map(|params| params["_meta"].clone());
        meta.absorb(defaults, add_where_absent);
        if self.ids.is_empty() {
            self.meta = meta.clone();
        }
        let mut added = self.input.clone();
        added.absorb(meta, |added, meta| added.extend((!meta.is_null()).then(|| ("_meta".to_owned(), meta))));

        let Request { method, params, .. } = &self.request;
        let has_secrets = method.real.is_some() || params.real.is_some() || added.real.is_some();
        WithSecrets {
            redacted: request_line(id, &method.redacted, &params.redacted, &added.redacted),
            real: has_secrets.then(|| request_line(id, method.real(), params.real(), added.real())),
        }
    }

    /// `None` for a request of the old era, which has no version in its `_meta`.
    pub fn modern_headers(&self) -> Option<Headers> {
        let Request { method, params, .. } = &self.request;
        let version = self.meta.real()[VERSION_KEY].as_str()?;
        Some(standard_headers(method.real(), params.real(), version))
    }

    /// Takes the parameters of the first request from the transcript, where more of them is redacted than was known.
    pub fn take_as_sent(&mut self, mut sent: Value) {
        let own_meta = self.request.params.redacted.get("_meta").is_some();
        let meta = sent["_meta"].clone();
        if let (Some(members), false) = (sent.as_object_mut(), own_meta) {
            members.shift_remove("_meta");
        }
        for (known, sent) in [(&mut self.request.params, sent), (&mut self.meta, meta)] {
            let earlier = std::mem::replace(&mut known.redacted, sent);
            known.real.get_or_insert(earlier);
        }
    }

    pub fn on_error(&mut self, error: WithSecrets<Value>, warnings: &mut Vec<String>) -> Next {
        let code = &error.redacted["code"];
        if *code == MISSING_CAPABILITY {
            warnings.push(refusal_of_capabilities(&error.redacted));
        }
        // The server did nothing, and names our version as one that it speaks, so the request may go again.
        let may_retry = *code == UNSUPPORTED_VERSION
            && offers(&error.redacted["data"]["supported"], MODERN)
            && self.meta.redacted[VERSION_KEY] == MODERN;
        if may_retry && !std::mem::replace(&mut self.was_retried, true) {
            return Next::SendAfter(Duration::ZERO);
        }
        Next::End(ExchangeEnd::Error(error))
    }

    pub fn on_result(
        &mut self,
        result: WithSecrets<Value>,
        client: &Client,
        is_modern: bool,
        warnings: &mut Vec<String>,
    ) -> Next {
        let bad_reply = |why: &str| Next::End(ExchangeEnd::BadReply(why.to_owned()));
        if let Some(flaw) = flaw_of(&self.request.method.redacted, &result.redacted, is_modern) {
            return bad_reply(flaw);
        }
        if result.redacted["resultType"] != "input_required" {
            return Next::End(ExchangeEnd::Result(result));
        }
        let questions = result.redacted["inputRequests"].as_object().map_or(0, Map::len);
        if questions == 0 && result.redacted["requestState"].is_null() {
            return bad_reply("the result is input_required, but asks for nothing");
        }
        self.requests_for_input += usize::from(questions > 0);
        if self.requests_for_input >= MAX_REQUESTS_FOR_INPUT {
            return bad_reply(&format!(
                "the server still asks for input after the limit of {MAX_REQUESTS_FOR_INPUT} rounds"
            ));
        }
        let Some(responses) = self.respond(&result, client, warnings) else {
            // This era has no way to send a refusal, other than not going on.
            return bad_reply("the server needs input that no `answers` scripts; it was declined");
        };
        self.input = responses.into_map(|responses| {
            let responses = if responses.is_empty() { Value::Null } else { responses.into() };
            Members::from_iter([("inputResponses".to_owned(), responses)])
        });
        let state = result.map(|result| result["requestState"].clone());
        self.input.absorb(state, |input, state| drop(input.insert("requestState".into(), state)));
        if questions > 0 {
            self.pause = FIRST_PAUSE;
            return Next::SendAfter(Duration::ZERO);
        }
        let pause = self.pause;
        self.pause = LONGEST_PAUSE.min(2 * pause);
        Next::SendAfter(pause)
    }

    /// The answers to a result's `inputRequests`, or `None` if one of them is refused.
    fn respond(
        &mut self,
        result: &WithSecrets<Value>,
        client: &Client,
        warnings: &mut Vec<String>,
    ) -> Option<WithSecrets<Members>> {
        let mut no_script = Script::default();
        let script = self.request.script.as_mut().unwrap_or(&mut no_script);
        let mut responses = WithSecrets::<Members>::default();
        let mut real_questions = result.real.iter().flat_map(questions_of);
        for (key, request) in questions_of(&result.redacted) {
            let real = real_questions.next();
            let method = request["method"].as_str().unwrap_or_default();
            let reply = match client.routine_answer(method) {
                Some(answer) => answer.into_map(Reply::Result),
                None => {
                    let params = WithSecrets {
                        redacted: request["params"].clone(),
                        real: real.map(|(_, request)| request["params"].clone()),
                    };
                    let (reply, is_scripted) = script.answer(method, params);
                    warnings.extend((!is_scripted).then(|| warning_of_unscripted(method)));
                    reply
                }
            };
            if matches!(reply.redacted, Reply::Error(_)) {
                return None;
            }
            let mut response = WithSecrets {
                redacted: (key.clone(), Value::Null),
                real: real.map(|(key, _)| (key.clone(), Value::Null)),
            };
            response.absorb(reply, |(_, answer), reply| *answer = reply.into_member().1);
            responses.absorb(response, |responses, (key, answer)| drop(responses.insert(key, answer)));
        }
        Some(responses)
    }

    pub fn into_exchange(self, ending: ExchangeEnd, ended: Duration) -> Exchange {
        Exchange {
            ending,
            params: self.request.params,
            meta: self.meta,
            ids: self.ids,
            began: self.began,
            ended,
            stderr: self.stderr,
            notifications: self.notifications,
            faults: self.faults,
            script: self.request.script.unwrap_or_default(),
        }
    }
}

fn questions_of(result: &Value) -> impl Iterator<Item = (&String, &Value)> {
    result["inputRequests"].as_object().into_iter().flatten()
}

/// What a case put into `_meta` itself always wins, even if it is no object.
fn add_where_absent(meta: &mut Value, defaults: Members) {
    match meta {
        Value::Null if !defaults.is_empty() => *meta = defaults.into(),
        Value::Object(own) => {
            for (key, value) in defaults {
                own.entry(key).or_insert(value);
            }
        }
        _ => {}
    }
}

pub fn warning_of_unscripted(method: &str) -> String {
    let is_known = [super::script::ELICITATION, super::script::SAMPLING].contains(&method);
    let what = if is_known { method } else { "an unknown method" };
    format!("the server asked for {what}, which no `answers` scripts; it was declined")
}
