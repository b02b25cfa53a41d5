//! Whether the pass rates, the measures and the effects of two runs agree.

use campaign_evidence::figures::Rate;
use campaign_expr::{Shape, sample};
use indexmap::IndexMap;
use serde_json::Value;

use super::fields::{Difference, difference};
use super::side::Side;
use crate::contrasts::{Level, Line, lines};
use crate::quantity::{Source, Unit, as_number, members_of};

/// For a measure that has no interval.
const DEFAULT_TOLERANCE: f64 = 0.1;
const TIMES: [&str; 3] = ["latency_seconds", "wait_seconds", "started_at"];

struct Figure {
    value: f64,
    interval: Option<(f64, f64)>,
    unit: Unit,
    /// What a tolerance is a share of.
    scale: f64,
    /// It rests on times, which vary too much to be judged without an interval.
    is_of_times: bool,
}

impl Figure {
    fn of_rate(Rate { rate, low, high }: Rate) -> Figure {
        Figure { value: rate, interval: Some((low, high)), unit: Unit::Share, scale: 1.0, is_of_times: false }
    }

    fn agrees_with(&self, other: &Figure, tolerance: Option<f64>) -> bool {
        // Equal values can differ by rounding.
        let is_within =
            |tolerance: f64| (self.value - other.value).abs() <= (tolerance + 1e-12) * self.scale.max(other.scale);
        match (tolerance, self.interval.zip(other.interval)) {
            (Some(tolerance), _) => is_within(tolerance),
            (None, Some((a, b))) => a.0 <= b.1 && b.0 <= a.1 || is_within(0.0),
            (None, None) => self.is_of_times || is_within(DEFAULT_TOLERANCE),
        }
    }

    fn describe(&self) -> String {
        let interval = self.interval.filter(|(low, high)| low < high);
        let interval = interval.map(|(low, high)| format!(" ({} to {})", self.unit.show(low), self.unit.show(high)));
        self.unit.show(self.value) + &interval.unwrap_or_default()
    }
}

/// A figure that only one run has is left to the gates and the checks.
pub fn differing_figures([a, b]: &[Side<'_>; 2], tolerance: Option<f64>) -> Vec<Difference> {
    let of_b = figures_of(b);
    let compare = |(name, in_a): (String, Figure)| {
        let in_b = of_b.get(&name).filter(|in_b| !in_a.agrees_with(in_b, tolerance))?;
        difference(&name, in_a.describe(), in_b.describe())
            .or_else(|| difference(&name, in_a.value.to_string(), in_b.value.to_string()))
    };
    figures_of(a).into_iter().filter_map(compare).collect()
}

fn figures_of(side: &Side<'_>) -> IndexMap<String, Figure> {
    let mut figures = IndexMap::new();
    if let Some(rounds) = side.summary.round_figures() {
        let arms = Vec::from_iter(rounds.arms.keys());
        lines(&rounds).iter().for_each(|line| add_line(&mut figures, line, &arms, side));
    } else {
        let of_tasks = side.summary.task_figures().into_iter().map(|(case, tasks)| (case, tasks.pass_rate));
        let of_trials = side.summary.trial_figures().into_iter().map(|(case, trials)| (case, trials.pass_rate));
        figures.extend(
            of_tasks
                .chain(of_trials)
                .filter_map(|(case, rate)| Some((format!("{case}:pass_rate"), Figure::of_rate(rate?)))),
        );
    }
    for (measure, value) in side.summary.measures().into_iter().flatten() {
        add_measure(&mut figures, measure, value, rests_on_times(side, measure));
    }
    figures
}

/// One with an interval of its own, as `wilson` gives, is one figure.
fn add_measure(figures: &mut IndexMap<String, Figure>, measure: &str, value: &Value, is_of_times: bool) {
    let figure = |value: f64, interval| Figure { value, interval, unit: Unit::None, scale: value.abs(), is_of_times };
    let centre = ["rate", "diff", "value"].iter().find_map(|key| value[key].as_f64());
    if let Some((centre, interval)) = centre.zip(value["low"].as_f64().zip(value["high"].as_f64())) {
        figures.insert(measure.to_owned(), figure(centre, Some(interval)));
    } else {
        figures.extend(
            members_of(measure, value)
                .into_iter()
                .filter_map(|(name, value)| Some((name, figure(as_number(&value)?, None)))),
        );
    }
}

fn add_line(figures: &mut IndexMap<String, Figure>, line: &Line, arms: &[&String], side: &Side<'_>) {
    let is_of_times = match &line.source {
        Source::PassRate(_) => false,
        Source::Measure(measure) => rests_on_times(side, measure),
        Source::Timing(_) | Source::TimingOfMet(_) => true,
    };
    let levels = Vec::from_iter(line.levels.iter().map(estimate));
    let figure = |value, interval, level: f64| {
        let scale = if line.unit == Unit::Share { 1.0 } else { level.abs() };
        Figure { value, interval, unit: line.unit, scale, is_of_times }
    };
    // How long a call takes is up to the machine. Which arm is the faster one is not.
    if !matches!(line.source, Source::Timing(_) | Source::TimingOfMet(_)) {
        let of_arms = arms.iter().zip(&levels).filter_map(|(arm, level)| Some((arm, (*level)?)));
        figures.extend(
            of_arms.map(|(arm, (value, interval))| (format!("{} in {arm}", line.name), figure(value, interval, value))),
        );
    }
    for ((arm, level), contrast) in arms.iter().zip(&levels).skip(1).zip(&line.contrasts) {
        if let (Some(contrast), Some((own, _)), Some((first, _))) = (contrast, level, levels[0]) {
            let effect = figure(contrast.value, contrast.interval, own.abs().max(first.abs()));
            figures.insert(format!("{} of {arm} - {}", line.name, arms[0]), effect);
        }
    }
}

fn estimate(level: &Level) -> Option<(f64, Option<(f64, f64)>)> {
    let (value, estimate) = match level {
        Level::Trials { met, of } => sample::wilson(*met as f64, *of as f64).map(|rate| (rate.value, Some(rate)))?,
        Level::Rounds(values) => {
            let numbers = values.iter().map(as_number).collect::<Option<Vec<f64>>>()?;
            (sample::mean(&numbers)?, sample::mean_interval(&numbers))
        }
    };
    Some((value, estimate.map(|estimate| (estimate.low, estimate.high))))
}

fn rests_on_times(side: &Side<'_>, measure: &str) -> bool {
    fn reads_a_time(shape: &Shape) -> bool {
        let in_elements = shape.element().filter(|_| !shape.is_open()).is_some_and(reads_a_time);
        in_elements || shape.names().any(|(name, inner)| TIMES.contains(&name) || reads_a_time(inner))
    }
    let reads = side
        .protocol
        .as_ref()
        .and_then(|protocol| Some(protocol.through_measures(protocol.measures.get(measure)?.expression.reads())));
    reads.is_none_or(|reads| reads_a_time(&reads))
}
