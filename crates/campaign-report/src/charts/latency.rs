//! The latency of a repeated case, as a distribution and over time.

use std::collections::{BTreeMap, HashSet};

use campaign_evidence::{StoredRun, Summary, TrialReader};
use campaign_expr::sample;
use chrono::DateTime;

use super::canvas::{Axis, Chart, WIDTH, range_of};
use crate::quantity::Unit;

const MAX_CHARTS: usize = 48;
const HEIGHT: f64 = 220.0;
const LEFT: f64 = 62.0;
const RIGHT: f64 = WIDTH - 22.0;
const TOP: f64 = 12.0;
const BOTTOM: f64 = HEIGHT - 24.0;

/// A trial that was sent. At a fixed rate, it counts from when it was due.
struct Point {
    /// Seconds since 1970.
    began: f64,
    latency: f64,
    is_met: bool,
}

/// What cannot be read is left out here. The verification section names it.
fn points_of(run: &StoredRun, case: &str) -> Vec<Point> {
    let receipts = TrialReader::open(run, case).into_iter().flat_map(TrialReader::receipts).flatten();
    let sent = receipts.filter(|receipt| receipt.outcome.was_sent());
    sent.filter_map(|receipt| {
        let began = DateTime::parse_from_rfc3339(&receipt.started_at).ok()?.timestamp_micros() as f64 / 1e6;
        let wait = receipt.wait_seconds().unwrap_or(0.0);
        Some(Point { began: began - wait, latency: receipt.latency_seconds + wait, is_met: receipt.is_met_trial() })
    })
    .collect()
}

/// Two for each repeated case, and in a run with arms for each arm. The arms of a case share their axes.
pub fn latency_charts(run: &StoredRun, summary: &Summary) -> Vec<Chart> {
    let figures = summary.round_figures();
    let cases: Vec<String> = match figures.as_ref().and_then(|figures| figures.arms.values().next()) {
        Some(arm) => arm.trials.keys().cloned().collect(),
        None => summary.trial_figures().into_keys().collect(),
    };
    let mut charts = Vec::new();
    for case in cases.iter().take(MAX_CHARTS / 2) {
        let mut samples = vec![(case.clone(), points_of(run, case))];
        for (name, arm) in figures.iter().flat_map(|figures| &figures.arms) {
            let folder = |round: &u64| campaign_evidence::rounds::RoundId { arm: name.clone(), round: *round }.folder();
            let rounds = arm.rounds.iter().filter_map(|round| run.round(&folder(round)).ok());
            samples.push((
                format!("{case} in the arm {name}"),
                rounds.flat_map(|round| points_of(&round, case)).collect(),
            ));
        }
        let all = || samples.iter().flat_map(|(_, points)| points);
        let Some((latencies, times)) =
            range_of(all().map(|point| point.latency)).zip(range_of(all().map(|point| point.began)))
        else {
            continue;
        };
        for (name, points) in samples.iter().filter(|(_, points)| !points.is_empty()) {
            charts.push(distribution(name, points, Axis::of_latency(latencies, (LEFT, RIGHT))));
            charts.push(over_time(name, points, Axis::of_latency(latencies, (BOTTOM, TOP)), times));
        }
    }
    charts.truncate(MAX_CHARTS);
    charts
}

fn note(what: &str, points: &[Point], axis: &Axis) -> String {
    let unmet = match points.iter().filter(|point| !point.is_met).count() {
        0 => String::new(),
        unmet => format!(", {unmet} unmet in red"),
    };
    format!(
        "{} trials{unmet}. {what}{}",
        points.len(),
        if axis.is_logarithmic { " Latency on a log scale." } else { "" }
    )
}

fn distribution(name: &str, points: &[Point], latency: Axis) -> Chart {
    let bins = ((points.len() as f64).sqrt() as usize * 2).clamp(16, 70);
    // Of each bin: the met trials, and all of them.
    let mut counts = vec![(0.0, 0.0); bins];
    for point in points {
        let (met, all) = &mut counts[((latency.share(point.latency) * bins as f64) as usize).min(bins - 1)];
        *met += f64::from(point.is_met);
        *all += 1.0;
    }
    // The top is kept free for the labels of the percentiles.
    let tallest = counts.iter().map(|(_, all)| *all).fold(5.0, f64::max);
    let height = Axis::exact((0.0, tallest), Unit::None, (BOTTOM, TOP + 42.0));
    let mut chart = Chart::new(format!("{name}: distribution"), note("Trials by latency.", points, &latency), HEIGHT);
    chart.x_axis(&latency, BOTTOM - 4.0, BOTTOM);
    chart.y_axis(&height, LEFT, RIGHT);
    let width = (RIGHT - LEFT) / bins as f64;
    for (bin, &(met, all)) in counts.iter().enumerate() {
        let sides = (LEFT + bin as f64 * width + 0.5, LEFT + (bin + 1) as f64 * width - 0.5);
        // One trial in 100,000 must still be seen.
        let mut base = BOTTOM;
        for (class, count) in [("bars", met), ("bars unmet", all - met)].into_iter().filter(|(_, count)| *count > 0.0) {
            let top = base - (BOTTOM - height.place(count)).max(1.5);
            chart.bar(class, sides, (top, base));
            base = top;
        }
    }
    let mut latencies: Vec<f64> = points.iter().map(|point| point.latency).collect();
    let is_left = latency.share(sample::percentile(&mut latencies, 99.0).unwrap_or_default()) < 0.75;
    for (row, percent) in [50.0, 95.0, 99.0].into_iter().enumerate() {
        let value = sample::percentile(&mut latencies, percent).unwrap_or_default();
        // The labels step down away from the side that they point to, so that no line crosses one.
        let row = if is_left { row } else { 2 - row };
        let (x, y) = (latency.place(value), TOP + 14.0 * row as f64);
        chart.line("mark", &[(x, y - 2.0), (x, BOTTOM)]);
        let (class, gap) = if is_left { ("ink", 4.0) } else { ("ink end", -4.0) };
        chart.label(class, x + gap, y + 6.0, format!("p{percent} {}", Unit::Seconds.show(value)));
    }
    chart
}

fn over_time(name: &str, points: &[Point], latency: Axis, (first, last): (f64, f64)) -> Chart {
    const SLICES: f64 = 60.0;
    let time = Axis::exact((0.0, last - first), Unit::Seconds, (LEFT, RIGHT));
    let mut chart = Chart::new(format!("{name}: over time"), note("The line is the median.", points, &latency), HEIGHT);
    chart.x_axis(&time, TOP, BOTTOM);
    chart.y_axis(&latency, LEFT, RIGHT);
    let mut slices: BTreeMap<usize, Vec<f64>> = BTreeMap::new();
    for (class, is_met) in [("dots", true), ("dots unmet", false)] {
        // A dot that another one covers is left out, which bounds the size of the page.
        let mut drawn = HashSet::new();
        for point in points.iter().filter(|point| point.is_met == is_met) {
            let (x, y) = (time.place(point.began - first), latency.place(point.latency));
            if drawn.insert(((x / 2.0) as i32, (y / 2.0) as i32)) {
                chart.dot(class, x, y);
            }
            slices
                .entry((time.share(point.began - first) * (SLICES - 0.001)) as usize)
                .or_default()
                .push(point.latency);
        }
    }
    let median_of = |(slice, latencies): (&usize, &mut Vec<f64>)| {
        let x = LEFT + (*slice as f64 + 0.5) / SLICES * (RIGHT - LEFT);
        Some((*slice, (x, latency.place(sample::percentile(latencies, 50.0)?))))
    };
    let medians: Vec<(usize, (f64, f64))> = slices.iter_mut().filter_map(median_of).collect();
    // No line bridges a time in which nothing was sent, as during another arm's round.
    for stretch in medians.chunk_by(|a, b| b.0 == a.0 + 1) {
        chart.line("trend", &stretch.iter().map(|(_, point)| *point).collect::<Vec<_>>());
    }
    chart
}
