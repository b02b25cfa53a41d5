//! The receipts of a run, or those of one of its cases.

use std::path::Path;

use anyhow::{Context, Result, bail};
use campaign_evidence::{FullReceipt, Receipt, StoredRun, Summary, TrialReader, layout};
use campaign_json::{did_you_mean, shorten};
use campaign_report::{describe_server, describe_step_notes, describe_step_verdict, duration};
use serde_json::{Value, json};

use super::agents::{print_conversation, refuse_rounds};
use crate::console::{Console, Span, Stream, Style};
use crate::exit::Exit;
use crate::progress::outcome_style;
use crate::verdict;

const MAX_ROWS: usize = 200;

pub fn show(path: &Path, case: Option<&str>, console: &Console) -> Result<Exit> {
    let run = StoredRun::open(path)?;
    let read = |(seq, path): (u64, String)| Ok(console.pass().record(run.full_receipt(seq, &path)?).into_inner());
    let receipts = run.receipt_files()?.into_iter().map(read);
    if let Some(case) = case {
        refuse_rounds(&run, case)?;
        let Some((name, rest)) = case.split_once('#') else { return show_case(&run, case, receipts, console) };
        let (number, steps) = rest.split_at(rest.find('.').unwrap_or(rest.len()));
        let mut trials =
            TrialReader::open(&run, name).with_context(|| format!("the run has no trials of a case `{name}`"))?;
        let number = number.parse().ok().filter(|number| (1..=trials.lines()).contains(number));
        let number = number.with_context(|| format!("the case {name} has the trials 1 to {}", trials.lines()))?;
        let trial = FullReceipt::from_json(trials.json(number)?, 0).map_err(anyhow::Error::msg)?;
        return show_case(
            &run,
            &format!("{name}{steps}"),
            [Ok(console.pass().record(trial).into_inner())].into_iter(),
            console,
        );
    }
    console
        .out(&[Style::Bold.of(run.path().display()), Style::Dim.of(format!("  {}", describe_server(&run.catalog()?)))]);
    let mut rows = Vec::new();
    let mut hidden = 0;
    for receipt in receipts {
        let receipt = receipt?;
        let limit = if receipt.outcome.is_error() { 2 * MAX_ROWS } else { MAX_ROWS };
        if rows.len() < limit {
            rows.push(receipt_row(&receipt));
            rows.extend(receipt.all_steps().iter().take(MAX_ROWS).map(|(path, step)| step_row(path, step)));
        } else {
            hidden += 1;
        }
    }
    rows.extend(run.rounds().take(MAX_ROWS).map(|round| round_row(&run, &round?)).collect::<Result<Vec<_>>>()?);
    console.table(&rows);
    if hidden > 0 {
        console.out(&[Style::Dim.of(format!("… and {hidden} more receipts; name a case to see it"))]);
    }
    match run.summary() {
        Ok(summary) => {
            let summary = console.pass().record(summary);
            summary
                .warnings
                .iter()
                .for_each(|warning| console.paragraph(Stream::Out, &[Style::Warn.of("warning: ")], warning));
            verdict::print(console, Stream::Out, &summary, run.path());
        }
        Err(error) if !run.has(layout::SUMMARY) => console.out(&[Style::Warn.of("unsealed "), Style::Plain.of(error)]),
        Err(error) => return Err(error.into()),
    }
    Ok(Exit::Success)
}

fn round_row(whole: &StoredRun, round: &StoredRun) -> Result<Vec<Span>> {
    let summary = round.summary()?;
    Ok(vec![
        Style::from(summary.status).of(summary.status),
        Style::Plain.of(round.path().strip_prefix(whole.path())?.display()),
        Style::Dim.of(describe_server(&round.catalog()?)),
        Style::Plain.of(summary.tally()),
    ])
}

fn receipt_row(receipt: &Receipt) -> Vec<Span> {
    vec![
        Style::Dim.of(format!("{:>3}", receipt.seq)),
        outcome_style(receipt.outcome).of(receipt.outcome),
        Style::Plain.of(&receipt.case),
        Style::Dim.of(receipt.subject()),
        Style::Dim.of(duration(receipt.latency_seconds)),
        Style::Plain.of(shorten(&receipt.trouble().unwrap_or_default(), 100)),
    ]
}

fn step_row(path: &str, step: &FullReceipt) -> Vec<Span> {
    let mut row = receipt_row(step);
    row[0] = Style::Dim.of("");
    row[2] = Style::Plain.of(format!("  {path}: {}{}", describe_step_verdict(step), describe_step_notes(step)));
    row
}

fn print_values(receipt: &Receipt, console: &Console) {
    let approval = json!(receipt.approval);
    let asked = Some(Value::from(receipt.interactions.clone())).filter(|_| !receipt.interactions.is_empty());
    let parts = [
        ("arguments", &receipt.arguments),
        ("approval", &approval),
        ("asked", &asked.unwrap_or_default()),
        ("payload", &receipt.payload),
        ("error", &receipt.error),
    ];
    for (name, value) in parts.into_iter().filter(|(_, value)| !value.is_null()) {
        console.out(&[Style::Dim.of(format!("  {name}"))]);
        shorten(&campaign_json::indented(value), 20_000)
            .lines()
            .for_each(|line| console.out(&[Style::Plain.of(format!("    {line}"))]));
    }
}

/// `case` may also be the path of a step, such as `lifecycle_a.read`.
fn show_case(
    run: &StoredRun,
    case: &str,
    receipts: impl Iterator<Item = campaign_evidence::Result<FullReceipt>>,
    console: &Console,
) -> Result<Exit> {
    let mut others = Vec::new();
    let mut paths = Vec::new();
    for receipt in receipts {
        let receipt = receipt?;
        let mut shown = vec![(String::new(), &receipt)];
        shown.extend(receipt.all_steps());
        let full_name = |path: &str| format!("{}.{path}", receipt.case).trim_end_matches('.').to_owned();
        others.extend(shown.iter().map(|(path, _)| full_name(path)));
        shown.retain(|(path, _)| {
            full_name(path).strip_prefix(case).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        });
        if shown.is_empty() {
            continue;
        }
        for (path, part) in &shown {
            console.table(&[if path.is_empty() { receipt_row(part) } else { step_row(path, part) }]);
            if part.is_agent() {
                print_conversation(part, console);
            } else if part.is_call() {
                print_values(part, console);
            }
        }
        paths.push(receipt.path());
    }
    if paths.is_empty() {
        bail!("the run has no case `{case}`; {}", did_you_mean(case, others.iter().map(String::as_str)));
    }
    let summary = run.summary().unwrap_or_default();
    if let Some(figures) = summary.extra.get(Summary::TRIALS).and_then(|all| all.get(case)) {
        let extra = [(Summary::TRIALS.to_owned(), json!({case: figures}))].into_iter().collect();
        verdict::print_figures(console, Stream::Out, &Summary { extra, ..Summary::default() });
    }
    for (gate, detail) in summary.gate_details {
        for clause in detail.clauses.iter().filter(|clause| clause.receipts.iter().any(|path| paths.contains(path))) {
            console.paragraph(
                Stream::Out,
                &[Style::from(detail.status).of(format!("{} {gate}: ", detail.status))],
                clause.why.as_deref().unwrap_or_default(),
            );
        }
    }
    Ok(Exit::Success)
}
