//! `mean`, `median`, `stdev`, `percentile`, `wilson` and `mean_diff`. Intervals are 95%.

use cel::ExecutionError;
use cel::common::value::{CowVal, Val};

use crate::budget::spend;
use crate::convert::into_cel;
use crate::numbers::number;
use crate::operands::{Number, Outcome, items, refuse};
use crate::student;

/// The normal distribution has 2.5% beyond it.
const Z: f64 = 1.959_963_984_540_054;
/// Roughly what finding an interval of the t distribution costs.
const STEPS_OF_AN_INTERVAL: usize = 2000;

fn sample(list: &dyn Val, function: &str, at_least: usize) -> Result<Vec<f64>, ExecutionError> {
    let values =
        items(list)?.iter().map(|item| number(item.as_ref()).map(Number::as_f64)).collect::<Result<Vec<f64>, _>>()?;
    if values.len() < at_least {
        return Err(refuse(format!("`{function}` needs at least {at_least} value(s), and has {}", values.len())));
    }
    if !values.iter().all(|value| value.is_finite()) {
        return Err(refuse(format!("`{function}` takes no infinity or NaN")));
    }
    Ok(values)
}

fn record<'b, 'v>(members: &[(&str, f64)]) -> Outcome<'b, 'v> {
    if !members.iter().all(|(_, value)| value.is_finite()) {
        return Err(refuse("the result is too large for a number"));
    }
    Ok(CowVal::Owned(into_cel(members.iter().copied().collect())))
}

/// Summed from the first value, so that equal values have exactly that mean, and no variance.
fn mean_of(values: &[f64]) -> f64 {
    values[0] + values.iter().map(|value| value - values[0]).sum::<f64>() / values.len() as f64
}

fn variance_of(values: &[f64]) -> f64 {
    let mean = mean_of(values);
    values.iter().map(|value| (value - mean) * (value - mean)).sum::<f64>() / (values.len() - 1) as f64
}

/// Linear between the two nearest values.
fn percentile_of(mut values: Vec<f64>, percent: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    let place = percent / 100.0 * (values.len() - 1) as f64;
    let (below, above) = (values[place.floor() as usize], values[place.ceil() as usize]);
    below + (above - below) * place.fract()
}

pub fn mean<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    Number::Fraction(mean_of(&sample(args[0].as_ref(), "mean", 1)?)).into_val()
}

pub fn median<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    Number::Fraction(percentile_of(sample(args[0].as_ref(), "median", 1)?, 50.0)).into_val()
}

pub fn stdev<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    Number::Fraction(variance_of(&sample(args[0].as_ref(), "stdev", 2)?).sqrt()).into_val()
}

pub fn percentile<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let percent = number(args[1].as_ref())?.as_f64();
    if !(0.0..=100.0).contains(&percent) {
        return Err(refuse("a percentile is from 0 to 100"));
    }
    Number::Fraction(percentile_of(sample(args[0].as_ref(), "percentile", 1)?, percent)).into_val()
}

pub fn wilson<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let (successes, trials) = (number(args[0].as_ref())?.as_f64(), number(args[1].as_ref())?.as_f64());
    if trials < 1.0 || !(0.0..=trials).contains(&successes) || successes.fract() != 0.0 || trials.fract() != 0.0 {
        return Err(refuse("`wilson` takes two counts: the successes, and at least as many trials, and at least one"));
    }
    let (rate, widened) = (successes / trials, trials + Z * Z);
    let centre = (successes + Z * Z / 2.0) / widened;
    let reach = Z * (successes * (1.0 - rate) + Z * Z / 4.0).sqrt() / widened;
    let low = if successes == 0.0 { 0.0 } else { centre - reach };
    let high = if successes == trials { 1.0 } else { centre + reach };
    record(&[("rate", rate), ("low", low), ("high", high)])
}

/// Welch's test of the first mean minus the second.
pub fn mean_diff<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    spend(STEPS_OF_AN_INTERVAL, 0)?;
    let (a, b) = (sample(args[0].as_ref(), "mean_diff", 2)?, sample(args[1].as_ref(), "mean_diff", 2)?);
    let variance_of_mean = |values: &[f64]| variance_of(values) / values.len() as f64;
    let variance = variance_of_mean(&a) + variance_of_mean(&b);
    if !variance.is_normal() {
        return Err(refuse("`mean_diff` has no interval where neither list varies, or the values are too large"));
    }
    let part = |values: &[f64]| {
        let share = variance_of_mean(values) / variance;
        share * share / (values.len() - 1) as f64
    };
    let (diff, error, degrees) = (mean_of(&a) - mean_of(&b), variance.sqrt(), 1.0 / (part(&a) + part(&b)));
    let reach = student::critical_value(degrees) * error;
    record(&[
        ("diff", diff),
        ("low", diff - reach),
        ("high", diff + reach),
        ("p", student::two_sided_p(diff / error, degrees)),
    ])
}
