//! GitHub Actions obeys `##[` anywhere in a log, and `::` at the start of a line. Reports get printed there too.

/// For HTML and XML, where a character reference reads as the character.
pub fn markup(text: &str) -> String {
    let defuse =
        |line: &str| if line.trim_start().starts_with("::") { line.replacen(':', "&#58;", 1) } else { line.to_owned() };
    text.replace("##[", "##&#91;").split_inclusive(['\n', '\r']).map(defuse).collect()
}

/// For JSON, where `##[` can only be inside a string.
pub fn json(text: &str) -> String {
    text.replace("##[", "##\\u005b")
}
