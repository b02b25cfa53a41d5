//! Which environment variables hold credentials, by the words of their names and the look of their values.

use crate::words::{is_ordinary, looks_generated, pieces};

const MIN_CHARS: usize = 8;
const SECRET_WORDS: [&str; 14] = [
    "AUTH",
    "AUTHORIZATION",
    "BEARER",
    "COOKIE",
    "CREDENTIAL",
    "CREDENTIALS",
    "CREDS",
    "CONNSTR",
    "CONNECTIONSTRING",
    "DSN",
    "PASS",
    "PASSPHRASE",
    "PAT",
    "PW",
];
/// These count at the end of a word too, as in `PGPASSWORD` and `APIKEY`.
const SECRET_ENDINGS: [&str; 5] = ["KEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD"];
const NOT_KEYS: [&str; 12] = [
    "DONKEY", "HOCKEY", "HOTKEY", "JOCKEY", "LACKEY", "MALARKEY", "MICKEY", "MONKEY", "TURKEY", "TURNKEY", "VALKEY",
    "WHISKEY",
];
/// A name that ends in one of these is about a credential, and does not hold it.
const ABOUT_WORDS: [&str; 19] = [
    "ALGORITHM",
    "ARN",
    "AUDIENCE",
    "DIR",
    "DOMAIN",
    "EMAIL",
    "ENDPOINT",
    "FILE",
    "HEADER",
    "HOST",
    "ISSUER",
    "METHOD",
    "NAME",
    "PATH",
    "REGION",
    "SOCK",
    "TYPE",
    "USER",
    "USERNAME",
];

fn words_of(name: &str) -> Vec<String> {
    pieces(name.as_bytes()).map(|word| String::from_utf8_lossy(word).to_ascii_uppercase()).collect()
}

/// Whether a word of the name, anywhere in it, speaks of a credential.
pub fn is_secret_name(variable: &str) -> bool {
    let words = words_of(variable);
    let is_secret = |word: &String| {
        let singular = word.strip_suffix('S').unwrap_or(word);
        SECRET_WORDS.contains(&word.as_str())
            || SECRET_ENDINGS.iter().any(|ending| singular.ends_with(ending)) && !NOT_KEYS.contains(&singular)
            // Alone, `PWD` is the working folder.
            || word == "PWD" && words.len() > 1
    };
    let is_connection_string = |pair: &[String]| pair[0].starts_with("CONN") && pair[1].starts_with("STR");
    words.iter().any(is_secret) || words.windows(2).any(is_connection_string)
}

/// Whether the value is plainly a switch, a count or a place.
fn is_setting(name: &str, value: &str) -> bool {
    let is_base64 = value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte));
    let is_path = ["/", "./", "../", "~/"].iter().any(|start| value.starts_with(start))
        && !(is_base64 && looks_generated(value.as_bytes()));
    let is_plain_url = value.contains("://") && !value.contains(['@', '=']) && !looks_generated(value.as_bytes());
    let is_switch = ["true", "false", "yes", "no", "on", "off", "none"].contains(&value.to_ascii_lowercase().as_str());
    let is_count = value.len() < MIN_CHARS && value.bytes().all(|byte| byte.is_ascii_digit());
    let is_about = words_of(name).last().is_some_and(|last| ABOUT_WORDS.contains(&last.as_str()))
        && !looks_generated(value.as_bytes());
    is_path || is_plain_url || is_switch || is_count || is_about
}

fn can_be_protected(value: &str) -> bool {
    value.chars().count() >= MIN_CHARS && !is_ordinary(value.as_bytes())
}

/// Whether the variable is named like a credential, but redacting its value would hit harmless text.
pub fn is_too_ordinary(name: &str, value: &str) -> bool {
    is_secret_name(name) && !is_setting(name, value) && !can_be_protected(value)
}

/// What follows a scheme such as `Bearer` or `Token`, if `value` is no more than those two words.
fn token_after_scheme(value: &str) -> Option<(&str, &str)> {
    let (scheme, token) = value.trim().split_once(' ')?;
    let is_scheme = scheme.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    (is_scheme && !token.trim().contains(' ')).then(|| (scheme, token.trim()))
}

/// The credentials that a variable, a header or an option holds: its value, the token after a scheme, and the passwords
/// in a connection string.
pub fn credentials_in<'v>(name: &str, value: &'v str) -> Vec<&'v str> {
    let whole = Some(value).filter(|value| is_secret_name(name) && !is_setting(name, value));
    let token =
        token_after_scheme(value).filter(|(scheme, _)| whole.is_some() || scheme.eq_ignore_ascii_case("bearer"));
    let in_url = value
        .split_once("://")
        .and_then(|(_, rest)| Some(rest.split('/').next()?.rsplit_once('@')?.0.split_once(':')?.1));
    let pairs = value.split([';', '&', '?', ' ']).filter_map(|pair| pair.split_once('='));
    let pairs = pairs.map(|(key, value)| (key, value.trim_end_matches(',').trim_matches('"')));
    let in_pairs = pairs
        .filter(|(key, value)| (is_secret_name(key) || key.eq_ignore_ascii_case("pwd")) && !is_setting(key, value));
    whole
        .into_iter()
        .chain(token.map(|(_, token)| token))
        .chain(in_url)
        .chain(in_pairs.map(|(_, value)| value))
        .filter(|value| can_be_protected(value))
        .collect()
}
