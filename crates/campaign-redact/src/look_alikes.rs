//! Text that only its place makes a suspect, such as the password of a URL.
//!
//! A pattern cuts such text out blindly. So it is first read as its reader would read it: without its escapes, and up
//! to the end of its field. What then is a time, a port, a mask or a variable is no credential.

use crate::escapes::Escaping;
use crate::variables::is_secret_name;
use crate::words::is_ordinary;

pub fn reads_as_something_else(suspect: &[u8]) -> bool {
    [suspect, &Escaping::Percent.decode(suspect)].into_iter().any(|text| {
        let text = String::from_utf8_lossy(text);
        is_port(&text) || is_time(&text) || is_mask(&text) || is_variable(&text)
    })
}

/// What follows the port is further hosts, a query, or settings of which none is secret.
fn is_port(text: &str) -> bool {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let is_harmless = |setting: &str| setting.split_once('=').is_some_and(|(name, _)| !is_secret_name(name));
    match rest.strip_prefix(';') {
        _ if rest.len() == text.len() => false,
        Some(settings) => settings.split(';').all(is_harmless),
        None => rest.starts_with(['?', '#', ',']),
    }
}

/// As ISO 8601 writes it, or in seconds or milliseconds since 1970.
fn is_time(text: &str) -> bool {
    let numbers = Vec::from_iter(text.trim_end_matches('Z').split(['-', '/', ':', '.', '+', 'T', '_']));
    let is_in_our_age = |starts: &[&str]| starts.iter().any(|start| text.starts_with(start));
    let has_its_form = match (numbers[0].len(), numbers.len()) {
        (4, 3..) | (8, 2..) => is_in_our_age(&["19", "20"]),
        (10 | 13, 1 | 2) => is_in_our_age(&["15", "16", "17", "18", "19"]),
        _ => false,
    };
    has_its_form && numbers.iter().all(|number| number.bytes().all(|byte| byte.is_ascii_digit()))
}

fn is_mask(text: &str) -> bool {
    const WORDS: [&str; 6] = ["password", "passwd", "pass", "pwd", "secret", "token"];
    text.chars().all(|c| "*xX.•●".contains(c)) || WORDS.iter().any(|word| text.eq_ignore_ascii_case(word))
}

fn is_variable(text: &str) -> bool {
    let is_name = |name: &[u8]| name.iter().all(|byte| byte.is_ascii_uppercase() || *byte == b'_') || is_ordinary(name);
    match text.as_bytes() {
        b"%s" | [b'%', b'(', .., b')', b's'] | [b'$', b'{' | b'(', ..] => true,
        [b'{', .., b'}'] | [b'[', .., b']'] | [b'<', .., b'>'] | [b'#', b'{', .., b'}'] => true,
        [b'$' | b':', name @ ..] | [b'%', name @ .., b'%'] => is_name(name),
        _ => false,
    }
}
