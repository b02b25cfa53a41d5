//! Compares two input schemas. A change breaks callers if arguments that were valid may no longer be.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::detail::{Detail, differing_keys, from_to};

const LOWER_BOUNDS: [&str; 5] = ["minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties"];
const UPPER_BOUNDS: [&str; 5] = ["maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties"];
/// Adding or changing one of these may refuse arguments that were valid.
const CONSTRAINTS: [&str; 15] = [
    "$ref",
    "allOf",
    "const",
    "contains",
    "dependentRequired",
    "dependentSchemas",
    "else",
    "format",
    "multipleOf",
    "not",
    "pattern",
    "patternProperties",
    "prefixItems",
    "propertyNames",
    "then",
];
const TYPES: [&str; 7] = ["array", "boolean", "integer", "null", "number", "object", "string"];

pub fn compare_schemas(old: &Value, new: &Value, details: &mut Vec<Detail>) {
    compare("", old, new, details);
}

fn alternatives(schema: &Value) -> Option<&Vec<Value>> {
    schema["anyOf"].as_array().or(schema["oneOf"].as_array())
}

fn types(schema: &Value) -> BTreeSet<&str> {
    let mut allowed: BTreeSet<&str> = match (&schema["type"], alternatives(schema)) {
        (Value::String(single), _) => [single.as_str()].into(),
        (Value::Array(several), _) => several.iter().filter_map(Value::as_str).collect(),
        (_, Some(alternatives)) => alternatives.iter().flat_map(types).collect(),
        _ => TYPES.into(),
    };
    allowed.extend(allowed.contains("number").then_some("integer"));
    allowed
}

fn compare(path: &str, old: &Value, new: &Value, details: &mut Vec<Detail>) {
    let at = |what: String| if path.is_empty() { what } else { format!("argument {path}: {what}") };
    let below = |name: &str| if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") };
    let narrowed = !types(old).is_subset(&types(new));
    for key in differing_keys(old, new) {
        let (before, after) = (&old[key], &new[key]);
        let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
        let breaking = match key {
            "required" => {
                for name in list(after).iter().filter(|name| !list(before).contains(name)).filter_map(Value::as_str) {
                    details.push(Detail { what: format!("new required argument {}", below(name)), breaking: true });
                }
                for name in list(before).iter().filter(|name| !list(after).contains(name)).filter_map(Value::as_str) {
                    details.push(Detail {
                        what: format!("argument {} is no longer required", below(name)),
                        breaking: false,
                    });
                }
                continue;
            }
            "properties" | "$defs" | "definitions" => {
                for name in differing_keys(before, after) {
                    let mut note = |what: &str, breaking| {
                        details.push(Detail { what: format!("{what} {}", below(name)), breaking })
                    };
                    match (before.get(name), after.get(name)) {
                        (Some(before), Some(after)) => compare(&below(name), before, after, details),
                        (Some(_), None) => note("removed argument", key == "properties"),
                        _ if list(&new["required"]).contains(&name.into())
                            && !list(&old["required"]).contains(&name.into()) => {}
                        _ => note("added argument", false),
                    }
                }
                continue;
            }
            "items" if !before.is_array() && after.is_object() => {
                compare(&format!("{path}[]"), before, after, details);
                continue;
            }
            "anyOf" | "oneOf" => narrowed || alternatives_narrowed(old, new),
            "type" => narrowed,
            "enum" => {
                after.is_array()
                    && (before.is_null() || list(before).iter().any(|choice| !list(after).contains(choice)))
            }
            "additionalProperties" | "unevaluatedProperties" => {
                *after == false || after.as_object().is_some_and(|schema| !schema.is_empty()) && *before != false
            }
            "uniqueItems" => *after == true,
            _ if CONSTRAINTS.contains(&key) => !after.is_null(),
            _ if LOWER_BOUNDS.contains(&key) => after.as_f64() > before.as_f64(),
            _ if UPPER_BOUNDS.contains(&key) => {
                after.as_f64().is_some_and(|most| before.as_f64().is_none_or(|was| most < was))
            }
            _ => false,
        };
        details.push(Detail { what: at(from_to(key, old, new)), breaking });
    }
}

/// Whether some old alternative fits in none of the new ones.
fn alternatives_narrowed(old: &Value, new: &Value) -> bool {
    let options = |schema| alternatives(schema).map_or(std::slice::from_ref(schema), Vec::as_slice);
    let fits = |old: &Value, new: &Value| {
        let mut details = Vec::new();
        compare("", old, new, &mut details);
        details.iter().all(|detail| !detail.breaking)
    };
    options(old).iter().any(|old| !options(new).iter().any(|new| fits(old, new)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn breaks(old: &Value, new: &Value) -> bool {
        let mut details = Vec::new();
        compare_schemas(old, new, &mut details);
        assert!(!details.is_empty());
        details.iter().any(|detail| detail.breaking)
    }

    #[test]
    fn adding_a_constraint_breaks_callers_and_dropping_it_does_not() {
        for constrained in [
            json!({"uniqueItems": true}),
            json!({"format": "uri"}),
            json!({"pattern": "^a"}),
            json!({"maxLength": 3}),
            json!({"dependentRequired": {"a": ["b"]}}),
            json!({"prefixItems": [{"type": "string"}]}),
            json!({"unevaluatedProperties": false}),
        ] {
            assert!(breaks(&json!({}), &constrained), "{constrained}");
            assert!(!breaks(&constrained, &json!({})), "{constrained}");
        }
        for harmless in [json!({"uniqueItems": false}), json!({"additionalProperties": {}}), json!({"title": "A"})] {
            assert!(!breaks(&json!({}), &harmless), "{harmless}");
        }
    }
}
