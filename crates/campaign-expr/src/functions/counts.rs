//! Statistics of counts: exact tests, and the intervals of differences between rates. Intervals are 95%.

use crate::functions::sample::{self, Estimate};

const TAIL: f64 = 0.025;

/// Paired yes-or-no results of `a` and `b`.
#[derive(Clone, Copy, Default)]
pub struct Pairs {
    pub both: u64,
    pub only_a: u64,
    pub only_b: u64,
    pub neither: u64,
}

impl FromIterator<(bool, bool)> for Pairs {
    fn from_iter<I: IntoIterator<Item = (bool, bool)>>(results: I) -> Pairs {
        let mut pairs = Pairs::default();
        for result in results {
            match result {
                (true, true) => pairs.both += 1,
                (true, false) => pairs.only_a += 1,
                (false, true) => pairs.only_b += 1,
                (false, false) => pairs.neither += 1,
            }
        }
        pairs
    }
}

/// The rate of `a` minus that of `b`, by method 10 of Newcombe (1998), with the p of McNemar's exact test.
pub fn mcnemar(pairs: Pairs) -> Option<(Estimate, f64)> {
    let [both, only_a, only_b, neither] =
        [pairs.both, pairs.only_a, pairs.only_b, pairs.neither].map(|count| count as f64);
    let all = both + only_a + only_b + neither;
    let (a, b) = (sample::wilson(both + only_a, all)?, sample::wilson(both + only_b, all)?);
    let margins = (both + only_a) * (only_b + neither) * (both + only_b) * (only_a + neither);
    let agreement = both * neither - only_a * only_b;
    let corrected = if agreement > 0.0 { (agreement - all / 2.0).max(0.0) } else { agreement };
    let correlation = if margins == 0.0 { 0.0 } else { corrected / margins.sqrt() };
    Some((newcombe(a, b, correlation), sign_test(pairs.only_a, pairs.only_b)))
}

/// Two independent rates, each as its successes and its trials, with the p of Fisher's exact test.
pub fn rate_diff(a: (u64, u64), b: (u64, u64)) -> Option<(Estimate, f64)> {
    let [of_a, of_b] = [a, b].map(|(successes, trials)| sample::wilson(successes as f64, trials as f64));
    Some((newcombe(of_a?, of_b?, 0.0), fisher(a, b)))
}

fn newcombe(a: Estimate, b: Estimate, correlation: f64) -> Estimate {
    let reach = |x: f64, y: f64| (x * x - 2.0 * correlation * x * y + y * y).max(0.0).sqrt();
    let value = a.value - b.value;
    Estimate {
        value,
        low: value - reach(a.value - a.low, b.high - b.value),
        high: value + reach(a.high - a.value, b.value - b.low),
    }
}

/// The two-sided p of so many heads and tails from a fair coin. Small counts give it to the last bit.
pub fn sign_test(heads: u64, tails: u64) -> f64 {
    const STEP: i32 = 500;
    let tosses = (heads + tails) as f64;
    let (mut ways, mut all_ways, mut halvings) = (1.0, 1.0, tosses - 1.0);
    for count in 0..heads.min(tails) {
        ways = ways * (tosses - count as f64) / (count + 1) as f64;
        all_ways += ways;
        if ways > libm::ldexp(1.0, STEP) {
            (ways, all_ways, halvings) =
                (libm::ldexp(ways, -STEP), libm::ldexp(all_ways, -STEP), halvings - f64::from(STEP));
        }
    }
    libm::ldexp(all_ways, -halvings as i32).min(1.0)
}

/// The chances of 0 to `last`, given how many times as likely as each its successor is. They are worked out from the
/// likeliest, so that nothing overflows.
fn distribution(last: u64, next_over_this: impl Fn(f64) -> f64) -> Vec<f64> {
    let last = last as usize;
    let likeliest = (0..last).find(|count| next_over_this(*count as f64) < 1.0).unwrap_or(last);
    let mut weights = vec![1.0; last + 1];
    (likeliest..last).for_each(|count| weights[count + 1] = weights[count] * next_over_this(count as f64));
    (0..likeliest).rev().for_each(|count| weights[count] = weights[count + 1] / next_over_this(count as f64));
    let total: f64 = weights.iter().sum();
    weights.into_iter().map(|weight| weight / total).collect()
}

fn fisher((of_a, in_a): (u64, u64), (of_b, in_b): (u64, u64)) -> f64 {
    let successes = of_a + of_b;
    let (least, most) = (successes.saturating_sub(in_b), successes.min(in_a));
    let chances = distribution(most - least, |offset| {
        let in_first = least as f64 + offset;
        let in_second = successes as f64 - in_first;
        (in_a as f64 - in_first) * in_second / ((in_first + 1.0) * (in_b as f64 - in_second + 1.0))
    });
    // Tables that are equally likely can differ by rounding.
    let observed = chances[(of_a - least) as usize] * (1.0 + 1e-10);
    if chances.iter().all(|chance| *chance <= observed) {
        1.0
    } else {
        chances.iter().filter(|chance| **chance <= observed).sum()
    }
}

/// The chance that `draws` of `all`, drawn without putting back, are all among `some`.
pub fn all_among(draws: u64, some: u64, all: u64) -> f64 {
    if draws > some { 0.0 } else { (0..draws).map(|drawn| (some - drawn) as f64 / (all - drawn) as f64).product() }
}

/// A percentile between two of the values. With too few, none lies far enough out. It sorts `values`.
pub fn percentile_interval(values: &mut [f64], percent: f64) -> Option<Estimate> {
    let (value, count) = (sample::percentile(values, percent)?, values.len());
    let odds = percent / (100.0 - percent);
    // Of each number of values below the true percentile.
    let chances = distribution(count as u64, |below| (count as f64 - below) / (below + 1.0) * odds);
    let in_tail = |chances: &mut dyn Iterator<Item = &f64>| {
        let mut sum = 0.0;
        chances
            .take_while(|chance| {
                sum += **chance;
                sum < TAIL
            })
            .count()
    };
    let (below, above) = (in_tail(&mut chances.iter()), in_tail(&mut chances.iter().rev()));
    Some(Estimate { value, low: *values.get(below.checked_sub(1)?)?, high: *values.get(count - above)? })
}

/// Holm's correction of p-values for their number, in their order.
pub fn holm(p_values: &[f64]) -> Vec<f64> {
    let mut order = Vec::from_iter(0..p_values.len());
    order.sort_by(|a, b| p_values[*a].total_cmp(&p_values[*b]));
    let mut corrected = p_values.to_vec();
    let mut highest = 0.0f64;
    for (rank, position) in order.into_iter().enumerate() {
        highest = highest.max(p_values[position] * (p_values.len() - rank) as f64).min(1.0);
        corrected[position] = highest;
    }
    corrected
}
