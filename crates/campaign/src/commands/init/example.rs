//! A value that fits a JSON Schema, as far as simple rules can find one.

use campaign_expr::as_literal;
use serde_json::{Value, json};

/// Schemas can refer to themselves.
const MAX_VALUES: usize = 500;
const MAX_DEPTH: usize = 12;

pub fn example(schema: &Value) -> Value {
    Drawing { root: schema, values: 0 }.draw(schema, 0)
}

struct Drawing<'s> {
    root: &'s Value,
    values: usize,
}

fn escaped(value: &Value) -> Value {
    match value {
        Value::String(text) => as_literal(text).into(),
        Value::Array(items) => items.iter().map(escaped).collect(),
        Value::Object(members) => members.iter().map(|(key, member)| (key.as_str(), escaped(member))).collect(),
        scalar => scalar.clone(),
    }
}

impl Drawing<'_> {
    fn draw(&mut self, schema: &Value, depth: usize) -> Value {
        self.values += 1;
        if self.values > MAX_VALUES || depth > MAX_DEPTH {
            return Value::Null;
        }
        if let Some(given) = [&schema["const"], &schema["default"], &schema["examples"][0], &schema["enum"][0]]
            .into_iter()
            .find(|given| !given.is_null())
        {
            return escaped(given);
        }
        let referred = schema["$ref"].as_str().and_then(|reference| self.root.pointer(reference.strip_prefix('#')?));
        let mut options = ["anyOf", "oneOf", "allOf"].into_iter().filter_map(|key| schema[key].as_array()).flatten();
        if let Some(inner) = referred
            .or_else(|| options.find(|option| option["type"] != "null"))
            .filter(|_| schema["properties"].is_null())
        {
            return self.draw(inner, depth + 1);
        }
        let kinds = schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), Vec::as_slice);
        let size = |key: &str| schema[key].as_u64().and_then(|size| usize::try_from(size).ok());
        match kinds.iter().filter_map(Value::as_str).find(|kind| *kind != "null") {
            Some("boolean") => false.into(),
            Some(kind @ ("integer" | "number")) => number(schema, kind == "integer"),
            Some("array") => (0..size("minItems").unwrap_or(1).min(size("maxItems").unwrap_or(20)))
                .map(|_| self.draw(&schema["items"], depth + 1))
                .collect(),
            kind if kind == Some("object") || schema["properties"].is_object() => {
                let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
                required.map(|name| (name, self.draw(&schema["properties"][name], depth + 1))).collect()
            }
            _ => match schema["format"].as_str().unwrap_or_default() {
                "uri" | "url" => "https://example.invalid/".into(),
                "email" => "nobody@example.invalid".into(),
                "date" => "2026-01-01".into(),
                "date-time" => "2026-01-01T00:00:00Z".into(),
                "uuid" => "00000000-0000-4000-8000-000000000000".into(),
                _ => "example"
                    .chars()
                    .cycle()
                    .take(size("minLength").unwrap_or(0).clamp(7, 1000).min(size("maxLength").unwrap_or(usize::MAX)))
                    .collect::<String>()
                    .into(),
            },
        }
    }
}

fn number(schema: &Value, is_integer: bool) -> Value {
    let bound = |inclusive: &str, exclusive: &str| schema[inclusive].as_f64().or(schema[exclusive].as_f64());
    let low = bound("minimum", "exclusiveMinimum").unwrap_or(f64::MIN);
    let high = bound("maximum", "exclusiveMaximum").unwrap_or(f64::MAX);
    let fits = |number: &f64| {
        (low..=high).contains(number)
            && ["exclusiveMinimum", "exclusiveMaximum"].iter().all(|key| schema[key].as_f64() != Some(*number))
    };
    let step = schema["multipleOf"].as_f64().unwrap_or(1.0);
    let above = (low / step).ceil() * step;
    let below = (high / step).floor() * step;
    let candidates = [step, 0.0, above, above + step, below, below - step, low / 2.0 + high / 2.0];
    match candidates.into_iter().find(|number| fits(number) && number.abs() < 1e15).unwrap_or(step) {
        whole if is_integer || whole.fract() == 0.0 => json!(whole as i64),
        fraction => json!(fraction),
    }
}
