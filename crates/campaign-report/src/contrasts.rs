//! What the arms of a run come to, and how each differs from the first. The table and `diff` both go by this.

use std::collections::HashSet;

use campaign_evidence::figures::{ArmFigures, RoundFigures, RowFigures, TrialFigures};
use campaign_expr::counts::{self, Pairs};
use campaign_expr::sample::{self, Estimate};
use indexmap::IndexSet;
use serde_json::Value;

use crate::quantity::{Quantity, Source, Unit, quantities};

/// A case with more rows is one line, and its rows get none of their own.
const MAX_ROWS_WITH_LINES: usize = 5;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Test {
    McNemar,
    PairedT,
    Sign,
    Welch,
    Fisher,
}

/// An arm minus the first.
#[derive(Clone, Copy)]
pub struct Contrast {
    pub value: f64,
    pub interval: Option<(f64, f64)>,
    /// With more than two arms, it is corrected for their number.
    pub tested: Option<(Test, f64)>,
}

impl Contrast {
    fn by(test: Test, (Estimate { value, low, high }, p): (Estimate, f64)) -> Contrast {
        Contrast { value, interval: Some((low, high)), tested: Some((test, p)) }
    }
}

pub enum Level {
    /// Of all rounds together.
    Trials { met: u64, of: u64 },
    /// One for each round. Null where it has none.
    Rounds(Vec<Value>),
}

pub struct Line {
    pub name: String,
    pub unit: Unit,
    pub source: Source,
    /// By arm.
    pub levels: Vec<Level>,
    /// By arm, from the second.
    pub contrasts: Vec<Option<Contrast>>,
}

/// Pass rates come first, since an arm that fails quickly is not the faster one.
pub fn lines(figures: &RoundFigures) -> Vec<Line> {
    let arms = Vec::from_iter(figures.arms.values());
    let cases: IndexSet<&String> = arms.iter().flat_map(|arm| arm.rows.keys()).collect();
    let many = arms.iter().flat_map(|arm| arm.rows.values()).filter(|rows| rows.len() > MAX_ROWS_WITH_LINES);
    let without_lines: HashSet<&String> = many.flatten().map(|row| &row.name).collect();
    let quantities = quantities(figures);
    let sources: HashSet<&Source> = quantities.iter().map(|quantity| &quantity.source).collect();
    let is_shown = |quantity: &&Quantity| match &quantity.source {
        Source::Measure(_) => true,
        Source::Timing(case) if sources.contains(&Source::TimingOfMet(case.clone())) => false,
        Source::PassRate(case) | Source::Timing(case) | Source::TimingOfMet(case) => !without_lines.contains(case),
    };
    let mut lines = Vec::from_iter(cases.into_iter().map(|case| of_rows(case, &arms)));
    lines.extend(quantities.iter().filter(is_shown).map(|quantity| of_rounds(quantity, &arms)));
    lines.sort_by_key(|line| !matches!(line.source, Source::PassRate(_)));
    lines.iter_mut().for_each(correct_for_their_number);
    lines
}

fn correct_for_their_number(line: &mut Line) {
    let p_values = Vec::from_iter(
        line.contrasts.iter_mut().flatten().filter_map(|contrast| Some(&mut contrast.tested.as_mut()?.1)),
    );
    let corrected = counts::holm(&Vec::from_iter(p_values.iter().map(|p| **p)));
    p_values.into_iter().zip(corrected).for_each(|(p, corrected)| *p = corrected);
}

fn of_rows(case: &str, arms: &[&ArmFigures]) -> Line {
    let rows = Vec::from_iter(arms.iter().map(|arm| arm.rows.get(case).map_or(&[][..], Vec::as_slice)));
    let total = |rows: &[RowFigures]| (rows.iter().map(|row| row.met).sum(), rows.iter().map(|row| row.measured).sum());
    let contrast = |own: &&[RowFigures]| match RowFigures::are_paired(own, rows[0]) {
        true => paired(own, rows[0]),
        false => counts::rate_diff(total(own), total(rows[0])).map(|tested| Contrast::by(Test::Fisher, tested)),
    };
    Line {
        name: format!("{case}:pass_rate"),
        unit: Unit::Share,
        source: Source::PassRate(case.to_owned()),
        levels: rows.iter().map(|rows| total(rows)).map(|(met, of)| Level::Trials { met, of }).collect(),
        contrasts: rows[1..].iter().map(contrast).collect(),
    }
}

/// There is none unless every trial was measured, since the rest is no fair sample.
fn paired(a: &[RowFigures], b: &[RowFigures]) -> Option<Contrast> {
    let [a, b] = [a, b].map(|rows| rows.iter().map(RowFigures::rate).collect::<Option<Vec<f64>>>());
    let (a, b) = (a?, b?);
    if a.iter().chain(&b).all(|rate| *rate == 0.0 || *rate == 1.0) {
        let pairs = Pairs::from_iter(a.iter().zip(&b).map(|(a, b)| (*a == 1.0, *b == 1.0)));
        return counts::mcnemar(pairs).map(|tested| Contrast::by(Test::McNemar, tested));
    }
    let by_signs = || {
        let count =
            |is_counted: fn(&f64, &f64) -> bool| a.iter().zip(&b).filter(|(a, b)| is_counted(a, b)).count() as u64;
        let p = counts::sign_test(count(f64::gt), count(f64::lt));
        Some(Contrast { value: sample::mean(&a)? - sample::mean(&b)?, interval: None, tested: Some((Test::Sign, p)) })
    };
    sample::paired_diff(&a, &b).map(|tested| Contrast::by(Test::PairedT, tested)).or_else(by_signs)
}

fn of_rounds(quantity: &Quantity, arms: &[&ArmFigures]) -> Line {
    let numbers =
        |arm: usize| Some(quantity.numbers(arm)).filter(|_| quantity.values[arm].iter().all(Value::is_number));
    let trials = |arm: usize| match &quantity.source {
        Source::PassRate(case) => all_trials(arms[arm].trials.get(case)?),
        _ => None,
    };
    // The timings of an older run include the trials that failed, so they would flatter the arm with more of those.
    let has_failures = |arm: usize| match &quantity.source {
        Source::Timing(case) => {
            arms[arm].trials.get(case).and_then(|rounds| all_trials(rounds)).is_none_or(|(met, of)| met < of)
        }
        _ => false,
    };
    let contrast = |arm: usize| {
        let (own, first) = (numbers(arm)?, numbers(0).filter(|_| !has_failures(arm) && !has_failures(0))?);
        let over_rounds = sample::mean_diff(&own, &first).map(|tested| Contrast::by(Test::Welch, tested));
        let over_trials = || Some(Contrast::by(Test::Fisher, counts::rate_diff(trials(arm)?, trials(0)?)?));
        let untested =
            || Some(Contrast { value: sample::mean(&own)? - sample::mean(&first)?, interval: None, tested: None });
        over_rounds.or_else(over_trials).or_else(untested)
    };
    let varies =
        (0..arms.len()).any(|arm| sample::variance(&quantity.numbers(arm)).is_some_and(|variance| variance > 0.0));
    let level = |arm: usize| match trials(arm).filter(|_| !varies) {
        Some((met, of)) => Level::Trials { met, of },
        None => Level::Rounds(quantity.values[arm].clone()),
    };
    Line {
        name: quantity.name.clone(),
        unit: quantity.unit,
        source: quantity.source.clone(),
        levels: (0..arms.len()).map(level).collect(),
        contrasts: (1..arms.len()).map(contrast).collect(),
    }
}

/// The met trials and the counted ones. `None` if a round has none.
fn all_trials(rounds: &[Option<TrialFigures>]) -> Option<(u64, u64)> {
    rounds
        .iter()
        .try_fold((0, 0), |(met, of), round| round.as_ref().map(|round| (met + round.met, of + round.counted())))
}
