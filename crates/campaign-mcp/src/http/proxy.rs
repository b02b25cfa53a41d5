//! The proxy that the environment names.

use hyper_util::client::proxy::matcher::Matcher;
use reqwest::Url;

/// The library takes `*` for any name, but not for an address.
pub fn is_turned_off() -> bool {
    let exceptions = ["NO_PROXY", "no_proxy"].iter().find_map(|name| std::env::var(name).ok());
    exceptions.is_some_and(|hosts| hosts.split(',').any(|host| host.trim() == "*"))
}

/// As `scheme://host:port`, without its password.
pub fn in_front_of(url: &Url) -> Option<String> {
    let proxy = Matcher::from_env().intercept(&url.as_str().parse().ok()?)?;
    let uri = proxy.uri();
    let port = uri.port().map(|port| format!(":{port}")).unwrap_or_default();
    Some(format!("{}://{}{port}", uri.scheme_str()?, uri.host()?))
}
