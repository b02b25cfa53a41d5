//! `diff`: whether one run reproduces another, and if not, why.

use std::path::PathBuf;

use anyhow::{Context, Result};
use campaign_evidence::{StoredRun, Summary};
use campaign_protocol::IgnoredPaths;
use campaign_report::{Comparison, Difference};
use campaign_verify::FullAudit;
use serde_json::json;

use super::verify::{audit_path, exit_of, print_audit};
use crate::console::{Console, Stream, Style};
use crate::exit::Exit;
use crate::verdict;

const MAX_SHOWN: usize = 100;
const SIDES: [&str; 2] = ["A", "B"];

pub fn diff(
    paths: [PathBuf; 2],
    ignore: &[String],
    tolerance: Option<f64>,
    json: bool,
    console: &Console,
) -> Result<Exit> {
    let ignored = IgnoredPaths::parse(ignore).context("--ignore")?;
    let runs = [StoredRun::open(&paths[0])?, StoredRun::open(&paths[1])?];
    let audits = [audit_path(&paths[0], &runs[0]), audit_path(&paths[1], &runs[1])];
    if audits.iter().any(|audit| !audit.conclusion.is_sound()) {
        return Ok(refuse(&audits, json, console));
    }
    let comparison = campaign_report::compare_within(&runs[0], &runs[1], &ignored, tolerance, console.pass())?;
    let summaries = [runs[0].summary()?, runs[1].summary()?].map(|summary| console.pass().record(summary).into_inner());
    let has_figures = summaries.iter().any(|summary| !campaign_report::tables(summary).is_empty());
    if json {
        let mut all = json!(comparison);
        all["evidence"] = json!(audits.each_ref().map(|audit| audit.conclusion));
        for key in [Summary::TRIALS, Summary::MEASURES, "arms"].into_iter().filter(|_| has_figures) {
            all[key] = json!(summaries.each_ref().map(|summary| summary.extra.get(key)));
        }
        console.json(&all);
        return Ok(Exit::unless(!comparison.diff.reproduced));
    }
    print_reasons(&comparison, console);
    for (run, summary) in
        runs.iter().zip(&summaries).filter(|(_, summary)| !campaign_report::tables(summary).is_empty())
    {
        console.out(&[Style::Bold.of(run.path().display())]);
        verdict::print_figures(console, Stream::Out, summary);
    }
    print_section("latency", &comparison.diff.latency, console);
    print_section("payload fields", &comparison.diff.payloads, console);
    print_answer(&comparison, console);
    Ok(Exit::unless(!comparison.diff.reproduced))
}

/// Nothing follows from comparing evidence that does not hold.
fn refuse(audits: &[FullAudit; 2], json: bool, console: &Console) -> Exit {
    let unsound = || SIDES.into_iter().zip(audits).filter(|(_, audit)| !audit.conclusion.is_sound());
    let why_not: Vec<String> =
        unsound().map(|(side, audit)| format!("the evidence of {side} is {}", audit.conclusion)).collect();
    if json {
        let mut comparison = Comparison::default();
        comparison.why_not = why_not;
        comparison.diff.status = audits.each_ref().map(|audit| audit.status.unwrap_or_default());
        let mut all = json!(comparison);
        all["evidence"] = json!(audits.each_ref().map(|audit| audit.conclusion));
        console.json(&all);
    } else {
        unsound().for_each(|(_, audit)| print_audit(audit, console));
        console.out(&[Style::Bad.of("not compared"), Style::Plain.of(format!(": {}", why_not.join("; ")))]);
    }
    audits.iter().map(|audit| exit_of(audit)).fold(Exit::Success, Exit::max)
}

fn print_reasons(comparison: &Comparison, console: &Console) {
    let diff = &comparison.diff;
    print_section("what went in", &comparison.went_in, console);
    print_section("checks", comparison.checks.as_deref().unwrap_or_default(), console);
    print_section_with("gates", &diff.gates, console, |gate| {
        for cause in comparison.causes.iter().filter(|cause| cause.gate == gate) {
            console.paragraph(Stream::Out, &[Style::Dim.of(format!("    in {}  ", cause.run))], &cause.why);
        }
    });
    print_section("outcomes", &diff.outcomes, console);
    print_section("figures", &comparison.figures, console);
    print_section("errors in replies", &comparison.errors, console);
    if !diff.catalog.is_empty() {
        console.out(&[Style::Bold.of(format!("catalog ({})", diff.catalog.len()))]);
        super::snapshot::print_changes(&diff.catalog, console);
    }
}

fn print_section(title: &str, differences: &[Difference], console: &Console) {
    print_section_with(title, differences, console, |_| {});
}

/// `explain` is called after each line, with the name in it.
fn print_section_with(title: &str, differences: &[Difference], console: &Console, explain: impl Fn(&str)) {
    if !differences.is_empty() {
        console.out(&[Style::Bold.of(format!("{title} ({})", differences.len()))]);
    }
    for Difference { name, a, b } in differences.iter().take(MAX_SHOWN) {
        console.out(&[Style::Plain.of(format!("  {name}: {a}")), Style::Dim.of(" -> "), Style::Plain.of(b)]);
        explain(name);
    }
    if differences.len() > MAX_SHOWN {
        console.out(&[Style::Dim.of("  … and more, which --json lists")]);
    }
}

fn print_answer(comparison: &Comparison, console: &Console) {
    if comparison.checks.is_none() {
        let limit =
            "Another tool judged a run, so its verdict was not checked, and gates are matched by their names alone.";
        console.out(&[Style::Dim.of(limit)]);
    }
    let diff = &comparison.diff;
    let [first, second] = diff.status;
    let [before, after] = diff.total_latency_seconds.map(campaign_report::duration);
    let answer = if diff.reproduced { Style::Good.of("reproduced") } else { Style::Bad.of("not reproduced") };
    console.out(&[answer, Style::Plain.of(format!(": status {first} -> {second}, time in calls {before} -> {after}"))]);
    comparison.why_not.iter().for_each(|why| console.out(&[Style::Plain.of(format!("  {why}"))]));
}
