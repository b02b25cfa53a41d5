//! The texts and numbers inside a value.

use serde_json::Value;

const MAX_SLOTS: usize = 500;

pub struct Slot<'v> {
    /// As a JSON Pointer, and as what follows a variable in an expression.
    pub pointer: String,
    pub selector: String,
    /// The nearest key above it, and the key above that.
    pub name: &'v str,
    pub owner: &'v str,
    pub value: &'v Value,
}

pub fn slots(value: &Value) -> Vec<Slot<'_>> {
    let mut found = Vec::new();
    collect(Slot { pointer: String::new(), selector: String::new(), name: "", owner: "", value }, &mut found);
    found
}

fn collect<'v>(slot: Slot<'v>, found: &mut Vec<Slot<'v>>) {
    let Slot { pointer, selector, name, .. } = &slot;
    match slot.value {
        _ if found.len() == MAX_SLOTS => {}
        Value::String(_) | Value::Number(_) => found.push(slot),
        Value::Array(items) => {
            for (position, value) in items.iter().enumerate().take(MAX_SLOTS) {
                collect(
                    Slot {
                        pointer: format!("{pointer}/{position}"),
                        selector: format!("{selector}[{position}]"),
                        value,
                        ..slot
                    },
                    found,
                );
            }
        }
        Value::Object(members) => {
            for (key, value) in members.iter().take(MAX_SLOTS) {
                let pointer = format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"));
                let is_plain =
                    !key.is_empty() && key != "in" && key.chars().all(|c| c.is_ascii_alphabetic() || c == '_');
                let selector = if is_plain {
                    format!("{selector}.{key}")
                } else {
                    format!("{selector}[{}]", Value::from(key.as_str()))
                };
                collect(Slot { pointer, selector, name: key, owner: name, value }, found);
            }
        }
        _ => {}
    }
}
