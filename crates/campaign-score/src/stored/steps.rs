//! Judges the receipts inside a stored receipt again, by a protocol that may have other checks than the run had.

use std::sync::Arc;

use campaign_evidence::{FullReceipt, ReceiptFields};
use campaign_protocol::cases::{Entry, NamedCase, split_row_name};

use crate::board::Scoreboard;
use crate::cases::{FlowTally, StepResult, Subject};
use crate::values::{Bindings, Series, Standing, Verdict};

/// Judges the subject's reply after the attempts that it holds. `earlier` is from attempts that have files of their own.
pub fn judge_attempts(board: &Scoreboard<'_>, subject: Subject<'_>, earlier: &Standing) -> Verdict {
    let (mut bindings, mut standing) = (subject.bindings.clone(), earlier.clone());
    let before = subject.reply.and_then(ReceiptFields::parts).map_or(&[][..], |parts| &parts.earlier);
    for attempt in before {
        standing = judge_attempt(board, Subject { bindings: &bindings, reply: Some(&**attempt), ..subject }, &standing)
            .standing;
        if subject.case.def.until.is_some() {
            bindings.set_previous(Some(&**attempt), board.protocol);
        }
    }
    judge_attempt(board, Subject { bindings: &bindings, ..subject }, &standing)
}

fn judge_attempt(board: &Scoreboard<'_>, subject: Subject<'_>, earlier: &Standing) -> Verdict {
    let mut tally = FlowTally::default();
    let parts = subject.reply.and_then(ReceiptFields::parts).filter(|parts| !parts.steps.is_empty());
    let Some((flow, parts)) = subject.case.def.flow().zip(parts) else { return board.judge(subject, earlier, &tally) };
    let (flows, mut bindings) = (subject.path() + ".", subject.bindings.clone());
    let entries = flow.main.iter().map(|entry| (entry, false)).chain(flow.cleanup.iter().map(|entry| (entry, true)));
    for (entry, is_cleanup) in entries {
        let Entry::Cases(rows) = entry else { continue };
        let mut judged = Vec::new();
        let mut missing = 0;
        for step in &flow.cases[rows.clone()] {
            let is_row = |name: &str| {
                step.def.rows_from_reply().is_some() && split_row_name(name).is_some_and(|(of, _)| of == step.name)
            };
            let own = parts.steps.get(&step.name).into_iter();
            let found: Vec<_> = own.chain(parts.steps.values().filter(|receipt| is_row(&receipt.case))).collect();
            missing += usize::from(found.is_empty() && (is_cleanup || tally.is_met()));
            judged.extend(
                found.into_iter().map(|receipt| (receipt, judge_step(board, step, &flows, &bindings, receipt))),
            );
        }
        let results: Vec<_> = judged.iter().map(|(receipt, verdict)| StepResult { receipt, verdict }).collect();
        tally.add(board, &flow.cases[rows.start], &results, missing, is_cleanup);
        results.iter().for_each(|result| bindings.add_step(result.receipt, board.protocol));
    }
    board.judge(subject, earlier, &tally)
}

fn judge_step(
    board: &Scoreboard<'_>,
    case: &NamedCase,
    flows: &str,
    outer: &Bindings,
    receipt: &FullReceipt,
) -> Verdict {
    let mut bindings = outer.clone();
    let from_reply = receipt.added.get(FullReceipt::ITEM).cloned().map(Arc::new);
    let lacks_rows = case.def.rows_from_reply().is_some() && from_reply.is_none();
    bindings.item = board.listed_item(case).or(from_reply).or(bindings.item);
    if case.def.until.is_some() {
        bindings.set_previous(None, board.protocol);
    }
    let subject = Subject { case, id: None, flows, bindings: &bindings, reply: Some(receipt) };
    let repeat = match &case.def.repeat {
        _ if lacks_rows => return board.judge_without_rows(subject),
        None => return judge_attempts(board, subject, &Standing::default()),
        Some(repeat) => repeat,
    };
    let plan = repeat.plan(board.params()).ok().filter(|_| !receipt.parts.trials.is_empty());
    let Some(mut series) = plan.map(Series::new) else { return board.judge_trials(subject, None) };
    for trial in &receipt.parts.trials {
        let mut bindings = bindings.clone();
        bindings.trial = trial.trial();
        let verdict = judge_attempts(
            board,
            Subject { bindings: &bindings, reply: Some(&**trial), ..subject },
            &Standing::default(),
        );
        series.add(trial.trial().unwrap_or_default(), trial, &Arc::new(verdict));
    }
    board.judge_trials(subject, Some(&series))
}
