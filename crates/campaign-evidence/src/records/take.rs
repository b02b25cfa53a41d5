use serde_json::Value;

/// Takes outside data out of a record before serde sees it, since serde would rewrite objects with its private keys.
pub fn take(record: &mut Value, key: &str) -> Value {
    record.as_object_mut().and_then(|members| members.shift_remove(key)).unwrap_or_default()
}
