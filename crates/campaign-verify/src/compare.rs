//! Compares a stored file with the one that was derived again.

use campaign_json::preview;
use serde_json::{Number, Value};

const MAX_DIFFERENCES: usize = 5;

/// The first few places at which `stored` is not `derived`. Layout and the order of keys do not count.
pub fn differences(stored: &Value, derived: &Value) -> Vec<String> {
    let mut found = Vec::new();
    compare("", Some(stored), Some(derived), &mut found);
    found
}

fn compare(path: &str, stored: Option<&Value>, derived: Option<&Value>, found: &mut Vec<String>) {
    match (stored, derived) {
        _ if stored == derived || found.len() == MAX_DIFFERENCES => {}
        (Some(Value::Number(stored)), Some(Value::Number(derived))) if is_same_fraction(stored, derived) => {}
        (Some(Value::Object(stored)), Some(Value::Object(derived))) => {
            for key in derived.keys().chain(stored.keys().filter(|key| !derived.contains_key(*key))) {
                let dot = if path.is_empty() { "" } else { "." };
                compare(&format!("{path}{dot}{key}"), stored.get(key), derived.get(key), found);
            }
        }
        (Some(Value::Array(stored)), Some(Value::Array(derived))) => {
            for index in 0..stored.len().max(derived.len()) {
                compare(&format!("{path}[{index}]"), stored.get(index), derived.get(index), found);
            }
        }
        _ => {
            let show = |value: Option<&Value>| value.map_or("absent".to_owned(), preview);
            let place = if path.is_empty() { "its content" } else { path };
            found.push(format!("{place} is {}, but the record gives {}", show(stored), show(derived)));
        }
    }
}

/// Another tool may spell 0.00001 as 1e-05. But 1.0 is not 1, since an expression can tell them apart.
fn is_same_fraction(a: &Number, b: &Number) -> bool {
    a.is_f64() && b.is_f64() && a.as_f64() == b.as_f64()
}
