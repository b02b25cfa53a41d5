//! Values that are smaller than a given one. The boldest steps come first.

use serde_json::{Value, json};

use crate::names::is_duration_name;
use crate::numbers::number;
use crate::strings::names_a_place;

/// Of a long list, only so many items are tried one by one.
const MAX_ITEMS: usize = 20;

pub fn smaller(value: &Value) -> Vec<Value> {
    match value {
        Value::Null | Value::Bool(false) => Vec::new(),
        Value::Bool(true) => vec![json!(false)],
        Value::Number(_) => value.as_f64().map(smaller_numbers).unwrap_or_default(),
        Value::String(text) if names_a_place(text) => Vec::new(),
        Value::String(text) => smaller_texts(text).into_iter().filter(|other| other != text).map(Value::from).collect(),
        Value::Array(items) => {
            let with = |position: usize, item: &[Value]| {
                Value::from([&items[..position], item, &items[position + 1..]].concat())
            };
            let positions = 0..items.len().min(MAX_ITEMS);
            let starts = ladder(items.len() as u64).into_iter().map(|length| items[..length as usize].into());
            let changed =
                positions.clone().flat_map(|at| smaller(&items[at]).into_iter().map(move |item| with(at, &[item])));
            starts.chain(positions.clone().map(|at| with(at, &[]))).chain(changed).collect()
        }
        Value::Object(members) => {
            let without = |name: &String| {
                members
                    .iter()
                    .filter(|(other, _)| *other != name)
                    .map(|(key, kept)| (key.as_str(), kept.clone()))
                    .collect()
            };
            let mut objects: Vec<Value> = members.keys().filter(|name| !is_duration_name(name)).map(without).collect();
            for (name, member) in members {
                objects.extend(smaller(member).into_iter().map(|member| {
                    let mut object = value.clone();
                    object[name] = member;
                    object
                }));
            }
            objects
        }
    }
}

/// Whole numbers below `size`, rising: the round ones, and then ever nearer to it.
fn ladder(size: u64) -> Vec<u64> {
    let round = [0, 1, 2].into_iter().chain((1..19).map(|power| 10u64.pow(power)));
    let mut steps = Vec::from_iter(round.take_while(|step| *step < size));
    let gap = size - steps.last().unwrap_or(&0);
    steps.extend((1..64).map(|halvings| gap >> halvings).take_while(|rest| *rest > 0).map(|rest| size - rest));
    steps
}

fn smaller_numbers(value: f64) -> Vec<Value> {
    let mut sizes = Vec::from_iter(ladder(value.abs().ceil() as u64).into_iter().map(|size| size as f64));
    sizes.extend((value.fract() != 0.0 && value.abs() > 0.5).then_some(0.5));
    let positive = (value < 0.0).then_some(-value);
    sizes
        .into_iter()
        .filter(|size| *size < value.abs())
        .map(|size| size.copysign(value))
        .chain(positive)
        .map(number)
        .collect()
}

fn smaller_texts(text: &str) -> Vec<String> {
    let characters = Vec::from_iter(text.chars());
    let mut texts = vec![String::new()];
    if characters.len() > 1 {
        // The one character that matters is rarely a letter of ASCII. A dot or a tilde alone could name a folder.
        let unusual =
            characters.iter().filter(|character| !character.is_ascii_alphabetic() && !".~".contains(**character));
        texts.extend(['a'].iter().chain(unusual.take(4)).map(char::to_string));
    }
    texts.extend(
        ladder(characters.len() as u64).into_iter().map(|length| characters[..length as usize].iter().collect()),
    );
    texts.extend((characters.len() > 1 && characters.len() <= MAX_ITEMS).then(|| characters[1..].iter().collect()));
    texts.push("a".repeat(characters.len()));
    texts.retain(|other| other.is_empty() || !other.chars().all(|character| ".~".contains(character)));
    texts
}
