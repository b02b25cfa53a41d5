//! A case's `repeat`, and the like settings of its `for_each`. They may come from params, so that `--set` and arms can change them.

use campaign_expr::Template;
use serde_json::{Value, json};

use crate::settings::{self, Checked};

const MAX_CALLS: u64 = 1_000_000;
const MAX_CONCURRENCY: u64 = 1000;

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Repeat {
    pub count: Option<Template>,
    pub concurrency: Option<Template>,
    pub warmup: Option<Template>,
    pub min_pass_rate: Option<Template>,
    pub rate: Option<Template>,
}

/// A [`Repeat`] for given params.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct TrialPlan {
    pub count: u64,
    pub concurrency: u64,
    pub warmup: u64,
    pub min_pass_rate: f64,
    /// How many trials begin each second, if they keep to a schedule.
    pub rate: Option<f64>,
}

#[derive(Debug, thiserror::Error)]
#[error("`{key}` {why}")]
pub struct RepeatError {
    key: &'static str,
    why: String,
}

impl Repeat {
    pub fn plan(&self, params: &Value) -> Result<TrialPlan, RepeatError> {
        let scope = json!({"params": params});
        let per_second = read("repeat.rate", &self.rate, &scope, per_second)?.flatten();
        let at_once = if per_second.is_some() { MAX_CONCURRENCY } else { 1 };
        Ok(TrialPlan {
            rate: per_second,
            count: read("repeat.count", &self.count, &scope, count)?.unwrap_or(1),
            concurrency: read("repeat.concurrency", &self.concurrency, &scope, concurrency)?.unwrap_or(at_once),
            warmup: read("repeat.warmup", &self.warmup, &scope, warmup)?.unwrap_or(0),
            min_pass_rate: read("repeat.min_pass_rate", &self.min_pass_rate, &scope, rate)?.unwrap_or(1.0),
        })
    }
}

/// A case's `generate`, but for its count.
#[derive(Debug)]
pub struct Generate {
    pub seed: Option<Template>,
    pub is_invalid: bool,
}

impl Generate {
    pub fn seed(&self, params: &Value) -> Result<u64, RepeatError> {
        Ok(read("generate.seed", &self.seed, &json!({"params": params}), settings::count)?.unwrap_or(0))
    }
}

#[derive(Debug, Default)]
pub struct RowSettings {
    pub concurrency: Option<Template>,
    pub min_pass_rate: Option<Template>,
}

/// [`RowSettings`] for given params.
#[derive(Clone, Copy, Debug)]
pub struct RowPlan {
    pub concurrency: u64,
    /// If it is given, the rows share one gate.
    pub min_pass_rate: Option<f64>,
}

impl RowSettings {
    pub fn plan(&self, params: &Value) -> Result<RowPlan, RepeatError> {
        let scope = json!({"params": params});
        Ok(RowPlan {
            concurrency: read("for_each.concurrency", &self.concurrency, &scope, concurrency)?.unwrap_or(1),
            min_pass_rate: read("for_each.min_pass_rate", &self.min_pass_rate, &scope, rate)?,
        })
    }
}

fn read<T>(
    key: &'static str,
    template: &Option<Template>,
    scope: &Value,
    check: fn(&Value) -> Checked<T>,
) -> Result<Option<T>, RepeatError> {
    let Some(template) = template else { return Ok(None) };
    let value = template.render(scope).map_err(|error| RepeatError { key, why: format!("failed: {error}") })?;
    check(&value).map(Some).map_err(|why| RepeatError { key, why })
}

fn at_most(number: u64, limit: u64) -> Checked<u64> {
    if number <= limit { Ok(number) } else { Err(format!("is {number}, which is past the limit of {limit}")) }
}

pub(crate) fn count(value: &Value) -> Checked<u64> {
    at_most(settings::positive(value)?, MAX_CALLS)
}

pub(crate) fn concurrency(value: &Value) -> Checked<u64> {
    at_most(settings::positive(value)?, MAX_CONCURRENCY)
}

pub(crate) fn warmup(value: &Value) -> Checked<u64> {
    at_most(settings::count(value)?, MAX_CALLS)
}

/// Null is no schedule, so that an arm can do without.
pub(crate) fn per_second(value: &Value) -> Checked<Option<f64>> {
    let rate = value.as_f64().filter(|rate| (0.001..=1e6).contains(rate));
    if rate.is_some() || value.is_null() {
        Ok(rate)
    } else {
        Err("must be a number of trials a second, from 0.001 to 1,000,000".to_owned())
    }
}

pub(crate) fn rate(value: &Value) -> Checked<f64> {
    let rate = value.as_f64().filter(|rate| (0.0..=1.0).contains(rate));
    rate.ok_or_else(|| "must be a number from 0 to 1, such as 0.99".to_owned())
}
