//! How a receipt follows from what happened. Gates can read the messages here, so they must stay as they are.

use std::ops::Range;
use std::time::Duration;

use campaign_evidence::events::{LocalEnding, RenderedCall};
use campaign_evidence::http::HttpFailure;
use campaign_evidence::{Action, Epoch, FullReceipt, Outcome, Receipt, seconds};
use campaign_protocol::cases::CaseDef;
use campaign_wire::{Decode, is_tool_error, payload_of};
use serde_json::{Value, json};

use crate::secrets::WithSecrets;
use crate::session::{Exchange, ExchangeEnd, describe_exit, describe_failure};

/// Stands for the method of a `tools/call` whose result is a task, and so no result of a tool.
pub const CREATING_A_TASK: &str = "tools/call as a task";

/// A receipt that still lacks its number and its times.
pub type Draft = WithSecrets<FullReceipt>;

/// Why the runner stopped waiting for a call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cutoff {
    Timeout(Duration),
    /// The `timeout` of the flow around it.
    FlowTimeout(Duration),
    FullFlow,
    Signal,
    Kill,
}

impl Cutoff {
    pub fn reason(self) -> String {
        match self {
            Cutoff::Timeout(timeout) => format!("no answer within {} s", timeout.as_secs_f64()),
            Cutoff::FlowTimeout(timeout) => format!("the flow did not end within {} s", timeout.as_secs_f64()),
            Cutoff::FullFlow => "the flow has more receipts than the limit of 100,000".to_owned(),
            Cutoff::Signal => "the run was interrupted".to_owned(),
            Cutoff::Kill => "the runner was killed".to_owned(),
        }
    }
}

pub fn asking(action: Action, target: Value, arguments: Value) -> FullReceipt {
    let mut receipt = Receipt { action, arguments, ..Receipt::default() };
    match action {
        Action::Tool => receipt.tool = target.as_str().map(str::to_owned),
        _ => receipt.target = target,
    }
    receipt.into()
}

/// Gives a receipt its times, once it has its outcome.
pub fn stamp(receipt: &mut Receipt, epoch: Epoch, span: &Range<Duration>) {
    receipt.mcp_result_is_error = receipt.outcome.is_error();
    receipt.started_at = epoch.plus(span.start);
    receipt.latency_seconds = seconds(span.end.saturating_sub(span.start));
}

/// For a flow, or for a call whose templates were not rendered.
pub fn of_unrendered(def: &CaseDef) -> Draft {
    let Some(call) = def.call() else { return asking(Action::Tool, Value::Null, json!({})).into() };
    let literal = |template: &campaign_expr::Template| template.literal().cloned().unwrap_or_default();
    asking(call.action, literal(&call.target), call.arguments.as_ref().map_or_else(|| json!({}), literal)).into()
}

/// For a call that did not go to the server.
pub fn of_rendered(action: Action, call: WithSecrets<RenderedCall>) -> Draft {
    call.into_map(|call| asking(action, call.target.0, call.arguments.0))
}

pub fn without_result(mut draft: Draft, outcome: Outcome, message: &str) -> Draft {
    draft.edit(|receipt| {
        receipt.base.outcome = outcome;
        receipt.base.error = json!({"message": message});
    });
    draft
}

pub fn with_result(receipt: &mut Receipt, method: &str, result: Value, decode: Decode) {
    receipt.outcome = if is_tool_error(&result) { Outcome::ToolError } else { Outcome::Ok };
    receipt.payload = payload_of(method, &result, decode);
    receipt.result = result;
}

/// For a call that was sent. What it asked is taken from what went out.
pub fn of_exchange(
    action: Action,
    method: WithSecrets<String>,
    exchange: Exchange,
    decode: Decode,
    cutoff: Cutoff,
) -> Draft {
    let mut draft = exchange.params.into_map(|mut params| {
        let mut take = |key: &str| params.get_mut(key).map(Value::take).unwrap_or_default();
        match action {
            Action::Tool | Action::Prompt => asking(action, take("name"), take("arguments")),
            Action::Resource => asking(action, take("uri"), json!({})),
            _ => asking(action, Value::Null, params),
        }
    });
    if action == Action::Method {
        draft.absorb(method.clone(), |receipt, method| receipt.base.target = method.into());
    }
    draft.absorb(exchange.meta, |receipt, meta| {
        if let Some(own) = receipt.base.arguments.get_mut("_meta").filter(|_| action == Action::Method) {
            own.clone_from(&meta);
        }
        receipt.added.insert(FullReceipt::META.to_owned(), meta);
    });
    draft.absorb(exchange.script.interactions, |receipt, interactions| receipt.base.interactions = interactions);
    draft.edit(|receipt| {
        receipt.base.request_ids.clone_from(&exchange.ids);
        if !exchange.notifications.is_empty() {
            receipt.added.insert(FullReceipt::NOTIFICATIONS.to_owned(), exchange.notifications.clone().into());
        }
        if !exchange.retries.is_empty() {
            receipt.added.insert(FullReceipt::RETRIES.to_owned(), exchange.retries.clone().into());
        }
        if !exchange.stderr.is_empty() {
            receipt.added.insert(FullReceipt::STDERR.to_owned(), exchange.stderr.as_str().into());
        }
    });
    if let Some(task) = exchange.task {
        draft.absorb(task, |receipt, task| drop(receipt.added.insert(FullReceipt::TASK.to_owned(), task)));
    }
    let method = if exchange.ends_in_a_task { CREATING_A_TASK } else { &method.redacted };
    match exchange.ending {
        ExchangeEnd::Result(result) => {
            draft.absorb(result, |receipt, result| with_result(&mut receipt.base, method, result, decode));
        }
        ExchangeEnd::Error(error) => draft.absorb(error, |receipt, error| {
            receipt.base.outcome = Outcome::RpcError;
            receipt.base.error = error;
        }),
        ExchangeEnd::Gone(end) => draft.edit(|receipt| {
            let message = format!("the server {}", describe_exit(&end));
            receipt.base.outcome = Outcome::ServerExit;
            receipt.base.error =
                json!({"message": message, "exit_code": end.code, "signal": end.signal, "stderr": end.stderr});
        }),
        ExchangeEnd::Http(failure) => draft.edit(|FullReceipt { base: receipt, .. }| {
            receipt.error = json!({"message": describe_failure(&failure)});
            receipt.outcome = match failure {
                HttpFailure::Unreached { .. } | HttpFailure::Unauthorized { .. } => Outcome::NotSent,
                HttpFailure::Lost { .. } => Outcome::ServerExit,
                HttpFailure::Refused { status, .. } | HttpFailure::Unusable { status, .. } => {
                    receipt.error["http_status"] = status.into();
                    Outcome::BadReply
                }
            };
        }),
        ExchangeEnd::BadReply(why) => return without_result(draft, Outcome::BadReply, &why),
        ExchangeEnd::TimedOut | ExchangeEnd::GivenUp => {
            return without_result(draft, Outcome::Timeout, &cutoff.reason());
        }
    }
    draft
}

/// For an `exec` or an `ask`. `cutoff` is present if the runner stopped waiting, and then outweighs what came later.
pub fn of_local(
    mut draft: Draft,
    ending: WithSecrets<LocalEnding>,
    cutoff: Option<Cutoff>,
    output_limit: usize,
) -> Draft {
    let (outcome, message) = match (&ending.redacted, cutoff) {
        (LocalEnding::NotStarted { why }, _) => (Outcome::NotSent, format!("cannot start the program: {why}")),
        (_, Some(cutoff)) if draft.redacted.action == Action::Exec => {
            (Outcome::Timeout, format!("the program did not end: {}", cutoff.reason()))
        }
        (LocalEnding::Nothing, _) | (_, Some(_)) => (Outcome::Denied, "no answer came on stdin".to_owned()),
        (LocalEnding::TooMuchOutput, _) => (
            Outcome::BadReply,
            format!("the output is longer than the limit of {output_limit} bytes (server.max_message_bytes)"),
        ),
        (LocalEnding::Exited { .. } | LocalEnding::Answered { .. }, None) => {
            draft.absorb(ending, |receipt, ending| with_local_result(&mut receipt.base, ending));
            return draft;
        }
    };
    without_result(draft, outcome, &message)
}

fn with_local_result(receipt: &mut Receipt, ending: LocalEnding) {
    receipt.outcome = Outcome::Ok;
    match ending {
        LocalEnding::Exited { exit_code, stdout, stderr } => {
            receipt.result = json!({"exit_code": exit_code, "stdout": stdout, "stderr": stderr});
            if exit_code != Some(0) {
                receipt.outcome = Outcome::ToolError;
                receipt.error = json!({"message": format!("the program exited with status {}", json!(exit_code))});
            }
        }
        LocalEnding::Answered { answer } => receipt.result = json!({"answer": answer}),
        _ => {}
    }
    receipt.payload = receipt.result.clone();
}
