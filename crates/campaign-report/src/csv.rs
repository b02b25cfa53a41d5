//! One row for each round, or else for each trial, or else for each receipt.

use campaign_evidence::figures::RoundFigures;
use campaign_evidence::{FullReceipt, Result, StoredRun, Summary, TrialReader, layout};
use campaign_json::{plain, shorten};
use campaign_redact::Pass;
use csv::{QuoteStyle, Writer, WriterBuilder};
use serde_json::{Value, json};

use crate::quantity::quantities;
use crate::tasks::for_each_task;

/// Far below what a spreadsheet's cell holds. The run has the whole payload.
const MAX_PAYLOAD_CHARS: usize = 1000;
const CALL_COLUMNS: [&str; 9] =
    ["case", "trial", "met", "outcome", "started_at", "latency_seconds", "server_generation", "error", "payload"];

/// A spreadsheet takes a cell for a formula, a number or a date by its look. After an apostrophe it is text.
fn text(text: &str) -> String {
    let text = plain(text).replace("##[", "##\\[");
    let starts_as_a_word =
        text.trim_start().chars().next().is_none_or(|first| first.is_alphabetic() || "[{\"_".contains(first));
    if starts_as_a_word { text } else { format!("'{text}") }
}

fn cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::Bool(_) | Value::Number(_) => value.to_string(),
        Value::String(string) => text(string),
        Value::Array(_) | Value::Object(_) => text(&shorten(&value.to_string(), MAX_PAYLOAD_CHARS)),
    }
}

/// `pass` redacts receipts before they are cut short, since a run from elsewhere may hold credentials.
pub fn csv(run: &StoredRun, summary: &Summary, pass: Pass<'_>) -> Result<String> {
    let mut table = new_table();
    match summary.round_figures() {
        Some(figures) => write_rounds(&mut table, &figures).map_err(|error| run.invalid("", error))?,
        None => write_calls(&mut table, run, summary, pass)?,
    }
    into_text(table, run)
}

/// Every trial of every arm, round and row. A case without `repeat` is one trial.
pub fn csv_by_trial(run: &StoredRun, pass: Pass<'_>) -> Result<String> {
    let protocol = campaign_protocol::load::stored(run).map_err(|why| run.invalid(layout::PROTOCOL, why))?;
    let mut table = new_table();
    let own = ["arm", "round", "row", "measured", "wait_seconds", "turns", "input_tokens", "output_tokens", "cost"];
    let mut written = table.write_record(own[..3].iter().chain(&CALL_COLUMNS).chain(&own[3..]));
    for_each_task(run, &protocol, |task| {
        let receipt = pass.record(task.receipt.clone());
        let def = protocol.case_behind(&receipt.case).map(|case| &protocol.case(case).def);
        let case = def.and_then(|def| def.for_each.as_ref()).map_or(&receipt.case, |rows| &rows.name);
        let row = receipt.case.strip_prefix(case.as_str()).and_then(|rest| rest.strip_prefix('_'));
        let place = [json!(task.round.map(|id| &id.arm)), json!(task.round.map(|id| id.round)), json!(row)];
        let is_measured = task.verdict.tally.unmeasured == 0 && receipt.outcome.was_sent();
        let mut call = row_of(&receipt);
        call[..3].clone_from_slice(
            &[json!(case), json!(receipt.trial().unwrap_or(1)), json!(is_measured.then(|| task.verdict.is_met()))]
                .each_ref()
                .map(cell),
        );
        let agents = receipt.agents();
        let total = |field: &str, member: &str| {
            agents
                .iter()
                .map(|agent| agent.added.get(field)?.pointer(member)?.as_f64())
                .sum::<Option<f64>>()
                .filter(|_| !agents.is_empty())
        };
        let effort = [
            (FullReceipt::TURNS, ""),
            (FullReceipt::USAGE, "/input"),
            (FullReceipt::USAGE, "/output"),
            (FullReceipt::COST, ""),
        ]
        .map(|(field, member)| total(field, member).map(|sum| sum.to_string()).unwrap_or_default());
        let record = place
            .iter()
            .map(cell)
            .chain(call)
            .chain([is_measured.to_string(), cell(&json!(receipt.wait_seconds()))])
            .chain(effort);
        if written.is_ok() {
            written = table.write_record(record);
        }
    })?;
    written.map_err(|error| run.invalid("", error))?;
    into_text(table, run)
}

/// Every text is quoted, so that no other separator, such as a semicolon, can split one.
fn new_table() -> Writer<Vec<u8>> {
    WriterBuilder::new().quote_style(QuoteStyle::NonNumeric).from_writer(Vec::new())
}

fn into_text(table: Writer<Vec<u8>>, run: &StoredRun) -> Result<String> {
    let bytes = table.into_inner().map_err(|error| run.invalid("", error))?;
    String::from_utf8(bytes).map_err(|error| run.invalid("", error))
}

fn write_rounds(table: &mut Writer<Vec<u8>>, figures: &RoundFigures) -> csv::Result<()> {
    let quantities = quantities(figures);
    let params = figures.arms.values().filter_map(|arm| arm.params.as_object()).flat_map(|params| params.keys());
    let params: indexmap::IndexSet<&String> = params.collect();
    let mut heading = ["arm", "round", "position", "status"].map(str::to_owned).to_vec();
    heading.extend(params.iter().map(|name| format!("params.{name}")));
    for quantity in &quantities {
        let is_taken = heading.contains(&quantity.name);
        heading.push(if is_taken { format!("measures.{}", quantity.name) } else { quantity.name.clone() });
    }
    table.write_record(heading.iter().map(|title| text(title)))?;
    let positions: std::collections::HashMap<&str, usize> = figures.order.iter().map(String::as_str).zip(1..).collect();
    for (column, (name, arm)) in figures.arms.iter().enumerate() {
        for (index, (round, status)) in arm.rounds.iter().zip(&arm.status).enumerate() {
            let folder = campaign_evidence::rounds::RoundId { arm: name.clone(), round: *round }.folder();
            let own = [json!(name), json!(round), json!(positions.get(folder.as_str())), json!(status)];
            let params = params.iter().map(|param| &arm.params[*param]);
            let values = quantities.iter().map(|quantity| &quantity.values[column][index]);
            table.write_record(own.iter().chain(params).chain(values).map(cell))?;
        }
    }
    Ok(())
}

fn write_calls(table: &mut Writer<Vec<u8>>, run: &StoredRun, summary: &Summary, pass: Pass<'_>) -> Result<()> {
    table.write_record(CALL_COLUMNS).map_err(|error| run.invalid("", error))?;
    let mut write = |receipt: Result<FullReceipt>| {
        table.write_record(row_of(&pass.record(receipt?))).map_err(|error| run.invalid("", error))
    };
    let repeated = summary.trial_figures();
    if repeated.is_empty() {
        return run.receipt_files()?.iter().try_for_each(|(seq, path)| write(run.full_receipt(*seq, path)));
    }
    repeated.keys().try_for_each(|case| TrialReader::open(run, case)?.receipts().try_for_each(&mut write))
}

fn row_of(receipt: &FullReceipt) -> [String; 9] {
    let was_sent = receipt.outcome.was_sent();
    let is_time = chrono::DateTime::parse_from_rfc3339(&receipt.started_at).is_ok();
    // As JSON, a payload that is a text keeps its quotation marks, and so stays one.
    let payload = match &receipt.payload {
        Value::String(_) => text(&shorten(&receipt.payload.to_string(), MAX_PAYLOAD_CHARS)),
        other => cell(other),
    };
    [
        text(&receipt.case),
        cell(&receipt.trial().into()),
        receipt.added.get(FullReceipt::MET).map(cell).unwrap_or_default(),
        receipt.outcome.to_string(),
        if is_time { receipt.started_at.clone() } else { text(&receipt.started_at) },
        if was_sent { receipt.latency_seconds.to_string() } else { String::new() },
        receipt.server_generation.to_string(),
        text(&receipt.trouble().unwrap_or_default()),
        payload,
    ]
}
