//! Whether a schema can be used at all. The validator finds that out only for the parts that a value leads it to.

use campaign_json::shorten;
use serde_json::Value;

use crate::dialect::{Dialect, MAP_TO_SCHEMAS};
use crate::document::{Document, Node};
use crate::findings::{Budget, Unusable};
use crate::patterns::is_well_formed;
use crate::scalars::has_type;

/// The error has a JSON Pointer to the first subschema that cannot be used, and why.
pub fn check_schema(schema: &Value) -> Result<(), (String, Unusable)> {
    check_below(Document::new(schema).root(), &mut Budget::default())
}

fn check_below(node: Node<'_>, budget: &mut Budget) -> Result<(), (String, Unusable)> {
    check_one(node, budget).map_err(|why| (String::new(), why))?;
    for (step, inner) in node.subschemas() {
        check_below(inner, budget).map_err(|(place, why)| (step + &place, why))?;
    }
    Ok(())
}

fn check_one(node: Node<'_>, budget: &mut Budget) -> Result<(), Unusable> {
    let keywords = match node.schema {
        Value::Bool(_) => return Ok(()),
        Value::Object(_) if node.dialect == Dialect::Unknown => return Err(node.unknown_dialect()),
        Value::Object(keywords) => keywords,
        _ => return Err(Unusable::Keyword("subschema".into())),
    };
    for (keyword, rule) in keywords.iter().filter(|(keyword, _)| node.get(keyword).is_some()) {
        if !is_fit(keyword, rule, node.dialect) {
            return Err(Unusable::Keyword(keyword.clone()));
        }
        let patterns = match (keyword.as_str(), rule) {
            ("$ref" | "$dynamicRef", Value::String(reference)) => node.follow(reference).map(|_| Vec::new())?,
            ("pattern", Value::String(pattern)) => vec![pattern],
            ("patternProperties", Value::Object(by_pattern)) => by_pattern.keys().collect(),
            _ => Vec::new(),
        };
        for pattern in patterns {
            budget.spend(100 * pattern.len())?;
            if !is_well_formed(pattern) {
                return Err(Unusable::Pattern(shorten(pattern, 80).into_owned()));
            }
        }
    }
    Ok(())
}

fn is_fit(keyword: &str, rule: &Value, dialect: Dialect) -> bool {
    let is_type = |name: &Value| name.as_str().is_some_and(|name| has_type(&Value::Null, name).is_some());
    match keyword {
        "type" => rule.as_array().map_or(is_type(rule), |names| !names.is_empty() && names.iter().all(is_type)),
        "$ref" | "$dynamicRef" | "pattern" => rule.is_string(),
        "allOf" | "anyOf" | "oneOf" => rule.as_array().is_some_and(|branches| !branches.is_empty()),
        "enum" | "prefixItems" => rule.is_array(),
        "items" => !rule.is_array() || dialect != Dialect::Draft2020,
        "required" => rule.as_array().is_some_and(|names| names.iter().all(Value::is_string)),
        "minimum" | "maximum" => rule.is_number(),
        "exclusiveMinimum" | "exclusiveMaximum" => {
            rule.is_number() || rule.is_boolean() && matches!(dialect, Dialect::Draft4 | Dialect::Undeclared)
        }
        "multipleOf" => rule.as_f64().is_some_and(|step| step > 0.0),
        "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties" | "maxProperties" | "minContains"
        | "maxContains" => rule.as_f64().is_some_and(|size| size >= 0.0 && size.fract() == 0.0),
        "uniqueItems" => rule.is_boolean(),
        _ => rule.is_object() || !MAP_TO_SCHEMAS.contains(&keyword),
    }
}
