//! From a run's record to its [`Script`].

use std::collections::{BTreeSet, HashMap};

use campaign_course::ALL_LISTS;
use campaign_course::recording::{Message, messages_in, subject_of};
use campaign_evidence::event_log::{Item, RecordReader};
use campaign_evidence::events::Event;
use campaign_evidence::http::HttpFailure;
use campaign_evidence::{Direction, FullReceipt, Outcome, Receipt, Result, StoredRun, layout};
use campaign_wire::{Reply, json_rpc_error, read_line};
use serde_json::Value;

use crate::script::{End, Exchange, Lack, Page, Question, Script, Step, is_continuation, page_key};

/// `server` is one of the protocol's `servers`.
pub fn read(run: &StoredRun, server: Option<&str>, catalog: Value) -> Result<Script> {
    let mut reader = Reader { script: Script { catalog, ..Script::default() }, ..Reader::default() };
    let receipts = receipts_of(run, server)?;
    let has_events = run.dir().open_file(layout::EVENTS).is_ok();
    for receipt in receipts {
        let Some((method, params)) = receipt.request().filter(|_| receipt.outcome.was_sent()) else { continue };
        let method = method.to_owned();
        reader.script.cases.push((receipt.case.clone(), method.clone(), params.clone()));
        if !has_events {
            reader.script.exchanges.push(Exchange { method, params, steps: Vec::new(), end: end_of(receipt) });
        }
    }
    if !has_events {
        return Ok(reader.script);
    }
    let run_json = run.json(layout::RUN)?;
    let named = run_json["servers"].as_array().into_iter().flatten().find(|named| named["name"].as_str() == server);
    let processes = named.and_then(|named| named["processes"].as_array());
    let is_ours = |process: u64| processes.is_none_or(|processes| processes.iter().any(|own| own == process));
    let mut record = RecordReader::open(run.dir())?;
    while let Some(item) = record.read()? {
        match item {
            Item::Line(line, bytes) if is_ours(line.process) => match line.direction {
                Direction::Sent => messages_in(&bytes).into_iter().for_each(|message| reader.on_sent(message)),
                Direction::Received => reader.on_line(&bytes),
            },
            Item::Event(_, Event::HttpFailed { process, request, failure }) if is_ours(process) => {
                reader.on_failure(request, failure)
            }
            Item::Event(_, Event::Ended(end)) if is_ours(end.process) => {
                reader
                    .end_all(&End::NoReply(Lack::Exit(end.code.and_then(|code| u8::try_from(code).ok()).unwrap_or(1))));
            }
            Item::Event(_, Event::SessionLost { process }) if is_ours(process) => {
                reader.end_all(&End::NoReply(Lack::Exit(1)))
            }
            Item::Event(_, Event::Started { process }) if is_ours(process) => {
                reader.end_all(&End::NoReply(Lack::Silence))
            }
            _ => {}
        }
    }
    Ok(reader.script)
}

/// In the order in which they began. Of a repeated case, one trial is enough to name it.
fn receipts_of(run: &StoredRun, server: Option<&str>) -> Result<Vec<Receipt>> {
    let mut receipts = Vec::new();
    for (seq, path) in run.receipt_files()? {
        let is_ours = |call: &&FullReceipt| call.added.get(FullReceipt::SERVER).and_then(Value::as_str) == server;
        receipts
            .extend(run.full_receipt(seq, &path)?.calls().into_iter().filter(is_ours).map(|call| call.base.clone()));
    }
    receipts.sort_by(|a, b| a.started_at.cmp(&b.started_at));
    Ok(receipts)
}

/// A run of evidence format 1 has no events, so only how its calls ended is served.
fn end_of(receipt: Receipt) -> End {
    match receipt.outcome {
        Outcome::Ok | Outcome::ToolError => End::Reply(Reply::Result(receipt.result)),
        Outcome::RpcError => End::Reply(Reply::Error(receipt.error)),
        Outcome::ServerExit => End::NoReply(Lack::Exit(1)),
        Outcome::BadReply => End::NoReply(Lack::Garbled),
        _ => End::NoReply(Lack::Silence),
    }
}

/// A request of the client's that awaits its reply.
enum Open {
    Greeting,
    Page(String),
    /// With the token that its progress goes by.
    Call(usize, Value),
}

#[derive(Default)]
struct Reader {
    script: Script,
    /// By [`key_of`] its id.
    open: HashMap<String, Open>,
    /// Positions among the exchanges.
    under_way: BTreeSet<usize>,
    paused: Vec<usize>,
    /// The server's open questions: the exchange and its step.
    asked: HashMap<String, (usize, usize)>,
}

/// A sloppy server answers 3 with "3".
fn key_of(id: &Value) -> String {
    id.as_str().map_or_else(|| id.to_string(), str::to_owned).trim_end_matches(".0").to_owned()
}

impl Reader {
    fn on_sent(&mut self, message: Message) {
        match message {
            Message::Request { id, method, params } => {
                let open = match method.as_str() {
                    "initialize" | "server/discover" => Open::Greeting,
                    "ping" | "logging/setLevel" | "subscriptions/listen" => return,
                    _ if ALL_LISTS.iter().any(|list| list.method == method) => Open::Page(page_key(&method, &params)),
                    _ => {
                        let token = params["_meta"]["progressToken"].clone();
                        let position = self.resume(&method, &params).unwrap_or_else(|| {
                            self.script.exchanges.push(Exchange {
                                method,
                                params,
                                steps: Vec::new(),
                                end: End::NoReply(Lack::Silence),
                            });
                            self.script.exchanges.len() - 1
                        });
                        self.under_way.insert(position);
                        Open::Call(position, token)
                    }
                };
                self.open.insert(key_of(&id), open);
            }
            Message::Notification { method, params } if method == "notifications/cancelled" => {
                self.end(&key_of(&params["requestId"]), End::NoReply(Lack::Silence));
            }
            Message::Response { id, reply: Reply::Result(answer) } => {
                let Some((position, step)) = self.asked.remove(&key_of(&id)) else { return };
                if let Step::Ask { questions, .. } = &mut self.script.exchanges[position].steps[step] {
                    questions[0].answer = answer;
                }
            }
            _ => {}
        }
    }

    /// The paused exchange that a request goes on with.
    fn resume(&mut self, method: &str, params: &Value) -> Option<usize> {
        let subject = Some(params).filter(|params| is_continuation(params)).map(|params| subject_of(method, params))?;
        let exchanges = &mut self.script.exchanges;
        let is_continued = |exchange: &Exchange| {
            matches!(exchange.steps.last(), Some(Step::Ask { state, .. }) if *state == params["requestState"])
                && subject_of(&exchange.method, &exchange.params) == subject
        };
        // The newest, since a call that was declined stays paused for ever.
        let position =
            self.paused.remove(self.paused.iter().rposition(|position| is_continued(&exchanges[*position]))?);
        if let Some(Step::Ask { questions, .. }) = exchanges[position].steps.last_mut() {
            questions.iter_mut().for_each(|question| question.answer = params["inputResponses"][&question.key].clone());
        }
        Some(position)
    }

    fn on_line(&mut self, bytes: &[u8]) {
        let messages = messages_in(bytes);
        if !messages.is_empty() && !messages.iter().any(|message| matches!(message, Message::Unreadable)) {
            return messages.into_iter().for_each(|message| self.on_received(message));
        }
        // A run has read more of it than a strict client would.
        for message in read_line(bytes).messages {
            use campaign_wire::Message as Read;
            match message {
                Read::Reply { id, reply } => self.on_received(Message::Response { id: id.into(), reply }),
                Read::Request { id, method, params } => self.on_received(Message::Request { id, method, params }),
                Read::Notification { method, params } => self.on_received(Message::Notification { method, params }),
                // A proper reply may yet follow, so it stays open.
                Read::Broken { id, .. } => {
                    let named = id.and_then(|id| self.open.get(&id.to_string()));
                    let position =
                        if let Some(Open::Call(position, _)) = named { Some(position) } else { self.under_way.last() };
                    position
                        .into_iter()
                        .for_each(|position| self.script.exchanges[*position].end = End::NoReply(Lack::Garbled));
                }
            }
        }
    }

    fn on_received(&mut self, message: Message) {
        match message {
            Message::Response { id, reply } => self.end(&key_of(&id), End::Reply(reply)),
            Message::Request { id, method, params } if method != "ping" => {
                let is_waiting = |position: &&usize| self.asked.values().any(|(asking, _)| asking == *position);
                let Some(&position) =
                    self.under_way.iter().find(|position| !is_waiting(position)).or(self.under_way.first())
                else {
                    return;
                };
                let steps = &mut self.script.exchanges[position].steps;
                self.asked.insert(key_of(&id), (position, steps.len()));
                let question = Question { key: key_of(&id), method, params, answer: Value::Null };
                steps.push(Step::Ask { questions: vec![question], state: Value::Null });
            }
            Message::Notification { method, params } => {
                if let Some(position) = self.addressee(&method, &params) {
                    self.script.exchanges[position].steps.push(Step::Notify { method, params });
                }
            }
            _ => {}
        }
    }

    /// What comes between calls goes with the one before.
    fn addressee(&self, method: &str, params: &Value) -> Option<usize> {
        match method {
            "notifications/progress" => self.open.values().find_map(|open| match open {
                Open::Call(position, token) if *token == params["progressToken"] => Some(*position),
                _ => None,
            }),
            "notifications/message" => self.under_way.first().copied(),
            "notifications/cancelled" | "notifications/subscriptions/acknowledged" => None,
            _ => self.under_way.first().copied().or(self.script.exchanges.len().checked_sub(1)),
        }
    }

    fn on_failure(&mut self, request: u64, failure: HttpFailure) {
        let end = match failure {
            HttpFailure::Refused { body, .. } => {
                json_rpc_error(&body).map_or(End::NoReply(Lack::Garbled), |error| End::Reply(Reply::Error(error)))
            }
            HttpFailure::Unusable { .. } => End::NoReply(Lack::Garbled),
            _ => End::NoReply(Lack::Exit(1)),
        };
        self.end(&request.to_string(), end);
    }

    fn end(&mut self, key: &str, end: End) {
        match (self.open.remove(key), end) {
            (Some(Open::Greeting), End::Reply(Reply::Result(result)))
                if self.script.greeting.is_null() && result["capabilities"].is_object() =>
            {
                self.script.greeting = result;
            }
            (Some(Open::Page(key)), End::Reply(reply)) => {
                self.script
                    .pages
                    .entry(key)
                    .or_default()
                    .push(Page { calls_before: self.script.exchanges.len(), reply });
            }
            (Some(Open::Call(position, _)), end) => {
                self.under_way.remove(&position);
                let exchange = &mut self.script.exchanges[position];
                match end {
                    End::Reply(Reply::Result(result)) if result["resultType"] == "input_required" => {
                        exchange.steps.push(ask_of(&result));
                        self.paused.push(position);
                    }
                    End::NoReply(_) if matches!(exchange.end, End::NoReply(Lack::Garbled)) => {}
                    end => exchange.end = end,
                }
            }
            _ => {}
        }
    }

    fn end_all(&mut self, end: &End) {
        Vec::from_iter(self.open.keys().cloned()).iter().for_each(|key| self.end(key, end.clone()));
        self.asked.clear();
        self.paused.clear();
    }
}

fn ask_of(result: &Value) -> Step {
    let question = |(key, request): (&String, &Value)| Question {
        key: key.clone(),
        method: request["method"].as_str().unwrap_or_default().to_owned(),
        params: request["params"].clone(),
        answer: Value::Null,
    };
    let questions = result["inputRequests"].as_object().into_iter().flatten().map(question).collect();
    Step::Ask { questions, state: result["requestState"].clone() }
}
