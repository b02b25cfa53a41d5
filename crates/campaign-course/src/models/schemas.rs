//! JSON Schemas as providers take them. One that a provider refuses fails the whole request, for all tools.

use campaign_schema::Document;
use serde_json::{Map, Value, json};

const COMBINATORS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
const SUBSCHEMAS: [&str; 6] = ["items", "prefixItems", "additionalProperties", "allOf", "anyOf", "oneOf"];
const MAPS_OF_SUBSCHEMAS: [&str; 3] = ["properties", "$defs", "definitions"];
/// Anthropic refuses these in the schema of an answer.
const BOUNDS: [&str; 10] = [
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "uniqueItems",
];

/// A tool's `inputSchema` as one plain object, in which every array has `items`.
pub fn portable(schema: &Value) -> Value {
    let document = Document::new(schema);
    let mut root = schema.as_object().cloned().unwrap_or_default();
    let mut properties = schema["properties"].as_object().cloned().unwrap_or_default();
    let mut required = schema["required"].as_array().cloned().unwrap_or_default();
    let reference = root.shift_remove("$ref").map(|target| ("allOf", json!([{"$ref": target}])));
    let combined = COMBINATORS.map(|key| Some((key, root.shift_remove(key)?)));
    for (key, branches) in combined.into_iter().flatten().chain(reference) {
        for branch in branches.as_array().into_iter().flatten() {
            let referred = document.root().at(branch).referred().map(|target| target.schema);
            let branch = referred.unwrap_or(branch);
            branch["properties"]
                .as_object()
                .into_iter()
                .flatten()
                .for_each(|(name, own)| add_property(&mut properties, name, own));
            let demanded = branch["required"].as_array().filter(|_| key == "allOf").into_iter().flatten();
            required.extend(Vec::from_iter(demanded.filter(|name| !required.contains(name)).cloned()));
        }
    }
    root.retain(|key, _| key != "enum" && key != "not");
    root.insert("type".into(), "object".into());
    root.insert("properties".into(), properties.into());
    root.extend((!required.is_empty()).then(|| ("required".to_owned(), required.into())));
    let mut root = root.into();
    for_each_schema(&mut root, &|schema| {
        if is_of_type(schema, "array") {
            schema.entry("items").or_insert_with(|| json!({}));
        }
    });
    root
}

/// Where branches disagree on a property, it may be either.
fn add_property(properties: &mut Map<String, Value>, name: &str, schema: &Value) {
    let known = properties.entry(name).or_insert_with(|| schema.clone());
    let options_of = |schema: &Value| schema["anyOf"].as_array().cloned().unwrap_or_else(|| vec![schema.clone()]);
    if known != schema {
        *known = json!({"anyOf": Value::from([options_of(known), options_of(schema)].concat())});
    }
}

/// The schema of an answer with closed objects, and with its bounds as words. The answer is held to the original.
pub fn closed(schema: &Value) -> Value {
    let mut schema = schema.clone();
    for_each_schema(&mut schema, &|schema| {
        if is_of_type(schema, "object") {
            schema.insert("additionalProperties".into(), false.into());
        }
        let bounds: Map<_, _> = BOUNDS.iter().filter_map(|key| schema.shift_remove_entry(*key)).collect();
        if !bounds.is_empty() {
            let own = schema.get("description").and_then(Value::as_str).unwrap_or_default();
            let description = format!("{own} {}", Value::Object(bounds));
            schema.insert("description".into(), description.trim_start().into());
        }
    });
    schema
}

fn is_of_type(schema: &Map<String, Value>, name: &str) -> bool {
    schema
        .get("type")
        .is_some_and(|kind| kind == name || kind.as_array().is_some_and(|kinds| kinds.contains(&name.into())))
}

fn for_each_schema(value: &mut Value, change: &dyn Fn(&mut Map<String, Value>)) {
    match value {
        Value::Array(schemas) => schemas.iter_mut().for_each(|schema| for_each_schema(schema, change)),
        Value::Object(schema) => {
            change(schema);
            for (key, member) in schema {
                if SUBSCHEMAS.contains(&key.as_str()) {
                    for_each_schema(member, change);
                } else if MAPS_OF_SUBSCHEMAS.contains(&key.as_str()) {
                    member
                        .as_object_mut()
                        .into_iter()
                        .flat_map(Map::values_mut)
                        .for_each(|schema| for_each_schema(schema, change));
                }
            }
        }
        _ => {}
    }
}
