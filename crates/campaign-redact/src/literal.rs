//! Text that is data: JSON, or a literal as Python prints it. Redaction must leave it readable as data.

use std::ops::Range;

use campaign_json::Limits;
use serde::de::IgnoredAny;
use serde_json::Value;

/// As many as the reader of a line allows.
const MAX_FALSE_STARTS: usize = 32;

#[derive(Clone, Copy, PartialEq)]
pub enum Syntax {
    Json,
    Python,
}

pub enum Token {
    Key,
    String,
    Number,
}

impl Syntax {
    /// The syntax of `text`, if it is a collection or a quoted string.
    pub fn of(text: &[u8]) -> Option<Syntax> {
        if !matches!(text.trim_ascii_start(), [b'{' | b'[' | b'(' | b'"' | b'\'', ..] | [b'b' | b'u', b'"' | b'\'', ..])
        {
            return None;
        }
        if is_json(text) {
            return Some(Syntax::Json);
        }
        campaign_json::parse_printed(str::from_utf8(text).ok()?, Limits::MESSAGE).ok().map(|_| Syntax::Python)
    }

    /// The content of a quoted string.
    pub fn unquote(self, literal: &[u8]) -> Option<String> {
        let parse = if self == Syntax::Json { campaign_json::parse } else { campaign_json::parse_printed };
        match parse(&String::from_utf8_lossy(literal), Limits::MESSAGE) {
            Ok(Value::String(text)) => Some(text),
            _ => None,
        }
    }
}

/// `text` as a string literal between two of `mark`.
pub fn quote(text: &str, mark: u8) -> Vec<u8> {
    let json = Value::from(text).to_string();
    if mark == b'"' {
        return json.into_bytes();
    }
    let inside = json[1..json.len() - 1].replace("\\\"", "\"").replace('\'', "\\'");
    format!("'{inside}'").into_bytes()
}

pub fn is_json(text: &[u8]) -> bool {
    serde_json::from_slice::<IgnoredAny>(text).is_ok()
}

/// Calls `visit` with each string and number of valid `data`, and with how deeply it is nested.
pub fn for_each_token(data: &[u8], mut visit: impl FnMut(Token, Range<usize>, usize)) {
    let mut depth = 0usize;
    let mut at = 0;
    while let Some(&first) = data.get(at) {
        let start = at;
        at += 1;
        match first {
            b'{' | b'[' | b'(' => depth += 1,
            b'}' | b']' | b')' => depth = depth.saturating_sub(1),
            b'"' | b'\'' => {
                while data.get(at).is_some_and(|byte| *byte != first) {
                    at += if data[at] == b'\\' { 2 } else { 1 };
                }
                at = data.len().min(at + 1);
                let is_key = data[at..].trim_ascii_start().starts_with(b":");
                visit(if is_key { Token::Key } else { Token::String }, start..at, depth);
            }
            b'-' | b'0'..=b'9' => {
                at += data[at..].iter().take_while(|byte| byte.is_ascii_digit() || b".eE+-".contains(byte)).count();
                visit(Token::Number, start..at, depth);
            }
            _ => {}
        }
    }
}

/// Where the JSON objects and lists in a line are.
pub fn json_spans(line: &[u8]) -> Vec<Range<usize>> {
    let mut spans = Vec::new();
    let mut false_starts = 0;
    let mut at = 0;
    while let Some(start) = memchr::memchr2(b'{', b'[', &line[at..]).map(|offset| at + offset)
        && false_starts < MAX_FALSE_STARTS
    {
        let mut values = serde_json::Deserializer::from_slice(&line[start..]).into_iter::<IgnoredAny>();
        if let Some(Ok(_)) = values.next() {
            at = start + values.byte_offset();
            spans.push(start..at);
        } else {
            at = start + 1;
            false_starts += 1;
        }
    }
    spans
}
