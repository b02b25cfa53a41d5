//! `abs`, `floor`, `ceil`, `round` and `near`.

use cel::ExecutionError;
use cel::common::types::CelBool;
use cel::common::value::{CowVal, Val};

use crate::functions::operands::{Number, Outcome, refuse, unexpected};

pub fn number(value: &dyn Val) -> Result<Number, ExecutionError> {
    Number::of(value).ok_or_else(|| unexpected(value, "a number"))
}

pub fn abs<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    match number(args[0].as_ref())? {
        Number::Whole(whole) => Number::Whole(whole.abs()).into_val(),
        Number::Fraction(fraction) => Number::Fraction(fraction.abs()).into_val(),
    }
}

fn to_whole<'b, 'v>(value: &dyn Val, round: fn(f64) -> f64) -> Outcome<'b, 'v> {
    match number(value)? {
        // The cast saturates, and what is then too large for an integer is refused.
        Number::Fraction(fraction) if fraction.is_finite() => Number::Whole(round(fraction) as i128).into_val(),
        other => other.into_val(),
    }
}

pub fn floor<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    to_whole(args[0].as_ref(), f64::floor)
}

pub fn ceil<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    to_whole(args[0].as_ref(), f64::ceil)
}

/// A half goes away from zero. The second argument is a number of decimals.
pub fn round<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let Some(decimals) = args.get(1) else { return to_whole(args[0].as_ref(), f64::round) };
    let Number::Whole(decimals @ 0..=15) = number(decimals.as_ref())? else {
        return Err(refuse("`round` takes 0 to 15 decimals"));
    };
    // The point is moved in the decimal text, since 1.005 * 100.0 is less than 100.5.
    let shift = |value: f64, by: i128| format!("{value}e{by}").parse().unwrap_or(f64::NAN);
    Number::Fraction(shift(shift(number(args[0].as_ref())?.as_f64(), decimals).round(), -decimals)).into_val()
}

pub fn near<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let distance = match (number(args[0].as_ref())?, number(args[1].as_ref())?) {
        (Number::Whole(a), Number::Whole(b)) => Number::Whole(a - b).as_f64(),
        (a, b) => a.as_f64() - b.as_f64(),
    };
    let tolerance = number(args[2].as_ref())?.as_f64();
    if tolerance < 0.0 {
        return Err(refuse("the tolerance of `near` cannot be negative"));
    }
    Ok(CowVal::owned(CelBool::from(distance.abs() <= tolerance)))
}
