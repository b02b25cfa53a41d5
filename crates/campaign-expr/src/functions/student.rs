//! Student's t distribution. It uses `libm`, since the system's logarithm can differ in its last digit.

use libm::{exp, lgamma, log, log1p};

const MAX_TERMS: u32 = 10_000;

/// The chance of a value at least as far from zero as `t`.
pub fn two_sided_p(t: f64, degrees: f64) -> f64 {
    let ratio = t * t / degrees;
    if ratio == 0.0 || ratio.is_infinite() {
        return if ratio == 0.0 { 1.0 } else { 0.0 };
    }
    // This is the regularized incomplete beta function of x, with a and b.
    let a = degrees / 2.0;
    let b = 0.5;
    let x = 1.0 / (1.0 + ratio);
    let rest = ratio / (1.0 + ratio);
    let front = exp(lgamma(a + b) - lgamma(a) - lgamma(b) - a * log1p(ratio) + b * log(rest));
    // The fraction converges quickly on one side of this point, and the function is symmetric.
    if x < (a + 1.0) / (a + b + 2.0) {
        front * continued_fraction(a, b, x) / a
    } else {
        1.0 - front * continued_fraction(b, a, rest) / b
    }
}

/// The `t` beyond which 5% of the distribution lies, on both sides together.
pub fn critical_value(degrees: f64) -> f64 {
    // It is 12.7 for one degree of freedom, and falls towards 1.96.
    let (mut low, mut high) = (1.9, 13.0);
    for _ in 0..56 {
        let middle = f64::midpoint(low, high);
        if two_sided_p(middle, degrees) > 0.05 { low = middle } else { high = middle }
    }
    high
}

/// The continued fraction of the incomplete beta function, by Lentz's method.
fn continued_fraction(a: f64, b: f64, x: f64) -> f64 {
    let away_from_zero = |value: f64| if value.abs() < 1e-300 { 1e-300 } else { value };
    let mut upper = 1.0;
    let mut lower = 1.0 / away_from_zero(1.0 - (a + b) * x / (a + 1.0));
    let mut value = lower;
    for m in (1..MAX_TERMS).map(f64::from) {
        let even = m * (b - m) * x / ((a + 2.0 * m - 1.0) * (a + 2.0 * m));
        let odd = -(a + m) * (a + b + m) * x / ((a + 2.0 * m) * (a + 2.0 * m + 1.0));
        for term in [even, odd] {
            lower = 1.0 / away_from_zero(1.0 + term * lower);
            upper = away_from_zero(1.0 + term / upper);
            value *= upper * lower;
        }
        if (upper * lower - 1.0).abs() < 1e-15 {
            break;
        }
    }
    value
}
