//! What is said to each message of a client. It does no I/O.

use std::collections::HashMap;

use campaign_course::handshake::LEGACY;
use campaign_course::recording::Message;
use campaign_course::session::{CAPABILITIES_KEY, MODERN, SUBSCRIPTION_KEY, UNSUPPORTED_VERSION, VERSION_KEY, task_in};
use campaign_evidence::StoredRun;
use campaign_redact::could_be_same;
use campaign_wire::Reply;
use serde_json::{Map, Value, json};

use crate::lookup::{Asked, Lookup, plain, refusal};
use crate::messages::{METHOD_NOT_FOUND, error, response};
use crate::reading;
use crate::revisions::in_revision;
use crate::script::{End, Lack, Question, Script, Step, is_continuation};

/// How the methods of MCP begin that only the run can answer.
const FAMILIES: [&str; 5] = ["tools/", "prompts/", "resources/", "completion/", "tasks/"];
/// A notification, and the key by which a client subscribes to it.
const TOPICS: [(&str, &str); 4] = [
    ("notifications/tools/list_changed", "toolsListChanged"),
    ("notifications/prompts/list_changed", "promptsListChanged"),
    ("notifications/resources/list_changed", "resourcesListChanged"),
    ("notifications/resources/updated", "resourceSubscriptions"),
];

/// A connection on stdio, or a session over HTTP. There, each request of 2026-07-28 is one.
pub type Peer = u64;

/// Something to send in the course of a request.
pub struct Output {
    pub peer: Peer,
    pub request: Value,
    pub what: Said,
}

pub enum Said {
    OnTheWay(Value),
    Last(Value),
    /// In the run it got no reply.
    NoReply(Lack),
}

/// What is known of the client that has made a request.
#[derive(Clone)]
struct Caller {
    peer: Peer,
    id: Value,
    revision: String,
    capabilities: Value,
    meta: Value,
    has_task_param: bool,
}

impl Caller {
    fn is_modern(&self) -> bool {
        self.revision == MODERN
    }

    fn can_answer(&self, question: &Question) -> bool {
        !self.capabilities[question.method.split('/').next().unwrap_or_default()].is_null()
    }

    fn output(&self, what: Said) -> Output {
        Output { peer: self.peer, request: self.id.clone(), what }
    }
}

/// How far an exchange has been played.
#[derive(Clone, Copy)]
struct Place {
    exchange: usize,
    step: usize,
    /// Before 2026-07-28 the questions of a step are put one by one.
    question: usize,
}

pub struct Playback {
    script: Script,
    lookup: Lookup,
    /// How many of the run's calls lie behind, by the latest that was asked for.
    reached: usize,
    /// The revision and the capabilities of each peer that has sent `initialize`.
    greeted: HashMap<Peer, (String, Value)>,
    /// By the id of the question that each waits for.
    waiting: HashMap<u64, (Caller, Place)>,
    questions_put: u64,
    /// By `input_required`.
    paused: Vec<Place>,
    /// Each with what it has asked for.
    subscribers: Vec<(Caller, Value)>,
    outputs: Vec<Output>,
}

fn notification(method: &str, params: Value) -> Said {
    let members = [("jsonrpc", "2.0".into()), ("method", method.into()), ("params", params)];
    Said::OnTheWay(members.into_iter().filter(|(_, value): &(_, Value)| !value.is_null()).collect())
}

/// Roots are the client's own business.
fn is_recorded_answer(question: &Question, answer: &Value) -> bool {
    question.method == "roots/list" || could_be_same(&plain(question.answer.clone()), &plain(answer.clone()))
}

fn other_answer(question: &Question) -> Reply {
    let message = format!(
        "the run has no reply after this answer to {}; its answer was {}",
        question.method,
        campaign_json::preview(&question.answer)
    );
    refusal(message, json!({"answer": question.answer}))
}

impl Playback {
    /// `server` is one of the protocol's `servers`, and `catalog` its catalog.
    pub fn of(run: &StoredRun, server: Option<&str>, catalog: Value) -> campaign_evidence::Result<Playback> {
        let script = reading::read(run, server, catalog)?;
        Ok(Playback {
            lookup: Lookup::of(&script),
            script,
            reached: 0,
            greeted: HashMap::new(),
            waiting: HashMap::new(),
            questions_put: 0,
            paused: Vec::new(),
            subscribers: Vec::new(),
            outputs: Vec::new(),
        })
    }

    pub(crate) fn take(&mut self, peer: Peer, message: Message) -> Vec<Output> {
        match message {
            Message::Request { id, method, params } => self.on_request(peer, id, &method, &params),
            Message::Response { id, reply } => self.on_answer(peer, &id, reply),
            Message::Notification { method, params } if method == "notifications/cancelled" => {
                self.cancel(peer, &params["requestId"])
            }
            _ => {}
        }
        std::mem::take(&mut self.outputs)
    }

    pub(crate) fn cancel(&mut self, peer: Peer, request: &Value) {
        let is_other = |caller: &Caller| caller.peer != peer || caller.id != *request;
        self.waiting.retain(|_, (caller, _)| is_other(caller));
        self.subscribers.retain(|(caller, _)| is_other(caller));
    }

    fn on_request(&mut self, peer: Peer, id: Value, method: &str, params: &Value) {
        let meta = params["_meta"].clone();
        let (revision, capabilities) = match meta.get(VERSION_KEY) {
            Some(_) => (MODERN.to_owned(), meta[CAPABILITIES_KEY].clone()),
            None => self.greeted.get(&peer).cloned().unwrap_or_else(|| (LEGACY[0].to_owned(), Value::Null)),
        };
        let caller = Caller { peer, id, revision, capabilities, meta, has_task_param: params["task"].is_object() };
        if let Some(version) = caller.meta.get(VERSION_KEY).filter(|version| *version != MODERN) {
            let data = json!({"supported": ([&[MODERN][..], &LEGACY].concat()), "requested": version});
            let error = json!({"code": UNSUPPORTED_VERSION, "message": "Unsupported protocol version", "data": data});
            return self.reply(&caller, method, Reply::Error(error));
        }
        let reply = match method {
            "initialize" => {
                let result = self.script.initialization(&params["protocolVersion"]);
                let revision = result["protocolVersion"].as_str().unwrap_or_default().to_owned();
                self.greeted.insert(peer, (revision, params["capabilities"].clone()));
                Reply::Result(result)
            }
            "server/discover" => {
                self.script.discovery().map_or_else(|| error(METHOD_NOT_FOUND, "Method not found"), Reply::Result)
            }
            "ping" | "logging/setLevel" => Reply::Result(json!({})),
            "subscriptions/listen" => return self.subscribe(caller, &params["notifications"]),
            _ => match self.script.page(method, params, self.reached) {
                Some(page) => page,
                None => match self.find(method, params) {
                    Ok(place) => return self.play(caller, place),
                    Err(refusal) => refusal,
                },
            },
        };
        self.reply(&caller, method, reply);
    }

    /// Where to go on for this request.
    fn find(&mut self, method: &str, params: &Value) -> Result<Place, Reply> {
        let asked = Asked::of(method, params);
        let step_at = |place: &Place| &self.script.exchanges[place.exchange].steps[place.step];
        let mut wrong_answer = None;
        let is_continued = |place: &Place| {
            let Step::Ask { questions, state } = step_at(place) else { return false };
            if !could_be_same(state, &params["requestState"]) || !self.lookup.fits(place.exchange, &asked) {
                return false;
            }
            wrong_answer = questions
                .iter()
                .find(|question| !is_recorded_answer(question, &params["inputResponses"][&question.key]))
                .map(other_answer);
            wrong_answer.is_none()
        };
        if let Some(paused) = is_continuation(params).then(|| self.paused.iter().position(is_continued)).flatten() {
            let place = self.paused.remove(paused);
            return Ok(Place { step: place.step + 1, ..place });
        }
        wrong_answer.map_or(Ok(()), Err)?;
        if !FAMILIES.iter().any(|family| method.starts_with(family)) && !self.lookup.knows(&asked) {
            return Err(error(METHOD_NOT_FOUND, "this is no method of MCP, and the run has no reply to it"));
        }
        let exchange = self.lookup.take(&asked, ["tasks/get", "tasks/result"].contains(&method))?;
        self.reached = self.reached.max(exchange + 1);
        Ok(Place { exchange, step: 0, question: 0 })
    }

    fn on_answer(&mut self, peer: Peer, id: &Value, answer: Reply) {
        let id = id.as_u64().filter(|id| self.waiting.get(id).is_some_and(|(caller, _)| caller.peer == peer));
        let Some((caller, place)) = id.and_then(|id| self.waiting.remove(&id)) else { return };
        let Step::Ask { questions, .. } = &self.script.exchanges[place.exchange].steps[place.step] else { return };
        let answer = if let Reply::Result(answer) = answer { answer } else { Value::Null };
        if is_recorded_answer(&questions[place.question], &answer) {
            return self.play(caller, Place { question: place.question + 1, ..place });
        }
        let refusal = other_answer(&questions[place.question]);
        self.reply(&caller, "", refusal);
    }

    /// Goes on until the client must answer, or to the end. Questions that it has no capability for are passed over.
    fn play(&mut self, caller: Caller, mut place: Place) {
        while let Some(step) = self.script.exchanges[place.exchange].steps.get(place.step) {
            match step {
                Step::Notify { method, params } => {
                    self.outputs.extend(deliveries(&caller, &self.subscribers, method, params))
                }
                Step::Ask { questions, state }
                    if caller.is_modern() && questions.iter().all(|question| caller.can_answer(question)) =>
                {
                    let requests = questions.iter().map(|question| {
                        (question.key.clone(), json!({"method": question.method, "params": question.params}))
                    });
                    let requests = Some(Map::from_iter(requests)).filter(|requests| !requests.is_empty());
                    let members = [
                        ("resultType", "input_required".into()),
                        ("inputRequests", requests.into()),
                        ("requestState", state.clone()),
                    ];
                    let result = members.into_iter().filter(|(_, value): &(_, Value)| !value.is_null()).collect();
                    self.paused.push(place);
                    return self.outputs.push(caller.output(Said::Last(response(&caller.id, Reply::Result(result)))));
                }
                Step::Ask { questions, .. } => {
                    let mut left = questions.iter().enumerate().skip(place.question).filter(|_| !caller.is_modern());
                    if let Some((number, question)) = left.find(|(_, question)| caller.can_answer(question)) {
                        self.questions_put += 1;
                        let params = if question.params.is_null() { json!({}) } else { question.params.clone() };
                        let request = json!({"jsonrpc": "2.0", "id": self.questions_put, "method": question.method, "params": params});
                        self.outputs.push(caller.output(Said::OnTheWay(request)));
                        return drop(
                            self.waiting.insert(self.questions_put, (caller, Place { question: number, ..place })),
                        );
                    }
                }
            }
            place = Place { step: place.step + 1, question: 0, ..place };
        }
        let method = self.script.exchanges[place.exchange].method.clone();
        match self.end_for(&caller, place.exchange) {
            End::Reply(reply) => self.reply(&caller, &method, reply),
            End::NoReply(lack) => self.outputs.push(caller.output(Said::NoReply(lack))),
        }
    }

    /// A client that has allowed no task of this kind gets what the task came to.
    fn end_for(&self, caller: &Caller, position: usize) -> End {
        let exchange = &self.script.exchanges[position];
        let End::Reply(Reply::Result(result)) = &exchange.end else { return exchange.end.clone() };
        let task = task_in(result, exchange.params["task"].is_object(), &exchange.params["_meta"]);
        let Some(task) = task.filter(|_| task_in(result, caller.has_task_param, &caller.meta).is_none()) else {
            return exchange.end.clone();
        };
        let mut later =
            self.script.exchanges[position..].iter().filter(|later| later.params["taskId"] == task["taskId"]);
        let outcome = later.find_map(|later| match (later.method.as_str(), &later.end) {
            ("tasks/result", end) => Some(end.clone()),
            ("tasks/get", End::Reply(Reply::Result(task))) => {
                let result = task.get("result").cloned().map(Reply::Result);
                result.or_else(|| task.get("error").cloned().map(Reply::Error)).map(End::Reply)
            }
            _ => None,
        });
        outcome.unwrap_or(End::NoReply(Lack::Silence))
    }

    fn reply(&mut self, caller: &Caller, method: &str, reply: Reply) {
        let reply = in_revision(reply, method, self.script.revision(), &caller.revision);
        self.outputs.push(caller.output(Said::Last(response(&caller.id, reply))));
    }

    fn subscribe(&mut self, caller: Caller, wanted: &Value) {
        let agreed: Value = TOPICS.iter().filter_map(|(_, key)| Some((*key, wanted.get(key)?.clone()))).collect();
        let params = json!({"_meta": {SUBSCRIPTION_KEY: caller.id}, "notifications": agreed});
        self.outputs.push(caller.output(notification("notifications/subscriptions/acknowledged", params)));
        self.subscribers.push((caller, agreed));
    }
}

/// A recorded notification, for those who have asked for its kind.
fn deliveries(caller: &Caller, subscribers: &[(Caller, Value)], method: &str, params: &Value) -> Vec<Output> {
    let mut params = params.clone();
    if let Some(meta) = params.get_mut("_meta").and_then(Value::as_object_mut) {
        meta.shift_remove(SUBSCRIPTION_KEY);
    }
    let topic = TOPICS.iter().find(|(topic, _)| *topic == method).map(|(_, key)| *key);
    let is_wanted = match method {
        _ if !params.is_object() && !params.is_null() => return Vec::new(),
        "notifications/progress" => {
            params["progressToken"] = caller.meta["progressToken"].clone();
            !params["progressToken"].is_null()
        }
        "notifications/message" => !caller.is_modern() || caller.meta.get("io.modelcontextprotocol/logLevel").is_some(),
        _ => !caller.is_modern() || topic.is_none(),
    };
    let has_asked =
        |wanted: &Value| *wanted == true || wanted.as_array().is_some_and(|uris| uris.contains(&params["uri"]));
    let listening = subscribers.iter().filter(|(_, agreed)| topic.is_some_and(|key| has_asked(&agreed[key])));
    let to_subscriber = |(subscriber, _): &(Caller, Value)| {
        let mut params = params.clone();
        params["_meta"] = json!({SUBSCRIPTION_KEY: subscriber.id});
        subscriber.output(notification(method, params))
    };
    listening.map(to_subscriber).chain(is_wanted.then(|| caller.output(notification(method, params.clone())))).collect()
}
