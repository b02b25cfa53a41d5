//! One call over its requests: what each carries, and whether a reply ends the call.

use std::time::Duration;

use campaign_json::preview;
use campaign_wire::Reply;
use serde_json::{Map, Value};

use super::client::{CAPABILITIES_KEY, Client, MODERN, VERSION_KEY};
use super::exchange::{Exchange, ExchangeEnd, Request, TaskUse};
use super::outgoing::request_line;
use super::routing::{Headers, standard_headers};
use super::script::Script;
use super::task::{Progress, TASKS_EXTENSION, Task, task_in};
use crate::lints::quoting::Fault;
use crate::secrets::WithSecrets;

pub const HEADER_MISMATCH: i64 = -32020;
pub const MISSING_CAPABILITY: i64 = -32021;
pub const UNSUPPORTED_VERSION: i64 = -32022;
/// Requests that only poll do not count, since the timeout bounds them.
const MAX_REQUESTS_FOR_INPUT: usize = 32;
const MAX_STDERR_BYTES: usize = 4000;
const MAX_NOTIFICATIONS: usize = 1000;
const MAX_NOTIFICATION_BYTES: usize = 1 << 20;
/// How long past its timeout a task of 2025-11-25 is asked to be kept.
const SPARE_LIFETIME: Duration = Duration::from_secs(60);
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
    pub task: Option<Task>,
    ends_in_a_task: bool,
    /// Over HTTP: the id of its last request, and the status that this got.
    last_response: Option<(u64, u16)>,
    retries: Vec<String>,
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
            task: None,
            ends_in_a_task: false,
            last_response: None,
            retries: Vec::new(),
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
        let wants_task = self.request.tasks == TaskUse::Wanted;
        if wants_task && envelope.is_some() {
            defaults.edit(declare_tasks);
        }
        if let Some(task) = &self.task {
            let (method, params) = task.next_request();
            let added = defaults
                .into_map(|meta| Members::from_iter((!meta.is_empty()).then(|| ("_meta".to_owned(), meta.into()))));
            return line_of(id, &method, &params, &added);
        }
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

        if wants_task && envelope.is_none() {
            let lifetime = (self.request.timeout.unwrap_or_default() + SPARE_LIFETIME).as_millis() as u64;
            added.edit(|added| drop(added.insert("task".into(), serde_json::json!({"ttl": lifetime}))));
        }
        line_of(id, &self.request.method, &self.request.params, &added)
    }

    /// That of the next request.
    pub fn method(&self) -> String {
        self.task.as_ref().map_or_else(|| self.request.method.real().clone(), |task| task.next_request().0.redacted)
    }

    /// The call that cancels its task, if it leaves one under way.
    pub fn cancellation(&self) -> Option<WithSecrets<Value>> {
        let mut params = self.task.as_ref().filter(|task| task.is_under_way() && !self.ends_in_a_task)?.params();
        params.absorb(self.meta.clone(), |params, meta| {
            if let Some(capabilities) = meta.get(CAPABILITIES_KEY) {
                params["_meta"][CAPABILITIES_KEY] = capabilities.clone();
            }
        });
        Some(params)
    }

    /// A second response to one request means that the first wanted another token.
    pub fn on_response(&mut self, id: u64, status: u16) {
        if let Some((_, refusal)) = self.last_response.replace((id, status)).filter(|(earlier, _)| *earlier == id) {
            self.retries
                .push(format!("the server answered HTTP {refusal}, so the request went again with a new token"));
        }
    }

    /// `None` for a request of the old era, which has no version in its `_meta`.
    pub fn modern_headers(&self) -> Option<Headers> {
        let Request { method, params, .. } = &self.request;
        let version = self.meta.real()[VERSION_KEY].as_str()?;
        let of_task = self.task.as_ref().map(Task::next_request);
        let (method, params) = of_task.as_ref().map_or((method, params), |(method, params)| (method, params));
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
        self.task.iter_mut().for_each(Task::on_error);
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
        if let Some(task) = &mut self.task {
            let progress = task.on_result(result);
            return self.follow_task(progress, client, warnings);
        }
        if let Some(created) = self.created_task(&result, is_modern).filter(|_| client.rules.has_tasks()) {
            let task = self.task.insert(Task::new(&created, is_modern));
            self.ends_in_a_task = self.request.tasks == TaskUse::AsResult;
            return match self.ends_in_a_task {
                _ if !task.has_id() => bad_reply("the result is a task without a taskId"),
                true => Next::End(ExchangeEnd::Result(result)),
                false => Next::SendAfter(task.first_pause()),
            };
        }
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
        let responses = match self.ask_script(&result, client, warnings) {
            Ok(responses) => responses,
            Err(why) => return bad_reply(&why),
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

    fn created_task(&self, result: &WithSecrets<Value>, is_modern: bool) -> Option<WithSecrets<Value>> {
        let Request { method, params, tasks, .. } = &self.request;
        let has_task_param = !is_modern && (*tasks == TaskUse::Wanted || params.redacted.get("task").is_some());
        let task_in = |result: &Value| task_in(result, has_task_param, &self.meta.redacted).cloned();
        task_in(&result.redacted).filter(|_| method.redacted == "tools/call")?;
        Some(result.map(|result| task_in(result).unwrap_or_default()))
    }

    fn follow_task(&mut self, progress: Progress, client: &Client, warnings: &mut Vec<String>) -> Next {
        match progress {
            Progress::AskAfter(pause) => Next::SendAfter(pause),
            Progress::End(ExchangeEnd::Result(result)) if !result.redacted.is_object() => {
                Next::End(ExchangeEnd::BadReply("the result is not an object".to_owned()))
            }
            Progress::End(ending) => Next::End(ending),
            Progress::Questions(questions) => match self.ask_script(&questions, client, warnings) {
                Ok(answers) => {
                    self.task.iter_mut().for_each(|task| task.answer_with(answers.clone()));
                    Next::SendAfter(Duration::ZERO)
                }
                Err(why) => Next::End(ExchangeEnd::BadReply(why)),
            },
        }
    }

    /// One round of questions. The error says why the call cannot go on.
    fn ask_script(
        &mut self,
        result: &WithSecrets<Value>,
        client: &Client,
        warnings: &mut Vec<String>,
    ) -> Result<WithSecrets<Members>, String> {
        self.requests_for_input += usize::from(questions_of(&result.redacted).next().is_some());
        if self.requests_for_input >= MAX_REQUESTS_FOR_INPUT {
            return Err(format!("the server still asks for input after the limit of {MAX_REQUESTS_FOR_INPUT} rounds"));
        }
        // This era has no way to send a refusal, other than not going on.
        let declined = || "the server needs input that no `answers` scripts; it was declined".to_owned();
        self.respond(result, client, warnings).ok_or_else(declined)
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
            task: self.task.as_ref().map(Task::describe),
            ends_in_a_task: self.ends_in_a_task,
            retries: self.retries,
            script: self.request.script.unwrap_or_default(),
        }
    }
}

fn line_of(
    id: u64,
    method: &WithSecrets<String>,
    params: &WithSecrets<Value>,
    added: &WithSecrets<Members>,
) -> WithSecrets<Vec<u8>> {
    let has_secrets = method.real.is_some() || params.real.is_some() || added.real.is_some();
    WithSecrets {
        redacted: request_line(id, &method.redacted, &params.redacted, &added.redacted),
        real: has_secrets.then(|| request_line(id, method.real(), params.real(), added.real())),
    }
}

/// Capabilities go with each request, so no other call becomes a task by this.
fn declare_tasks(envelope: &mut Members) {
    let Some(Value::Object(capabilities)) = envelope.get_mut(CAPABILITIES_KEY) else { return };
    if let Value::Object(extensions) = capabilities.entry("extensions").or_insert_with(|| Members::new().into()) {
        extensions.entry(TASKS_EXTENSION).or_insert_with(|| Members::new().into());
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
