//! Takes each case from its `when` to its last receipt: polls, rungs, trials, and what is heard meanwhile.

mod trials;

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::ops::Range;
use std::time::Duration;

use campaign_evidence::events::{Decision, LocalEnding, RenderedCall};
use campaign_evidence::http::HttpFailure;
use campaign_evidence::{Action, FullReceipt, Outcome, seconds};
use campaign_expr::{Expression, Rules};
use campaign_protocol::{CaseId, ServerId};

use super::attempt::{Attempt, Waiting};
use super::prepare::{self, Halt};
use super::repetition::Repetition;
use crate::call_id::{CallId, Turn};
use crate::context::Context;
use crate::contradiction::Contradiction;
use crate::order::Order;
use crate::receipt::{self, Cutoff, Draft};
use crate::render;
use crate::secrets::WithSecrets;
use crate::session::{Exchange, ExchangeEnd, Ticket};
use crate::timers::Timers;

type Accepted = Result<(), Contradiction>;

#[derive(Default)]
pub struct Cases {
    running: BTreeMap<CallId, Attempt>,
    repetitions: BTreeMap<CaseId, Repetition>,
    by_ticket: HashMap<(ServerId, Ticket), CallId>,
    /// In the order in which they began to wait.
    waiting_for_server: VecDeque<CallId>,
    waiting_for_operator: VecDeque<CallId>,
    with_operator: Option<CallId>,
    timers: Timers<CallId>,
    /// Each kind of flaw is warned of once for a tool or a method.
    warned_of: HashSet<(&'static str, String)>,
}

impl Cases {
    pub fn any_running(&self, cases: Range<CaseId>) -> bool {
        self.attempts_of(cases.clone()).next().is_some() || self.repetitions.range(cases).next().is_some()
    }

    /// Whether a case is on its way, or has ended without being sent.
    pub fn has_departed(&self, case: CaseId) -> bool {
        !self.any_running(case..case + 1)
            || self.attempts_of(case..case + 1).any(|attempt| attempt.has_departed)
            || self.repetitions.get(&case).is_some_and(|repetition| repetition.has_departed)
    }

    fn attempts_of(&self, cases: Range<CaseId>) -> impl Iterator<Item = &Attempt> {
        self.running.range(CallId::sole(cases.start)..CallId::sole(cases.end)).map(|(_, attempt)| attempt)
    }

    pub fn begin(&mut self, case: CaseId, run: &mut Context<'_>) {
        let attempt = Attempt::first(CallId::sole(case));
        let when = run.protocol.cases[case].spec.options.when.as_ref();
        match when.map_or(Ok(true), |when| run.scorer.test(when, case, None)) {
            Ok(true) if run.protocol.more_options(case).repeat.is_some() => self.begin_trials(case, run),
            Ok(true) => self.advance(attempt, run),
            Ok(false) => self.refuse(attempt, Outcome::Skipped, "its `when` is false", run),
            Err(error) => {
                run.order(Order::Explain { call: attempt.id, why: format!("its `when` failed: {error}") });
                self.running.insert(attempt.id, attempt);
            }
        }
    }

    /// The number of rows that a case gets from earlier replies. If it gets none, it has its one receipt.
    pub fn open_rows(&mut self, case: CaseId, run: &mut Context<'_>) -> Option<usize> {
        let protocol = run.protocol;
        let when = protocol.cases[case].spec.options.when.as_ref().filter(|when| when.reads().named("item").is_none());
        let lacks_input = |rows: &Expression| run.scorer.unavailable_input(rows).is_some();
        let (outcome, why) = if when.is_some_and(|when| run.scorer.test(when, case, None) == Ok(false)) {
            (Outcome::Skipped, "its `when` is false".to_owned())
        } else if protocol.more_options(case).live_rows.iter().flat_map(|rows| rows.expressions()).any(lacks_input) {
            (Outcome::Unsupported, "it needs its rows from a case that could not run".to_owned())
        } else {
            match run.scorer.open_rows(case) {
                Ok(count) => return Some(count),
                Err(why) => (Outcome::NotSent, why),
            }
        };
        self.refuse(Attempt::first(CallId::sole(case)), outcome, &why, run);
        None
    }

    pub fn leave_unsent(&mut self, case: CaseId, why: &str, run: &mut Context<'_>) {
        self.refuse(Attempt::first(CallId::sole(case)), Outcome::NotSent, why, run);
    }

    /// Goes on with one case whose wait is over. False if there is none.
    pub fn resume_one(&mut self, run: &mut Context<'_>) -> bool {
        let mut next = self.first_waiting_for(run, |server| run.servers[server].is_settled());
        next = next.or_else(|| self.waiting_for_operator.pop_front_if(|_| self.with_operator.is_none()));
        let Some(attempt) = next.and_then(|id| self.running.remove(&id)) else { return self.go_on_with_trials(run) };
        self.advance(attempt, run);
        true
    }

    /// Takes the call that has waited longest for one of these servers.
    fn first_waiting_for(&mut self, run: &Context<'_>, is_meant: impl Fn(ServerId) -> bool) -> Option<CallId> {
        if !run.protocol.servers().any(&is_meant) {
            return None;
        }
        let position =
            self.waiting_for_server.iter().position(|id| is_meant(run.protocol.more_options(id.case).server))?;
        self.waiting_for_server.remove(position)
    }

    /// Ends every case as soon as it can be ended.
    pub fn cut_off(&mut self, cutoff: Cutoff, run: &mut Context<'_>) {
        self.waiting_for_server.clear();
        self.waiting_for_operator.clear();
        for (id, mut attempt) in std::mem::take(&mut self.running) {
            self.timers.cancel(id);
            match attempt.waiting {
                Waiting::Reply(ticket) => {
                    let now = run.now;
                    run.server_of(id.case).session.give_up(ticket, ExchangeEnd::GivenUp, now);
                }
                Waiting::LocalStart | Waiting::LocalEnd { .. } => {
                    attempt.cut_off.get_or_insert((cutoff, run.now));
                    if cutoff == Cutoff::Kill {
                        self.finish_local(attempt, LocalEnding::Nothing.into(), run.now, run);
                        continue;
                    }
                    run.order(Order::Abort { call: id });
                }
                Waiting::Approval { .. } if cutoff != Cutoff::Kill => run.order(Order::EndConsultation),
                // Its last receipt stands.
                Waiting::NextPoll => continue,
                _ => {
                    self.refuse(attempt, Outcome::NotSent, &cutoff.reason(), run);
                    continue;
                }
            }
            self.running.insert(id, attempt);
        }
    }

    pub fn deadline(&self) -> Option<Duration> {
        self.timers.earliest()
    }

    pub fn on_timer(&mut self, run: &mut Context<'_>) {
        let due = self.deadline().unwrap_or(run.now);
        let Some(id) = self.timers.pop() else { return };
        if let Some(repetition) = self.repetitions.get_mut(&id.case).filter(|_| id.turn == Turn::Sole) {
            repetition.is_paused = false;
        }
        let Some(mut attempt) = self.running.remove(&id) else { return };
        if attempt.waiting == Waiting::NextPoll {
            return self.advance(attempt, run);
        }
        attempt.cut_off = Some((Cutoff::Timeout(attempt.timeout()), due));
        run.order(Order::Abort { call: attempt.id });
        self.running.insert(attempt.id, attempt);
    }

    pub fn on_rendered(&mut self, id: CallId, call: WithSecrets<RenderedCall>, run: &mut Context<'_>) -> Accepted {
        let mut attempt = self.take(id, |waiting| *waiting == Waiting::Rendering)?;
        attempt.call = Some(call);
        self.advance(attempt, run);
        Ok(())
    }

    pub fn on_unusable(&mut self, id: CallId, why: &str, run: &mut Context<'_>) -> Accepted {
        let attempt = self.take(id, |waiting| *waiting == Waiting::Rendering)?;
        // A case that needs data from an `unsupported` or `denied` one is `unsupported` too.
        match run.protocol.cases[id.case].spec.inputs().find_map(|input| run.scorer.unavailable_input(input)) {
            Some(needed) => {
                let why =
                    format!("it needs data from the case {}, which could not run", run.protocol.cases[needed].name);
                self.refuse(attempt, Outcome::Unsupported, &why, run);
            }
            None => self.refuse(attempt, Outcome::NotSent, why, run),
        }
        Ok(())
    }

    pub fn on_missing(&mut self, id: CallId, more: Vec<String>, run: &mut Context<'_>) -> Accepted {
        let mut attempt = self.take(id, |waiting| matches!(waiting, Waiting::Surroundings(_)))?;
        let Waiting::Surroundings(mut missing) = std::mem::take(&mut attempt.waiting) else { return Ok(()) };
        missing.extend(more);
        attempt.meets_requirements = missing.is_empty();
        if missing.is_empty() {
            self.advance(attempt, run);
        } else {
            self.halt(attempt, prepare::refusal_of_requirements(&missing), run);
        }
        Ok(())
    }

    pub fn on_decided(&mut self, decision: Decision, run: &mut Context<'_>) -> Accepted {
        let id = self.with_operator.take().ok_or(Contradiction::Unprompted)?;
        let mut attempt = self.take(id, |waiting| matches!(waiting, Waiting::Approval { .. }))?;
        let Waiting::Approval { scope } = std::mem::take(&mut attempt.waiting) else { return Ok(()) };
        attempt.approval = run.approvals.decide(&scope, decision);
        match (&attempt.approval, run.stopped_by) {
            (None, _) => {
                self.refuse(attempt, Outcome::Denied, &format!("not approved; allow it with --approve {scope}"), run)
            }
            (Some(_), Some(cutoff)) => self.refuse(attempt, Outcome::NotSent, &cutoff.reason(), run),
            (Some(_), None) => self.advance(attempt, run),
        }
        Ok(())
    }

    pub fn on_began(&mut self, id: CallId, time: Duration) -> Accepted {
        let mut attempt = self.take(id, |waiting| *waiting == Waiting::LocalStart)?;
        attempt.waiting = Waiting::LocalEnd { began: time };
        attempt.has_departed = true;
        self.timers.set(id, time + attempt.timeout());
        self.running.insert(id, attempt);
        Ok(())
    }

    pub fn on_returned(
        &mut self,
        id: CallId,
        ending: WithSecrets<LocalEnding>,
        time: Duration,
        run: &mut Context<'_>,
    ) -> Accepted {
        let attempt = self.take(id, |waiting| matches!(waiting, Waiting::LocalStart | Waiting::LocalEnd { .. }))?;
        self.timers.cancel(id);
        self.finish_local(attempt, ending, time, run);
        Ok(())
    }

    /// A restart has failed. The case that asked for it bears that, and the next may try again.
    pub fn on_start_failed(&mut self, server: ServerId, why: &str, run: &mut Context<'_>) {
        if let Some(attempt) =
            self.first_waiting_for(run, |other| other == server).and_then(|id| self.running.remove(&id))
        {
            self.refuse(attempt, Outcome::NotSent, why, run);
        }
    }

    pub fn on_sent(&mut self, server: ServerId, ticket: Ticket) {
        if let Some(attempt) = self.by_ticket.get(&(server, ticket)).and_then(|id| self.running.get_mut(id)) {
            attempt.has_departed = true;
        }
    }

    pub fn on_exchange(&mut self, server: ServerId, ticket: Ticket, exchange: Exchange, run: &mut Context<'_>) {
        let Some(mut attempt) = self.by_ticket.remove(&(server, ticket)).and_then(|id| self.running.remove(&id)) else {
            return;
        };
        let cutoff = match exchange.ending {
            ExchangeEnd::TimedOut => Cutoff::Timeout(attempt.timeout()),
            _ => run.stopped_by.unwrap_or(Cutoff::Signal),
        };
        if matches!(
            exchange.ending,
            ExchangeEnd::TimedOut
                | ExchangeEnd::GivenUp
                | ExchangeEnd::BadReply(_)
                | ExchangeEnd::Http(HttpFailure::Unreached { .. } | HttpFailure::Lost { .. })
        ) {
            run.servers[server].suspect();
        }
        if exchange.ids.is_empty() {
            return match exchange.ending {
                // The server never saw it, so it can go to the next one.
                ExchangeEnd::Gone(_) if run.stopped_by.is_none() => self.advance(attempt, run),
                ExchangeEnd::TimedOut => {
                    self.refuse(attempt, Outcome::NotSent, "the server has stopped reading its input", run)
                }
                _ => self.refuse(attempt, Outcome::NotSent, &cutoff.reason(), run),
            };
        }
        let case = &run.protocol.cases[attempt.id.case];
        if !exchange.script.answers.is_empty() {
            run.order(Order::Warn(format!("the server did not ask for all the `answers` of the case {}", case.name)));
        }
        let call = attempt.call.take().unwrap_or_default().redacted;
        let tool = render::tool_call(case.spec.call.action, &call.target.0, &call.arguments.0)
            .map(|(tool, _)| tool.to_owned());
        drop(call);
        let span = exchange.began..exchange.ended;
        let mut draft =
            receipt::of_exchange(case.spec.call.action, attempt.method.clone(), exchange, case.spec.decode, cutoff);
        draft.edit(|receipt| receipt.base.server_generation = attempt.generation);
        self.note_flaws(&attempt, tool, &mut draft, run);
        self.finish(attempt, draft, span, run);
    }

    /// Puts flaws into the receipt, where the scorer finds them, and warns of those that it will let pass.
    fn note_flaws(&mut self, attempt: &Attempt, tool: Option<String>, draft: &mut Draft, run: &mut Context<'_>) {
        let protocol = run.protocol;
        let case = &protocol.cases[attempt.id.case].name;
        let call_flaw = attempt.call_flaw.as_ref().map(|flaw| format!("the case {case} {flaw}"));
        let reply_flaw =
            run.server_of(attempt.id.case).tools.reply_flaw(&attempt.method.redacted, tool.as_deref(), &draft.redacted);
        let is_call_excused = protocol.rules >= Rules::Format2 || protocol.more_options(attempt.id.case).is_invalid;
        let subject = tool.unwrap_or_else(|| attempt.method.redacted.clone());
        let flaws = [
            (FullReceipt::CALL_FLAW, call_flaw, !is_call_excused),
            (FullReceipt::REPLY_FLAW, reply_flaw, !protocol.is_strict_in(attempt.id.case)),
        ];
        for (key, flaw, needs_warning) in flaws {
            let Some(flaw) = flaw else { continue };
            draft.edit(|receipt| drop(receipt.added.insert(key.to_owned(), flaw.as_str().into())));
            if needs_warning && self.warned_of.insert((key, subject.clone())) {
                run.order(Order::Warn(if key == FullReceipt::CALL_FLAW {
                    flaw
                } else {
                    format!("in the case {case}, {flaw}")
                }));
            }
        }
    }

    fn take(&mut self, id: CallId, is_awaited: impl Fn(&Waiting) -> bool) -> Result<Attempt, Contradiction> {
        let is_awaited = self.running.get(&id).is_some_and(|attempt| is_awaited(&attempt.waiting));
        is_awaited.then(|| self.running.remove(&id)).flatten().ok_or(Contradiction::Unprompted)
    }

    fn advance(&mut self, mut attempt: Attempt, run: &mut Context<'_>) {
        let halt = prepare::advance(&mut attempt, self.with_operator.is_some(), run);
        self.halt(attempt, halt, run);
    }

    fn halt(&mut self, mut attempt: Attempt, halt: Halt, run: &mut Context<'_>) {
        let id = attempt.id;
        attempt.waiting = match halt {
            Halt::Wait(waiting) => waiting,
            Halt::Refuse(outcome, why) => return self.refuse(attempt, outcome, &why, run),
        };
        match attempt.waiting {
            Waiting::Server => self.waiting_for_server.push_back(id),
            Waiting::Operator => self.waiting_for_operator.push_back(id),
            Waiting::Approval { .. } => self.with_operator = Some(id),
            Waiting::Reply(ticket) => {
                self.by_ticket.insert((run.protocol.more_options(id.case).server, ticket), id);
            }
            _ => {}
        }
        self.running.insert(id, attempt);
    }

    fn refuse(&mut self, mut attempt: Attempt, outcome: Outcome, why: &str, run: &mut Context<'_>) {
        // What the course rendered itself has been redacted nowhere, since it never reached the transcript.
        if attempt.was_rendered_here {
            attempt.call = None;
        }
        let draft = receipt::without_result(attempt.take_draft(run), outcome, why);
        self.finish(attempt, draft, run.now..run.now, run);
    }

    fn finish_local(
        &mut self,
        mut attempt: Attempt,
        ending: WithSecrets<LocalEnding>,
        time: Duration,
        run: &mut Context<'_>,
    ) {
        let began = if let Waiting::LocalEnd { began } = attempt.waiting { began } else { time };
        let (cutoff, ended) = attempt.cut_off.map_or((None, time), |(cutoff, time)| (Some(cutoff), time));
        let limit = run.server_of(attempt.id.case).setup().max_message_bytes;
        let draft = receipt::of_local(attempt.take_draft(run), ending, cutoff, limit);
        self.finish(attempt, draft, began..ended, run);
    }

    /// Numbers and scores a receipt, and goes on to the next poll or rung if one is due.
    fn finish(&mut self, attempt: Attempt, mut draft: Draft, span: Range<Duration>, run: &mut Context<'_>) {
        let case = &run.protocol.cases[attempt.id.case];
        let server = run.protocol.more_options(attempt.id.case).server;
        let is_local = matches!(case.spec.call.action, Action::Exec | Action::Ask);
        let transport =
            if is_local { case.spec.call.action.transport() } else { run.servers[server].session.carrier().name() };
        let server_name = run.protocol.server_name(server);
        draft.edit(|FullReceipt { base: receipt, added, .. }| {
            // A local action has the key too, so that a gate can read it of every receipt.
            added.extend(
                server_name.map(|name| (FullReceipt::SERVER.to_owned(), Some(name).filter(|_| !is_local).into())),
            );
            receipt.case = run.scorer.name_of(attempt.id.case).into_owned();
            receipt.seq = run.scorer.receipt_count() + 1;
            receipt.attempt = attempt.number;
            receipt.rung = attempt.rung;
            receipt.approval.clone_from(&attempt.approval);
            receipt.transport = transport.to_owned();
            receipt.mcp_result_is_error = receipt.outcome.is_error();
            receipt.started_at = run.epoch.plus(span.start);
            receipt.latency_seconds = seconds(span.end.saturating_sub(span.start));
        });
        if attempt.id.turn != Turn::Sole {
            return self.finish_turn(attempt.id, draft, run);
        }
        let gate = run.scorer.add_fields(&draft.redacted);
        let next = next_attempt(&attempt, &draft.redacted, run).filter(|_| run.stopped_by.is_none());
        run.order(Order::Receipt { receipt: Box::new(draft), ends_case: next.is_none(), gate });
        match (next, &case.spec.options.until) {
            (None, _) => {}
            (Some(poll), Some(until)) if poll.waiting == Waiting::NextPoll => {
                self.timers.set(poll.id, run.now + until.every);
                self.running.insert(poll.id, poll);
            }
            (Some(rung), _) => self.advance(rung, run),
        }
    }
}

fn next_attempt(attempt: &Attempt, receipt: &FullReceipt, run: &Context<'_>) -> Option<Attempt> {
    let options = &run.protocol.cases[attempt.id.case].spec.options;
    let holds =
        |condition: &Expression| condition.test(&run.scorer.scope_of(Some(attempt.id.case), Some(receipt))) == Ok(true);
    // A call that got no answer may still have had an effect, so a poll does not repeat it.
    if let Some(until) = options.until.as_ref().filter(|_| receipt.outcome.was_answered())
        && attempt.polls < until.attempts
        && !holds(&until.check)
    {
        return Some(attempt.next_poll());
    }
    let was_sent = !receipt.request_ids.is_empty() && receipt.outcome.was_sent();
    let rung = options.escalate.get(attempt.rung).filter(|rung| was_sent && holds(&rung.when));
    rung.map(|_| attempt.next_on(attempt.rung + 1))
}
