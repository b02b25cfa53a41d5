//! Statistics, as expressions call them.

use cel::ExecutionError;
use cel::common::types::CelBool;
use cel::common::value::{CowVal, Val};
use serde_json::Value;

use crate::evaluation::budget::spend;
use crate::evaluation::convert::into_cel;
use crate::functions::counts::{self, Pairs};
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
    Ok(CowVal::Owned(into_cel(members_of(members)?)))
}

fn members_of(members: &[(&str, f64)]) -> Result<Value, ExecutionError> {
    if !members.iter().all(|(_, value)| value.is_finite()) {
        return Err(refuse("the result is too large for a number"));
    }
    Ok(members.iter().copied().collect())
}

fn difference((Estimate { value, low, high }, p): (Estimate, f64)) -> [(&'static str, f64); 4] {
    [("diff", value), ("low", low), ("high", high), ("p", p)]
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
    let tested = sample::mean_diff(&a, &b)
        .ok_or_else(|| refuse("`mean_diff` has no interval where neither list varies, or the values are too large"))?;
    record(&difference(tested))
}

fn pair_up<T>(a: &[T], b: &[T], function: &str) -> Result<(), ExecutionError> {
    let unequal = || refuse(format!("`{function}` pairs two lists, and they have {} and {} values", a.len(), b.len()));
    (a.len() == b.len()).then_some(()).ok_or_else(unequal)
}

pub fn paired_diff<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    spend(STEPS_OF_AN_INTERVAL, 0)?;
    let (a, b) = (values_of(args[0].as_ref(), "paired_diff", 2)?, values_of(args[1].as_ref(), "paired_diff", 2)?);
    pair_up(&a, &b, "paired_diff")?;
    let why = "`paired_diff` has no interval where the differences do not vary, or the values are too large";
    record(&difference(sample::paired_diff(&a, &b).ok_or_else(|| refuse(why))?))
}

fn flags_of(list: &dyn Val) -> Result<Vec<bool>, ExecutionError> {
    let flag = |item: &dyn Val| match (item.downcast_ref::<CelBool>(), Number::of(item).map(Number::as_f64)) {
        (Some(flag), _) => Ok(*flag.inner()),
        (_, Some(number)) if number == 0.0 || number == 1.0 => Ok(number == 1.0),
        _ => Err(refuse("`mcnemar` takes booleans, or 0 and 1; for rates between those, use `paired_diff`")),
    };
    items(list)?.iter().map(|item| flag(item.as_ref())).collect()
}

pub fn mcnemar<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let (a, b) = (flags_of(args[0].as_ref())?, flags_of(args[1].as_ref())?);
    pair_up(&a, &b, "mcnemar")?;
    let pairs = Pairs::from_iter(a.into_iter().zip(b));
    let mut members =
        members_of(&difference(counts::mcnemar(pairs).ok_or_else(|| refuse("`mcnemar` needs at least 1 pair"))?))?;
    members["only_a"] = pairs.only_a.into();
    members["only_b"] = pairs.only_b.into();
    Ok(CowVal::Owned(into_cel(members)))
}

fn counts_of<const N: usize>(args: &[CowVal<'_, '_>], function: &str) -> Result<[u64; N], ExecutionError> {
    let mut counts = [0; N];
    for (count, argument) in counts.iter_mut().zip(args) {
        let value = Some(number(argument.as_ref())?.as_f64())
            .filter(|value| (0.0..1e15).contains(value) && value.fract() == 0.0);
        *count = value.ok_or_else(|| refuse(format!("`{function}` takes counts: whole numbers from 0")))? as u64;
    }
    Ok(counts)
}

pub fn rate_diff<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let [of_a, in_a, of_b, in_b] = counts_of(&args, "rate_diff")?;
    let tables = in_a.min(in_b).min(of_a + of_b) as usize;
    spend(tables, tables.saturating_mul(size_of::<f64>()))?;
    let why = "`rate_diff` takes successes and trials twice; each needs at least one trial, and no more successes than trials";
    record(&difference(counts::rate_diff((of_a, in_a), (of_b, in_b)).ok_or_else(|| refuse(why))?))
}

/// `k`, the passes and the trials.
fn draws_of(args: &[CowVal<'_, '_>], function: &str) -> Result<[u64; 3], ExecutionError> {
    let [k, passes, trials] = counts_of(args, function)?;
    if !(1..=trials).contains(&k) || passes > trials {
        return Err(refuse(format!(
            "`{function}(k, passes, n)` needs k from 1 to n, and at most n passes; it has {k}, {passes} and {trials}"
        )));
    }
    spend(k as usize, 0).map(|()| [k, passes, trials])
}

pub fn pass_any<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let [k, passes, trials] = draws_of(&args, "pass_any")?;
    fraction(Some(1.0 - counts::all_among(k, trials - passes, trials)))
}

pub fn pass_all<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let [k, passes, trials] = draws_of(&args, "pass_all")?;
    fraction(Some(counts::all_among(k, passes, trials)))
}

pub fn percentile_interval<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let percent = number(args[1].as_ref())?.as_f64();
    if !(percent > 0.0 && percent < 100.0) {
        return Err(refuse("a percentile with an interval is above 0 and below 100"));
    }
    let mut values = values_of(args[0].as_ref(), "percentile_interval", 1)?;
    let needed = (libm::log(0.025) / libm::log(percent.max(100.0 - percent) / 100.0)).ceil();
    let why = format!("`percentile_interval` needs at least {needed} values for p{percent}, and has {}", values.len());
    let Estimate { value, low, high } = counts::percentile_interval(&mut values, percent).ok_or_else(|| refuse(why))?;
    record(&[("value", value), ("low", low), ("high", high)])
}

pub fn holm<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let p_values = values_of(args[0].as_ref(), "holm", 1)?;
    if !p_values.iter().all(|p| (0.0..=1.0).contains(p)) {
        return Err(refuse("`holm` takes p-values, from 0 to 1"));
    }
    Ok(CowVal::Owned(into_cel(counts::holm(&p_values).into())))
}
