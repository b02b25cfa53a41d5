//! The credentials in a command line, told by the names that they stand under.

use campaign_json::Limits;
use serde_json::Value;

use crate::urls::{is_url, secrets_in_header, secrets_in_url};

/// Enough for a header, in an option, in a script, in JSON.
const MAX_DEPTH: usize = 5;

/// A text, and the option, header, variable or key that it is the value of.
pub struct NamedValue {
    pub name: String,
    pub value: String,
}

/// For each word: itself, under the option before it, and every named value inside it.
pub fn named_values(words: &[String]) -> Vec<Vec<NamedValue>> {
    let of_word = |(option, word)| {
        let mut found = Vec::new();
        add_text(option, word, MAX_DEPTH, &mut found);
        found
    };
    with_options(words).map(of_word).collect()
}

pub fn secrets_in_command_line(words: &[String]) -> Vec<String> {
    let secrets_of = |NamedValue { name, value }| {
        let in_url = if is_url(&value) { secrets_in_url(&value) } else { Vec::new() };
        [in_url.into_iter().map(str::to_owned).collect(), secrets_in_header(&name, &value)].concat()
    };
    // A variable that the program is left to expand is not yet a value.
    let is_value = |secret: &String| !secret.starts_with("${");
    named_values(words).into_iter().flatten().flat_map(secrets_of).filter(is_value).collect()
}

/// Each word, after the option that it may be the value of.
fn with_options(words: &[String]) -> impl Iterator<Item = (&str, &str)> {
    let before = std::iter::once("").chain(words.iter().map(String::as_str));
    before.zip(words).map(|(before, word)| {
        let is_its_value = before.starts_with('-') && !before.contains('=') && !word.starts_with('-');
        (if is_its_value { before } else { "" }, word.as_str())
    })
}

fn add_text(name: &str, text: &str, depth: usize, found: &mut Vec<NamedValue>) {
    found.push(NamedValue { name: name.to_owned(), value: text.to_owned() });
    let Some(depth) = depth.checked_sub(1) else { return };
    if let Ok(data @ (Value::Object(_) | Value::Array(_))) = campaign_json::parse_printed(text, Limits::MESSAGE) {
        return add_data("", &data, depth, found);
    }
    let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    if let Some((name, value)) =
        text.split_once([':', '=']).filter(|(name, value)| is_name(name) && !value.starts_with("//"))
    {
        add_text(name, value.trim(), depth, found);
    }
    // A script for a shell.
    if let Some(words) = shlex::split(text).filter(|words| words.len() > 1) {
        with_options(&words).for_each(|(option, word)| add_text(option, word, depth, found));
    }
}

fn add_data(key: &str, data: &Value, depth: usize, found: &mut Vec<NamedValue>) {
    match data {
        Value::String(text) => add_text(key, text, depth, found),
        Value::Object(members) => members.iter().for_each(|(key, member)| add_data(key, member, depth, found)),
        Value::Array(items) => {
            let before = std::iter::once(None).chain(items.iter().map(Value::as_str));
            for (before, item) in before.zip(items) {
                add_data(before.filter(|word| word.starts_with('-')).unwrap_or(key), item, depth, found);
            }
        }
        _ => {}
    }
}
