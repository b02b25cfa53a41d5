//! The parts of a URL or a header that are credentials.

use base64::prelude::*;
use campaign_redact::{MIN_DECLARED_CHARS, credentials_in, is_secret_name, looks_generated};

pub fn is_url(text: &str) -> bool {
    let scheme = text.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
    matches!(scheme.as_deref(), Some("http" | "https"))
}

/// The path of a model's API that a base URL must not have already.
pub fn endpoint_at_end(url: &str) -> Option<&'static str> {
    let paths = ["/chat/completions", "/responses", "/messages", "/embeddings"];
    paths.into_iter().find(|path| url.trim_end_matches('/').ends_with(path))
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

/// Of a header that is named like a credential: its token, with and without a scheme, or each cookie's value.
pub fn secrets_in_header(name: &str, value: &str) -> Vec<String> {
    let (scheme, token) = value.split_once(' ').map_or(("", value), |(scheme, token)| (scheme, token.trim()));
    let mut secrets = match name.to_ascii_lowercase().as_str() {
        "cookie" => value.split(';').filter_map(|cookie| Some(cookie.split_once('=')?.1.trim())).collect(),
        "authorization" | "proxy-authorization" => [vec![token], credentials_in(name, token)].concat(),
        _ => credentials_in(name, value),
    };
    // A server that refuses the password is likely to quote it decoded.
    let login = BASE64_STANDARD.decode(token).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"));
    let login = String::from_utf8(login.unwrap_or_default()).unwrap_or_default();
    secrets.extend(login.split_once(':').into_iter().flat_map(|(_, password)| credentials_in("password", password)));
    secrets.into_iter().filter(is_long_enough).map(str::to_owned).collect()
}

/// Whether it names this machine. Its port may be a template.
pub fn is_loopback(url: &str) -> bool {
    let after_scheme = url.split_once("://").map_or("", |(_, rest)| rest);
    let is_host = |host: &&str| {
        after_scheme.strip_prefix(host).is_some_and(|rest| rest.is_empty() || rest.starts_with([':', '/']))
    };
    ["127.0.0.1", "localhost", "[::1]"].iter().any(is_host)
}
