//! What the rounds of an arm can be compared by, and how such numbers are written.

use campaign_evidence::figures::{RoundFigures, TrialFigures};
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

/// A measure, a member of one, or a figure of a repeated case.
pub struct Quantity {
    pub name: String,
    pub unit: Unit,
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

fn figures_of(trials: Option<&TrialFigures>) -> [(&'static str, Unit, Option<f64>); 5] {
    let timing = trials.and_then(|trials| trials.timing);
    [
        ("pass_rate", Unit::Share, trials.and_then(|trials| Some(trials.pass_rate?.rate))),
        ("p50", Unit::Seconds, timing.map(|timing| timing.p50)),
        ("p95", Unit::Seconds, timing.map(|timing| timing.p95)),
        ("p99", Unit::Seconds, timing.map(|timing| timing.p99)),
        ("calls_per_second", Unit::None, timing.map(|timing| timing.calls_per_second)),
    ]
}

/// The measures, and then the figures of each repeated case.
pub fn quantities(figures: &RoundFigures) -> Vec<Quantity> {
    let blank = || figures.arms.values().map(|arm| vec![Value::Null; arm.rounds.len()]).collect();
    let mut found: IndexMap<String, Quantity> = IndexMap::new();
    let mut set = |name: String, unit, (arm, round): (usize, usize), value| {
        let quantity = found.entry(name.clone()).or_insert_with(|| Quantity { name, unit, values: blank() });
        if let Some(cell) = quantity.values[arm].get_mut(round) {
            *cell = value;
        }
    };
    for (position, arm) in figures.arms.values().enumerate() {
        for (name, values) in &arm.measures {
            for (round, value) in values.iter().enumerate() {
                for (name, value) in members_of(name, value) {
                    set(name, Unit::None, (position, round), value);
                }
            }
        }
    }
    for (position, arm) in figures.arms.values().enumerate() {
        for (case, rounds) in &arm.trials {
            for (round, trials) in rounds.iter().enumerate() {
                for (figure, unit, value) in figures_of(trials.as_ref()) {
                    set(format!("{case}:{figure}"), unit, (position, round), value.into());
                }
            }
        }
    }
    found.into_values().collect()
}
