//! A server that the command line names by its URL, with no protocol.

use anyhow::{Context, Result};
use campaign_protocol::Loaded;
use campaign_protocol::urls::is_url;
use serde_json::{Value, json};

use crate::args::Headers;

pub struct Remote {
    pub url: String,
    pub headers: Vec<(String, String)>,
}

/// The names and values of `--header`.
pub fn split_headers(headers: &Headers) -> Result<Vec<(String, String)>> {
    let split =
        |header: &String| header.split_once(':').map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned()));
    headers.header.iter().map(split).collect::<Option<_>>().context("--header needs NAME: VALUE")
}

impl Remote {
    /// `None` if `word` is no URL.
    pub fn of(word: &str, headers: &Headers) -> Result<Option<Remote>> {
        anyhow::ensure!(
            is_url(word) || headers.header.is_empty(),
            "--header needs a URL; in a protocol, use the server's `headers`"
        );
        Ok(Some(Remote { url: word.to_owned(), headers: split_headers(headers)? }).filter(|_| is_url(word)))
    }

    pub fn has_own_token(&self) -> bool {
        self.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("authorization"))
    }

    /// Whether it is reached with the tokens of a login.
    pub fn uses_login(&self) -> bool {
        !self.has_own_token() && campaign_runner::is_logged_in(&self.url)
    }

    /// A protocol without cases, and the values of its params. As params they are never expanded, and may be credentials.
    pub fn as_protocol(&self) -> (Value, Vec<(String, String)>) {
        let mut protocol = json!({"format_version": 2, "experiment": "remote", "server": {"url": "${{ params.url }}"}});
        let mut set = vec![("url".to_owned(), self.url.clone())];
        for (name, value) in &self.headers {
            let param = format!("header_{}", set.len());
            protocol["server"]["headers"][name] = format!("${{{{ params.{param} }}}}").into();
            set.push((param, value.clone()));
        }
        if !self.has_own_token() {
            protocol["server"]["oauth"] = true.into();
        }
        protocol["params"] = set.iter().map(|(param, _)| (param.as_str(), json!({}))).collect();
        (protocol, set)
    }

    /// As [`Remote::as_protocol`], for reading the catalog.
    pub fn load(&self) -> Result<(Loaded, Vec<(String, String)>)> {
        let (mut protocol, set) = self.as_protocol();
        protocol["gates"] = json!({"has_tools": "size(catalog.schemas) > 0"});
        Ok((campaign_protocol::load::text("the URL", &format!("{protocol:#}"), &std::env::current_dir()?)?, set))
    }
}
