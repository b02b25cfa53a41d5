//! "Did I reproduce it?"

use campaign_evidence::{Result, Status, StoredRun, Summary};
use campaign_json::preview;
use campaign_redact::Pass;
use campaign_snapshot::{Change, Snapshot};
use indexmap::{IndexMap, IndexSet};
use serde::Serialize;
use serde_json::{Value, json};

const MAX_FIELDS_PER_CASE: usize = 20;
const ABSENT: &str = "absent";

#[derive(Serialize)]
pub struct Difference {
    pub name: String,
    pub a: String,
    pub b: String,
}

#[derive(Default, Serialize)]
pub struct RunDiff {
    /// No gate, outcome or tool differs. Payloads and latency nearly always do.
    pub reproduced: bool,
    pub status: [Status; 2],
    pub gates: Vec<Difference>,
    pub outcomes: Vec<Difference>,
    pub catalog: Vec<Change>,
    pub payloads: Vec<Difference>,
    /// The cases whose latency at least doubled or halved, by 50 ms or more.
    pub latency: Vec<Difference>,
    pub total_latency_seconds: [f64; 2],
}

fn difference(name: &str, a: String, b: String) -> Option<Difference> {
    (a != b).then(|| Difference { name: name.to_owned(), a, b })
}

/// `pass` redacts payloads before they are cut short, since a run from elsewhere may hold credentials.
pub fn diff(a: &StoredRun, b: &StoredRun, pass: Pass<'_>) -> Result<RunDiff> {
    let summaries = [a.summary()?, b.summary()?];
    let mut diff =
        RunDiff { status: [summaries[0].status, summaries[1].status], gates: gates(&summaries), ..RunDiff::default() };
    let repeated: Vec<String> = summaries.iter().flat_map(|summary| summary.trial_figures().into_keys()).collect();
    diff.catalog = campaign_snapshot::diff(&tools(a, pass)?, &tools(b, pass)?);

    let last =
        [last_receipts(a, &mut diff.total_latency_seconds[0])?, last_receipts(b, &mut diff.total_latency_seconds[1])?];
    for case in last.iter().flat_map(IndexMap::keys).collect::<IndexSet<_>>() {
        let read = |run: &StoredRun, side: usize| {
            last[side]
                .get(case)
                .map(|(seq, path)| run.receipt(*seq, path).map(|receipt| pass.record(receipt)))
                .transpose()
        };
        let receipts = [read(a, 0)?, read(b, 1)?];
        let [first, second] = receipts
            .each_ref()
            .map(|receipt| receipt.as_ref().map_or(ABSENT, |receipt| receipt.outcome.name()).to_owned());
        diff.outcomes.extend(difference(case, first, second));
        let [Some(first), Some(second)] = receipts else { continue };
        let mut fields = Vec::new();
        compare(&format!("{case}.payload"), Some(&first.payload), Some(&second.payload), &mut fields);
        diff.payloads.extend(fields);
        let (fast, slow) =
            (first.latency_seconds.min(second.latency_seconds), first.latency_seconds.max(second.latency_seconds));
        if slow >= 2.0 * fast && slow - fast >= 0.05 {
            diff.latency.extend(difference(
                case,
                format!("{:.3} s", first.latency_seconds),
                format!("{:.3} s", second.latency_seconds),
            ));
        }
    }
    // A trial stands for its case by chance, so its payload and latency say nothing. The figures do.
    let is_of_trial = |name: &str| repeated.iter().any(|case| name.split(['.', '[']).next() == Some(case));
    diff.payloads.retain(|field| !is_of_trial(&field.name));
    diff.latency.retain(|case| !is_of_trial(&case.name));
    diff.outcomes.retain(|case| !is_of_trial(&case.name) || case.a == ABSENT || case.b == ABSENT);
    for (side, summary) in summaries.iter().enumerate() {
        let of_rounds = summary.round_figures().into_iter().flat_map(|figures| figures.arms.into_values());
        let of_rounds = of_rounds.flat_map(|arm| arm.trials.into_values()).flatten().flatten();
        let timings = summary.trial_figures().into_values().chain(of_rounds).filter_map(|figures| figures.timing);
        diff.total_latency_seconds[side] += timings.map(|timing| timing.seconds).sum::<f64>();
    }
    diff.reproduced = diff.gates.is_empty() && diff.outcomes.is_empty() && diff.catalog.is_empty();
    Ok(diff)
}

fn gates(summaries: &[Summary; 2]) -> Vec<Difference> {
    // The Python runner does not say whether an unmet gate is blocked.
    let detailed = summaries.iter().all(|summary| !summary.gate_details.is_empty());
    let state = |summary: &Summary, gate: &str| match summary.gates.get(gate) {
        None => ABSENT.to_owned(),
        Some(_) if detailed => summary.status_of(gate).to_string(),
        Some(met) => if *met { "met" } else { "unmet" }.to_owned(),
    };
    let names: IndexSet<&String> = summaries.iter().flat_map(|summary| summary.gates.keys()).collect();
    names
        .into_iter()
        .filter_map(|gate| difference(gate, state(&summaries[0], gate), state(&summaries[1], gate)))
        .collect()
}

/// The run's tools, without the nulls that the Python runner drops.
fn tools(run: &StoredRun, pass: Pass<'_>) -> Result<Snapshot> {
    // The order of rounds differs from run to run, and their names do not.
    let first_round = run.rounds().flatten().min_by_key(|round| round.path().to_owned());
    let run = first_round.as_ref().unwrap_or(run);
    let further = run.named_catalogs()?.into_iter().skip(1).map(|(server, catalog)| (format!("{server}/"), catalog));
    let mut tools = Vec::new();
    for (lead, catalog) in [(String::new(), run.catalog()?)].into_iter().chain(further) {
        let schemas = pass.record(catalog["schemas"].clone()).into_inner();
        tools.extend(schemas.as_array().into_iter().flatten().map(|tool| (lead.clone(), tool.clone())));
    }
    let mut snapshot = Snapshot::default();
    for (lead, mut tool) in tools {
        tool.as_object_mut().into_iter().for_each(|members| members.retain(|_, value| !value.is_null()));
        let name = lead + tool["name"].as_str().unwrap_or_default();
        // A sloppy server can list a name twice.
        snapshot.tools.entry(name).and_modify(|first| *first = json!({"definitions": [first, tool]})).or_insert(tool);
    }
    Ok(snapshot)
}

/// Where each case's last receipt is.
fn last_receipts(run: &StoredRun, total_latency: &mut f64) -> Result<IndexMap<String, (u64, String)>> {
    let mut last = IndexMap::new();
    for (seq, path) in run.receipt_files()? {
        let receipt = run.receipt(seq, &path)?;
        *total_latency += receipt.latency_seconds;
        last.insert(receipt.case, (seq, path));
    }
    Ok(last)
}

fn compare(path: &str, a: Option<&Value>, b: Option<&Value>, found: &mut Vec<Difference>) {
    match (a, b) {
        _ if a == b || found.len() >= MAX_FIELDS_PER_CASE => {}
        (Some(Value::Object(a)), Some(Value::Object(b))) => {
            for key in a.keys().chain(b.keys()).collect::<IndexSet<_>>() {
                compare(&format!("{path}.{key}"), a.get(key), b.get(key), found);
            }
        }
        (Some(Value::Array(a)), Some(Value::Array(b))) => {
            (0..a.len().max(b.len()))
                .for_each(|index| compare(&format!("{path}[{index}]"), a.get(index), b.get(index), found));
        }
        _ => found.push(Difference {
            name: path.to_owned(),
            a: a.map_or(ABSENT.into(), preview),
            b: b.map_or(ABSENT.into(), preview),
        }),
    }
}
