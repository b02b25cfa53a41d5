//! JSON as people type it: with comments and trailing commas.

use std::collections::HashSet;

use jsonc_parser::ast::Value as Node;
use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions};
use serde_json::{Number, Value};

use crate::parse::{Limits, Problem, parse_unique};
use crate::text::line_and_column;

#[derive(Debug, thiserror::Error)]
#[error("{problem} at line {line}, column {column}")]
pub struct TypedError {
    pub problem: String,
    pub line: usize,
    pub column: usize,
}

pub fn typed_options() -> ParseOptions {
    ParseOptions {
        allow_comments: true,
        allow_trailing_commas: true,
        allow_loose_object_property_names: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        allow_hexadecimal_numbers: false,
        allow_unary_plus_numbers: false,
        allow_bare_decimal_point_numbers: false,
        allow_non_finite_numbers: false,
        allow_extended_string_escapes: false,
    }
}

/// A key that appears twice in an object is an error.
pub fn parse_typed(text: &str, limits: Limits) -> Result<Value, TypedError> {
    let at = |offset, problem: &dyn ToString| {
        let (line, column) = line_and_column(text, offset);
        TypedError { problem: problem.to_string(), line, column }
    };
    // Plain JSON can be large, and its parser needs less memory.
    match parse_unique(text, limits) {
        Err(error) if matches!(error.problem, Problem::Expected(_)) => {}
        parsed => return parsed.map_err(|error| at(error.offset, &error.problem)),
    }
    let parsed = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &typed_options());
    let root = parsed
        .map_err(|error| {
            let rest = text.get(error.range().start..).unwrap_or_default().trim_start_matches('-');
            match ["NaN", "Infinity"].into_iter().find(|word| rest.starts_with(word)) {
                Some(word) => at(error.range().start, &format!("JSON has no {word}, so write null or a text for it")),
                None => at(error.range().start, error.kind()),
            }
        })?
        .value
        .ok_or_else(|| at(0, &"there is no JSON"))?;
    check(&root, limits.depth, limits).map_err(|(offset, problem)| at(offset, &problem))?;
    Ok(node_to_value(&root))
}

fn check(node: &Node<'_>, levels_left: usize, limits: Limits) -> Result<(), (usize, Problem)> {
    match node {
        Node::Array(_) | Node::Object(_) if levels_left == 0 => Err((node.start(), Problem::TooDeep(limits.depth))),
        Node::Array(list) => list.elements.iter().try_for_each(|item| check(item, levels_left - 1, limits)),
        Node::Object(object) => {
            let mut seen = HashSet::new();
            if let Some(twin) = object.properties.iter().find(|member| !seen.insert(member.name.as_str())) {
                return Err((twin.start(), Problem::DuplicateKey(twin.name.as_str().to_owned())));
            }
            object.properties.iter().try_for_each(|member| check(&member.value, levels_left - 1, limits))
        }
        _ => Ok(()),
    }
}

pub fn node_to_value(node: &Node<'_>) -> Value {
    match node {
        Node::NullKeyword(_) => Value::Null,
        Node::BooleanLit(flag) => flag.value.into(),
        Node::NumberLit(number) => number.value.parse::<Number>().map_or(Value::Null, Value::Number),
        Node::StringLit(text) => text.value.as_ref().into(),
        Node::Array(list) => list.elements.iter().map(node_to_value).collect(),
        Node::Object(object) => {
            object.properties.iter().map(|member| (member.name.as_str(), node_to_value(&member.value))).collect()
        }
    }
}
