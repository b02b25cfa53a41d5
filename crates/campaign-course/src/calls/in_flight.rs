//! The calls that have begun and not ended, and what each is waiting for.

use std::collections::{HashMap, VecDeque};
use std::mem;
use std::ops::Range;
use std::time::Duration;

use campaign_evidence::events::{Decision, Json, LocalEnding, RenderedCall};
use campaign_evidence::http::HttpFailure;
use campaign_evidence::{Action, Outcome};
use campaign_protocol::ServerId;

use super::flaws::{note_flaws, note_lints};
use super::open_call::{OpenCall, Waiting, Wanted};
use super::prepare::{self, Halt};
use super::recent::RecentCalls;
use crate::context::Context;
use crate::contradiction::Contradiction;
use crate::node_id::NodeId;
use crate::order::Order;
use crate::place::Place;
use crate::receipt::{self, Cutoff, Draft};
use crate::secrets::WithSecrets;
use crate::session::HEADER_MISMATCH;
use crate::session::{Exchange, ExchangeEnd, Ticket};

type Accepted = Result<(), Contradiction>;

/// A call that has ended, and when it was out.
pub struct Called {
    pub draft: Draft,
    pub span: Range<Duration>,
}

/// What the node that asked for a call must hear.
pub enum News {
    Sent,
    Ended(Box<Called>),
}

/// Each call goes by the node that asked for it.
#[derive(Default)]
pub struct Calls<'p> {
    open: HashMap<NodeId, Box<OpenCall<'p>>>,
    by_ticket: HashMap<(ServerId, Ticket), NodeId>,
    /// Those that wait for an event.
    by_path: HashMap<String, NodeId>,
    /// In the order in which they began to wait.
    waiting_for_server: VecDeque<(NodeId, ServerId)>,
    waiting_for_operator: VecDeque<NodeId>,
    with_operator: Option<NodeId>,
    news: VecDeque<(NodeId, News)>,
    pub recent: RecentCalls,
}

impl<'p> Calls<'p> {
    pub fn begin(
        &mut self,
        id: NodeId,
        place: Place<'p>,
        wanted: Wanted<'p>,
        stopped_by: Option<Cutoff>,
        run: &mut Context<'p>,
    ) {
        self.advance(id, Box::new(OpenCall::new(place, wanted, stopped_by)), run);
    }

    pub fn has(&self, id: NodeId) -> bool {
        self.open.contains_key(&id)
    }

    pub fn next_news(&mut self) -> Option<(NodeId, News)> {
        self.news.pop_front()
    }

    /// Goes on with one call whose wait is over. False if there is none.
    pub fn resume_one(&mut self, run: &mut Context<'p>) -> bool {
        let mut next = self.first_waiting_for(run, |server| run.servers[server].is_settled());
        next = next.or_else(|| self.waiting_for_operator.pop_front_if(|_| self.with_operator.is_none()));
        let Some((id, open)) = next.and_then(|id| self.open.remove_entry(&id)) else { return false };
        self.advance(id, open, run);
        true
    }

    /// Takes the call that has waited longest for one of these servers.
    fn first_waiting_for(&mut self, run: &Context<'_>, is_meant: impl Fn(ServerId) -> bool) -> Option<NodeId> {
        if !run.protocol.servers().any(&is_meant) {
            return None;
        }
        let position = self.waiting_for_server.iter().position(|(_, server)| is_meant(*server))?;
        self.waiting_for_server.remove(position).map(|(id, _)| id)
    }

    /// Ends a call as soon as it can be ended.
    pub fn stop(&mut self, id: NodeId, cutoff: Cutoff, run: &mut Context<'p>) {
        let Some(mut open) = self.open.remove(&id) else { return };
        open.stopped_by = Some(cutoff);
        run.timers.cancel(id);
        match open.waiting {
            Waiting::Reply { ticket, .. } => {
                run.servers[open.server].session.give_up(ticket, ExchangeEnd::GivenUp, run.now);
            }
            Waiting::LocalStart | Waiting::LocalEnd { .. } => {
                open.aborted.get_or_insert((cutoff, run.now));
                if cutoff == Cutoff::Kill {
                    return self.finish_local(id, open, LocalEnding::Nothing.into(), run.now, run);
                }
                run.order(Order::Abort { path: open.place.path(run) });
            }
            Waiting::Approval { .. } if cutoff != Cutoff::Kill => run.order(Order::WithdrawApprovalRequest),
            // The answer to these is on its way, unless the runner is dead.
            Waiting::Rendering | Waiting::RequirementCheck(_) if cutoff != Cutoff::Kill => {}
            _ => {
                self.waiting_for_server.retain(|(other, _)| *other != id);
                self.waiting_for_operator.retain(|other| *other != id);
                return self.refuse(id, open, Outcome::NotSent, &cutoff.reason(), run);
            }
        }
        self.open.insert(id, open);
    }

    /// The timeout of a local action has passed at `due`.
    pub fn on_timer(&mut self, id: NodeId, due: Duration, run: &mut Context<'p>) {
        if let Some(open) = self.open.get_mut(&id) {
            open.aborted = Some((Cutoff::Timeout(open.timeout()), due));
            run.order(Order::Abort { path: open.place.path(run) });
        }
    }

    pub fn on_rendered(&mut self, path: &str, call: WithSecrets<RenderedCall>, run: &mut Context<'p>) -> Accepted {
        let (id, mut open) = self.take(path, |waiting| matches!(waiting, Waiting::Rendering))?;
        open.checked.rendered = Some(call);
        self.advance(id, open, run);
        Ok(())
    }

    pub fn on_unusable(&mut self, path: &str, why: &str, run: &mut Context<'p>) -> Accepted {
        let (id, open) = self.take(path, |waiting| matches!(waiting, Waiting::Rendering))?;
        let (outcome, why) = open.place.after_failure_of(open.place.def().inputs(), why, run);
        self.refuse(id, open, outcome, &why, run);
        Ok(())
    }

    pub fn on_missing(&mut self, path: &str, more: Vec<String>, run: &mut Context<'p>) -> Accepted {
        let (id, mut open) = self.take(path, |waiting| matches!(waiting, Waiting::RequirementCheck(_)))?;
        let Waiting::RequirementCheck(mut missing) = mem::take(&mut open.waiting) else { return Ok(()) };
        missing.extend(more);
        open.checked.meets_requirements = missing.is_empty();
        if missing.is_empty() {
            self.advance(id, open, run);
        } else {
            self.halt(id, open, prepare::refusal_of_requirements(&missing), run);
        }
        Ok(())
    }

    pub fn on_decided(&mut self, decision: Decision, run: &mut Context<'p>) -> Accepted {
        let with_operator = self.with_operator.take().and_then(|id| self.open.remove_entry(&id));
        let (id, mut open) = with_operator.ok_or(Contradiction::Unprompted)?;
        let Waiting::Approval { scope } = mem::take(&mut open.waiting) else { return Err(Contradiction::Unprompted) };
        open.checked.approval = run.approvals.decide(&scope, decision);
        if open.checked.approval.is_some() {
            self.advance(id, open, run);
        } else {
            self.refuse(id, open, Outcome::Denied, &format!("not approved; allow it with --approve {scope}"), run);
        }
        Ok(())
    }

    pub fn on_began(&mut self, path: &str, time: Duration, run: &mut Context<'p>) -> Accepted {
        let (id, open) = self.take(path, |waiting| matches!(waiting, Waiting::LocalStart))?;
        run.timers.set(id, time + open.timeout());
        self.news.push_back((id, News::Sent));
        self.halt(id, open, Halt::Wait(Waiting::LocalEnd { began: time }), run);
        Ok(())
    }

    pub fn on_returned(
        &mut self,
        path: &str,
        ending: WithSecrets<LocalEnding>,
        time: Duration,
        run: &mut Context<'p>,
    ) -> Accepted {
        let (id, open) =
            self.take(path, |waiting| matches!(waiting, Waiting::LocalStart | Waiting::LocalEnd { .. }))?;
        let is_too_early = match open.waiting {
            Waiting::LocalEnd { began } => time < began,
            _ => !matches!(ending.redacted, LocalEnding::NotStarted { .. }),
        };
        if is_too_early && run.protocol.evidence_rules.has_one_clock() {
            return Err(Contradiction::TooEarly);
        }
        run.timers.cancel(id);
        self.finish_local(id, open, ending, time, run);
        Ok(())
    }

    /// A restart has failed. The call that asked for it bears that, and the next may try again.
    pub fn on_start_failed(&mut self, server: ServerId, why: &str, run: &mut Context<'p>) {
        let first = self.first_waiting_for(run, |other| other == server);
        if let Some((id, open)) = first.and_then(|id| self.open.remove_entry(&id)) {
            self.refuse(id, open, Outcome::NotSent, why, run);
        }
    }

    pub fn on_sent(&mut self, server: ServerId, ticket: Ticket) {
        let is_first_try = |id: &&NodeId| self.open.get(id).is_none_or(|open| open.checked.refused_ids.is_empty());
        self.news.extend(self.by_ticket.get(&(server, ticket)).filter(is_first_try).map(|id| (*id, News::Sent)));
    }

    pub fn on_exchange(&mut self, server: ServerId, ticket: Ticket, mut exchange: Exchange, run: &mut Context<'p>) {
        let ended = self.by_ticket.remove(&(server, ticket)).and_then(|id| self.open.remove_entry(&id));
        let Some((id, mut open)) = ended else { return };
        let Waiting::Reply { method, generation, .. } = mem::take(&mut open.waiting) else { return };
        let cutoff = match exchange.ending {
            ExchangeEnd::TimedOut => Cutoff::Timeout(open.timeout()),
            _ => open.stopped_by.unwrap_or(Cutoff::Signal),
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
                ExchangeEnd::Gone(_) => self.advance(id, open, run),
                ExchangeEnd::TimedOut => {
                    self.refuse(id, open, Outcome::NotSent, "the server has stopped reading its input", run)
                }
                _ => self.refuse(id, open, Outcome::NotSent, &cutoff.reason(), run),
            };
        }
        if has_stale_headers(&open, &exchange, run) {
            open.checked.refused_ids = exchange.ids;
            open.checked.has_current_tools = false;
            return self.advance(id, open, run);
        }
        if !open.checked.refused_ids.is_empty() {
            exchange.ids.splice(..0, open.checked.refused_ids.iter().copied());
            let why =
                format!("the server answered {HEADER_MISMATCH}, so the call went again after a new list of tools");
            exchange.retries.insert(0, why);
        }
        if open.checked.wants_task && exchange.task.is_none() && matches!(exchange.ending, ExchangeEnd::Result(_)) {
            let case = open.place.names();
            run.order(Order::Warn(format!("the server answered the case {case} at once, and made no task of it")));
        }
        if !exchange.script.answers.is_empty() {
            let case = open.place.names();
            run.order(Order::Warn(format!("the server did not ask for all the `answers` of the case {case}")));
        }
        // The receipt takes what went out from the exchange, and a second copy of it may be large.
        let action = open.action;
        open.checked
            .rendered
            .iter_mut()
            .filter(|_| action != Action::Method)
            .for_each(|call| call.edit(|call| call.arguments = Json::default()));
        let span = exchange.began..exchange.ended;
        let checked_as = if exchange.ends_in_a_task { receipt::CREATING_A_TASK } else { &method.redacted };
        let faults = exchange.take_faults(open.timeout());
        let mut draft = receipt::of_exchange(action, method.clone(), exchange, open.place.def().decode, cutoff);
        draft.edit(|receipt| receipt.base.server_generation = generation);
        note_flaws(&open, checked_as, &mut draft, run);
        note_lints(&open, &method.redacted, faults, &mut draft, run);
        self.recent.add(server, &open.place, &method.redacted, &draft.redacted);
        self.finish(id, &open, draft, span);
    }

    fn take(
        &mut self,
        path: &str,
        is_awaited: impl Fn(&Waiting) -> bool,
    ) -> Result<(NodeId, Box<OpenCall<'p>>), Contradiction> {
        let id = self.by_path.remove(path).filter(|id| self.open.get(id).is_some_and(|open| is_awaited(&open.waiting)));
        id.and_then(|id| self.open.remove_entry(&id)).ok_or(Contradiction::Unprompted)
    }

    fn advance(&mut self, id: NodeId, mut open: Box<OpenCall<'p>>, run: &mut Context<'p>) {
        let halt = match open.stopped_by {
            Some(cutoff) => Halt::Refuse(Outcome::NotSent, cutoff.reason()),
            None => prepare::advance(&mut open, self.with_operator.is_some(), run),
        };
        self.halt(id, open, halt, run);
    }

    fn halt(&mut self, id: NodeId, mut open: Box<OpenCall<'p>>, halt: Halt, run: &mut Context<'p>) {
        open.waiting = match halt {
            Halt::Wait(waiting) => waiting,
            Halt::Refuse(outcome, why) => return self.refuse(id, open, outcome, &why, run),
        };
        match open.waiting {
            Waiting::Server => self.waiting_for_server.push_back((id, open.server)),
            Waiting::Operator => self.waiting_for_operator.push_back(id),
            Waiting::Approval { .. } => self.with_operator = Some(id),
            Waiting::Reply { ticket, .. } => drop(self.by_ticket.insert((open.server, ticket), id)),
            Waiting::Rendering | Waiting::RequirementCheck(_) | Waiting::LocalStart | Waiting::LocalEnd { .. } => {
                self.by_path.insert(open.place.path(run), id);
            }
        }
        self.open.insert(id, open);
    }

    fn refuse(&mut self, id: NodeId, mut open: Box<OpenCall<'p>>, outcome: Outcome, why: &str, run: &Context<'p>) {
        // What the course rendered itself has been redacted nowhere, since it never reached the transcript.
        if open.checked.was_rendered_here {
            open.checked.rendered = None;
        }
        let draft = receipt::without_result(open.take_draft(), outcome, why);
        self.finish(id, &open, draft, run.now..run.now);
    }

    fn finish_local(
        &mut self,
        id: NodeId,
        mut open: Box<OpenCall<'p>>,
        ending: WithSecrets<LocalEnding>,
        time: Duration,
        run: &Context<'p>,
    ) {
        let began = if let Waiting::LocalEnd { began } = open.waiting { began } else { time };
        let (cutoff, ended) = open.aborted.map_or((None, time), |(cutoff, time)| (Some(cutoff), time));
        let limit = run.servers[open.server].setup().max_message_bytes;
        let draft = receipt::of_local(open.take_draft(), ending, cutoff, limit);
        self.finish(id, &open, draft, began..ended);
    }

    fn finish(&mut self, id: NodeId, open: &OpenCall<'p>, mut draft: Draft, span: Range<Duration>) {
        draft.edit(|receipt| receipt.base.approval.clone_from(&open.checked.approval));
        self.news.push_back((id, News::Ended(Box::new(Called { draft, span }))));
    }
}

/// Whether the server has refused a tool call for headers that a newer `inputSchema` may name. It has then done nothing.
fn has_stale_headers(open: &OpenCall<'_>, exchange: &Exchange, run: &Context<'_>) -> bool {
    matches!(&exchange.ending, ExchangeEnd::Error(error) if error.redacted["code"] == HEADER_MISMATCH)
        && run.protocol.evidence_rules.keeps_mirrored_headers_current()
        && run.servers[open.server].session.mirrors_arguments()
        && open.action == Action::Tool
        && open.place.def().headers.is_empty()
        && open.checked.refused_ids.is_empty()
        && open.stopped_by.is_none()
        && exchange.ids.len() == 1
}
