//! Which headers the record gets. Only those that are known to be harmless keep their values.

use std::collections::BTreeMap;

use campaign_evidence::http::WITHHELD;
use reqwest::header::HeaderMap;

pub const SESSION_ID: &str = "mcp-session-id";

const SHOWN: [&str; 10] = [
    "accept",
    "accept-encoding",
    "allow",
    "content-encoding",
    "content-type",
    "mcp-method",
    "mcp-name",
    "mcp-protocol-version",
    "retry-after",
    "www-authenticate",
];
/// Of a response, these are named without their values, and all others are left out.
const NAMED: [&str; 3] = [SESSION_ID, "location", "set-cookie"];

fn describe(headers: &HeaderMap, is_named: impl Fn(&str) -> bool) -> BTreeMap<String, String> {
    let mut described = BTreeMap::new();
    for (name, value) in headers {
        let name = name.as_str();
        let value = value.to_str().unwrap_or(WITHHELD);
        // The redactor could not look into base64.
        if (SHOWN.contains(&name) || name.starts_with("mcp-param-")) && !value.starts_with("=?base64?") {
            described.insert(name.to_owned(), value.to_owned());
        } else if is_named(name) {
            described.insert(name.to_owned(), WITHHELD.to_owned());
        }
    }
    described
}

pub fn of_request(headers: &HeaderMap) -> BTreeMap<String, String> {
    describe(headers, |_| true)
}

pub fn of_response(headers: &HeaderMap) -> BTreeMap<String, String> {
    describe(headers, |name| NAMED.contains(&name))
}
