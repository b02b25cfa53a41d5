//! Outside data, made fit for a message.

use std::borrow::Cow;
use std::io::{self, Write};

use serde_json::Value;

const PREVIEW_CHARS: usize = 120;

/// `value` as one short line of JSON.
pub fn preview(value: &Value) -> String {
    let mut buffer = [0; PREVIEW_CHARS * 4 + 4];
    let mut cursor = io::Cursor::new(&mut buffer[..]);
    // Writing stops with an error once the buffer is full, which is all that is needed of a large value.
    let _ = write!(cursor, "{value}");
    let written = usize::try_from(cursor.position()).unwrap_or_default();
    shorten(&String::from_utf8_lossy(&buffer[..written]), PREVIEW_CHARS).into_owned()
}

pub fn shorten(text: &str, chars: usize) -> Cow<'_, str> {
    match text.char_indices().nth(chars) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}

/// `text` with control characters, direction overrides and non-characters written as escapes, so that it is one inert
/// line in a terminal, a log or XML.
pub fn plain(text: &str) -> Cow<'_, str> {
    let active = |c: char| {
        c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    if !text.contains(active) {
        return text.into();
    }
    text.chars().map(|c| if active(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

pub fn type_name(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "a list",
        Value::Object(_) => "an object",
    }
}

/// The way out of a wrong name: the nearest valid one, or else the first few.
pub fn did_you_mean<'a>(wrong: &str, valid: impl IntoIterator<Item = &'a str>) -> String {
    const LISTED: usize = 24;
    let valid: Vec<&str> = valid.into_iter().take(10_000).collect();
    let wrong = shorten(wrong, 80).to_lowercase();
    let distance = |name: &str| {
        let name = shorten(name, 80).to_lowercase();
        let edits = strsim::osa_distance(&wrong, &name);
        let shortened = wrong.len().min(name.len()) >= 3 && (name.starts_with(&wrong) || wrong.starts_with(&name));
        (shortened || edits <= wrong.len().div_ceil(3)).then_some(edits)
    };
    match valid.iter().filter_map(|name| Some((distance(name)?, name))).min() {
        Some((_, nearest)) => format!("did you mean `{}`?", shorten(nearest, 80)),
        None if valid.is_empty() => "there are none".to_owned(),
        None => {
            let names: Vec<_> = valid.iter().take(LISTED).map(|name| shorten(name, 80)).collect();
            format!("the choices are {}{}", names.join(", "), if valid.len() > LISTED { ", …" } else { "" })
        }
    }
}
