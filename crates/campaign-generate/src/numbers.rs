//! Numbers for a schema. They are candidates, which the validator sifts.

use campaign_schema::Shape;
use fastrand::Rng;
use serde_json::{Value, json};

use crate::names::{is_duration_name, is_effort_name};

/// The largest whole number that every JSON library keeps exactly.
const HUGE: f64 = 9_007_199_254_740_991.0;

pub fn number(value: f64) -> Value {
    if value.fract() == 0.0 && value.abs() <= HUGE { json!(value as i64) } else { json!(value) }
}

pub fn bounds(shape: &Shape<'_>) -> (Option<f64>, Option<f64>) {
    let either = |inclusive, exclusive| shape.bound(inclusive).into_iter().chain(shape.bound(exclusive));
    (either("minimum", "exclusiveMinimum").reduce(f64::max), either("maximum", "exclusiveMaximum").reduce(f64::min))
}

/// The multiples on either side of `value`.
fn on_the_grid(value: f64, shape: &Shape<'_>, is_whole: bool) -> Vec<Value> {
    let Some(step) = shape.get("multipleOf").and_then(Value::as_f64).or(is_whole.then_some(1.0)) else {
        return vec![number(value)];
    };
    // Three times 0.1 must be written as 0.3.
    let tidy = |near: f64| if near.fract() == 0.0 { near } else { format!("{near:.14e}").parse().unwrap_or(near) };
    [(value / step).ceil(), (value / step).floor()].map(|count| number(tidy(count * step))).into()
}

/// The plainest comes first.
pub fn edges(shape: &Shape<'_>, name: &str, is_whole: bool) -> Vec<Value> {
    let (low, high) = bounds(shape);
    let step = shape.get("multipleOf").and_then(Value::as_f64).unwrap_or(if is_whole { 1.0 } else { 0.001 });
    let at_low = low.into_iter().flat_map(|low| [low, low + step]);
    let at_high = high.into_iter().flat_map(|high| [high, high - step]);
    let middle = low.zip(high).map(|(low, high)| low / 2.0 + high / 2.0);
    let wanted: Vec<f64> = if is_duration_name(name) {
        [0.0].into_iter().chain(at_low).collect()
    } else if is_effort_name(name) {
        [1.0, 0.0, -1.0, 3.0].into_iter().chain(at_low).collect()
    } else {
        [1.0, 0.0, -1.0]
            .into_iter()
            .chain(at_low)
            .chain(at_high)
            .chain([HUGE, -HUGE, 0.5, 2.0, 1000.0])
            .chain(middle)
            .collect()
    };
    wanted.into_iter().flat_map(|value| on_the_grid(value, shape, is_whole)).collect()
}

pub fn random(shape: &Shape<'_>, is_whole: bool, rng: &mut Rng) -> Option<Value> {
    let reach = [10.0, 10.0, 100.0, 10_000.0][rng.usize(..4)];
    let (low, high) = bounds(shape);
    let low = low.filter(|low| *low > -HUGE).unwrap_or(high.unwrap_or(0.0).min(0.0) - reach / 4.0);
    let high = high.unwrap_or(f64::MAX).min(low.max(0.0) + reach);
    let value = ((low + rng.f64() * (high - low)) * 100.0).round() / 100.0;
    on_the_grid(value, shape, is_whole).pop()
}
