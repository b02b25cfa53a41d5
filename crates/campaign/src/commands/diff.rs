use std::path::Path;

use anyhow::Result;
use campaign_evidence::{StoredRun, Summary};
use campaign_report::Difference;
use serde_json::json;

use crate::console::{Console, Stream, Style};
use crate::exit::Exit;
use crate::verdict;

const MAX_SHOWN: usize = 100;

pub fn diff(a: &Path, b: &Path, json: bool, console: &Console) -> Result<Exit> {
    let runs = [StoredRun::open(a)?, StoredRun::open(b)?];
    let diff = campaign_report::diff(&runs[0], &runs[1], console.pass())?;
    let summaries = [runs[0].summary()?, runs[1].summary()?].map(|summary| console.pass().record(summary).into_inner());
    let has_figures = summaries.iter().any(|summary| !campaign_report::tables(summary).is_empty());
    if json {
        let mut all = json!(diff);
        for key in [Summary::TRIALS, Summary::MEASURES, "arms"].into_iter().filter(|_| has_figures) {
            all[key] = json!(summaries.each_ref().map(|summary| summary.extra.get(key)));
        }
        console.json(&all);
        return Ok(Exit::unless(!diff.reproduced));
    }
    let section = |title: &str, differences: &[Difference]| {
        if !differences.is_empty() {
            console.out(&[Style::Bold.of(format!("{title} ({})", differences.len()))]);
        }
        for Difference { name, a, b } in differences.iter().take(MAX_SHOWN) {
            console.out(&[Style::Plain.of(format!("  {name}: {a}")), Style::Dim.of(" -> "), Style::Plain.of(b)]);
        }
        if differences.len() > MAX_SHOWN {
            console.out(&[Style::Dim.of("  … and more, which --json lists")]);
        }
    };
    for (run, summary) in runs.iter().zip(&summaries).filter(|_| has_figures) {
        console.out(&[Style::Bold.of(run.path().display())]);
        verdict::print_figures(console, Stream::Out, summary);
    }
    section("payload fields", &diff.payloads);
    section("latency", &diff.latency);
    if !diff.catalog.is_empty() {
        console.out(&[Style::Bold.of(format!("catalog ({})", diff.catalog.len()))]);
        super::snapshot::print_changes(&diff.catalog, console);
    }
    section("outcomes", &diff.outcomes);
    section("gates", &diff.gates);
    let ([first, second], [before, after]) = (diff.status, diff.total_latency_seconds.map(campaign_report::duration));
    let answer = if diff.reproduced { Style::Good.of("reproduced") } else { Style::Bad.of("not reproduced") };
    console.out(&[answer, Style::Plain.of(format!(": status {first} -> {second}, time in calls {before} -> {after}"))]);
    Ok(Exit::unless(!diff.reproduced))
}
