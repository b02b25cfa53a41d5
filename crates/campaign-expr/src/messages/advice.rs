//! What to write instead, after a type error.

const SIGNS_OF_A_TYPE_ERROR: [&str; 4] = ["does not apply", "cannot be compared", "cannot take", "expected "];
const NUMBERS: &[&str] = &["int", "uint", "double", "number"];
const COLLECTIONS: &[&str] = &["map", "list"];

/// The first advice is given for which the cause has a word of each group.
const ADVICE: &[(&[&[&str]], &str)] = &[
    (&[&["timestamp"], &["take"]], "write a time in full, with its zone: `timestamp(date + 'T00:00:00Z')`"),
    (&[&["duration"], &["take"]], "write a duration in hours, minutes or seconds: `duration('24h')`"),
    (&[&["timestamp", "duration"]], "write `timestamp(text)` for a time, and `duration('24h')` for a span"),
    (&[&["null"]], "check `x != null` first"),
    (&[&["optional"]], "add `.orValue(default)`"),
    (
        &[&["contains", "startswith", "endswith", "matches"], COLLECTIONS],
        "write `item in list` or `'key' in map`, or look in `text`",
    ),
    (&[&["string"], NUMBERS], "write `double(text)` to read a number, or `string(number)` to make a text"),
    (&[&["string"], COLLECTIONS], "write `json(text)` to open JSON in a text, or `to_json(value)` for the reverse"),
    (&[COLLECTIONS], "write `size(x)` for its length, or name one of its members"),
];

pub fn advice(cause: &str) -> Option<&'static str> {
    let cause = cause.to_ascii_lowercase();
    let has_word_of = |group: &&[&str]| cause.split(|c: char| !c.is_alphanumeric()).any(|word| group.contains(&word));
    let is_type_error = SIGNS_OF_A_TYPE_ERROR.iter().any(|sign| cause.contains(sign));
    ADVICE.iter().find(|(groups, _)| is_type_error && groups.iter().all(has_word_of)).map(|(_, advice)| *advice)
}
