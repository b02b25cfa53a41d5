//! A call that its server has made a task of: what to ask next, and how it has ended.
//!
//! In 2025-11-25 the result and the server's questions come through `tasks/result`. From 2026-07-28 on both are in the
//! reply to `tasks/get`, and answers go back by `tasks/update`.

use std::collections::BTreeSet;
use std::time::Duration;

use campaign_json::preview;
use campaign_wire::is_tool_error;
use serde_json::{Map, Value, json};

use super::client::CAPABILITIES_KEY;
use super::exchange::ExchangeEnd;
use crate::secrets::WithSecrets;

pub const TASKS_EXTENSION: &str = "io.modelcontextprotocol/tasks";
pub const CANCEL_TASK: &str = "tasks/cancel";

const USUAL_INTERVAL_MS: f64 = 500.0;
const INTERVALS_MS: (f64, f64) = (10.0, 3_600_000.0);

/// The task in the result of a `tools/call`, if the request allowed one. `meta` is that of the request.
pub fn task_in<'r>(result: &'r Value, has_task_param: bool, meta: &Value) -> Option<&'r Value> {
    let extensions = &meta[CAPABILITIES_KEY]["extensions"];
    if result["resultType"] == "task" && extensions[TASKS_EXTENSION].is_object() {
        return Some(result);
    }
    result.get("task").filter(|task| has_task_param && task.is_object())
}

/// Whether a server with these capabilities can run a tool as a task.
pub fn declares_tasks(capabilities: &Value, is_modern: bool) -> bool {
    let declared = match is_modern {
        true => &capabilities["extensions"][TASKS_EXTENSION],
        false => &capabilities["tasks"]["requests"]["tools"]["call"],
    };
    !declared.is_null()
}

enum Step {
    Get,
    /// With the answers.
    Update(WithSecrets<Map<String, Value>>),
    Fetch,
}

/// What a reply about a task leads to.
pub enum Progress {
    AskAfter(Duration),
    /// With the `inputRequests` that have had no answer.
    Questions(WithSecrets<Value>),
    End(ExchangeEnd),
}

pub struct Task {
    id: WithSecrets<Value>,
    is_modern: bool,
    /// As they were seen, each change once.
    statuses: Vec<String>,
    step: Step,
    interval: Duration,
    /// The keys of the questions so far. A server may go on listing one for a while after its answer.
    asked: BTreeSet<String>,
}

impl Task {
    pub fn new(created: &WithSecrets<Value>, is_modern: bool) -> Task {
        let mut task = Task {
            id: created.map(|task| task["taskId"].clone()),
            is_modern,
            statuses: Vec::new(),
            step: Step::Get,
            interval: Duration::from_secs_f64(USUAL_INTERVAL_MS / 1000.0),
            asked: BTreeSet::new(),
        };
        task.note(&created.redacted);
        task
    }

    fn note(&mut self, task: &Value) {
        if let Some(status) = task["status"].as_str().filter(|status| *status != self.status()) {
            self.statuses.push(status.to_owned());
        }
        if let Some(milliseconds) = task[if self.is_modern { "pollIntervalMs" } else { "pollInterval" }].as_f64() {
            self.interval = Duration::from_millis(milliseconds.clamp(INTERVALS_MS.0, INTERVALS_MS.1) as u64);
        }
    }

    pub fn status(&self) -> &str {
        self.statuses.last().map_or("", String::as_str)
    }

    pub fn has_id(&self) -> bool {
        self.id.redacted.is_string()
    }

    pub fn is_under_way(&self) -> bool {
        self.has_id() && !["completed", "failed", "cancelled"].contains(&self.status())
    }

    /// How long to wait before the first `tasks/get`.
    pub fn first_pause(&self) -> Duration {
        if self.status() == "working" { self.interval } else { Duration::ZERO }
    }

    /// The parameters that name it.
    pub fn params(&self) -> WithSecrets<Value> {
        self.id.map(|id| json!({"taskId": id}))
    }

    pub fn next_request(&self) -> (WithSecrets<String>, WithSecrets<Value>) {
        let mut params = self.params();
        let method = match &self.step {
            Step::Get => "tasks/get",
            Step::Fetch => "tasks/result",
            Step::Update(answers) => {
                params.absorb(answers.clone(), |params, answers| params["inputResponses"] = answers.into());
                "tasks/update"
            }
        };
        (method.to_owned().into(), params)
    }

    pub fn answer_with(&mut self, answers: WithSecrets<Map<String, Value>>) {
        self.step = Step::Update(answers);
    }

    /// `tasks/result` answers only once the task has ended, so its reply tells the last status.
    pub fn on_error(&mut self) {
        if matches!(self.step, Step::Fetch) && self.is_under_way() {
            self.statuses.push("failed".to_owned());
        }
    }

    pub fn on_result(&mut self, result: WithSecrets<Value>) -> Progress {
        match std::mem::replace(&mut self.step, Step::Get) {
            Step::Update(_) => Progress::AskAfter(self.interval),
            Step::Fetch => Progress::End(self.on_fetched(result)),
            Step::Get => self.on_status(result),
        }
    }

    fn on_fetched(&mut self, result: WithSecrets<Value>) -> ExchangeEnd {
        let has_failed = is_tool_error(&result.redacted);
        if self.is_under_way() {
            self.statuses.push(if has_failed { "failed" } else { "completed" }.to_owned());
        }
        if self.status() == "failed" && !has_failed {
            return ExchangeEnd::BadReply("the task has failed, but its result is no error".to_owned());
        }
        ExchangeEnd::Result(result)
    }

    fn on_status(&mut self, reply: WithSecrets<Value>) -> Progress {
        self.note(&reply.redacted);
        let bad_reply = |why: String| Progress::End(ExchangeEnd::BadReply(why));
        let task = &reply.redacted;
        match task["status"].as_str().unwrap_or_default() {
            "working" => Progress::AskAfter(self.interval),
            "cancelled" => {
                let because = task["statusMessage"].as_str().map(|message| format!(": {message}"));
                bad_reply(format!("the server has cancelled the task{}", because.unwrap_or_default()))
            }
            "input_required" | "completed" | "failed" if !self.is_modern => {
                self.step = Step::Fetch;
                Progress::AskAfter(Duration::ZERO)
            }
            "input_required" => self.new_questions(reply),
            "completed" if task["result"].is_object() => {
                Progress::End(ExchangeEnd::Result(reply.into_map(|mut task| {
                    // The reply around it has said so.
                    let result = task["result"].as_object_mut();
                    result.into_iter().for_each(|result| _ = result.entry("resultType").or_insert("complete".into()));
                    task["result"].take()
                })))
            }
            "failed" if task["error"].is_object() => {
                Progress::End(ExchangeEnd::Error(reply.into_map(|mut task| task["error"].take())))
            }
            "completed" => bad_reply("the task is completed, but has no result".to_owned()),
            "failed" => bad_reply("the task has failed, but has no error".to_owned()),
            _ => bad_reply(format!("the task has the unknown status {}", preview(&task["status"]))),
        }
    }

    fn new_questions(&mut self, mut reply: WithSecrets<Value>) -> Progress {
        let keys =
            |reply: &Value| Vec::from_iter(reply["inputRequests"].as_object().into_iter().flat_map(Map::keys).cloned());
        reply.edit(|reply| {
            let questions = reply.get_mut("inputRequests").and_then(Value::as_object_mut);
            questions.into_iter().for_each(|questions| questions.retain(|key, _| !self.asked.contains(key)));
        });
        if keys(&reply.redacted).is_empty() {
            return Progress::AskAfter(self.interval);
        }
        self.asked.extend(keys(&reply.redacted).into_iter().chain(keys(reply.real())));
        Progress::Questions(reply)
    }

    /// For the receipt.
    pub fn describe(&self) -> WithSecrets<Value> {
        self.id.map(|id| json!({"id": id, "statuses": self.statuses}))
    }
}
