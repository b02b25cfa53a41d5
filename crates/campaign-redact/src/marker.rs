//! The text that stands in for a credential.

use std::ops::Range;

use serde_json::Value;

use crate::rules::RULES;

/// The rule of a value that the protocol declares. It is the only rule whose matches are not findings.
pub const DECLARED: &str = "declared";
pub const ENVIRONMENT: &str = "environment";
pub const PATTERN: &str = "pattern";
const OPENING: &str = "[REDACTED:";

pub fn write(rule: &str, number: u64) -> String {
    format!("{OPENING}{rule}:{number}]")
}

/// The markers in `text`, each with its rule. Only real rule names and short numbers count, so nothing can hide in one.
pub fn markers(text: &[u8]) -> impl Iterator<Item = (Range<usize>, &'static str)> {
    memchr::memchr_iter(b'[', text).filter_map(|start| {
        let inside = text[start..].strip_prefix(OPENING.as_bytes())?;
        let mut rules = [DECLARED, ENVIRONMENT, PATTERN].into_iter().chain(RULES.iter().map(|rule| rule.name));
        let (rule, number) =
            rules.find_map(|rule| Some((rule, inside.strip_prefix(rule.as_bytes())?.strip_prefix(b":")?)))?;
        let digits = number.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let end = text.len() - number.len() + digits;
        ((1..=7).contains(&digits) && text.get(end) == Some(&b']')).then_some((start..end + 1, rule))
    })
}

pub fn has_marker(text: &[u8]) -> bool {
    markers(text).next().is_some()
}

/// Whether `text` has the marker of a credential that was not declared.
pub fn has_finding_marker(text: &[u8]) -> bool {
    markers(text).any(|(_, rule)| rule != DECLARED)
}

/// Whether two values are equal, but for parts that are redacted in both. The same data can be redacted a little
/// differently as a line of text and as a parsed value.
pub fn same_but_for_redaction(a: &Value, b: &Value) -> bool {
    let redacted = |value: &Value| has_marker(value.to_string().as_bytes());
    let same_key = |a: &str, b: &str| a == b || has_marker(a.as_bytes()) && has_marker(b.as_bytes());
    match (a, b) {
        _ if a == b => true,
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same_but_for_redaction(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same_key(a.0, b.0) && same_but_for_redaction(a.1, b.1))
        }
        _ => redacted(a) && redacted(b),
    }
}
