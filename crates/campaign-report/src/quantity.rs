//! What the rounds of an arm can be compared by, and how such numbers are written.

use std::collections::HashSet;

use campaign_evidence::figures::{RoundFigures, Timing, TrialFigures};
use indexmap::IndexMap;
use serde_json::Value;

#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    None,
    Seconds,
    Share,
}

/// With three or four significant digits, or whole.
pub fn number(value: f64) -> String {
    let size = value.abs();
    if size != 0.0 && !(1e-6..1e12).contains(&size) {
        return format!("{value:.2e}");
    }
    let decimals = if value.fract() == 0.0 { 0.0 } else { (2.0 - size.log10().floor()).max(0.0) };
    format!("{value:.*}", decimals as usize)
}

impl Unit {
    /// What to multiply values of about this size by, and what to write after them.
    pub fn scale(self, size: f64) -> (f64, &'static str) {
        match self {
            Unit::None => (1.0, ""),
            Unit::Share => (100.0, "%"),
            Unit::Seconds if size.abs() < 1.0 => (1000.0, " ms"),
            Unit::Seconds => (1.0, " s"),
        }
    }

    pub fn show(self, value: f64) -> String {
        let (factor, suffix) = self.scale(value);
        let text = number(value * factor);
        // 99.99% must not read as 100%.
        let is_rounded_to_all = self == Unit::Share && value < 1.0 && text.starts_with("100");
        if is_rounded_to_all { format!("{:.4}%", value * factor) } else { text + suffix }
    }
}

/// What a figure is of: a measure, or a case, by its name.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Source {
    Measure(String),
    PassRate(String),
    Timing(String),
    TimingOfMet(String),
}

/// A measure, a member of one, or a figure of a repeated case.
pub struct Quantity {
    pub name: String,
    pub unit: Unit,
    pub source: Source,
    /// By arm, and then by round. Null where a round has none.
    pub values: Vec<Vec<Value>>,
}

impl Quantity {
    /// The numbers of one arm. True counts as 1.
    pub fn numbers(&self, arm: usize) -> Vec<f64> {
        self.values[arm].iter().filter_map(as_number).collect()
    }
}

pub fn as_number(value: &Value) -> Option<f64> {
    value.as_f64().or(value.as_bool().map(f64::from))
}

/// A measure such as the result of `wilson` counts as one for each of its members.
pub fn members_of(name: &str, value: &Value) -> Vec<(String, Value)> {
    match value.as_object() {
        Some(members) if members.len() == 1 && members.contains_key("error") => vec![(name.to_owned(), Value::Null)],
        Some(members) if (1..=8).contains(&members.len()) && members.values().all(Value::is_number) => {
            members.iter().map(|(key, member)| (format!("{name}.{key}"), member.clone())).collect()
        }
        _ => vec![(name.to_owned(), value.clone())],
    }
}

/// `lead` comes before each name.
fn figures_of(timing: Option<Timing>, lead: &str) -> [(String, Unit, Option<f64>); 4] {
    [
        ("p50", Unit::Seconds, timing.map(|timing| timing.p50)),
        ("p95", Unit::Seconds, timing.map(|timing| timing.p95)),
        ("p99", Unit::Seconds, timing.map(|timing| timing.p99)),
        ("calls_per_second", Unit::None, timing.map(|timing| timing.calls_per_second)),
    ]
    .map(|(name, unit, value)| (format!("{lead}{name}"), unit, value))
}

/// Whether the timing of the met trials is known in every round, and differs from that of all in some.
fn has_timing_of_met(figures: &RoundFigures, case: &str) -> bool {
    let rounds = || figures.arms.values().filter_map(|arm| arm.trials.get(case)).flatten().flatten();
    let is_known =
        |trials: &TrialFigures| trials.timing_of_met.is_some() || trials.met == 0 || trials.met == trials.ran;
    rounds().all(is_known) && rounds().any(|trials| trials.met < trials.ran)
}

/// The measures, and then the figures of each repeated case.
pub fn quantities(figures: &RoundFigures) -> Vec<Quantity> {
    let blank = || figures.arms.values().map(|arm| vec![Value::Null; arm.rounds.len()]).collect();
    let mut found: IndexMap<String, Quantity> = IndexMap::new();
    let mut set = |name: String, (unit, source), (arm, round): (usize, usize), value| {
        let quantity = found.entry(name.clone()).or_insert_with(|| Quantity { name, unit, source, values: blank() });
        if let Some(cell) = quantity.values[arm].get_mut(round) {
            *cell = value;
        }
    };
    for (position, arm) in figures.arms.values().enumerate() {
        for (measure, values) in &arm.measures {
            for (round, value) in values.iter().enumerate() {
                for (name, value) in members_of(measure, value) {
                    set(name, (Unit::None, Source::Measure(measure.clone())), (position, round), value);
                }
            }
        }
    }
    let each_round = || {
        figures.arms.values().enumerate().flat_map(|(position, arm)| {
            arm.trials.iter().flat_map(move |(case, rounds)| {
                rounds.iter().enumerate().map(move |(round, trials)| (case, (position, round), trials.as_ref()))
            })
        })
    };
    for (case, place, trials) in each_round() {
        let rate = trials.and_then(|trials| Some(trials.pass_rate?.rate));
        set(format!("{case}:pass_rate"), (Unit::Share, Source::PassRate(case.clone())), place, rate.into());
        for (name, unit, value) in figures_of(trials.and_then(|trials| trials.timing), &format!("{case}:")) {
            set(name, (unit, Source::Timing(case.clone())), place, value.into());
        }
    }
    let cases = figures.arms.values().take(1).flat_map(|arm| arm.trials.keys());
    let with_failures: HashSet<&String> = cases.filter(|case| has_timing_of_met(figures, case)).collect();
    for (case, place, trials) in each_round().filter(|(case, ..)| with_failures.contains(case)) {
        let timing =
            trials.and_then(|trials| if trials.met == trials.ran { trials.timing } else { trials.timing_of_met });
        for (name, unit, value) in figures_of(timing, &format!("{case}:met_")) {
            set(name, (unit, Source::TimingOfMet(case.clone())), place, value.into());
        }
    }
    found.into_values().collect()
}
