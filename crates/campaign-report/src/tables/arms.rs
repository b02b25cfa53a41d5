//! The table of a run with rounds.

use std::collections::BTreeSet;

use campaign_evidence::Status;
use campaign_evidence::figures::{RoundFigures, TrialFigures};
use campaign_expr::sample;
use serde_json::Value;

use super::table::{Table, show_value};
use crate::contrasts::{Contrast, Level, Line, Test, lines};
use crate::quantity::{Source, Unit, as_number, number};

/// With more arms than this, their differences have a table of their own.
const MAX_ARMS_IN_ONE_TABLE: usize = 4;

pub fn of_arms(figures: &RoundFigures) -> Vec<Table> {
    let arms = Vec::from_iter(figures.arms.keys().map(String::as_str));
    let Some((first, others)) = arms.split_first() else { return Vec::new() };
    let (lines, is_narrow) = (lines(figures), arms.len() <= MAX_ARMS_IN_ONE_TABLE);
    let titles = Vec::from_iter(others.iter().map(|arm| format!("{arm} - {first}")));
    let beside = if is_narrow { titles.len() } else { 0 };

    let passed = figures.arms.values().map(|arm| arm.status.iter().filter(|status| **status == Status::Passed).count());
    let passed = passed.map(|count| format!("{count} of {}", figures.rounds)).chain(vec![String::new(); beside]);
    let row_of = |line: &Line| {
        let levels = line.levels.iter().map(|level| describe_level(level, line.unit));
        let contrasts = line.contrasts[..beside].iter().map(|contrast| describe_contrast(*contrast, line.unit));
        [line.name.clone()].into_iter().chain(levels).chain(contrasts).collect()
    };
    let rows =
        [["rounds passed".to_owned()].into_iter().chain(passed).collect()].into_iter().chain(lines.iter().map(row_of));
    let mut table = Table::new(&[&["arm"], &arms[..]].concat(), rows.chain(rows_apart(figures, beside)));
    table.heading.extend_from_slice(&titles[..beside]);
    table.notes = [notes_on_rounds(figures), notes_on_latency(&lines)].concat();

    let differences = lines.iter().filter(|_| !is_narrow).flat_map(|line| {
        let tested = titles.iter().zip(&line.contrasts).filter(|(_, contrast)| contrast.is_some());
        tested.map(|(title, contrast)| vec![line.name.clone(), title.clone(), describe_contrast(*contrast, line.unit)])
    });
    let mut apart = Table::new(&["difference in", "arms", "difference"], differences);
    (if is_narrow { &mut table } else { &mut apart }).notes.extend(notes_on_tests(&lines, others.len()));
    vec![table, apart]
}

/// What is in no pass rate, and the rates that were asked for and reached.
fn rows_apart(figures: &RoundFigures, beside: usize) -> Vec<Vec<String>> {
    type Describe = fn(&[&TrialFigures]) -> Option<String>;
    let kinds: [(&str, Describe); 2] = [
        ("taken by crashes", |rounds| {
            Some(rounds.iter().map(|round| round.taken_by_crashes).sum::<u64>())
                .filter(|count| *count > 0)
                .map(|count| count.to_string())
        }),
        ("rate reached/s", |rounds| {
            let reached = Vec::from_iter(rounds.iter().filter_map(|round| round.rate?.reached));
            Some(format!("{} of {}", number(sample::mean(&reached)?), number(rounds.first()?.rate?.asked)))
        }),
    ];
    let mut rows = Vec::new();
    for case in figures.arms.values().take(1).flat_map(|arm| arm.trials.keys()) {
        for (name, describe) in kinds {
            let rounds =
                figures.arms.values().map(|arm| Vec::from_iter(arm.trials.get(case).into_iter().flatten().flatten()));
            let cells = Vec::from_iter(rounds.map(|rounds| describe(&rounds)));
            if cells.iter().any(Option::is_some) {
                let cells = cells.into_iter().map(|cell| cell.unwrap_or_else(|| "-".to_owned()));
                rows.push(
                    [format!("{case}: {name}")].into_iter().chain(cells).chain(vec![String::new(); beside]).collect(),
                );
            }
        }
    }
    rows
}

fn notes_on_rounds(figures: &RoundFigures) -> Vec<String> {
    let pace = if figures.jobs == 1 { "one at a time".to_owned() } else { format!("up to {} at once", figures.jobs) };
    let mut notes = vec![format!("Means over the rounds, with 95% intervals. The rounds ran {pace}.")];
    if let Some(resumed) = &figures.resumed {
        notes.push(format!("{} rounds are taken over from {}.", resumed.taken_over.len(), resumed.from));
        if let Some(other) = resumed.taken_over.iter().find(|taken| taken.jobs != figures.jobs) {
            notes.push(format!("Those of {} ran under --jobs {}.", other.made_by, other.jobs));
        }
        if !resumed.replaced.is_empty() {
            notes.push(format!("Attempts that were cut short and are replaced: {}.", resumed.replaced.join(", ")));
        }
    }
    notes
}

fn notes_on_latency(lines: &[Line]) -> Vec<String> {
    let has = |is_meant: fn(&Source) -> bool| lines.iter().any(|line| is_meant(&line.source));
    let rates = lines.iter().filter(|line| matches!(line.source, Source::PassRate(_)));
    let rates_differ = rates
        .flat_map(|line| line.contrasts.iter().flatten())
        .any(|contrast| contrast.tested.is_some_and(|(_, p)| p < 0.05));
    let notes = [
        (has(|source| matches!(source, Source::Timing(_))), "p50, p95 and p99 cover every trial that was sent."),
        (
            has(|source| matches!(source, Source::TimingOfMet(_))),
            "Some trials are unmet, so the figures named met_ cover only the met ones.",
        ),
        (
            rates_differ && has(|source| matches!(source, Source::Measure(_))),
            "The pass rates differ, so a measure over all trials compares failures with successes.",
        ),
    ];
    notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note.to_owned()).collect()
}

/// Each test that was used: what a cell calls it, and what it compares.
fn describe_test(test: Test) -> (&'static str, &'static str) {
    match test {
        Test::McNemar => ("McNemar", "McNemar's exact test is paired: it compares the same rows, task by task."),
        Test::PairedT => ("paired t", "Student's paired test compares the pass rates of the same rows, task by task."),
        Test::Sign => {
            ("sign test", "The sign test is paired, and stands in where every row differs by the same amount.")
        }
        Test::Welch => ("Welch", "Welch's test compares the rounds."),
        Test::Fisher => (
            "Fisher",
            "Fisher's exact test compares all trials, where neither rounds nor rows can be. It takes them to be independent.",
        ),
    }
}

fn notes_on_tests(lines: &[Line], differences: usize) -> Vec<String> {
    let tests: BTreeSet<Test> = lines
        .iter()
        .flat_map(|line| line.contrasts.iter().flatten())
        .filter_map(|contrast| Some(contrast.tested?.0))
        .collect();
    let mut notes = Vec::from_iter(tests.iter().map(|test| describe_test(*test).1.to_owned()));
    if differences > 1 && !tests.is_empty() {
        notes.push(format!("Each p is corrected by Holm's method for the {differences} differences from the first arm. The intervals are not."));
    }
    notes
}

fn describe_level(level: &Level, unit: Unit) -> String {
    let values = match level {
        Level::Trials { of: 0, .. } => return "-".to_owned(),
        Level::Trials { met, of } => return format!("{} ({met} of {of})", unit.show(*met as f64 / *of as f64)),
        Level::Rounds(values) => values,
    };
    let numbers = Vec::from_iter(values.iter().filter_map(as_number));
    let Some(first) = values.first() else { return "-".to_owned() };
    let lacking = values.iter().filter(|value| value.is_null()).count();
    // A mean of the rest would pass for that of the arm.
    if lacking > 0 {
        return format!("no value in {lacking} of {}", values.len());
    }
    if values.iter().all(Value::is_boolean) {
        return format!("true in {} of {}", numbers.iter().sum::<f64>(), values.len());
    }
    match sample::mean_interval(&numbers).filter(|_| numbers.len() == values.len()) {
        Some(mean) => with_reach(unit, mean.value, mean.high - mean.value),
        None if values.iter().any(|value| value != first) => "varies".to_owned(),
        None => as_number(first).map_or_else(|| show_value(first), |value| unit.show(value)),
    }
}

fn with_reach(unit: Unit, value: f64, reach: f64) -> String {
    if reach == 0.0 {
        return unit.show(value);
    }
    let (factor, suffix) = unit.scale(value.abs().max(reach));
    format!("{} ± {}{suffix}", number(value * factor), number(reach * factor))
}

fn describe_contrast(contrast: Option<Contrast>, unit: Unit) -> String {
    let Some(Contrast { value, interval, tested }) = contrast else { return String::new() };
    let sign = if value > 0.0 { "+" } else { "" };
    let Some((test, p)) = tested else {
        return if value == 0.0 { String::new() } else { format!("{sign}{}, no test", unit.show(value)) };
    };
    let size = match interval {
        Some((_, high)) if matches!(test, Test::Welch | Test::PairedT) => with_reach(unit, value, high - value),
        Some((low, high)) => format!("{} ({} to {})", unit.show(value), unit.show(low), unit.show(high)),
        None => unit.show(value),
    };
    let p = if p < 0.001 { "p < 0.001".to_owned() } else { format!("p = {p:.3}") };
    format!("{sign}{size}, {p}, {}", describe_test(test).0)
}
