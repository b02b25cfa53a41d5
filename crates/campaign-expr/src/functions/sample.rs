//! Statistics of plain numbers, for expressions and for reports. Intervals are 95%. With too few values there is none.

use crate::functions::student;

/// The normal distribution has 2.5% beyond it.
const Z: f64 = 1.959_963_984_540_054;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

impl Estimate {
    fn around(value: f64, reach: f64) -> Estimate {
        Estimate { value, low: value - reach, high: value + reach }
    }
}

/// Summed from the first value, so that equal values have exactly that mean, and no variance.
pub fn mean(values: &[f64]) -> Option<f64> {
    let first = values.first()?;
    Some(first + values.iter().map(|value| value - first).sum::<f64>() / values.len() as f64)
}

pub fn variance(values: &[f64]) -> Option<f64> {
    let mean = mean(values).filter(|_| values.len() > 1)?;
    Some(values.iter().map(|value| (value - mean) * (value - mean)).sum::<f64>() / (values.len() - 1) as f64)
}

fn variance_of_mean(values: &[f64]) -> Option<f64> {
    Some(variance(values)? / values.len() as f64)
}

/// Linear between the two nearest values. It sorts `values`.
pub fn percentile(values: &mut [f64], percent: f64) -> Option<f64> {
    values.sort_unstable_by(f64::total_cmp);
    let place = percent / 100.0 * values.len().checked_sub(1)? as f64;
    let below = values.get(place.floor() as usize)?;
    let above = values.get(place.ceil() as usize)?;
    Some(below + (above - below) * place.fract())
}

/// The rate of successes, with Wilson's interval.
pub fn wilson(successes: f64, trials: f64) -> Option<Estimate> {
    if trials < 1.0 || !(0.0..=trials).contains(&successes) || successes.fract() != 0.0 || trials.fract() != 0.0 {
        return None;
    }
    let rate = successes / trials;
    let widened = trials + Z * Z;
    let centre = (successes + Z * Z / 2.0) / widened;
    let reach = Z * (successes * (1.0 - rate) + Z * Z / 4.0).sqrt() / widened;
    let low = if successes == 0.0 { 0.0 } else { centre - reach };
    let high = if successes == trials { 1.0 } else { centre + reach };
    Some(Estimate { value: rate, low, high })
}

/// The mean, with Student's interval.
pub fn mean_interval(values: &[f64]) -> Option<Estimate> {
    let error = variance_of_mean(values)?.sqrt();
    let reach = student::critical_value((values.len() - 1) as f64) * error;
    Some(Estimate::around(mean(values)?, reach)).filter(|_| reach.is_finite())
}

/// Welch's test of the first mean minus the second, with its p-value. There is none where neither list varies.
pub fn mean_diff(a: &[f64], b: &[f64]) -> Option<(Estimate, f64)> {
    let of_a = variance_of_mean(a)?;
    let of_b = variance_of_mean(b)?;
    let variance = Some(of_a + of_b).filter(|variance| variance.is_normal())?;
    let part = |own: f64, values: &[f64]| {
        let share = own / variance;
        share * share / (values.len() - 1) as f64
    };
    let degrees = 1.0 / (part(of_a, a) + part(of_b, b));
    let diff = mean(a)? - mean(b)?;
    let error = variance.sqrt();
    Some((
        Estimate::around(diff, student::critical_value(degrees) * error),
        student::two_sided_p(diff / error, degrees),
    ))
}

/// Student's test of the mean of the differences in pairs. There is none where those do not vary.
#[doc(hidden)]
pub fn paired_diff(a: &[f64], b: &[f64]) -> Option<(Estimate, f64)> {
    let differences = Vec::from_iter(a.iter().zip(b).map(|(a, b)| a - b));
    // 0.3 - 0.2 and 0.2 - 0.1 differ in their last bits, and that is no variance.
    let rounding = 4.0 * f64::EPSILON * a.iter().chain(b).fold(0.0, |largest, value| value.abs().max(largest));
    variance(&differences).filter(|variance| a.len() == b.len() && variance.sqrt() > rounding)?;
    let (mean, error) = (mean_interval(&differences)?, variance_of_mean(&differences)?.sqrt());
    Some((mean, student::two_sided_p(mean.value / error, (a.len() - 1) as f64)))
}
