//! Values that may come from a template. `check` tries these on literals, and `run` on what the templates give.

use std::time::Duration;

use campaign_evidence::Outcome;
use campaign_evidence::events::Era;
use campaign_json::{did_you_mean, type_name};
use serde_json::{Map, Value};

/// The error completes "`key` …".
pub type Checked<T> = Result<T, String>;

fn must_be<T>(what: &str, value: &Value) -> Checked<T> {
    let found = if value.is_number() { value.to_string() } else { type_name(value).to_owned() };
    Err(format!("must be {what}, not {found}"))
}

pub fn pause(value: &Value) -> Checked<Duration> {
    const YEAR: f64 = 366.0 * 86_400.0;
    let seconds = value.as_f64().filter(|seconds| (0.0..=YEAR).contains(seconds));
    seconds.map_or_else(
        || must_be("a number of seconds, up to a year", value),
        |seconds| Ok(Duration::from_secs_f64(seconds)),
    )
}

pub fn timeout(value: &Value) -> Checked<Duration> {
    pause(value)
        .ok()
        .filter(|time| !time.is_zero())
        .map_or_else(|| must_be("a number of seconds above 0, up to a year", value), Ok)
}

pub fn count(value: &Value) -> Checked<u64> {
    // Some tools write 3 as 3.0.
    let digits = value.as_number().and_then(|number| number.as_str().trim_end_matches(".0").parse().ok());
    digits.map_or_else(|| must_be("a whole number", value), Ok)
}

pub fn positive(value: &Value) -> Checked<u64> {
    count(value).ok().filter(|count| *count > 0).map_or_else(|| must_be("a whole number above 0", value), Ok)
}

pub fn flag(value: &Value) -> Checked<bool> {
    value.as_bool().map_or_else(|| must_be("true or false", value), Ok)
}

pub fn text(value: &Value) -> Checked<String> {
    value.as_str().map_or_else(|| must_be("a string", value), |text| Ok(text.to_owned()))
}

pub fn name(value: &Value) -> Checked<String> {
    text(value).and_then(|name| if name.trim().is_empty() { Err("must not be empty".into()) } else { Ok(name) })
}

pub fn object(value: &Value) -> Checked<()> {
    members(value).map(drop)
}

fn members(value: &Value) -> Checked<&Map<String, Value>> {
    value.as_object().map_or_else(|| must_be("an object", value), Ok)
}

fn each<T>(value: &Value, read: fn(&Value) -> Checked<T>) -> Checked<Vec<T>> {
    let Some(items) = value.as_array() else { return must_be("a list", value) };
    items.iter().map(|item| read(item).map_err(|why| format!("has an item that {why}"))).collect()
}

pub fn names(value: &Value) -> Checked<Vec<String>> {
    each(value, name)
}

/// The position of `value` among `choices`.
pub fn choice(value: &Value, choices: &[&str]) -> Checked<usize> {
    let chosen = text(value)?;
    let position = choices.iter().position(|choice| *choice == chosen);
    position.ok_or_else(|| format!("has an unknown value; {}", did_you_mean(&chosen, choices.iter().copied())))
}

fn word(value: &Value) -> Checked<String> {
    match value {
        Value::String(text) if text.contains('\0') => Err("must not hold a NUL character".into()),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => text(value),
    }
}

/// Command-line arguments. Numbers and booleans are written out.
pub fn words(value: &Value) -> Checked<Vec<String>> {
    each(value, word)
}

pub fn argv(value: &Value) -> Checked<Vec<String>> {
    words(value).and_then(|argv| if argv.is_empty() { Err("must start with a program".into()) } else { Ok(argv) })
}

/// Variables to set, or with `None` to unset.
pub fn environment(value: &Value) -> Checked<Vec<(String, Option<String>)>> {
    let variable = |(name, value): (&String, &Value)| {
        if name.is_empty() || name.contains(['=', '\0']) {
            return Err(format!("has the invalid variable name {name:?}"));
        }
        let value = (!value.is_null()).then(|| word(value)).transpose();
        Ok((name.clone(), value.map_err(|why| format!("has a variable {name} that {why}"))?))
    };
    members(value)?.iter().map(variable).collect()
}

/// The names to inherit, or `None` for all.
pub fn inheritance(value: &Value) -> Checked<Option<Vec<String>>> {
    match value {
        Value::Bool(all) => Ok((!all).then(Vec::new)),
        Value::Array(_) => names(value).map(Some),
        _ => must_be("true, false or a list of names", value),
    }
}

pub const ERAS: [&str; 3] = ["auto", "legacy", "modern"];

#[doc(hidden)]
/// One outcome, or a list of them.
#[doc(hidden)]
pub fn outcomes(value: &Value) -> Checked<Vec<Outcome>> {
    let one = |name: &Value| {
        choice(name, &Outcome::NAMES)?;
        serde_json::from_value(name.clone()).map_err(|error| error.to_string())
    };
    match value {
        Value::Array(names) if names.is_empty() => Err("is an empty list, which nothing can meet".into()),
        Value::Array(names) => names.iter().map(one).collect(),
        name => Ok(vec![one(name)?]),
    }
}

pub fn era(value: &Value) -> Checked<Era> {
    choice(value, &ERAS).map(|index| [Era::Auto, Era::Legacy, Era::Modern][index])
}

/// Each root's path or URI, and its name.
pub fn roots(value: &Value) -> Checked<Vec<(String, Option<String>)>> {
    each(value, |root| match root.as_object() {
        None => Ok((name(root)?, None)),
        Some(keys) if keys.contains_key("uri") && keys.keys().all(|key| key == "uri" || key == "name") => {
            Ok((name(&root["uri"])?, keys.get("name").map(text).transpose()?))
        }
        Some(_) => Err("must have a `uri`, and otherwise only a `name`".into()),
    })
}

pub fn elicitation_answer(value: &Value) -> Checked<Value> {
    choice(&value["action"], &["accept", "decline", "cancel"])
        .map_err(|why| format!("needs an `action`, which {why}"))?;
    Ok(value.clone())
}

/// A whole sampling result, or just the text of one.
pub fn sampling_answer(value: &Value) -> Checked<Value> {
    let mut answer = serde_json::json!({"role": "assistant", "model": "scripted", "stopReason": "endTurn"});
    match value {
        Value::String(text) => answer["content"] = serde_json::json!({"type": "text", "text": text}),
        Value::Object(given) if given.contains_key("content") => {
            given.iter().for_each(|(key, value)| answer[key] = value.clone());
            if let Some(text) = given["content"].as_str() {
                answer["content"] = serde_json::json!({"type": "text", "text": text});
            }
        }
        _ => return Err("must be a string, or an object with `content`".into()),
    }
    Ok(answer)
}

pub fn url(value: &Value) -> Checked<String> {
    let url = name(value)?;
    if crate::urls::is_url(&url) { Ok(url) } else { Err("must start with http:// or https://".into()) }
}

/// The client works these out itself, and a second value would contradict it.
const OWN_HEADERS: [&str; 6] =
    ["content-length", "transfer-encoding", "connection", "mcp-session-id", "mcp-method", "last-event-id"];

/// Whether `text` can be the name of an HTTP header.
pub fn is_header_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c))
}

pub fn headers(value: &Value) -> Checked<Vec<(String, String)>> {
    let header = |(name, value): (&String, &Value)| {
        if !is_header_name(name) || OWN_HEADERS.contains(&name.to_ascii_lowercase().as_str()) {
            return Err(format!("cannot have a header named {name:?}"));
        }
        let value = word(value).map_err(|why| format!("has a header {name} that {why}"))?;
        // A token that is read from a file often ends in a line break.
        match value.trim() {
            value if value.contains(char::is_control) => {
                Err(format!("has a header {name} that holds a line break or a control character"))
            }
            value => Ok((name.clone(), value.to_owned())),
        }
    };
    members(value)?.iter().map(header).collect()
}
