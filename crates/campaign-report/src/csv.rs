//! One row for each round, or else for each trial, or else for each receipt.

use campaign_evidence::figures::RoundFigures;
use campaign_evidence::{FullReceipt, Result, StoredRun, Summary, TrialReader};
use campaign_json::{plain, shorten};
use campaign_redact::Pass;
use csv::{QuoteStyle, Writer, WriterBuilder};
use serde_json::{Value, json};

use crate::quantity::quantities;

/// Far below what a spreadsheet's cell holds. The run has the whole payload.
const MAX_PAYLOAD_CHARS: usize = 1000;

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
    // Every text is quoted, so that no other separator, such as a semicolon, can split one.
    let mut table = WriterBuilder::new().quote_style(QuoteStyle::NonNumeric).from_writer(Vec::new());
    match summary.round_figures() {
        Some(figures) => write_rounds(&mut table, &figures).map_err(|error| run.invalid("", error))?,
        None => write_calls(&mut table, run, summary, pass)?,
    }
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
    let heading =
        ["case", "trial", "met", "outcome", "started_at", "latency_seconds", "server_generation", "error", "payload"];
    table.write_record(heading).map_err(|error| run.invalid("", error))?;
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
