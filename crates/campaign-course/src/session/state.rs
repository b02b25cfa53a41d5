//! The calls that are open with one server process.

mod faults;
mod over_http;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Duration;

use campaign_evidence::events::ProcessEnd;
use campaign_wire::{Message, Reply};
use serde_json::{Map, Value, json};

use super::call::{Call, Next, Stage, warning_of_unscripted};
use super::client::Client;
use super::exchange::{Exchange, ExchangeEnd, Request, Ticket};
use super::incoming::{Importance, Incoming};
use super::outgoing::{LineMatch, Outgoing, notification_line, response_line};
use super::routing::{Carrier, Routing};
use super::script::{Script, refusal};
use super::task::CANCEL_TASK;
use crate::contradiction::Contradiction;
use crate::lints::quoting::Fault;
use crate::secrets::WithSecrets;
use crate::timers::Timers;

/// What looks like a broken reply may be a debug print, so the real reply gets this long to follow.
const BENEFIT_OF_DOUBT: Duration = Duration::from_millis(200);
const CANCEL_PATIENCE: Duration = Duration::from_secs(5);
const TOOLS_CHANGED: &str = "notifications/tools/list_changed";

pub enum SessionReport {
    /// The first request of a call has been written.
    Sent(Ticket),
    Finished(Ticket, Box<Exchange>),
    Warning(String),
    /// With the request that it is about, if that is known.
    Fault(Fault, Option<u64>),
    /// Over HTTP: nobody waits for the reply to this id any more, so its stream is to be closed.
    Abandoned(u64),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Alarm {
    Timeout,
    EndOfDoubt,
    EndOfPause,
}

pub struct Session {
    client: Client,
    carrier: Carrier,
    /// What `initialize` has agreed on.
    legacy_version: Option<String>,
    /// Present once the server is known to speak 2026-07-28.
    envelope: Option<WithSecrets<Map<String, Value>>>,
    next_id: u64,
    next_ticket: Ticket,
    calls: BTreeMap<Ticket, Call>,
    /// The call behind each id that has been written and not answered.
    awaited: BTreeMap<u64, Ticket>,
    /// Given up on. The first late reply to each is still evidence.
    abandoned: BTreeSet<u64>,
    outbox: VecDeque<Outgoing>,
    timers: Timers<(Ticket, Alarm)>,
    reports: VecDeque<SessionReport>,
    takes_input: bool,
    end: Option<ProcessEnd>,
    tools_changed: bool,
    /// Over HTTP, those whose streams were closed. A reply may have been on its way.
    closed: BTreeSet<u64>,
}

impl Session {
    pub fn new(client: Client) -> Session {
        Session::over(Carrier::Stdio, client)
    }

    pub fn over(carrier: Carrier, client: Client) -> Session {
        Session {
            client,
            carrier,
            legacy_version: None,
            envelope: None,
            next_id: 0,
            next_ticket: 0,
            calls: BTreeMap::new(),
            awaited: BTreeMap::new(),
            abandoned: BTreeSet::new(),
            outbox: VecDeque::new(),
            timers: Timers::default(),
            reports: VecDeque::new(),
            takes_input: true,
            end: None,
            tools_changed: false,
            closed: BTreeSet::new(),
        }
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    pub fn become_modern(&mut self) {
        self.envelope = Some(self.client.envelope());
    }

    pub fn is_modern(&self) -> bool {
        self.envelope.is_some()
    }

    /// A method that any server answers, and that changes nothing.
    pub fn health_check(&self) -> &'static str {
        if self.is_modern() { "server/discover" } else { "ping" }
    }

    pub fn is_alive(&self) -> bool {
        self.end.is_none()
    }

    pub fn has_calls(&self) -> bool {
        !self.calls.is_empty()
    }

    /// Whether a case's call has been sent and not ended.
    pub fn has_cases_waiting(&self) -> bool {
        self.calls.values().any(Call::is_sent_case)
    }

    /// Nothing tells which call a line on stderr is about, so each that is out gets it.
    pub fn on_stderr(&mut self, text: &str) {
        self.calls.values_mut().filter(|call| call.is_sent_case()).for_each(|call| call.add_stderr(text));
    }

    pub fn next_id(&self) -> u64 {
        self.next_id
    }

    pub fn has_announced_other_tools(&self) -> bool {
        self.tools_changed
    }

    /// Whether the server has announced other tools since this was last asked.
    pub fn take_tools_changed(&mut self) -> bool {
        std::mem::take(&mut self.tools_changed)
    }

    pub fn next_report(&mut self) -> Option<SessionReport> {
        self.reports.pop_front()
    }

    pub fn warn(&mut self, warning: String) {
        self.reports.push_back(SessionReport::Warning(warning));
    }

    pub fn call(&mut self, request: Request, now: Duration) -> Ticket {
        let ticket = self.next_ticket;
        self.next_ticket += 1;
        if let Some(timeout) = request.timeout {
            self.timers.set((ticket, Alarm::Timeout), now + timeout);
        }
        self.calls.insert(ticket, Call::new(request, now));
        match self.end.clone() {
            None => self.queue_request(ticket),
            Some(end) => self.finish(ticket, ExchangeEnd::Gone(end), now),
        }
        ticket
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        let routing = self.routing(None, method, None);
        self.outbox.push_back(Outgoing { line: notification_line(method, params).into(), request: None, routing });
    }

    /// Ends a call, and tells the server so.
    pub fn give_up(&mut self, ticket: Ticket, ending: ExchangeEnd, now: Duration) {
        // From 2026-07-28 on, closing the stream of a request is what cancels it.
        let closes_to_cancel = self.carrier == Carrier::Http && self.is_modern();
        // A task has a request of its own for that.
        let is_task = self.calls.get(&ticket).is_some_and(|call| call.task.is_some());
        if let Some(id) = self.awaited_id(ticket).filter(|_| !closes_to_cancel && !is_task) {
            self.notify("notifications/cancelled", json!({"requestId": id, "reason": "the client stopped waiting"}));
        }
        self.finish(ticket, ending, now);
    }

    /// Drops one of the runner's own requests, without a word to the server or a report.
    pub fn forget(&mut self, ticket: Ticket) {
        self.remove(ticket);
    }

    /// The line that is to be written next.
    pub fn outgoing(&self) -> Option<&[u8]> {
        self.outbox.front().filter(|_| self.takes_input).map(|outgoing| outgoing.line.real().as_slice())
    }

    /// That of [`Session::outgoing`].
    pub fn outgoing_routing(&self) -> Option<&Routing> {
        self.outbox.front().map(|outgoing| &outgoing.routing)
    }

    /// Nothing more will be written. Replies are still taken.
    pub fn close_input(&mut self) {
        self.takes_input = false;
    }

    /// The line from [`Session::outgoing`] has been written, and the transcript has it as `line`.
    pub fn on_sent(&mut self, line: &[u8], time: Duration) -> Result<LineMatch, Contradiction> {
        let outgoing = self.outbox.pop_front().filter(|_| self.takes_input).ok_or(Contradiction::Unprompted)?;
        let mut line_match = outgoing.compare(line);
        let Some((ticket, id)) = outgoing.request else { return line_match };
        let Some(call) = self.calls.get_mut(&ticket) else { return line_match };
        if call.ids.is_empty() {
            call.began = time;
            if let Some(timeout) = call.request.timeout {
                self.timers.set((ticket, Alarm::Timeout), time + timeout);
            }
            if let Ok(LineMatch::Plausible(message)) = &mut line_match {
                call.take_as_sent(message.get_mut("params").map(Value::take).unwrap_or_default());
            }
            self.reports.push_back(SessionReport::Sent(ticket));
        }
        call.ids.push(id);
        call.stage = Stage::Awaited;
        self.awaited.insert(id, ticket);
        line_match
    }

    pub fn importance_of(&self, line: &Incoming) -> Importance {
        let importance_of = |message: &WithSecrets<Message>| match &message.redacted {
            Message::Reply { id, .. } if self.awaited.contains_key(id) || self.abandoned.contains(id) => {
                Importance::Essential
            }
            Message::Broken { id, .. } if self.suspect(*id).is_some() => Importance::Essential,
            Message::Request { method, .. } if self.client.routine_answer(method).is_some() => Importance::Routine,
            Message::Request { method, params, .. } => {
                let script =
                    self.addressee(method, params).and_then(|ticket| self.calls[&ticket].request.script.as_ref());
                let leaves_trace =
                    script.is_some_and(|script| script.keeps_unscripted() || script.can_answer(method, params));
                if leaves_trace { Importance::Essential } else { Importance::Routine }
            }
            Message::Notification { method, .. } if method == TOOLS_CHANGED && !self.tools_changed => {
                Importance::Essential
            }
            // If nothing reads them, they count towards the run's limit on noise.
            Message::Notification { method, params }
                if self.calls.values().any(|call| call.wants_logs() && call.takes_notification(method, params)) =>
            {
                Importance::Essential
            }
            _ => Importance::Chatter,
        };
        line.messages.iter().map(importance_of).min().unwrap_or(Importance::Chatter)
    }

    /// When the calls that `line` answers began. Only a server that guesses an id can be quicker.
    pub fn earliest_time_of(&self, line: &Incoming) -> Duration {
        let began = |message: &WithSecrets<Message>| match &message.redacted {
            Message::Reply { id, .. } => Some(self.calls.get(self.awaited.get(id)?)?.began),
            _ => None,
        };
        line.messages.iter().filter_map(began).max().unwrap_or_default()
    }

    /// The answers to a [`Importance::Routine`] line that is left out of the record. They change nothing here.
    pub fn answer_off_the_record(&self, line: &Incoming) -> Vec<Vec<u8>> {
        let answer = |message: &WithSecrets<Message>| {
            let Message::Request { id, method, .. } = message.real() else { return None };
            let routine = self.client.routine_answer(method).map(|answer| Reply::Result(answer.real().clone()));
            Some(response_line(id.clone(), routine.unwrap_or_else(|| refusal(method))))
        };
        line.messages.iter().filter_map(answer).collect()
    }

    pub fn on_line(&mut self, line: Incoming, time: Duration) {
        self.find_faults_in(&line);
        for WithSecrets { redacted, real } in line.messages {
            match redacted {
                Message::Reply { id, reply } => {
                    let real =
                        real.and_then(|real| if let Message::Reply { reply, .. } = real { Some(reply) } else { None });
                    self.on_reply(id, WithSecrets { redacted: reply, real }, time);
                }
                Message::Request { id, method, params } => {
                    let (real_id, real_params) = match real {
                        Some(Message::Request { id, params, .. }) => (Some(id), Some(params)),
                        _ => (None, None),
                    };
                    let id = WithSecrets { redacted: id, real: real_id };
                    self.on_request(id, &method, WithSecrets { redacted: params, real: real_params });
                }
                Message::Broken { id, why } => self.doubt(id, why, time),
                Message::Notification { method, params } => self.on_notification(&method, &params),
            }
        }
    }

    fn on_notification(&mut self, method: &str, params: &Value) {
        self.tools_changed |= method == TOOLS_CHANGED;
        let mut needs_warning = false;
        for call in self.calls.values_mut().filter(|call| call.takes_notification(method, params)) {
            call.add_notification(method, params);
            needs_warning |= call.is_full_of_notifications() && call.wants_logs();
        }
        if needs_warning {
            self.warn(
                "a call reached the limit of 1,000 notifications or 1 MiB; its receipt lacks any later ones".into(),
            );
        }
    }

    /// The process will say nothing more.
    pub fn on_end(&mut self, end: &ProcessEnd, time: Duration) {
        self.takes_input = false;
        self.end.get_or_insert_with(|| end.clone());
        while let Some(&ticket) = self.calls.keys().next() {
            self.finish(ticket, ExchangeEnd::Gone(end.clone()), time);
        }
    }

    pub fn deadline(&self) -> Option<Duration> {
        self.timers.earliest()
    }

    /// [`Session::deadline`] has passed. Give it as `now`, so that a late wake-up adds to no latency.
    pub fn on_timer(&mut self, now: Duration) {
        let Some((ticket, alarm)) = self.timers.pop() else { return };
        match (alarm, self.calls.get(&ticket).map(|call| call.stage.clone())) {
            (Alarm::Timeout, _) => self.give_up(ticket, ExchangeEnd::TimedOut, now),
            (Alarm::EndOfDoubt, Some(Stage::Doubted(why))) => self.finish(ticket, ExchangeEnd::BadReply(why), now),
            (Alarm::EndOfDoubt, _) => {}
            (Alarm::EndOfPause, _) => self.queue_request(ticket),
        }
    }

    fn queue_request(&mut self, ticket: Ticket) {
        let Some(call) = self.calls.get_mut(&ticket) else { return };
        let id = self.next_id;
        self.next_id += 1;
        let line = call.line(id, self.envelope.as_ref());
        let call = &self.calls[&ticket];
        let routing = self.routing(Some(id), &call.method(), Some(call));
        self.outbox.push_back(Outgoing { line, request: Some((ticket, id)), routing });
    }

    fn on_reply(&mut self, id: u64, reply: WithSecrets<Reply>, time: Duration) {
        self.abandoned.remove(&id);
        let Some(ticket) = self.awaited.remove(&id) else { return };
        let Some(call) = self.calls.get_mut(&ticket) else { return };
        self.timers.cancel((ticket, Alarm::EndOfDoubt));
        call.stage = Stage::Unsent;
        let is_error = matches!(reply.redacted, Reply::Error(_));
        let value = reply.into_map(|reply| reply.into_member().1);
        let mut warnings = Vec::new();
        let next = if is_error {
            call.on_error(value, &mut warnings)
        } else {
            call.on_result(value, &self.client, self.envelope.is_some(), &mut warnings)
        };
        self.reports.extend(warnings.into_iter().map(SessionReport::Warning));
        match next {
            Next::End(ending) => self.finish(ticket, ending, time),
            Next::SendAfter(Duration::ZERO) => self.queue_request(ticket),
            Next::SendAfter(pause) => self.timers.set((ticket, Alarm::EndOfPause), time + pause),
        }
    }

    /// The call that a broken reply would end. Without an id that is the newest, as parse errors come at once.
    fn suspect(&self, id: Option<u64>) -> Option<Ticket> {
        let ticket = match id {
            Some(id) => self.awaited.get(&id)?,
            // There each request has a stream of its own, whose end tells which has no reply.
            None if self.carrier == Carrier::Http => return None,
            None => self.awaited.values().next_back()?,
        };
        (self.calls.get(ticket)?.stage == Stage::Awaited).then_some(*ticket)
    }

    fn doubt(&mut self, id: Option<u64>, why: String, time: Duration) {
        if let Some(ticket) = self.suspect(id)
            && let Some(call) = self.calls.get_mut(&ticket)
        {
            call.stage = Stage::Doubted(why);
            self.timers.set((ticket, Alarm::EndOfDoubt), time + BENEFIT_OF_DOUBT);
        }
    }

    /// Before 2026-07-28 a server's request names no call. It goes to the oldest that can answer it, or else the newest.
    fn addressee(&self, method: &str, params: &Value) -> Option<Ticket> {
        let sent = self.calls.iter().filter(|(_, call)| !call.ids.is_empty());
        let mut scripts = sent.filter_map(|(ticket, call)| Some((*ticket, call.request.script.as_ref()?)));
        let able = scripts.clone().find(|(_, script)| script.can_answer(method, params));
        able.or_else(|| scripts.next_back()).map(|(ticket, _)| ticket)
    }

    fn on_request(&mut self, id: WithSecrets<Value>, method: &str, params: WithSecrets<Value>) {
        let reply = match self.client.routine_answer(method) {
            Some(answer) => answer.into_map(Reply::Result),
            None => {
                let call = self.addressee(method, &params.redacted).and_then(|ticket| self.calls.get_mut(&ticket));
                let script = call.and_then(|call| call.request.script.as_mut());
                let (reply, is_scripted) = script.unwrap_or(&mut Script::default()).answer(method, params);
                if !is_scripted {
                    self.warn(warning_of_unscripted(method));
                }
                reply
            }
        };
        let has_secrets = id.real.is_some() || reply.real.is_some();
        let real = has_secrets.then(|| response_line(id.real().clone(), reply.real().clone()));
        let line = WithSecrets { redacted: response_line(id.redacted, reply.redacted), real };
        self.outbox.push_back(Outgoing { line, request: None, routing: self.routing(None, "", None) });
    }

    fn awaited_id(&self, ticket: Ticket) -> Option<u64> {
        let call = self.calls.get(&ticket).filter(|call| call.stage != Stage::Unsent)?;
        call.ids.last().copied()
    }

    fn remove(&mut self, ticket: Ticket) -> Option<Call> {
        match self.awaited_id(ticket) {
            Some(id) => {
                self.awaited.remove(&id);
                if self.carrier == Carrier::Http {
                    self.reports.push_back(SessionReport::Abandoned(id));
                    self.closed.insert(id);
                } else {
                    self.abandoned.insert(id);
                }
            }
            // A request that has not been written never will be.
            None => self.outbox.retain(|outgoing| outgoing.request.is_none_or(|(of, _)| of != ticket)),
        }
        for alarm in [Alarm::Timeout, Alarm::EndOfDoubt, Alarm::EndOfPause] {
            self.timers.cancel((ticket, alarm));
        }
        self.calls.remove(&ticket)
    }

    fn finish(&mut self, ticket: Ticket, ending: ExchangeEnd, time: Duration) {
        if let Some(call) = self.remove(ticket) {
            if let Some(params) = call.cancellation().filter(|_| self.takes_input) {
                self.call(Request { timeout: Some(CANCEL_PATIENCE), ..Request::own(CANCEL_TASK, params) }, time);
            }
            self.reports.push_back(SessionReport::Finished(ticket, Box::new(call.into_exchange(ending, time))));
        }
    }
}
