//! What the official SDKs make of a value that has the wrong type, before a tool sees it.

use campaign_json::Limits;
use serde_json::{Value, json};

/// The values that `value` may be taken for.
pub fn readings_of(value: &Value) -> Vec<Value> {
    let as_flag = |text: &str| match text.to_ascii_lowercase().as_str() {
        "1" | "1.0" | "on" | "t" | "true" | "y" | "yes" => Some(json!(true)),
        "0" | "0.0" | "f" | "false" | "n" | "no" | "off" => Some(json!(false)),
        _ => None,
    };
    match value {
        Value::String(text) => {
            campaign_json::parse(text.trim(), Limits::MESSAGE).ok().into_iter().chain(as_flag(text)).collect()
        }
        Value::Number(number) => Vec::from_iter(as_flag(number.as_str())),
        Value::Bool(flag) => vec![u8::from(*flag).into()],
        _ => Vec::new(),
    }
}
