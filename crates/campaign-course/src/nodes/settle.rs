//! Numbers, judges and stores a receipt, for whichever node has made it.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use campaign_evidence::{Action, FullReceipt, Outcome, Receipt, Status, seconds};
use campaign_protocol::ServerId;
use campaign_protocol::cases::Work;
use campaign_score::{FlowTally, Scoreboard, Subject, Verdict};

use super::node::Ended;
use crate::context::Context;
use crate::order::Order;
use crate::place::{Departure, Iteration, Place};
use crate::receipt::{self, Draft};
use crate::secrets::WithSecrets;

/// Where the work of a receipt was done.
pub enum Route {
    Server(ServerId),
    /// With its `transport`.
    Local(&'static str),
}

/// Gives a receipt its name, its number and its times.
pub fn label(place: &Place<'_>, draft: &mut Draft, span: &Range<Duration>, route: Route, run: &Context<'_>) {
    let (transport, server) = match route {
        Route::Server(server) => (run.servers[server].session.carrier().name(), run.protocol.server_name(server)),
        Route::Local(transport) => (transport, None),
    };
    draft.edit(|FullReceipt { base: receipt, added, .. }| {
        // Every receipt has the key, so that a gate can read it of all.
        added.extend(run.protocol.server_name(0).map(|_| (FullReceipt::SERVER.to_owned(), server.into())));
        receipt.case = place.name().into_owned();
        receipt.seq = run.board.receipt_count() + 1;
        receipt.attempt = place.attempt;
        receipt.rung = place.rung;
        receipt.transport = transport.to_owned();
        receipt::stamp(receipt, run.epoch, span);
    });
    place.count_receipt();
}

/// For one attempt. `steps` are empty unless it is of a flow.
pub fn settle<'p>(
    place: &Place<'p>,
    mut draft: Draft,
    span: Range<Duration>,
    steps: &FlowTally,
    run: &mut Context<'p>,
) -> Ended {
    let def = place.def();
    let route = match &def.work {
        Work::Flow(_) => Route::Local(Receipt::FLOW),
        Work::Agent(_) => Route::Local(Receipt::AGENT),
        Work::Call(call) if matches!(call.action, Action::Exec | Action::Ask) => Route::Local(call.action.transport()),
        Work::Call(_) => Route::Server(def.server),
    };
    label(place, &mut draft, &span, route, run);
    let item = place.bindings.redacted.item.as_deref().filter(|_| place.has_recorded_row && place.row.is_some());
    let wait = place.departure.map(|departure| match departure {
        Departure::Due(due) => seconds(span.start.saturating_sub(due)),
        Departure::Late(wait) => wait,
    });
    draft.edit(|FullReceipt { added, .. }| {
        added.extend(wait.map(|wait| (FullReceipt::WAIT_SECONDS.to_owned(), wait.into())));
        added.extend(item.map(|item| (FullReceipt::ITEM.to_owned(), item.clone())));
        if let Iteration::Trial(trial) = place.iteration {
            added.insert(FullReceipt::TRIAL.to_owned(), trial.into());
        }
    });
    let judge = |board: &Scoreboard<'_>, subject: Subject<'_>| {
        if def.rows_from_reply().is_some() && place.row.is_none() {
            board.judge_without_rows(subject)
        } else if def.repeat.is_some() && place.iteration == Iteration::Single {
            board.judge_trials(subject, None)
        } else {
            board.judge(subject, &place.standing, steps)
        }
    };
    judge_and_store(place, draft.into_map(Arc::new), judge, run)
}

/// A receipt with a file of its own is in `cases` before it is judged, so that its checks can name it.
pub fn judge_and_store<'p>(
    place: &Place<'p>,
    receipt: WithSecrets<Arc<FullReceipt>>,
    judge: impl FnOnce(&Scoreboard<'_>, Subject<'_>) -> Verdict,
    run: &mut Context<'p>,
) -> Ended {
    let slot = place.slot_with_own_file();
    if slot.is_some() {
        run.board.add_receipt(slot, &*receipt.redacted, &place.bindings.redacted);
        run.order(Order::Receipt(receipt.clone()));
    }
    let verdict = Arc::new(judge(&run.board, place.subject(&*receipt.redacted)));
    slot.into_iter().for_each(|slot| run.board.set_verdict(slot, verdict.clone()));
    Ended { receipt, verdict, bindings: place.bindings.redacted.clone(), drawn: place.drawn.clone() }
}

/// For a case that ends before anything of it is rendered.
pub fn refuse<'p>(place: &Place<'p>, outcome: Outcome, why: &str, run: &mut Context<'p>) -> Ended {
    let draft = receipt::without_result(receipt::of_unrendered(place.def()), outcome, why);
    settle(place, draft, run.now..run.now, &FlowTally::default(), run)
}

/// Tells of a row or a trial of one of the protocol's cases, if that has an agent.
pub fn end_task(place: &Place<'_>, ended: &Ended, run: &mut Context<'_>) {
    if !run.protocol.models.is_empty() && ended.receipt.redacted.outcome != Outcome::Skipped && place.def().has_agent()
    {
        run.order(Order::TaskEnded(ended.verdict.tally));
    }
}

/// No further receipt of the case will follow.
pub fn end_case<'p>(place: &Place<'p>, ended: &Ended, run: &mut Context<'p>) {
    let Some(slot) = place.slot() else { return };
    run.board.set_final(slot);
    let gate = run.board.status(slot);
    run.may_have_unmet_setup |= place.def().pools_rows() || gate.is_some_and(|status| status != Status::Passed);
    if place.def().repeat.is_none() {
        end_task(place, ended, run);
    }
    run.order(Order::CaseEnded { receipt: ended.receipt.redacted.clone(), gate });
}

/// Gives one of the protocol's cases its receipt, though the run never comes to it.
pub fn leave_unsent<'p>(mut place: Place<'p>, why: &str, run: &mut Context<'p>) {
    place.bindings.redacted.item = run.board.listed_item(place.case);
    let ended = refuse(&place, Outcome::NotSent, why, run);
    end_case(&place, &ended, run);
}
