//! Words that every kind of report shares.

use campaign_evidence::{ClauseDetail, FullReceipt, Status, Summary};

pub fn duration(seconds: f64) -> String {
    if seconds < 1.0 { format!("{:.1} ms", seconds * 1000.0) } else { format!("{seconds:.2} s") }
}

/// `met` or `unmet`, or `-` for a step that was skipped.
#[doc(hidden)]
pub fn describe_step_verdict(step: &FullReceipt) -> &'static str {
    match step.added.get(FullReceipt::MET).and_then(|met| met.as_bool()) {
        Some(true) => "met",
        Some(false) => "unmet",
        None => "-",
    }
}

/// What there is to say of a step besides its name and its outcome, such as `, attempt 3, finally`.
#[doc(hidden)]
pub fn describe_step_notes(step: &FullReceipt) -> String {
    let notes = [
        (step.attempt > 1).then(|| format!(", attempt {}", step.attempt)),
        (!step.parts.trials.is_empty()).then(|| format!(", of {} trials", step.parts.trials.len())),
        step.is_cleanup().then(|| ", finally".to_owned()),
    ];
    notes.into_iter().flatten().collect()
}

/// The name, version and MCP revision in a `catalog.json`, as far as it has them.
pub fn describe_server(catalog: &serde_json::Value) -> String {
    let part = |key: &str, lead: &str| {
        catalog[key].as_str().filter(|text| !text.is_empty()).map(|text| format!("{lead}{text}"))
    };
    [part("server_name", ""), part("server_version", " "), part("protocol_version", ", MCP ")]
        .into_iter()
        .flatten()
        .collect()
}

/// The gates, worst first.
pub fn gates_by_status(summary: &Summary) -> Vec<(&str, Status, &[ClauseDetail])> {
    let mut gates: Vec<_> =
        summary.gates.keys().map(|name| (name.as_str(), summary.status_of(name), summary.clauses_of(name))).collect();
    gates.sort_by_key(|(_, status, _)| std::cmp::Reverse(*status));
    gates
}

/// One text for each unmet clause. It can have several lines.
pub fn reasons(clauses: &[ClauseDetail]) -> Vec<String> {
    let describe = |clause: &ClauseDetail| {
        let receipts =
            if clause.receipts.is_empty() { String::new() } else { format!(" [{}]", clause.receipts.join(", ")) };
        let why = clause.why.as_deref().unwrap_or_default();
        let (first, rest) = why.split_at(why.find('\n').unwrap_or(why.len()));
        format!("{}: {first}{receipts}{rest}", clause.check)
    };
    clauses.iter().filter(|clause| !clause.met).map(describe).collect()
}
