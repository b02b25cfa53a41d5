//! One HTML file that loads nothing. The template escapes all text, and its policy lets only our own script run.

use askama::Template;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use campaign_evidence::{ClauseDetail, FullReceipt, Receipt, Result, Status, StoredRun, Summary, layout};
use campaign_json::shorten;
use campaign_redact::Pass;
use campaign_verify::{Audit, Conclusion};

use super::grid::Grid;
use super::images::Images;
use super::viewer::Viewer;
use crate::charts::{Chart, arm_charts, latency_charts};
use crate::describe::{describe_server, describe_step_notes, describe_step_verdict, duration};
use crate::tables::{Table, tables};
use chrono::DateTime;
use sha2::{Digest, Sha256};

const SCRIPT: &str = include_str!("../../templates/report.js");
const STYLE: &str = include_str!("../../templates/report.css");
/// Rows past this many are in the page but hidden, which costs the browser no layout. The script has the same number.
const PAGE: usize = 200;
/// Of one flow. The rest are in the flow's own receipt.
const MAX_STEPS: usize = 100;
const RECEIPT_BYTES: usize = 24 << 20;

struct Row {
    receipt_path: String,
    case: String,
    subject: String,
    outcome: &'static str,
    latency: String,
    json: String,
    /// Seconds since the epoch, and then percentages of the timeline.
    start: f64,
    length: f64,
}

impl Row {
    /// `clock` is when the receipt before it ended. The book's scripts keep no start times, and make one call at a time.
    fn of(receipt: &Receipt, receipt_path: String, case: String, json: String, clock: f64) -> Row {
        let started_at = DateTime::parse_from_rfc3339(&receipt.started_at);
        Row {
            receipt_path,
            case,
            subject: receipt.subject(),
            outcome: receipt.outcome.name(),
            latency: duration(receipt.latency_seconds),
            json,
            start: started_at.map_or(clock, |time| time.timestamp_micros() as f64 / 1e6),
            length: receipt.latency_seconds,
        }
    }
}

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    title: String,
    server: String,
    summary: &'a Summary,
    audit: &'a Audit,
    gates: Vec<(&'a str, Status, &'a [ClauseDetail])>,
    tables: Vec<Table>,
    /// Those of the arms, and those of latency.
    charts: [Vec<Chart>; 2],
    rows: Vec<Row>,
    duration: String,
    images: Images,
    grid: Grid,
    viewer: Viewer,
    script_hash: String,
}

/// The case of the receipt at `path`, with its round and its trial if it has them.
fn describe_case(path: &str, receipt: &serde_json::Value) -> String {
    let round = path
        .strip_prefix(layout::ARMS)
        .and_then(|rest| rest.rsplitn(3, '/').nth(2))
        .map(|round| format!("{} ", &round[1..]));
    let trial = receipt[FullReceipt::TRIAL].as_u64().map(|trial| format!(", trial {trial}"));
    format!(
        "{}{}{}",
        round.unwrap_or_default(),
        receipt["case"].as_str().unwrap_or_default(),
        trial.unwrap_or_default()
    )
}

/// `pass` redacts receipts before they are cut short or escaped, since a run from elsewhere may hold credentials.
pub fn html(run: &StoredRun, summary: &Summary, audit: &Audit, pass: Pass<'_>) -> Result<String> {
    let mut files = run.receipt_files()?;
    for folder in summary.round_figures().into_iter().flat_map(|figures| figures.order) {
        let of_round = run.round(&folder).and_then(|round| round.receipt_files()).unwrap_or_default();
        files.extend(of_round.into_iter().map(|(seq, path)| (seq, format!("{folder}/{path}"))));
    }
    let share = (RECEIPT_BYTES / files.len().max(1)).clamp(200, 64 << 10);
    let mut rows = Vec::new();
    let mut images = Images::default();
    let mut clock = 0.0;
    for (seq, path) in files {
        // The verification section names a receipt that cannot be read.
        let Ok(json) = run.json(&path).map(|json| pass.record(json).into_inner()) else { continue };
        let text = shorten(&campaign_json::indented(&json), share).into_owned();
        let case = describe_case(&path, &json);
        let Ok(receipt) = FullReceipt::from_json(json, seq) else { continue };
        // The viewer has the images of agents.
        if receipt.agents().is_empty() {
            receipt.calls().into_iter().for_each(|call| images.add_from_receipt(call, &path));
        }
        let steps = receipt.all_steps();
        let row = Row::of(&receipt, path.clone(), case.clone(), text, clock);
        clock = row.start + row.length;
        rows.push(row);
        for (name, step) in steps.iter().take(MAX_STEPS) {
            let json = serde_json::to_value(step).unwrap_or_default();
            let text = shorten(&campaign_json::indented(&json), (share / steps.len()).max(200)).into_owned();
            let label = format!("{case} › {name}: {}{}", describe_step_verdict(step), describe_step_notes(step));
            rows.push(Row::of(step, format!("{path}.{name}"), label, text, clock));
        }
    }
    let first = rows.iter().map(|row| row.start).fold(f64::INFINITY, f64::min);
    let span = rows.iter().map(|row| row.start + row.length - first).fold(1e-6, f64::max);
    rows.iter_mut()
        .for_each(|row| (row.start, row.length) = ((row.start - first) / span * 100.0, row.length / span * 100.0));
    images.add_from_folder(run)?;

    let protocol = run.json(layout::PROTOCOL).unwrap_or_default();
    let mut servers: indexmap::IndexSet<String> =
        run.rounds().flatten().map(|round| describe_server(&round.catalog().unwrap_or_default())).collect();
    servers.insert(describe_server(&run.catalog().unwrap_or_default()));
    servers.extend(run.named_catalogs().unwrap_or_default().iter().map(|(_, catalog)| describe_server(catalog)));
    servers.shift_remove("");
    let of_trials =
        summary.trial_figures().values().filter_map(|figures| Some(figures.timing?.seconds)).fold(0.0, f64::max);

    let viewer = Viewer::of(run, pass);
    let page = Page {
        title: pass.text(protocol["title"].as_str().unwrap_or(&summary.experiment)).into_owned(),
        server: pass.text(&Vec::from_iter(servers).join(" · ")).into_owned(),
        tables: tables(summary),
        charts: [arm_charts(summary), latency_charts(run, summary)],
        summary,
        audit,
        gates: crate::describe::gates_by_status(summary),
        rows,
        duration: duration(span.max(of_trials)),
        images,
        grid: Grid::of(summary, &viewer),
        viewer,
        script_hash: STANDARD.encode(Sha256::digest(SCRIPT)),
    };
    page.render().map(|html| crate::inert::markup(&html)).map_err(|error| run.invalid("", error))
}
