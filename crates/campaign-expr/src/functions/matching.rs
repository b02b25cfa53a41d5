//! `matches`, under each of the rules.

use std::cell::RefCell;

use cel::ExecutionError;
use cel::common::types::CelBool;
use cel::common::value::CowVal;
use regex::{Regex, RegexBuilder};

use crate::evaluation::budget::{self, spend};
use crate::functions::operands::{Outcome, text};
use crate::functions::regexes::{WordBoundary, with_ascii_classes};

const STEPS_TO_COMPILE: usize = 20_000;
const CACHED: usize = 32;
/// Enough for `\w{1,1000}`, whose Unicode class makes it far larger than `regex` allows by default.
const LARGE_REGEX_BYTES: usize = 64 << 20;
const STEPS_TO_COMPILE_LARGE: usize = 1_000_000;

thread_local! {
    static RECENT: RefCell<Vec<Regex>> = const { RefCell::new(Vec::new()) };
}

pub fn as_first_released<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    conclude(is_match(text(args[1].as_ref())?, text(args[0].as_ref())?)?)
}

pub fn with_ascii<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    conclude(is_match(&with_ascii_classes(text(args[1].as_ref())?, WordBoundary::Ascii), text(args[0].as_ref())?)?)
}

pub fn with_unicode<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let whole = text(args[0].as_ref())?;
    let pattern = text(args[1].as_ref())?;
    // On such text the two kinds of class agree, and the ASCII ones are much cheaper.
    if whole.is_ascii() && !whole.contains('\x0b') {
        return with_ascii(args);
    }
    let mut found = is_match(pattern, whole)?;
    if let Err(regex::Error::CompiledTooBig(_)) = found {
        spend(STEPS_TO_COMPILE_LARGE, 0)?;
        found = RegexBuilder::new(pattern).size_limit(LARGE_REGEX_BYTES).build().map(|regex| regex.is_match(whole));
    }
    conclude(found)
}

fn conclude<'b, 'v>(found: Result<bool, regex::Error>) -> Outcome<'b, 'v> {
    Ok(CowVal::owned(CelBool::from(found.map_err(|error| ExecutionError::function_error("matches", error))?)))
}

fn is_match(pattern: &str, whole: &str) -> Result<Result<bool, regex::Error>, ExecutionError> {
    // The price must not depend on the cache, or a verdict would depend on what was evaluated before.
    if budget::must_compile(pattern, CACHED) {
        spend(STEPS_TO_COMPILE, 0)?;
    }
    Ok(RECENT.with_borrow_mut(|recent| {
        let regex = match recent.iter().position(|regex| regex.as_str() == pattern) {
            Some(position) => recent.remove(position),
            None => Regex::new(pattern)?,
        };
        let found = regex.is_match(whole);
        recent.truncate(CACHED - 1);
        recent.insert(0, regex);
        Ok(found)
    }))
}
