//! The places at which two values differ.

use campaign_json::{Place, differing_places, preview};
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
    differing_places(name, [a, b], limit, |_, _| false).into_iter().map(describe).collect()
}

fn describe(Place { path: name, a, b }: Place<'_>) -> Difference {
    let (Some(Value::String(a)), Some(Value::String(b))) = (a, b) else {
        return Difference { name, a: a.map_or(ABSENT.into(), preview), b: b.map_or(ABSENT.into(), preview) };
    };
    let shared = a.chars().zip(b.chars()).take_while(|(a, b)| a == b).count();
    let skipped = if shared > 2 * CONTEXT_CHARS { shared - CONTEXT_CHARS } else { 0 };
    Difference { name, a: from_character(a, skipped), b: from_character(b, skipped) }
}

fn from_character(text: &str, skipped: usize) -> String {
    let rest: String = text.chars().skip(skipped).take(1000).collect();
    format!("{}{}", if skipped > 0 { "…" } else { "" }, preview(&rest.into()))
}
