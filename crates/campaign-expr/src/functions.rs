//! The functions that expressions can call.

use std::cell::RefCell;
use std::ops::RangeInclusive;
use std::sync::{Arc, LazyLock};

use cel::common::types::{CelBool, CelBytes, CelInt, CelList, CelString, DYN_TYPE};
use cel::common::value::{CowVal, Val};
use cel::{DeclarationError, Env, ExecutionError};
use regex::Regex;
use sha2::{Digest, Sha256};

use crate::budget::{self, Outcome, VALUE_BYTES, spend};

pub fn environment() -> Result<Arc<Env>, DeclarationError> {
    static ENV: LazyLock<Result<Arc<Env>, DeclarationError>> = LazyLock::new(|| {
        let mut env = Env::stdlib().with_optional_support(true);
        cel::extensions::strings(&mut env)?;
        budget::install(&mut env)?;
        let ours: [(&str, RangeInclusive<usize>, cel::common::functions::Function); 5] = [
            ("sha256", 1..=1, sha256),
            ("@join", 1..=2, join),
            ("@matches", 2..=2, matches),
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

fn unexpected(value: &dyn Val, want: &str) -> ExecutionError {
    ExecutionError::UnexpectedType { got: value.get_type().name().to_owned(), want: want.to_owned() }
}

fn text<'a>(value: &'a (dyn Val + '_)) -> Result<&'a str, ExecutionError> {
    value.downcast_ref::<CelString>().map(CelString::inner).ok_or_else(|| unexpected(value, "string"))
}

/// An optional count, where a negative one means no limit.
fn count(value: Option<&CowVal<'_, '_>>) -> Result<usize, ExecutionError> {
    let Some(value) = value else { return Ok(usize::MAX) };
    let count = value.downcast_ref::<CelInt>().ok_or_else(|| unexpected(value.as_ref(), "int"))?;
    Ok(usize::try_from(*count.inner()).unwrap_or(usize::MAX))
}

fn sha256<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let bytes = match args[0].downcast_ref::<CelBytes>() {
        Some(bytes) => bytes.inner(),
        None => text(args[0].as_ref())?.as_bytes(),
    };
    Ok(CowVal::owned(CelString::from(hex::encode(Sha256::digest(bytes)))))
}

fn join<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let list = args[0].downcast_ref::<CelList>().ok_or_else(|| unexpected(args[0].as_ref(), "list"))?;
    let parts = list.inner().iter().map(|part| text(part.as_ref())).collect::<Result<Vec<_>, _>>()?;
    let separator = args.get(1).map_or(Ok(""), |separator| text(separator.as_ref()))?;
    spend(0, parts.iter().fold(0, |bytes: usize, part| bytes.saturating_add(part.len() + separator.len())))?;
    Ok(CowVal::owned(CelString::from(parts.join(separator))))
}

fn replace<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let (whole, old, new) = (text(args[0].as_ref())?, text(args[1].as_ref())?, text(args[2].as_ref())?);
    let times = whole.matches(old).take(count(args.get(3))?).count();
    spend(times, times.saturating_mul(new.len()).saturating_add(whole.len()))?;
    Ok(CowVal::owned(CelString::from(whole.replacen(old, new, times))))
}

fn split<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let (whole, separator, most) = (text(args[0].as_ref())?, text(args[1].as_ref())?, count(args.get(2))?);
    spend(0, whole.len() + whole.matches(separator).take(most).count() * VALUE_BYTES)?;
    // With an empty separator Rust puts an empty part at each end, and CEL does not.
    let parts = whole.splitn(most.saturating_add(usize::from(separator.is_empty())), separator);
    let parts = parts.filter(|part| !(part.is_empty() && separator.is_empty()));
    let parts: Vec<Box<dyn Val>> = parts.map(|part| Box::new(CelString::from(part.to_owned())) as _).collect();
    Ok(CowVal::owned(CelList::from(parts)))
}

fn matches<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    const STEPS_TO_COMPILE: usize = 20_000;
    const CACHED: usize = 32;
    thread_local! {
        static RECENT: RefCell<Vec<Regex>> = const { RefCell::new(Vec::new()) };
    }
    let (whole, pattern) = (text(args[0].as_ref())?, text(args[1].as_ref())?);
    // The price must not depend on the cache, or a verdict would depend on what was evaluated before.
    if budget::must_compile(pattern, CACHED) {
        spend(STEPS_TO_COMPILE, 0)?;
    }
    RECENT.with_borrow_mut(|recent| {
        let regex = match recent.iter().position(|regex| regex.as_str() == pattern) {
            Some(position) => recent.remove(position),
            None => Regex::new(pattern).map_err(|error| ExecutionError::function_error("matches", error))?,
        };
        let found = regex.is_match(whole);
        recent.truncate(CACHED - 1);
        recent.insert(0, regex);
        Ok(CowVal::owned(CelBool::from(found)))
    })
}
