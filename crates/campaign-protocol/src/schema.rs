//! The JSON Schema of a protocol, for editors.
//!
//! Types are written in a shorthand: `a|b`, `[item]`, `{value}`, `=one,two`, a JSON type, or a record's name.

use serde_json::{Map, Value, json};

use crate::keys::{PROTOCOL, RECORDS, Record};

pub fn json_schema() -> Value {
    let mut schema =
        json!({"$schema": "http://json-schema.org/draft-07/schema#", "title": "campaign protocol, formats 1 and 2"});
    for (key, value) in record_schema(&PROTOCOL) {
        schema[key] = value;
    }
    let others = RECORDS.iter().filter(|record| record.name != PROTOCOL.name);
    schema["definitions"] = others.map(|record| (record.name, record_schema(record))).collect();
    // A file that extends another need not be whole.
    schema["if"] = json!({"required": ["extends"]});
    let either = |a: &str, b: &str| json!([{"required": [a]}, {"required": [b]}]);
    let server = json!({"anyOf": either("command", "url")});
    schema["else"] = json!({
        "required": schema["required"].take(),
        "anyOf": [{"oneOf": either("server", "servers")}, {"required": ["models"]}],
        "properties": {"server": server, "servers": {"additionalProperties": server}},
    });
    schema["required"] = json!([]);
    schema
}

fn record_schema(record: &Record) -> Map<String, Value> {
    let property = |&(name, shorthand, meaning): &(&'static str, &str, &str)| {
        let mut schema = expand(shorthand.trim_start_matches('!'));
        schema["description"] = meaning.into();
        (name, schema)
    };
    let required: Value = record.keys.iter().filter(|key| key.1.starts_with('!')).map(|key| key.0).collect();
    let properties: Value = record.keys.iter().map(property).collect();
    let members = [
        ("type", "object".into()),
        ("required", required),
        ("additionalProperties", false.into()),
        ("properties", properties),
    ];
    members.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
}

fn expand(shorthand: &str) -> Value {
    let mut depth = 0;
    let outer_bar = |c: char| {
        depth += i32::from("[{".contains(c)) - i32::from("]}".contains(c));
        c == '|' && depth == 0
    };
    let options: Vec<&str> = shorthand.split(outer_bar).collect();
    if options.len() > 1 {
        return json!({"anyOf": options.into_iter().map(expand).collect::<Value>()});
    }
    let inside = || expand(&shorthand[1..shorthand.len() - 1]);
    match shorthand {
        "any" => json!({}),
        "expression" => json!({"type": ["string", "boolean"]}),
        "template" => json!({"type": "string", "pattern": "\\$\\{\\{"}),
        "string" | "number" | "integer" | "boolean" | "object" | "null" => json!({"type": shorthand}),
        _ if shorthand.starts_with('[') => json!({"type": "array", "items": inside()}),
        _ if shorthand.starts_with('{') => json!({"type": "object", "additionalProperties": inside()}),
        _ if shorthand.starts_with('=') => json!({"enum": shorthand[1..].split(',').collect::<Value>()}),
        record => json!({"$ref": format!("#/definitions/{record}")}),
    }
}
