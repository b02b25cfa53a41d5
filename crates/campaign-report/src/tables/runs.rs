//! The tables of one run. A run with rounds has those of tasks and models too.

use campaign_evidence::Summary;
use campaign_evidence::figures::{Pace, Rate, TaskFigures, TrialFigures};
use campaign_evidence::models::{Spent, Usage};

use super::table::{Table, show_value};
use crate::quantity::{Unit, members_of, number};

pub fn of_trials(summary: &Summary) -> Table {
    let heading = ["trials", "met", "pass rate", "95% interval", "p50", "p95", "p99", "calls/s", "at once"];
    let trials = summary.trial_figures();
    let mut table = Table::new(&heading, trials.iter().map(|(case, figures)| row_of_trials(case, figures)));
    if trials.values().any(|figures| figures.met < figures.ran) {
        table.notes.push("Latencies cover every trial that was sent, met or not.".to_owned());
    }
    if trials.values().any(|figures| figures.taken_by_crashes > 0) {
        table.notes.push(
            "One trial of each crash counts as a failure. The others that it took with it are in no pass rate."
                .to_owned(),
        );
    }
    table
}

fn row_of_trials(case: &str, figures: &TrialFigures) -> Vec<String> {
    let TrialFigures { count, ran, met, unmeasured, taken_by_crashes, pass_rate, timing, concurrency, .. } = *figures;
    let planned = if ran == count { String::new() } else { format!(" ({count} planned)") };
    let apart = [(unmeasured, "not measured"), (taken_by_crashes, "taken by crashes")]
        .into_iter()
        .filter(|(count, _)| *count > 0);
    let apart = String::from_iter(apart.map(|(count, why)| format!(", {count} {why}")));
    let mut row = vec![case.to_owned(), format!("{met} of {}{apart}{planned}", figures.counted())];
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

pub fn of_tasks(summary: &Summary) -> Table {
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

pub fn of_models(summary: &Summary) -> Table {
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

pub fn of_measures(summary: &Summary) -> Table {
    let measures = summary.measures().into_iter().flatten().flat_map(|(name, value)| members_of(name, value));
    Table::new(&["measure", "value"], measures.map(|(name, value)| vec![name, show_value(&value)]))
}

pub fn of_rates(summary: &Summary) -> Table {
    let row_of = |(case, figures): (String, TrialFigures)| {
        let Pace { asked, reached, wait_p50, wait_p99, wait_max } = figures.rate?;
        let rates = [case, number(asked), reached.map_or("-".to_owned(), number)];
        Some(
            rates
                .into_iter()
                .chain([wait_p50, wait_p99, wait_max].map(|seconds| Unit::Seconds.show(seconds)))
                .collect(),
        )
    };
    let heading = ["fixed rate", "asked/s", "reached/s", "late p50", "late p99", "late max"];
    let mut table = Table::new(&heading, summary.trial_figures().into_iter().filter_map(row_of));
    table.notes.push("The percentiles of these trials include how late they left.".to_owned());
    table
}
