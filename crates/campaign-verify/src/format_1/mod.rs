//! Checks 3 and 4 for format 1.
//!
//! Such a run has a transcript but no events, so its course cannot be replayed. Each receipt is held against the
//! protocol and against the transcript instead, as far as those tell.

mod against_protocol;
mod against_transcript;
mod flow;
mod interactions;
mod mismatch;
mod startup;
mod transcript;

use campaign_evidence::event_log::events_of;
use campaign_evidence::events::Event;
use campaign_evidence::{Result, RunRecord, Status, StoredRun, layout};
use campaign_protocol::Protocol;
use campaign_score::Scorer;

use self::against_transcript::WireCheck;
use self::flow::Flow;
use self::mismatch::require;
use self::transcript::Transcript;
use crate::report::{Check, DeepChecks};
use crate::stored_verdict;

pub fn check(run: &StoredRun, protocol: &Protocol, record: &RunRecord) -> Result<DeepChecks> {
    if let Some(Ok(Event::Opened(_))) = events_of(run.dir()).ok().and_then(|mut events| events.next()) {
        return Err(run.invalid(layout::RUN, "it says format 1, but the run has the events of a later format"));
    }
    if !record.tampered.is_empty() {
        return stored_verdict::check_tampered(run, protocol, record);
    }
    let mut scorer = Scorer::for_stored(protocol, run, record)?;
    let mut transcript = Transcript::index(run, protocol, record)?;
    let mut problems = startup::check(&mut transcript, protocol, record, &run.catalog()?);
    let mut wire = WireCheck::new(protocol, record, transcript);
    let mut flow = Flow::new(protocol);
    for (seq, path) in run.receipt_files()? {
        let receipt = run.receipt(seq, &path)?;
        let checks = match protocol.case_id(&receipt.case).filter(|case| scorer.selection().has(*case)) {
            None => vec![require(false, "the protocol has no such case")],
            Some(case) => vec![
                require(receipt.path() == path, "its name does not fit its seq and case"),
                flow.check_number(&receipt),
                flow.check_turn(case, &receipt, &scorer),
                against_protocol::check_call(protocol, record, case, &receipt, &scorer),
                wire.check(case, &receipt),
            ],
        };
        problems.extend(checks.into_iter().filter_map(std::result::Result::err).map(|why| format!("{path}: {why}")));
        scorer.add(&receipt);
    }
    if record.incomplete.is_empty() {
        problems.extend(flow.cases_without_receipt(&scorer));
    }
    let mut notes = vec![
        "format 1 records no events, so starts, exits, `exec`, `ask`, `requires` and approvals are taken on trust, and times are only bounded"
            .to_owned(),
    ];
    problems.extend(wire.finish(&mut notes));
    problems.extend(stored_verdict::record_problems(run, record, protocol)?);
    let detail = format!("{} receipts agree with the protocol and the transcript", scorer.receipt_count());
    let scored = scorer.finish(run, record)?;
    notes.extend(verdict_of_today(run, record, scored.status));
    Ok(DeepChecks {
        receipts: Check::of(problems, detail),
        verdict: stored_verdict::check_verdict(run, &scored),
        notes,
    })
}

/// A note, if the faults that have been mended since the run was made had a part in its verdict.
fn verdict_of_today(run: &StoredRun, record: &RunRecord, status: Status) -> Option<String> {
    let protocol = match campaign_protocol::load_stored_as_of_today(run) {
        Ok(protocol) => protocol,
        Err(refusal) => return Some(format!("today's rules would refuse its protocol: {refusal}")),
    };
    let today = campaign_score::score_stored(&protocol, run, record).ok().filter(|today| today.status != status)?;
    Some(format!(
        "it is {status} by the rules that it was made under, but {} by today's: {}",
        today.status,
        today.tally()
    ))
}
