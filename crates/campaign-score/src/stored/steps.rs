//! Judges the receipts inside a stored receipt again, by a protocol that may have other checks than the run had.

use std::sync::Arc;

use campaign_evidence::{FullReceipt, Parts, ReceiptFields};
use campaign_protocol::cases::{Entry, NamedCase, split_row_name};
use serde_json::Value;

use crate::board::Scoreboard;
use crate::cases::{FlowTally, StepResult, Subject, rows_in};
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
            let found = receipts_of(board, step, parts, &bindings);
            missing += usize::from(found.is_empty() && (is_cleanup || tally.is_met()));
            judged.extend(
                found
                    .into_iter()
                    .map(|(receipt, item)| (receipt, judge_step(board, step, (&flows, &bindings), receipt, item))),
            );
        }
        let results: Vec<_> = judged.iter().map(|(receipt, verdict)| StepResult { receipt, verdict }).collect();
        tally.add(board, &flow.cases[rows.start], &results, missing, is_cleanup);
        results.iter().for_each(|result| bindings.add_step(result.receipt, board.protocol));
    }
    board.judge(subject, earlier, &tally)
}

/// The receipts of a step, each with its row if it has one.
fn receipts_of<'r>(
    board: &Scoreboard<'_>,
    step: &NamedCase,
    flow: &'r Parts,
    bindings: &Bindings,
) -> Vec<(&'r FullReceipt, Option<Arc<Value>>)> {
    let mut found = Vec::from_iter(flow.steps.get(&step.name).map(|own| (&**own, board.listed_item(step))));
    let Some(template) = step.def.rows_from_reply() else { return found };
    let rows = rows_in(template.render(&board.scope(bindings))).unwrap_or_default();
    for (name, receipt) in &flow.steps {
        if let Some((_, row)) = split_row_name(name).filter(|(of, _)| *of == step.name) {
            let item = receipt.added.get(FullReceipt::ITEM).or(rows.get(row));
            found.push((receipt, item.cloned().map(Arc::new)));
        }
    }
    found
}

fn judge_step(
    board: &Scoreboard<'_>,
    case: &NamedCase,
    (flows, outer): (&str, &Bindings),
    receipt: &FullReceipt,
    item: Option<Arc<Value>>,
) -> Verdict {
    let mut bindings = outer.clone();
    let lacks_rows = case.def.rows_from_reply().is_some() && item.is_none();
    bindings.item = item.or(bindings.item);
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
    let Some(mut series) = plan.map(|plan| Series::new(plan, board.protocol.evidence_rules)) else {
        return board.judge_trials(subject, None);
    };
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
