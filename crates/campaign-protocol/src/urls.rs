//! The parts of a URL or a header that are credentials.

use campaign_redact::{MIN_DECLARED_CHARS, is_secret_name, looks_generated};

pub fn is_url(text: &str) -> bool {
    let scheme = text.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
    matches!(scheme.as_deref(), Some("http" | "https"))
}

fn is_long_enough(secret: &&str) -> bool {
    secret.chars().count() >= MIN_DECLARED_CHARS
}

/// The part before the host, the path, and the pairs of the query.
fn parts_of(url: &str) -> (&str, &str, impl Iterator<Item = (&str, &str)>) {
    let rest = url.split_once("://").map_or("", |(_, rest)| rest);
    let (before_query, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (authority, path) = before_query.split_once('/').unwrap_or((before_query, ""));
    let user = authority.rsplit_once('@').map_or("", |(user, _)| user);
    (user, path, query.split(['&', '#']).map(|pair| pair.split_once('=').unwrap_or(("", pair))))
}

/// Its password, and the values in its query that are named like credentials.
pub fn secrets_in_url(url: &str) -> Vec<&str> {
    let (user, _, query) = parts_of(url);
    let is_secret =
        |key: &str| is_secret_name(key) || ["sig", "signature"].contains(&key.to_ascii_lowercase().as_str());
    let in_query = query.filter(|(key, _)| is_secret(key)).map(|(_, value)| value);
    user.split_once(':').map(|(_, password)| password).into_iter().chain(in_query).filter(is_long_enough).collect()
}

/// The parts of a URL that only their look gives away, as where a host puts a key into the path.
pub fn likely_secrets_in_url(url: &str) -> Vec<&str> {
    let (user, path, query) = parts_of(url);
    let is_uuid = |part: &str| part.len() == 36 && part.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    let parts = user.split(':').chain(path.split('/')).chain(query.map(|(_, value)| value));
    parts.filter(|part| looks_generated(part.as_bytes()) || is_uuid(part)).collect()
}

/// Of a header that is named like a credential: its token without a scheme such as `Bearer`, or each cookie's value.
pub fn secrets_in_header<'v>(name: &str, value: &'v str) -> Vec<&'v str> {
    let secrets = match name.to_ascii_lowercase().as_str() {
        "cookie" => value.split(';').filter_map(|cookie| Some(cookie.split_once('=')?.1.trim())).collect(),
        "authorization" | "proxy-authorization" => vec![value.split_once(' ').map_or(value, |(_, token)| token.trim())],
        _ => campaign_redact::credentials_in(name, value),
    };
    secrets.into_iter().filter(is_long_enough).collect()
}
