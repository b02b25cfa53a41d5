//! The places at which two values differ.

use campaign_json::preview;
use indexmap::IndexSet;
use serde::Serialize;
use serde_json::Value;

pub const ABSENT: &str = "absent";
/// How much of what two long texts share is shown before they part.
const CONTEXT_CHARS: usize = 30;

#[derive(Serialize)]
pub struct Difference {
    pub name: String,
    pub a: String,
    pub b: String,
}

pub fn difference(name: &str, a: String, b: String) -> Option<Difference> {
    (a != b).then(|| Difference { name: name.to_owned(), a, b })
}

/// At most `limit` of them. The values are called `name`.
pub fn differences(name: &str, a: &Value, b: &Value, limit: usize) -> Vec<Difference> {
    let mut found = Vec::new();
    compare(name, Some(a), Some(b), limit, &mut found);
    found
}

fn compare(path: &str, a: Option<&Value>, b: Option<&Value>, limit: usize, found: &mut Vec<Difference>) {
    let mut add = |a: String, b: String| found.push(Difference { name: path.to_owned(), a, b });
    match (a, b) {
        _ if a == b => {}
        (Some(Value::Object(a)), Some(Value::Object(b))) => {
            let dot = if path.is_empty() { "" } else { "." };
            for key in a.keys().chain(b.keys()).collect::<IndexSet<_>>() {
                if found.len() < limit {
                    compare(&format!("{path}{dot}{key}"), a.get(key), b.get(key), limit, found);
                }
            }
        }
        (Some(Value::Array(a)), Some(Value::Array(b))) => {
            for index in 0..a.len().max(b.len()) {
                if found.len() < limit {
                    compare(&format!("{path}[{index}]"), a.get(index), b.get(index), limit, found);
                }
            }
        }
        (Some(Value::String(a)), Some(Value::String(b))) => {
            let shared = a.chars().zip(b.chars()).take_while(|(a, b)| a == b).count();
            let skipped = if shared > 2 * CONTEXT_CHARS { shared - CONTEXT_CHARS } else { 0 };
            add(from_character(a, skipped), from_character(b, skipped));
        }
        _ => add(a.map_or(ABSENT.into(), preview), b.map_or(ABSENT.into(), preview)),
    }
}

fn from_character(text: &str, skipped: usize) -> String {
    let rest: String = text.chars().skip(skipped).take(1000).collect();
    format!("{}{}", if skipped > 0 { "…" } else { "" }, preview(&rest.into()))
}
