//! The keywords that look at one value and at no subschema.

use std::cmp::Ordering;
use std::collections::HashSet;

use campaign_json::{preview, type_name};
use campaign_redact::holds_marker;
use serde_json::{Number, Value};

use crate::findings::{Budget, Reading, Unusable};
use crate::released;

/// What is wrong with `value` under one keyword of `schema`, if anything.
pub fn check(
    keyword: &str,
    schema: &Value,
    value: &Value,
    reading: Reading,
    budget: &mut Budget,
) -> Result<Option<String>, Unusable> {
    let rule = &schema[keyword];
    let invalid = || Unusable::Keyword(keyword.to_owned());
    let problem = match (keyword, value) {
        ("type", _) => {
            let names = rule.as_array().map_or(std::slice::from_ref(rule), Vec::as_slice);
            budget.spend(names.len())?;
            let fits: Option<Vec<bool>> = names.iter().map(|name| has_type(value, name.as_str()?)).collect();
            (!fits.ok_or_else(invalid)?.contains(&true))
                .then(|| format!("{} is not of type {}", type_name(value), preview(rule)))
        }
        ("const" | "enum", _) => {
            let choices =
                if keyword == "const" { std::slice::from_ref(rule) } else { rule.as_array().ok_or_else(invalid)? };
            let mut fits = false;
            for choice in choices {
                fits |= are_equal(choice, value, budget)?;
            }
            (!fits).then(|| {
                format!("the value is not {}{}", if keyword == "enum" { "one of " } else { "" }, preview(rule))
            })
        }
        ("exclusiveMinimum" | "exclusiveMaximum", _) if rule.is_boolean() => None,
        ("minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum", Value::Number(number)) => {
            check_bound(keyword, schema, number, rule.as_number().ok_or_else(invalid)?)
        }
        ("multipleOf", Value::Number(number)) => {
            budget.spend(if reading == Reading::Released { 0 } else { number.as_str().len() / 16 })?;
            let fits = is_multiple(number, rule.as_number().ok_or_else(invalid)?, reading).ok_or_else(invalid)?;
            (!fits).then(|| format!("the number is not a multiple of {}", preview(rule)))
        }
        ("minLength" | "maxLength", Value::String(text)) => {
            budget.spend(text.len() / 64)?;
            check_size(keyword, rule, text.chars().count(), "characters")?
        }
        ("minItems" | "maxItems", Value::Array(items)) => check_size(keyword, rule, items.len(), "items")?,
        ("minProperties" | "maxProperties", Value::Object(members)) => {
            check_size(keyword, rule, members.len(), "properties")?
        }
        ("uniqueItems", Value::Array(items)) if *rule == true => {
            let mut seen = HashSet::new();
            let mut has_twins = false;
            for item in items {
                let text = canonical(item);
                budget.spend(1 + text.len() / 4)?;
                has_twins |= !seen.insert(text);
            }
            has_twins.then(|| "two items are equal".to_owned())
        }
        _ => None,
    };
    Ok(problem)
}

/// `None` for a name that is no type.
pub fn has_type(value: &Value, name: &str) -> Option<bool> {
    Some(match name {
        "null" => value.is_null(),
        "boolean" => value.is_boolean(),
        "string" => value.is_string(),
        "array" => value.is_array(),
        "object" => value.is_object(),
        "number" => value.is_number(),
        "integer" => value.as_number().is_some_and(|number| is_whole(nearest(number))),
        _ => return None,
    })
}

fn is_whole(number: f64) -> bool {
    number.is_infinite() || number.fract() == 0.0
}

fn nearest(number: &Number) -> f64 {
    number.as_str().parse().unwrap_or(f64::NAN)
}

fn compare(a: &Number, b: &Number) -> Option<Ordering> {
    match (a.as_i128(), b.as_i128()) {
        (Some(a), Some(b)) => Some(a.cmp(&b)),
        _ => nearest(a).partial_cmp(&nearest(b)),
    }
}

fn check_bound(keyword: &str, schema: &Value, number: &Number, bound: &Number) -> Option<String> {
    let is_lower = keyword.ends_with("inimum");
    // Draft 4 makes a bound exclusive with a flag beside it.
    let flag = if is_lower { "exclusiveMinimum" } else { "exclusiveMaximum" };
    let is_exclusive = keyword == flag || schema[flag] == true;
    let wanted = if is_lower { Ordering::Greater } else { Ordering::Less };
    let order = compare(number, bound)?;
    let fits = order == wanted || order == Ordering::Equal && !is_exclusive;
    (!fits).then(|| format!("the number is beyond the {keyword} of {}", preview(&bound.clone().into())))
}

/// `None` if `divisor` is not above zero.
fn is_multiple(number: &Number, divisor: &Number, reading: Reading) -> Option<bool> {
    if let (Some(number), Some(divisor @ 1..)) = (number.as_i128(), divisor.as_i128()) {
        return Some(number % divisor == 0);
    }
    let near_divisor = Some(nearest(divisor)).filter(|divisor| *divisor > 0.0)?;
    if reading == Reading::Released {
        return Some(released::is_multiple(nearest(number), near_divisor));
    }
    // In decimal digits, since 0.3 / 0.1 is not quite 3 in binary.
    let ((digits, exponent), (divisor_digits, divisor_exponent)) = (decimal(number), decimal(divisor));
    let divisor = divisor_digits.parse::<u128>().ok().filter(|divisor| *divisor < u128::MAX / 20)?;
    let Ok(zeros) = usize::try_from(exponent.saturating_sub(divisor_exponent)) else { return Some(digits.is_empty()) };
    // A divisor has fewer factors of 2 or 5 than it has bits, so further zeros change nothing.
    let all = digits.bytes().chain(std::iter::repeat_n(b'0', zeros.min(128)));
    Some(all.fold(0, |rest, digit| (rest * 10 + u128::from(digit - b'0')) % divisor) == 0)
}

/// Its digits without the zeros at their end, and the power of ten that they are to be multiplied by.
fn decimal(number: &Number) -> (String, i64) {
    let (mantissa, exponent) = number.as_str().split_once(['e', 'E']).unwrap_or((number.as_str(), "0"));
    let digits: String = mantissa.chars().filter(char::is_ascii_digit).collect();
    let significant = digits.trim_end_matches('0');
    let decimals = mantissa.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    let shift = (digits.len() - significant.len()) as i64 - decimals as i64;
    (significant.to_owned(), exponent.parse::<i64>().unwrap_or(i64::MAX).saturating_add(shift))
}

fn check_size(keyword: &str, rule: &Value, size: usize, unit: &str) -> Result<Option<String>, Unusable> {
    let bound = rule.as_f64().ok_or_else(|| Unusable::Keyword(keyword.to_owned()))?;
    let fits = if keyword.starts_with("min") { size as f64 >= bound } else { size as f64 <= bound };
    Ok((!fits).then(|| format!("it has {size} {unit}, and {keyword} is {bound}")))
}

/// As JSON Schema compares: 1 equals 1.0. A redacted part equals anything.
fn are_equal(a: &Value, b: &Value, budget: &mut Budget) -> Result<bool, Unusable> {
    budget.spend(1 + [a, b].iter().filter_map(|side| side.as_str()).map(str::len).sum::<usize>() / 64)?;
    let pairs: Vec<(&Value, &Value)> = match (a, b) {
        (Value::Number(a), Value::Number(b)) => return Ok(compare(a, b) == Some(Ordering::Equal)),
        (Value::Array(a), Value::Array(b)) if a.len() == b.len() => a.iter().zip(b).collect(),
        (Value::Object(a), Value::Object(b)) if a.len() == b.len() && a.keys().all(|key| b.contains_key(key)) => {
            a.iter().map(|(key, member)| (member, &b[key])).collect()
        }
        (Value::String(_), _) if holds_marker(a) => return Ok(true),
        (_, Value::String(_)) if holds_marker(b) => return Ok(true),
        (Value::Array(_) | Value::Object(_), _) => return Ok(false),
        _ => return Ok(a == b),
    };
    budget.spend(pairs.len())?;
    for (a, b) in pairs {
        if !are_equal(a, b, budget)? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The same text for values that JSON Schema calls equal.
fn canonical(value: &Value) -> String {
    match value {
        Value::Number(number) => {
            number.as_i128().map_or_else(|| (nearest(number) + 0.0).to_string(), |whole| whole.to_string())
        }
        Value::Array(items) => format!("[{}]", items.iter().map(canonical).collect::<Vec<_>>().join(",")),
        Value::Object(members) => {
            let mut members: Vec<String> =
                members.iter().map(|(key, member)| format!("{key:?}:{}", canonical(member))).collect();
            members.sort_unstable();
            format!("{{{}}}", members.join(","))
        }
        other => other.to_string(),
    }
}
