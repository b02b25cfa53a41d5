//! The text that stands in for a credential.

use std::ops::Range;

use campaign_json::Limits;
use serde_json::Value;

use crate::rules::RULES;

/// The rule of a value that the protocol declares. It is the only rule whose matches are not findings.
pub const DECLARED: &str = "declared";
pub const ENVIRONMENT: &str = "environment";
pub const PATTERN: &str = "pattern";
/// A marker that no redactor writes. It stands for a value that is not known.
pub const ANY: &str = "[REDACTED:declared:0]";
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

/// The `N` of a marker that [`markers`] found.
pub fn number_of(marker: &[u8]) -> u64 {
    String::from_utf8_lossy(marker)
        .rsplit(':')
        .next()
        .and_then(|end| end.trim_end_matches(']').parse().ok())
        .unwrap_or(0)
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

/// Whether any text or key in `value` has a marker.
pub fn holds_marker(value: &Value) -> bool {
    match value {
        Value::String(text) => has_marker(text.as_bytes()),
        Value::Array(items) => items.iter().any(holds_marker),
        Value::Object(members) => {
            members.iter().any(|(key, member)| has_marker(key.as_bytes()) || holds_marker(member))
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => false,
    }
}

/// Whether two values could have been equal before either was redacted. A marker stands for anything, and the text
/// around it must match.
pub fn could_be_same(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::String(a), Value::String(b)) => texts_could_be_same(a, b),
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| could_be_same(a, b)),
        (Value::Object(a), Value::Object(b)) => {
            let has_partner = |((key, value), (key_there, value_there)): ((&String, _), (&String, _))| match b.get(key)
            {
                Some(partner) => could_be_same(value, partner),
                None => texts_could_be_same(key, key_there) && could_be_same(value, value_there),
            };
            a.len() == b.len() && a.iter().zip(b).all(has_partner)
        }
        (Value::String(text), other) | (other, Value::String(text)) => {
            has_marker(text.as_bytes()) && texts_could_be_same(text, &other.to_string())
        }
        _ => a == b,
    }
}

fn texts_could_be_same(a: &str, b: &str) -> bool {
    if a == b || fits_around_markers(a, b) || fits_around_markers(b, a) {
        return true;
    }
    // Redacting JSON inside a text can respell the strings in it, so such texts are compared as data.
    let as_data =
        |text| campaign_json::parse_python(text, Limits::MESSAGE).or(campaign_json::parse(text, Limits::MESSAGE));
    (has_marker(a.as_bytes()) || has_marker(b.as_bytes()))
        && matches!((as_data(a), as_data(b)), (Ok(a), Ok(b)) if could_be_same(&a, &b))
}

/// Whether `text` is `redacted` with something in place of each marker.
fn fits_around_markers(redacted: &str, text: &str) -> bool {
    let mut rest = text;
    let mut done = 0;
    for (marker, _) in markers(redacted.as_bytes()) {
        let piece = &redacted[done..marker.start];
        let after_piece =
            if done == 0 { rest.strip_prefix(piece) } else { rest.split_once(piece).map(|(_, after)| after) };
        let Some(after_piece) = after_piece else { return false };
        rest = after_piece;
        done = marker.end;
    }
    done > 0 && rest.ends_with(&redacted[done..])
}
