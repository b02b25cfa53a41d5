//! Where a value is not the expected one.

use serde_json::{Number, Value};
use similar::{Algorithm, DiffOp, capture_diff_slices, group_diff_ops};

use crate::show::{preview, shorten};

const MAX_PLACES: usize = 8;
const MAX_LINES_SHOWN: usize = 30;
/// Finding the shortest diff takes quadratic time.
const MAX_LINES_COMPARED: usize = 2000;
const SHORT_TEXT: usize = 100;
const CONTEXT_CHARS: usize = 40;

/// Lines that say where `actual`, which is called `name`, differs from `expected`. None if they are equal.
pub fn describe_differences(name: &str, actual: &Value, expected: &Value) -> Vec<String> {
    describe(Found::default(), name, actual, expected)
}

/// As [`describe_differences`], but a whole number equals its nearest float.
pub fn describe_differences_rounding(name: &str, actual: &Value, expected: &Value) -> Vec<String> {
    describe(Found { rounds: true, ..Found::default() }, name, actual, expected)
}

fn describe(mut found: Found, name: &str, actual: &Value, expected: &Value) -> Vec<String> {
    found.compare(name, actual, expected);
    if found.places > MAX_PLACES {
        found.lines.push(format!("and {} more places differ", found.places - MAX_PLACES));
    }
    found.lines
}

#[derive(Default)]
struct Found {
    lines: Vec<String>,
    places: usize,
    rounds: bool,
}

impl Found {
    fn add(&mut self, describe: impl FnOnce() -> Vec<String>) {
        self.places += 1;
        if self.places <= MAX_PLACES {
            self.lines.extend(describe());
        }
    }

    fn compare(&mut self, path: &str, actual: &Value, expected: &Value) {
        match (actual, expected) {
            _ if actual == expected => {}
            (Value::Number(actual), Value::Number(expected)) if is_same_number(actual, expected, self.rounds) => {}
            (Value::Object(actual), Value::Object(expected)) => {
                for key in expected.keys().chain(actual.keys().filter(|key| !expected.contains_key(*key))) {
                    self.compare_members(&member_path(path, key), actual.get(key), expected.get(key));
                }
            }
            (Value::Array(actual), Value::Array(expected)) => {
                // With a common end set aside, one item too many does not shift all that follow.
                let common_end = actual.iter().rev().zip(expected.iter().rev()).take_while(|(a, b)| a == b).count();
                let actual = &actual[..actual.len() - common_end];
                let expected = &expected[..expected.len() - common_end];
                for index in 0..actual.len().max(expected.len()) {
                    self.compare_members(&format!("{path}[{index}]"), actual.get(index), expected.get(index));
                }
            }
            (Value::String(actual), Value::String(expected)) if actual.len().max(expected.len()) > SHORT_TEXT => {
                self.add(|| compare_texts(path, actual, expected));
            }
            _ => self.add(|| vec![format!("{path} is {}, expected {}", preview(actual), preview(expected))]),
        }
    }

    fn compare_members(&mut self, path: &str, actual: Option<&Value>, expected: Option<&Value>) {
        match (actual, expected) {
            (Some(actual), Some(expected)) => self.compare(path, actual, expected),
            (Some(actual), None) => self.add(|| vec![format!("{path} is {}, expected nothing there", preview(actual))]),
            (None, Some(expected)) => self.add(|| vec![format!("{path} is missing, expected {}", preview(expected))]),
            (None, None) => {}
        }
    }
}

/// `1.0` is `1`, and two fractions are equal as floats. A whole number keeps all its digits, unless `rounds`.
fn is_same_number(a: &Number, b: &Number, rounds: bool) -> bool {
    let fractions = [a, b].iter().filter(|number| number.as_str().contains(['.', 'e', 'E'])).count();
    // As floats are equal, both have one size, and only their digits are left to compare.
    let digits = |number: &Number| {
        let mantissa = number.as_str().split(['e', 'E']).next().unwrap_or_default();
        mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
    };
    fractions > 0
        && a.as_f64().is_some_and(|a| Some(a) == b.as_f64())
        && (fractions == 2 || rounds || digits(a) == digits(b))
}

fn member_path(path: &str, key: &str) -> String {
    let is_name =
        key.starts_with(|c: char| !c.is_ascii_digit()) && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if is_name { format!("{path}.{}", shorten(key, 80)) } else { format!("{path}['{}']", shorten(key, 80)) }
}

fn compare_texts(path: &str, actual: &str, expected: &str) -> Vec<String> {
    let same = actual.chars().zip(expected.chars()).take_while(|(a, b)| a == b).count();
    let around = |text: &str| {
        let skipped = same.saturating_sub(CONTEXT_CHARS);
        let part: String = text.chars().skip(skipped).take(2 * SHORT_TEXT).collect();
        format!("{}{}", if skipped > 0 { "…" } else { "" }, preview(&part.into()))
    };
    let first =
        format!("{path} differs at character {}: it is {}, expected {}", same + 1, around(actual), around(expected));
    let lines = line_diff(actual, expected);
    // A diff cannot show a change in a line end, or far into a long line.
    let is_telling = |line: &String| line.starts_with(['-', '+']) && !line.ends_with('…');
    if actual.contains('\n') && expected.contains('\n') && lines.iter().any(is_telling) {
        return [vec![format!("{path} differs (- expected, + actual):")], lines].concat();
    }
    vec![first]
}

fn line_diff(actual: &str, expected: &str) -> Vec<String> {
    let skipped = actual.lines().zip(expected.lines()).take_while(|(a, b)| a == b).count().saturating_sub(2);
    let [old, new] =
        [expected, actual].map(|text| text.lines().skip(skipped).take(MAX_LINES_COMPARED).collect::<Vec<_>>());
    let mut lines = Vec::new();
    for hunk in group_diff_ops(capture_diff_slices(Algorithm::Myers, &old, &new), 2) {
        lines.extend(hunk.first().map(|first| format!("@@ line {}", skipped + first.old_range().start + 1)));
        for operation in hunk {
            let marked = |mark: char| move |line: &&str| format!("{mark} {}", shorten(line, 2 * SHORT_TEXT));
            if let DiffOp::Equal { .. } = operation {
                lines.extend(old[operation.old_range()].iter().map(marked(' ')));
            } else {
                lines.extend(old[operation.old_range()].iter().map(marked('-')));
                lines.extend(new[operation.new_range()].iter().map(marked('+')));
            }
        }
    }
    if lines.len() > MAX_LINES_SHOWN {
        lines.truncate(MAX_LINES_SHOWN);
        lines.push("…".to_owned());
    }
    lines
}
