use std::path::Path;

use anyhow::Result;
use campaign_evidence::StoredRun;
use campaign_report::Difference;

use crate::console::{Console, Style};
use crate::exit::Exit;

const MAX_SHOWN: usize = 100;

pub fn diff(a: &Path, b: &Path, json: bool, console: &Console) -> Result<Exit> {
    let diff = campaign_report::diff(&StoredRun::open(a)?, &StoredRun::open(b)?, console.pass())?;
    if json {
        console.json(&diff);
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
