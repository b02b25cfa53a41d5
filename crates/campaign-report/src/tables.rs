//! The figures of an experiment as rows of text, for the terminal, Markdown and HTML alike.

use campaign_evidence::figures::{Rate, RoundFigures, TaskFigures, TrialFigures};
use campaign_evidence::models::{Spent, Usage};
use campaign_evidence::{Status, Summary};
use campaign_expr::sample;
use campaign_json::{preview, shorten};
use serde_json::Value;

use crate::quantity::{Quantity, Unit, as_number, members_of, number, quantities};

const MAX_ROWS: usize = 200;
/// With more arms than this there is no room for their differences.
const MAX_ARMS_WITH_DIFFERENCES: usize = 4;

#[non_exhaustive]
pub struct Table {
    pub heading: Vec<String>,
    /// The first cell names the row.
    pub rows: Vec<Vec<String>>,
    /// How to read it.
    pub notes: Vec<String>,
}

impl Table {
    fn new(heading: &[&str], rows: impl Iterator<Item = Vec<String>>) -> Table {
        Table {
            heading: heading.iter().map(|title| (*title).to_owned()).collect(),
            rows: rows.collect(),
            notes: Vec::new(),
        }
    }
}

/// None for a run without trials, measures, arms or agents.
pub fn tables(summary: &Summary) -> Vec<Table> {
    let mut tables = match summary.round_figures() {
        Some(figures) => vec![of_arms(&figures), of_tasks(summary), of_models(summary)],
        None => vec![of_tasks(summary), of_models(summary), of_trials(summary), of_measures(summary)],
    };
    tables.retain(|table| !table.rows.is_empty());
    for table in tables.iter_mut().filter(|table| table.rows.len() > MAX_ROWS) {
        table.notes.push(format!("{} more rows are in summary.json.", table.rows.len() - MAX_ROWS));
        table.rows.truncate(MAX_ROWS);
    }
    tables
}

fn of_trials(summary: &Summary) -> Table {
    let heading = ["trials", "met", "pass rate", "95% interval", "p50", "p95", "p99", "calls/s", "at once"];
    Table::new(&heading, summary.trial_figures().iter().map(|(case, figures)| row_of_trials(case, figures)))
}

fn row_of_trials(case: &str, figures: &TrialFigures) -> Vec<String> {
    let TrialFigures { count, ran, met, unmeasured, pass_rate, timing, concurrency, .. } = *figures;
    let planned = if ran == count { String::new() } else { format!(" ({count} planned)") };
    let apart = if unmeasured == 0 { String::new() } else { format!(", {unmeasured} not measured") };
    let mut row = vec![case.to_owned(), format!("{met} of {}{apart}{planned}", ran.saturating_sub(unmeasured))];
    row.extend(cells_of_rate(pass_rate));
    match timing {
        Some(timing) => {
            row.extend([timing.p50, timing.p95, timing.p99].map(|seconds| Unit::Seconds.show(seconds)));
            row.push(number(timing.calls_per_second));
        }
        None => row.extend(["-"; 4].map(str::to_owned)),
    }
    row.push(concurrency.to_string());
    row
}

/// The rate, and its interval.
fn cells_of_rate(rate: Option<Rate>) -> [String; 2] {
    let Some(Rate { rate, low, high }) = rate else { return ["-"; 2].map(str::to_owned) };
    [Unit::Share.show(rate), format!("{} to {}", Unit::Share.show(low), Unit::Share.show(high))]
}

fn of_tasks(summary: &Summary) -> Table {
    let tasks = summary.task_figures();
    let row_of = |(case, tasks): (&String, &TaskFigures)| {
        let counts = [tasks.met, tasks.missed, tasks.unmeasured].map(|count| count.to_string());
        [case.clone()].into_iter().chain(counts).chain(cells_of_rate(tasks.pass_rate)).collect()
    };
    let mut table =
        Table::new(&["tasks", "met", "missed", "not measured", "pass rate", "95% interval"], tasks.iter().map(row_of));
    if tasks.values().any(|tasks| tasks.unmeasured > 0) {
        table.notes.push("A pass rate is of the met and the missed alone.".to_owned());
    }
    table
}

fn of_models(summary: &Summary) -> Table {
    let row_of = |(model, spent): (String, Spent)| {
        let Usage { input, cached_input, output } = spent.usage;
        let counts =
            [Some(spent.requests), Some(spent.requests.saturating_sub(spent.replies)), input, cached_input, output];
        let cells =
            counts.map(|count| count.map(|count| count.to_string())).into_iter().chain([spent.cost.map(number)]);
        [model].into_iter().chain(cells.map(|cell| cell.unwrap_or_else(|| "-".to_owned()))).collect()
    };
    let heading = ["model", "requests", "failed", "input tokens", "cached", "output tokens", "cost"];
    let mut table = Table::new(&heading, summary.spent_by_model().into_iter().map(row_of));
    table.notes.extend(
        summary
            .replayed_from()
            .map(|source| format!("No model was asked. The replies are those of {}.", source.campaign_id)),
    );
    table
}

fn show_value(value: &Value) -> String {
    value.as_f64().map_or_else(|| shorten(&preview(value), 60).into_owned(), number)
}

fn of_measures(summary: &Summary) -> Table {
    let measures = summary.measures().into_iter().flatten().flat_map(|(name, value)| members_of(name, value));
    Table::new(&["measure", "value"], measures.map(|(name, value)| vec![name, show_value(&value)]))
}

fn of_arms(figures: &RoundFigures) -> Table {
    let arms: Vec<&str> = figures.arms.keys().map(String::as_str).collect();
    let compared = if arms.len() <= MAX_ARMS_WITH_DIFFERENCES { 1..arms.len() } else { 0..0 };
    let mut passed = vec!["rounds passed".to_owned()];
    for arm in figures.arms.values() {
        let count = arm.status.iter().filter(|status| **status == Status::Passed).count();
        passed.push(format!("{count} of {}", figures.rounds));
    }
    passed.extend(compared.clone().map(|_| String::new()));
    let row_of = |quantity: Quantity| {
        let of_arms = (0..arms.len()).map(|arm| describe_arm(&quantity, arm));
        let differences = compared.clone().map(|arm| describe_difference(&quantity, arm));
        [quantity.name.clone()].into_iter().chain(of_arms).chain(differences).collect()
    };
    let rows = [passed].into_iter().chain(quantities(figures).into_iter().map(row_of));
    let mut table = Table::new(&[&["arm"], &arms[..]].concat(), rows);
    table.heading.extend(compared.map(|arm| format!("{} - {}", arms[arm], arms[0])));
    let pace = if figures.jobs == 1 { "one at a time".to_owned() } else { format!("up to {} at once", figures.jobs) };
    table.notes.push(format!("Means over the rounds, with 95% intervals. The rounds ran {pace}."));
    if let Some(resumed) = &figures.resumed {
        table.notes.push(format!("{} rounds are taken over from {}.", resumed.taken_over.len(), resumed.from));
        if let Some(other) = resumed.taken_over.iter().find(|taken| taken.jobs != figures.jobs) {
            table.notes.push(format!("Those of {} ran under --jobs {}.", other.made_by, other.jobs));
        }
        if !resumed.replaced.is_empty() {
            table
                .notes
                .push(format!("Attempts that were cut short and are replaced: {}.", resumed.replaced.join(", ")));
        }
    }
    table
}

fn describe_arm(quantity: &Quantity, arm: usize) -> String {
    let values = &quantity.values[arm];
    let numbers = quantity.numbers(arm);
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
        Some(mean) => with_reach(quantity.unit, mean.value, mean.high - mean.value, ""),
        None if values.iter().any(|value| value != first) => "varies".to_owned(),
        None => as_number(first).map_or_else(|| show_value(first), |value| quantity.unit.show(value)),
    }
}

fn with_reach(unit: Unit, value: f64, reach: f64, sign: &str) -> String {
    if reach == 0.0 {
        return format!("{sign}{}", unit.show(value));
    }
    let (factor, suffix) = unit.scale(value.abs().max(reach));
    format!("{sign}{} ± {}{suffix}", number(value * factor), number(reach * factor))
}

/// An arm's mean minus that of the first arm.
fn describe_difference(quantity: &Quantity, arm: usize) -> String {
    let is_whole = |arm: usize| quantity.values[arm].iter().all(Value::is_number);
    let difference = sample::mean_diff(&quantity.numbers(arm), &quantity.numbers(0));
    let Some((difference, p)) = difference.filter(|_| is_whole(arm) && is_whole(0)) else { return String::new() };
    let sign = if difference.value > 0.0 { "+" } else { "" };
    let p = if p < 0.001 { "p < 0.001".to_owned() } else { format!("p = {p:.3}") };
    format!("{}, {p}", with_reach(quantity.unit, difference.value, difference.high - difference.value, sign))
}
