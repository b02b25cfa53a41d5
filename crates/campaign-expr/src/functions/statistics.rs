//! `mean`, `median`, `stdev`, `percentile`, `wilson` and `mean_diff`, as expressions call them.

use cel::ExecutionError;
use cel::common::value::{CowVal, Val};

use crate::evaluation::budget::spend;
use crate::evaluation::convert::into_cel;
use crate::functions::numbers::number;
use crate::functions::operands::{Number, Outcome, items, refuse};
use crate::functions::sample::{self, Estimate};

/// Roughly what finding an interval of the t distribution costs.
const STEPS_OF_AN_INTERVAL: usize = 2000;

fn values_of(list: &dyn Val, function: &str, at_least: usize) -> Result<Vec<f64>, ExecutionError> {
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

fn fraction<'b, 'v>(value: Option<f64>) -> Outcome<'b, 'v> {
    Number::Fraction(value.ok_or_else(|| refuse("there are too few values"))?).into_val()
}

fn record<'b, 'v>(members: &[(&str, f64)]) -> Outcome<'b, 'v> {
    if !members.iter().all(|(_, value)| value.is_finite()) {
        return Err(refuse("the result is too large for a number"));
    }
    Ok(CowVal::Owned(into_cel(members.iter().copied().collect())))
}

pub fn mean<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    fraction(sample::mean(&values_of(args[0].as_ref(), "mean", 1)?))
}

pub fn median<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    fraction(sample::percentile(&mut values_of(args[0].as_ref(), "median", 1)?, 50.0))
}

pub fn stdev<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    fraction(sample::variance(&values_of(args[0].as_ref(), "stdev", 2)?).map(f64::sqrt))
}

pub fn percentile<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let percent = number(args[1].as_ref())?.as_f64();
    if !(0.0..=100.0).contains(&percent) {
        return Err(refuse("a percentile is from 0 to 100"));
    }
    fraction(sample::percentile(&mut values_of(args[0].as_ref(), "percentile", 1)?, percent))
}

pub fn wilson<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let successes = number(args[0].as_ref())?.as_f64();
    let trials = number(args[1].as_ref())?.as_f64();
    let Estimate { value, low, high } = sample::wilson(successes, trials).ok_or_else(|| {
        refuse("`wilson` takes two counts: the successes, and at least as many trials, and at least one")
    })?;
    record(&[("rate", value), ("low", low), ("high", high)])
}

pub fn mean_diff<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    spend(STEPS_OF_AN_INTERVAL, 0)?;
    let (a, b) = (values_of(args[0].as_ref(), "mean_diff", 2)?, values_of(args[1].as_ref(), "mean_diff", 2)?);
    let (Estimate { value, low, high }, p) = sample::mean_diff(&a, &b)
        .ok_or_else(|| refuse("`mean_diff` has no interval where neither list varies, or the values are too large"))?;
    record(&[("diff", value), ("low", low), ("high", high), ("p", p)])
}
