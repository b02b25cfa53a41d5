//! Pairs what a client and a server say to each other. Like the course, it has no clock and touches nothing.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use campaign_evidence::events::{Era, Event, Opening, ProcessEnd};
use campaign_evidence::{
    Direction, Epoch, EvidenceRules, Exit, FullReceipt, Outcome, RunRecord, Start, layout, sha256_hex,
};
use campaign_protocol::settings;
use campaign_wire::{Decode, Reply};
use serde_json::{Value, json};

use super::calls::{OpenCall, is_call};
use super::cases::{Cases, fits_a_protocol, literal};
use super::catalog::SeenCatalog;
use super::messages::Message;
use crate::contradiction::Contradiction;
use crate::lints::of_call::{faults_of, tool_of};
use crate::lints::quoting::culprit;
use crate::receipt::CREATING_A_TASK;
use crate::receipt::{Cutoff, stamp, with_result};
use crate::run::derived::Derived;
use crate::run::run_json::{self, Ending};
use crate::session::task_in;
use crate::session::{ELICITATION, SAMPLING, VERSION_KEY, describe_exit, flaw_of};
use crate::templates::render::tool_call;

const CANCELLED: &str = "the client cancelled it";

/// A request that waits for its response.
struct Asked {
    method: String,
    params: Value,
    /// The number of the call that it is a request of, or that it came during.
    call: Option<usize>,
}

pub struct Observer {
    /// Without its cases, until the end.
    protocol: Value,
    record: RunRecord,
    ending: Ending,
    rules: EvidenceRules,
    epoch: Epoch,
    /// By the JSON of their ids.
    of_client: HashMap<String, Asked>,
    of_server: HashMap<String, Asked>,
    open: BTreeMap<usize, OpenCall>,
    calls: usize,
    receipts: u64,
    cases: Cases,
    catalog: SeenCatalog,
    pub(super) has_ended: bool,
    /// What has been derived and not yet taken.
    ready: Vec<Derived>,
}

impl Observer {
    /// `protocol` is that of the `Recording` event.
    pub fn new(opening: &Opening, protocol: Value) -> Result<Observer, Contradiction> {
        let epoch = Epoch::parse(&opening.started_at).ok_or(Contradiction::NoStartTime)?;
        let server = protocol.get("server").filter(|server| server.is_object()).ok_or(Contradiction::OtherServers)?;
        let words = [&server["command"]].into_iter().chain(server["args"].as_array().into_iter().flatten());
        let command = words.filter_map(Value::as_str).collect::<Vec<_>>().join(" ");
        let mut record = run_json::open_as(protocol["experiment"].as_str().unwrap_or_default(), &command, opening);
        record.server.starts.push(Start { started_at: epoch.plus(Duration::ZERO), ..Start::default() });
        Ok(Observer {
            protocol,
            record,
            ending: Ending::default(),
            rules: opening.rules(),
            epoch,
            of_client: HashMap::new(),
            of_server: HashMap::new(),
            open: BTreeMap::new(),
            calls: 0,
            receipts: 0,
            cases: Cases::default(),
            catalog: SeenCatalog::default(),
            has_ended: false,
            ready: Vec::new(),
        })
    }

    pub fn record(&self) -> &RunRecord {
        &self.record
    }

    pub fn ending(&self) -> Ending {
        self.ending
    }

    pub fn has_open_calls(&self) -> bool {
        !self.open.is_empty()
    }

    pub fn take_derived(&mut self) -> Vec<Derived> {
        std::mem::take(&mut self.ready)
    }

    /// `Sent` is from the client to the server.
    pub fn on_messages(&mut self, direction: Direction, messages: Vec<Message>, time: Duration) {
        for message in messages {
            match (direction, message) {
                (Direction::Sent, Message::Request { id, method, params }) => {
                    self.on_request(&id, method, params, time)
                }
                (Direction::Received, Message::Response { id, reply }) => self.on_reply(&id, reply, time),
                (Direction::Received, Message::Request { id, method, params }) => {
                    // Such a request names no call, so it goes to the oldest.
                    let call = self.open.keys().next().copied();
                    self.of_server.insert(id.to_string(), Asked { method, params, call });
                }
                (Direction::Sent, Message::Response { id, reply }) => {
                    self.of_server
                        .remove(&id.to_string())
                        .into_iter()
                        .for_each(|asked| self.on_answer(asked, reply.clone()));
                }
                (Direction::Sent, Message::Notification { method, params }) if method == "notifications/cancelled" => {
                    if let Some(call) =
                        self.of_client.remove(&params["requestId"].to_string()).and_then(|asked| asked.call)
                    {
                        self.end_without_result(call, Outcome::Timeout, json!({"message": CANCELLED}), time);
                    }
                }
                (Direction::Sent, Message::Unreadable) => {
                    self.note_missed_call("is no JSON-RPC message, as with NaN in it")
                }
                (Direction::Sent, Message::Notification { method, .. }) if method == "tools/call" => {
                    self.note_missed_call("calls a tool without an id")
                }
                (_, Message::Notification { .. } | Message::Unreadable) => {}
            }
        }
    }

    /// The server may carry it out all the same, so the receipts cannot tell what the client did.
    fn note_missed_call(&mut self, flaw: &str) {
        let why =
            format!("a line of the client's {flaw}; it was passed on and is in transcript.jsonl, but has no receipt");
        if self.rules.recording_misses_no_call() && !self.record.incomplete.contains(&why) {
            self.record.incomplete.push(why);
        }
    }

    fn on_request(&mut self, id: &Value, method: String, params: Value, time: Duration) {
        let declared = if method == "initialize" {
            &params["capabilities"]
        } else {
            &params["_meta"]["io.modelcontextprotocol/clientCapabilities"]
        };
        // A server may offer other tools to a client that can do more.
        if declared.as_object().is_some_and(|declared| !declared.is_empty()) && fits_a_protocol(declared) {
            self.protocol["server"]["capabilities"] = literal(declared);
        }
        let call = is_call(&method).then(|| self.begin_request(&method, &params, time));
        if let Some(call) = call.and_then(|call| self.open.get_mut(&call)) {
            call.receipt.base.request_ids.extend(id.as_u64());
        }
        self.of_client.insert(id.to_string(), Asked { method, params, call });
    }

    /// Returns the number of the call, which may be one that had asked for input.
    fn begin_request(&mut self, method: &str, params: &Value, time: Duration) -> usize {
        let continued = self.open.iter_mut().find(|(_, call)| call.is_continued_by(method, params));
        if let Some((number, asked)) = continued.and_then(|(number, call)| Some((*number, call.paused_by.take()?))) {
            for (key, request) in asked["inputRequests"].as_object().into_iter().flatten() {
                let method = request["method"].as_str().unwrap_or_default().to_owned();
                let asked = Asked { method, params: request["params"].clone(), call: Some(number) };
                self.on_answer(asked, Reply::Result(params["inputResponses"][key].clone()));
            }
            return number;
        }
        self.calls += 1;
        let mut call = OpenCall::new(self.calls, method, params, time);
        let action = call.receipt.action;
        let target = call.receipt.tool.clone().map_or(call.receipt.target.clone(), Value::from);
        let flaw = tool_call(action, &target, &call.receipt.arguments)
            .and_then(|(tool, arguments)| self.catalog.tools.as_mut()?.call_flaw(tool, arguments, self.rules));
        let flaw = flaw.map(|flaw| format!("the case {} {flaw}", call.receipt.case));
        call.receipt.added.extend(flaw.map(|flaw| (FullReceipt::CALL_FLAW.to_owned(), flaw.into())));
        self.open.insert(self.calls, call);
        self.calls
    }

    /// The client has answered the server.
    fn on_answer(&mut self, Asked { method, params, call }: Asked, reply: Reply) {
        if let ("roots/list", Reply::Result(result)) = (method.as_str(), &reply) {
            let roots = result["roots"].as_array().into_iter().flatten();
            let roots: Value = roots
                .map(|root| {
                    ["uri", "name"].into_iter().filter_map(|key| Some((key, root.get(key)?.clone()))).collect::<Value>()
                })
                .collect();
            if settings::roots(&roots).is_ok() {
                self.protocol["server"]["roots"] = literal(&roots);
            }
        }
        if let Some(call) = call
            .and_then(|call| self.open.get_mut(&call))
            .filter(|_| [ELICITATION, SAMPLING].contains(&method.as_str()))
        {
            call.note_interaction(&method, params, reply);
        }
    }

    fn on_reply(&mut self, id: &Value, reply: Reply, time: Duration) {
        let Some(Asked { method, params, call }) = self.of_client.remove(&id.to_string()) else { return };
        if let Reply::Result(result) = &reply {
            self.catalog.on_result(&method, &params, result);
        }
        let Some((number, call)) = call.and_then(|number| Some((number, self.open.get_mut(&number)?))) else { return };
        let is_task = matches!(&reply, Reply::Result(result) if task_in(result, params.get("task").is_some(), &params["_meta"]).is_some());
        let is_task = is_task && method == "tools/call" && self.rules.has_tasks();
        let method = if is_task { CREATING_A_TASK.to_owned() } else { method };
        if let Reply::Result(result) = &reply
            && !is_task
            && let Some(flaw) = flaw_of(&method, result, params["_meta"].get(VERSION_KEY).is_some())
            && self.rules.recording_checks_results()
        {
            return self.end_without_result(number, Outcome::BadReply, json!({"message": flaw}), time);
        }
        match reply {
            Reply::Result(result) if result["resultType"] == "input_required" => call.paused_by = Some(result),
            Reply::Result(result) => {
                with_result(&mut call.receipt.base, &method, result, Decode::Auto);
                self.end_call(number, time);
            }
            Reply::Error(error) => self.end_without_result(number, Outcome::RpcError, error, time),
        }
    }

    fn end_without_result(&mut self, number: usize, outcome: Outcome, error: Value, time: Duration) {
        if let Some(call) = self.open.get_mut(&number) {
            call.receipt.base.outcome = outcome;
            call.receipt.base.error = error;
        }
        self.end_call(number, time);
    }

    fn end_call(&mut self, number: usize, time: Duration) {
        let Some(OpenCall { mut receipt, began, method, .. }) = self.open.remove(&number) else { return };
        self.receipts += 1;
        let base = &mut receipt.base;
        base.seq = self.receipts;
        base.attempt = 1;
        base.server_generation = 1;
        base.transport = base.action.transport().to_owned();
        stamp(base, self.epoch, &(began..time));
        if self.rules.has_lints() {
            let culprit = culprit(tool_of(&receipt).map(|(tool, _)| tool), &method);
            let faults = faults_of(&receipt, self.catalog.tools.as_mut());
            let lints = Vec::from_iter(faults.into_iter().map(|fault| fault.by(&culprit, Some(receipt.case.clone()))));
            receipt.added.extend((!lints.is_empty()).then(|| (FullReceipt::LINTS.to_owned(), json!(lints))));
        }
        let was_cancelled = receipt.outcome == Outcome::Timeout && receipt.error["message"] == CANCELLED;
        self.cases.add(number, &receipt, was_cancelled);
        self.ready.push(Derived::Receipt(receipt.into()));
    }

    pub fn on_event(&mut self, event: &Event, time: Duration) -> Result<(), Contradiction> {
        run_json::note(&mut self.record, &mut self.ending, event, self.epoch, time);
        let left = |why: &str| (Outcome::Timeout, json!({"message": why}));
        match event {
            Event::Warning { .. } | Event::Redacted(_) | Event::Started { process: 1 } => {}
            Event::Killed
            | Event::InputsChanged { .. }
            | Event::LeftOut { .. }
            | Event::Finished(_)
            | Event::Sealed { .. }
                if self.has_ended => {}
            _ if self.has_ended => return Err(Contradiction::Unprompted),
            Event::Killed => self.end(left(&Cutoff::Kill.reason()), time),
            Event::NotStarted { why, .. } => {
                self.record.server.starts[0].error = Some(why.clone());
                self.end(left(why), time);
            }
            Event::Stopped(end) => {
                self.note_exit(end, time);
                self.end(left("the client left before the reply"), time);
            }
            Event::Ended(end) => {
                self.note_exit(end, time);
                let message = format!("the server {}", describe_exit(end));
                self.record
                    .incomplete
                    .extend((end.code != Some(0)).then(|| format!("{message} while its client was there")));
                let error =
                    json!({"message": message, "exit_code": end.code, "signal": end.signal, "stderr": end.stderr});
                self.end((Outcome::ServerExit, error), time);
            }
            _ => return Err(Contradiction::Unprompted),
        }
        Ok(())
    }

    fn note_exit(&mut self, end: &ProcessEnd, time: Duration) {
        self.record.server.starts[0].exit =
            Some(Exit { at: self.epoch.plus(time), code: end.code, signal: end.signal });
    }

    /// Ends the calls that are open, and derives the catalog and the protocol.
    fn end(&mut self, (outcome, error): (Outcome, Value), time: Duration) {
        self.has_ended = true;
        for number in Vec::from_iter(self.open.keys().copied()) {
            self.end_without_result(number, outcome, error.clone(), time);
        }
        let start = &mut self.record.server.starts[0];
        match self.catalog.to_json().zip(self.catalog.greeting.as_ref()) {
            Some((catalog, greeting)) => {
                start.generation = Some(1);
                start.protocol_version = Some(greeting.protocol_version.clone());
                self.protocol["server"]["era"] = if greeting.era == Era::Modern { "modern" } else { "legacy" }.into();
                self.ready.push(Derived::Document(layout::CATALOG.to_owned(), catalog));
            }
            None => {
                let why = start.error.clone().unwrap_or_else(|| "it greeted no client".to_owned());
                self.ending.note_never_came_up(&mut self.record, "the server", &why);
            }
        }
        let mut protocol = self.protocol.take();
        protocol["cases"] = std::mem::take(&mut self.cases).into_json();
        self.record.protocol_sha256 = sha256_hex(format!("{protocol:#}\n").as_bytes());
        self.ready.push(Derived::Document(layout::PROTOCOL.to_owned(), protocol));
    }
}
