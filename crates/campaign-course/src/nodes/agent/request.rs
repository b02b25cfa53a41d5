//! One request to a model, with its retries and its share of the budget.

use std::time::Duration;

use campaign_evidence::models::{ModelEnding, Spent, Usage};
use campaign_evidence::{Outcome, whole_microseconds};
use serde_json::Value;

use super::log::Log;
use crate::context::Context;
use crate::models::refusals::{Failure, Outlook, read_response};
use crate::models::state::Halt;
use crate::models::{ModelRequest, chat, embeddings};
use crate::nodes::node::{Answer, Input, Next};
use crate::order::Order;
use crate::receipt::Cutoff;

const FIRST_PAUSE: f64 = 0.5;
const LONGEST_PAUSE: f64 = 30.0;
/// A provider that asks for a longer pause is not waited for.
const LONGEST_RETRY_AFTER: f64 = 120.0;

pub struct Request {
    request: ModelRequest,
    /// How many tools it offers.
    tools: usize,
    state: State,
}

#[derive(PartialEq)]
enum State {
    Unsent,
    Out,
    Aborting,
    /// Before a retry.
    Resting,
}

pub enum Progress<'p> {
    Pending(Next<'p>),
    Done(Result<(Value, Usage), Failure>),
}

impl Request {
    pub fn new(request: ModelRequest, tools: usize) -> Request {
        Request { request, tools, state: State::Unsent }
    }

    pub fn resume<'p>(
        &mut self,
        input: Input,
        stopped_by: Option<Cutoff>,
        log: &mut Log,
        run: &mut Context<'p>,
    ) -> Progress<'p> {
        match (&self.state, input, stopped_by) {
            (State::Out | State::Aborting, Input::Answer(Answer::Reply(ending)), _) => {
                self.on_ending(ending, stopped_by, log, run)
            }
            (State::Unsent | State::Resting, _, Some(cutoff)) => Progress::Done(Err(log.cut_by(cutoff))),
            (_, _, Some(Cutoff::Kill)) => Progress::Done(Err(Failure::new(Outcome::Timeout, Cutoff::Kill.reason()))),
            (State::Out, _, Some(_)) => {
                self.state = State::Aborting;
                run.order(Order::Abort { path: self.request.path.clone() });
                Progress::Pending(Next::Wait)
            }
            (State::Unsent, ..) | (State::Resting, Input::TimeIsUp, _) => self.send(run),
            _ => Progress::Pending(Next::Wait),
        }
    }

    fn send<'p>(&mut self, run: &mut Context<'p>) -> Progress<'p> {
        if run.models.halt.is_none() {
            run.models.halt = run.models.budget.why_spent(&Spent::total(&run.board.spent)).map(Halt::OverBudget);
        }
        if let Some(halt) = &run.models.halt {
            return Progress::Done(Err(Failure::new(Outcome::NotSent, halt.reason())));
        }
        self.state = State::Out;
        Progress::Pending(Next::ask(self.request.path.clone(), Order::AskModel(self.request.clone())))
    }

    fn on_ending<'p>(
        &mut self,
        ending: ModelEnding,
        stopped_by: Option<Cutoff>,
        log: &mut Log,
        run: &mut Context<'p>,
    ) -> Progress<'p> {
        log.add_exchange(&self.request.sha256, &ending);
        let setup = &run.models.setups[self.request.model];
        let may_pass = |outcome, message| Failure { outlook: Outlook::MayPass, ..Failure::new(outcome, message) };
        let mut asked_pause = None;
        let result = match ending {
            ModelEnding::Response { status, retry_after, body } => {
                asked_pause = retry_after;
                read_response(status, &body, self.tools)
            }
            ModelEnding::Unreached { why } => {
                Err(may_pass(Outcome::NotSent, format!("cannot be reached: {why}; check its `url`")))
            }
            ModelEnding::Lost { why } => Err(may_pass(Outcome::BadReply, format!("broke off its reply: {why}"))),
            ModelEnding::TimedOut => {
                let seconds = setup.timeout.as_secs_f64();
                Err(Failure::new(
                    Outcome::Timeout,
                    format!("did not finish its reply within {seconds} s (its `timeout`)"),
                ))
            }
            ModelEnding::TooLong => Err(Failure::new(
                Outcome::BadReply,
                format!("sent more than the limit of {} MiB", ModelEnding::MAX_BYTES >> 20),
            )),
            ModelEnding::Aborted => {
                self.account(None, log, run);
                return Progress::Done(Err(log.cut_by(stopped_by.unwrap_or(Cutoff::Signal))));
            }
            ModelEnding::OverBudget { why } => {
                run.models.halt.get_or_insert(Halt::OverBudget(why));
                return self.send(run);
            }
            ModelEnding::NotRecorded { why } => return Progress::Done(Err(Failure::new(Outcome::NotSent, why))),
        };
        let usage_in = |body: &Value| match self.request.endpoint {
            ModelRequest::EMBEDDINGS => embeddings::usage_in(body),
            _ => chat::usage_in(setup.api, body),
        };
        let result = result.map(|body| (usage_in(&body), body));
        self.account(result.as_ref().ok().map(|(usage, _)| *usage), log, run);
        match result {
            Ok((usage, body)) => Progress::Done(Ok((body, usage))),
            Err(failure) => self.on_failure(failure, asked_pause, stopped_by, log, run),
        }
    }

    /// `usage` is present if there was a reply.
    fn account(&self, usage: Option<Usage>, log: &mut Log, run: &mut Context<'_>) {
        let model = self.request.model;
        let cost = run.models.setups[model].price.zip(usage).and_then(|(price, usage)| price.of(usage));
        let spent = Spent { requests: 1, replies: usage.is_some().into(), usage: usage.unwrap_or_default(), cost };
        run.board.spent[model] = run.board.spent[model].plus(spent);
        // The embeddings of tools serve all conversations, so they are none's own.
        if self.request.endpoint != ModelRequest::EMBEDDINGS {
            log.spent = log.spent.plus(spent);
        }
        run.order(Order::Spent(spent));
    }

    fn on_failure<'p>(
        &mut self,
        mut failure: Failure,
        asked_pause: Option<f64>,
        stopped_by: Option<Cutoff>,
        log: &mut Log,
        run: &mut Context<'p>,
    ) -> Progress<'p> {
        let ModelRequest { model, retries, .. } = self.request;
        failure.message = format!("the model {} {}", run.model_name(model), failure.message);
        if failure.outlook == Outlook::MayPass && retries < run.models.setups[model].retries && stopped_by.is_none() {
            let pause = asked_pause.unwrap_or_else(|| self.own_pause());
            if pause <= LONGEST_RETRY_AFTER {
                log.retries.push(failure.message);
                (self.request.retries, self.state) = (retries + 1, State::Resting);
                let pause =
                    Duration::try_from_secs_f64(pause).ok().filter(|_| !run.models.is_replay).unwrap_or_default();
                return Progress::Pending(Next::WaitUntil(run.now + whole_microseconds(pause)));
            }
            failure.message +=
                &format!(" (it asks for a pause of {pause} s, past the limit of {LONGEST_RETRY_AFTER} s)");
        } else if retries > 0 {
            failure.message += &format!(" (after {} attempts)", retries + 1);
        }
        let is_out_of_reach = failure.outlook == Outlook::LastingAtFirst || failure.outcome == Outcome::NotSent;
        if failure.outlook == Outlook::Lasting || is_out_of_reach && run.board.spent[model].replies == 0 {
            run.models.halt.get_or_insert(Halt::ModelIsLost(failure.message.clone()));
        }
        Progress::Done(Err(failure))
    }

    /// It doubles. Requests that failed together are spread out by their hashes, since a replay can draw no lots.
    fn own_pause(&self) -> f64 {
        let spread = f64::from(u8::from_str_radix(&self.request.sha256[..2], 16).unwrap_or(0)) / 1024.0;
        (FIRST_PAUSE * f64::from(1 << self.request.retries.min(10))).min(LONGEST_PAUSE) * (1.0 - spread)
    }
}
