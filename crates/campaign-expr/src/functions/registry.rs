//! The functions that expressions can call.

use std::ops::RangeInclusive;
use std::sync::{Arc, LazyLock};

use cel::common::types::{CelBytes, CelInt, CelList, CelString, DYN_TYPE};
use cel::common::value::{CowVal, Val};
use cel::{DeclarationError, Env, ExecutionError};
use sha2::{Digest, Sha256};

use crate::evaluation::budget::{self, VALUE_BYTES, spend};
use crate::functions::arithmetic;
use crate::functions::json;
use crate::functions::lists;
use crate::functions::lookups;
use crate::functions::matching;
use crate::functions::numbers;
use crate::functions::operands::{Outcome, items, text, unexpected};
use crate::functions::statistics;

pub fn environment() -> Result<Arc<Env>, DeclarationError> {
    static ENV: LazyLock<Result<Arc<Env>, DeclarationError>> = LazyLock::new(|| {
        let mut env = Env::stdlib().with_optional_support(true);
        cel::extensions::strings(&mut env)?;
        budget::install(&mut env)?;
        let ours: [(&str, RangeInclusive<usize>, cel::common::functions::Function); _] = [
            ("sha256", 1..=1, sha256),
            ("abs", 1..=1, numbers::abs),
            ("floor", 1..=1, numbers::floor),
            ("ceil", 1..=1, numbers::ceil),
            ("round", 1..=2, numbers::round),
            ("near", 3..=3, numbers::near),
            ("mean", 1..=1, statistics::mean),
            ("median", 1..=1, statistics::median),
            ("stdev", 1..=1, statistics::stdev),
            ("percentile", 2..=2, statistics::percentile),
            ("wilson", 2..=2, statistics::wilson),
            ("mean_diff", 2..=2, statistics::mean_diff),
            ("paired_diff", 2..=2, statistics::paired_diff),
            ("mcnemar", 2..=2, statistics::mcnemar),
            ("rate_diff", 4..=4, statistics::rate_diff),
            ("pass_any", 3..=3, statistics::pass_any),
            ("pass_all", 3..=3, statistics::pass_all),
            ("percentile_interval", 2..=2, statistics::percentile_interval),
            ("holm", 1..=1, statistics::holm),
            ("range", 1..=1, range),
            ("json", 1..=1, json::parse),
            ("to_json", 1..=1, json::print),
            ("@sum", 1..=1, lists::sum),
            ("@min", 1..=1, lists::min),
            ("@max", 1..=1, lists::max),
            ("@sort", 1..=1, lists::sort),
            ("@sortBy", 1..=1, lists::sort_by),
            ("@distinct", 1..=1, lists::distinct),
            ("@flatten", 1..=1, lists::flatten),
            ("@join", 1..=2, join),
            ("@matches", 2..=2, matching::as_first_released),
            ("@matches_ascii", 2..=2, matching::with_ascii),
            ("@matches_unicode", 2..=2, matching::with_unicode),
            ("@mixed", 3..=3, arithmetic::mixed),
            ("@unmixed", 3..=3, arithmetic::unmixed),
            ("@container", 2..=2, lookups::container),
            ("@file", 2..=2, lookups::file),
            ("@repeat", 2..=2, repeat),
            ("@replace", 3..=4, replace),
            ("@split", 2..=3, split),
        ];
        for (name, arity, function) in ours {
            for count in arity {
                env.add_overload(name, &format!("{name}/{count}"), (0..count).map(|_| DYN_TYPE).collect(), function)?;
            }
        }
        Ok(Arc::new(env))
    });
    ENV.clone()
}

/// An optional count, where a negative one means no limit.
fn count(value: Option<&CowVal<'_, '_>>) -> Result<usize, ExecutionError> {
    let Some(value) = value else { return Ok(usize::MAX) };
    let count = value.downcast_ref::<CelInt>().ok_or_else(|| unexpected(value.as_ref(), "int"))?;
    Ok(usize::try_from(*count.inner()).unwrap_or(usize::MAX))
}

/// A count that must be given, and cannot be negative.
fn times(function: &str, value: &dyn Val) -> Result<usize, ExecutionError> {
    let count = value.downcast_ref::<CelInt>().ok_or_else(|| unexpected(value, "int"))?;
    let negative = |_| ExecutionError::function_error("@own", format!("`{function}` needs a count of 0 or more"));
    usize::try_from(*count.inner()).map_err(negative)
}

fn range<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let count = times("range", args[0].as_ref())?;
    spend(count, count.saturating_mul(VALUE_BYTES))?;
    let numbers: Vec<Box<dyn Val>> = (0i64..).take(count).map(|number| Box::new(CelInt::from(number)) as _).collect();
    Ok(CowVal::owned(CelList::from(numbers)))
}

fn repeat<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let (part, count) = (text(args[0].as_ref())?, times("repeat", args[1].as_ref())?);
    spend(0, count.saturating_mul(part.len()))?;
    Ok(CowVal::owned(CelString::from(part.repeat(count))))
}

fn sha256<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let bytes = match args[0].downcast_ref::<CelBytes>() {
        Some(bytes) => bytes.inner(),
        None => text(args[0].as_ref())?.as_bytes(),
    };
    Ok(CowVal::owned(CelString::from(hex::encode(Sha256::digest(bytes)))))
}

fn join<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let parts = items(args[0].as_ref())?.iter().map(|part| text(part.as_ref())).collect::<Result<Vec<_>, _>>()?;
    let separator = args.get(1).map_or(Ok(""), |separator| text(separator.as_ref()))?;
    spend(0, parts.iter().fold(0, |bytes: usize, part| bytes.saturating_add(part.len() + separator.len())))?;
    Ok(CowVal::owned(CelString::from(parts.join(separator))))
}

fn replace<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let whole = text(args[0].as_ref())?;
    let old = text(args[1].as_ref())?;
    let new = text(args[2].as_ref())?;
    let times = whole.matches(old).take(count(args.get(3))?).count();
    spend(times, times.saturating_mul(new.len()).saturating_add(whole.len()))?;
    Ok(CowVal::owned(CelString::from(whole.replacen(old, new, times))))
}

fn split<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let whole = text(args[0].as_ref())?;
    let separator = text(args[1].as_ref())?;
    let most = count(args.get(2))?;
    spend(0, whole.len() + whole.matches(separator).take(most).count() * VALUE_BYTES)?;
    // With an empty separator Rust puts an empty part at each end, and CEL does not.
    let parts = whole.splitn(most.saturating_add(usize::from(separator.is_empty())), separator);
    let parts = parts.filter(|part| !(part.is_empty() && separator.is_empty()));
    let parts: Vec<Box<dyn Val>> = parts.map(|part| Box::new(CelString::from(part.to_owned())) as _).collect();
    Ok(CowVal::owned(CelList::from(parts)))
}
