use std::fmt::Write;

use serde_json::{Number, Value};

/// The text that Python's `json.dumps(value, sort_keys=True)` gives, which `schema_sha256` is defined by.
pub fn python_dumps(value: &Value) -> String {
    match value {
        Value::Null | Value::Bool(_) => value.to_string(),
        Value::Number(number) => python_number(number),
        Value::String(text) => ascii_string(text),
        Value::Array(items) => format!("[{}]", items.iter().map(python_dumps).collect::<Vec<_>>().join(", ")),
        Value::Object(members) => {
            let mut members: Vec<_> = members.iter().collect();
            members.sort_unstable_by_key(|(key, _)| *key);
            let members: Vec<_> =
                members.iter().map(|(key, value)| format!("{}: {}", ascii_string(key), python_dumps(value))).collect();
            format!("{{{}}}", members.join(", "))
        }
    }
}

fn ascii_string(text: &str) -> String {
    let mut ascii = String::new();
    for unit in Value::from(text).to_string().encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte @ ..0x7f) => ascii.push(char::from(byte)),
            _ => drop(write!(ascii, "\\u{unit:04x}")),
        }
    }
    ascii
}

fn python_number(number: &Number) -> String {
    let digits = number.as_str();
    let float = match digits.parse::<f64>() {
        Ok(float) if digits.contains(['.', 'e', 'E']) => float,
        _ => return if digits == "-0" { "0" } else { digits }.to_owned(),
    };
    if float.is_infinite() {
        return if float < 0.0 { "-Infinity" } else { "Infinity" }.to_owned();
    }
    // Rust switches to an exponent at the same sizes as Python, and only spells it differently.
    let shortest = format!("{float:?}");
    match shortest.split_once('e').and_then(|(mantissa, power)| Some((mantissa, power.parse::<i32>().ok()?))) {
        Some((mantissa, power)) => format!("{mantissa}e{power:+03}"),
        None => shortest,
    }
}

#[cfg(test)]
mod tests {
    use crate::{Limits, parse};

    #[test]
    fn matches_python() {
        let value = parse(r#"{"b":[1.0,1e16,1E-5,0.0001,1e15,-0,1.50,1e400],"a":"中😀\n\u007f"}"#, Limits::MESSAGE);
        assert_eq!(
            super::python_dumps(&value.unwrap()),
            r#"{"a": "\u4e2d\ud83d\ude00\n\u007f", "b": [1.0, 1e+16, 1e-05, 0.0001, 1000000000000000.0, 0, 1.5, Infinity]}"#
        );
    }
}
