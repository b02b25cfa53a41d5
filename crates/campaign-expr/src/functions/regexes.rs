//! Regular expressions as other engines read them.

/// `pattern` with `\d`, `\w`, `\s` and `\b` meaning ASCII, as in RE2 and JavaScript.
pub fn with_ascii_classes(pattern: &str, word_boundary: WordBoundary) -> String {
    let mut ascii = String::with_capacity(pattern.len());
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        if character != '\\' {
            ascii.push(character);
            continue;
        }
        // A class in brackets means the same inside another class as outside.
        match characters.next() {
            Some('d') => ascii.push_str("[0-9]"),
            Some('D') => ascii.push_str("[^0-9]"),
            Some('w') => ascii.push_str("[0-9A-Za-z_]"),
            Some('W') => ascii.push_str("[^0-9A-Za-z_]"),
            Some('s') => ascii.push_str(r"[\t\n\f\r\x20]"),
            Some('S') => ascii.push_str(r"[^\t\n\f\r\x20]"),
            Some(letter @ ('b' | 'B')) if word_boundary == WordBoundary::Ascii => {
                ascii.push_str(&format!("(?-u:\\{letter})"))
            }
            other => ascii.extend(['\\'].into_iter().chain(other)),
        }
    }
    ascii
}

/// Not every engine can be told to find word boundaries by ASCII alone.
#[derive(Clone, Copy, PartialEq)]
pub enum WordBoundary {
    Ascii,
    Unchanged,
}
