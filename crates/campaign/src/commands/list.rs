//! `list`: the runs below a folder, oldest first.

use std::path::Path;

use anyhow::Result;
use campaign_evidence::{Status, StoredRun, layout};
use campaign_json::shorten;
use serde_json::json;

use crate::console::{Console, Style};
use crate::exit::Exit;

pub fn list(folder: &Path, json: bool, console: &Console) -> Result<Exit> {
    let mut runs = Vec::new();
    for target in campaign_verify::discover(folder)? {
        let Ok(run) = StoredRun::folder(&target.path) else { continue };
        let summary = run.summary().ok().filter(|_| run.has(layout::MANIFEST));
        let time = summary
            .as_ref()
            .map(|summary| summary.generated_at.clone())
            .or_else(|| Some(run.record().ok()?.started_at));
        let status = summary
            .as_ref()
            .map_or(Style::Dim.of(if run.has(layout::MANIFEST) { "unknown" } else { "unsealed" }), |summary| {
                Style::from(summary.status).of(summary.status)
            });
        let is_partial = summary.as_ref().is_some_and(|summary| summary.partial);
        runs.push((
            time.unwrap_or_default(),
            target.path,
            status,
            is_partial,
            summary.map(|summary| {
                (format!("{} of {}", summary.count(Status::Passed), summary.gates.len()), summary.blockers)
            }),
        ));
    }
    runs.sort_by(|a, b| (&a.0, &a.1).cmp(&(&b.0, &b.1)));
    let mut rows = vec![["time", "status", "gates", "run", "unmet"].map(|title| Style::Dim.of(title)).to_vec()];
    for (time, path, status, is_partial, gates) in runs {
        let (met, blockers) = gates.unwrap_or_default();
        if json {
            console
                .json(&json!({"run": path.to_string_lossy(), "time": time, "status": status.1, "partial": is_partial, "blockers": blockers}));
        }
        let unmet = shorten(&console.redact(&blockers[..blockers.len().min(5)].join(", ")), 70).into_owned();
        rows.push(vec![
            Style::Plain.of(time.chars().take(19).collect::<String>().replace('T', " ")),
            status,
            Style::Plain.of(if is_partial { format!("{met}, partial") } else { met }),
            Style::Plain.of(path.display()),
            Style::Dim.of(unmet),
        ]);
    }
    if !json {
        console.table(&rows);
    }
    Ok(Exit::Success)
}
