//! Compares a stored file with the one that was derived again.

use campaign_json::{Place, differing_places, preview};
use serde_json::Value;

const MAX_DIFFERENCES: usize = 5;

/// The first few places at which `stored` is not `derived`. Layout and the order of keys do not count.
pub fn differences(stored: &Value, derived: &Value) -> Vec<String> {
    differences_from("the record gives", stored, derived)
}

/// `source` leads the other value in a message.
pub fn differences_from(source: &str, stored: &Value, other: &Value) -> Vec<String> {
    let show = |value: Option<&Value>| value.map_or("absent".to_owned(), preview);
    let describe = |Place { path, a, b }| {
        format!("{} is {}, but {source} {}", if path.is_empty() { "its content" } else { &path }, show(b), show(a))
    };
    differing_places("", [other, stored], MAX_DIFFERENCES, is_same_fraction).into_iter().map(describe).collect()
}

/// Another tool may spell 0.00001 as 1e-05. But 1.0 is not 1, since an expression can tell them apart.
fn is_same_fraction(a: &Value, b: &Value) -> bool {
    a.is_f64() && b.is_f64() && a.as_f64() == b.as_f64()
}
