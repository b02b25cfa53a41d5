//! Where a server is, and the client that reaches it.

use std::error::Error;
use std::path::Path;
use std::time::Duration;

use campaign_evidence::http::HttpFailure;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use reqwest::redirect::{Attempt, Policy};
use reqwest::{Client, StatusCode, Url};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::{proxy, tls};

const CONNECT_PATIENCE: Duration = Duration::from_secs(10);
/// Servers drop an idle connection after 5 s or more. A call that met that moment would be lost.
const IDLE_CONNECTION: Duration = Duration::from_secs(2);
const MAX_REDIRECTS: usize = 3;

/// No message quotes the URL or a header's value, which may hold a credential.
#[derive(Debug, thiserror::Error)]
pub enum EndpointError {
    #[error("the `url` cannot be read: {0}")]
    Url(String),
    #[error("the header {0} has a value that HTTP cannot carry")]
    Header(String),
    #[error("`ca_file` {path} cannot be used: {why}")]
    CaFile { path: String, why: String },
    #[error("the HTTP client cannot be set up: {0}")]
    Client(String),
}

/// It holds real values.
#[derive(Clone)]
pub struct Endpoint {
    pub(super) url: Url,
    pub(super) headers: HeaderMap,
    pub(super) client: Client,
    /// How messages name the proxy that requests go through.
    pub(super) proxy: Option<String>,
}

impl Endpoint {
    /// A server that the runner starts itself is on this machine, so `is_ours` keeps proxies out of the way.
    pub fn new(
        url: &str,
        headers: &[(String, String)],
        ca_file: Option<&Path>,
        is_ours: bool,
    ) -> Result<Endpoint, EndpointError> {
        let url = Url::parse(url).map_err(|error| EndpointError::Url(error.to_string()))?;
        let header = |(name, value): &(String, String)| {
            HeaderName::try_from(name)
                .ok()
                .zip(HeaderValue::try_from(value).ok())
                .ok_or_else(|| EndpointError::Header(name.clone()))
        };
        let trusted = ca_file.map(read_certificates).transpose()?.unwrap_or_default();
        let builder = Client::builder()
            .tls_backend_preconfigured(tls::config(trusted).map_err(|error| EndpointError::Client(error.to_string()))?)
            .user_agent(concat!("campaign/", env!("CARGO_PKG_VERSION")))
            .retry(reqwest::retry::never())
            .redirect(Policy::custom(follow_within_origin))
            .referer(false)
            .connect_timeout(CONNECT_PATIENCE)
            .pool_idle_timeout(IDLE_CONNECTION);
        let is_direct = is_ours || proxy::is_turned_off();
        let client = if is_direct { builder.no_proxy() } else { builder }
            .build()
            .map_err(|error| EndpointError::Client(cause_of(error)))?;
        Ok(Endpoint {
            proxy: proxy::in_front_of(&url).filter(|_| !is_direct),
            url,
            headers: headers.iter().map(header).collect::<Result<_, _>>()?,
            client,
        })
    }

    pub(super) fn failure_of(&self, error: reqwest::Error) -> HttpFailure {
        let has_left = !error.is_connect() && !error.is_builder();
        let mut why = cause_of(error);
        if ["UnknownIssuer", "CaUsedAsEndEntity"].iter().any(|kind| why.contains(kind)) {
            why += "; if you trust it, put it or its issuer into `ca_file`";
        }
        if let Some(proxy) = &self.proxy {
            why += &format!("; the way there is through the proxy {proxy}, which NO_PROXY can turn off");
        }
        if has_left { HttpFailure::Lost { why } } else { HttpFailure::Unreached { why } }
    }

    /// As `host:port`.
    pub(super) fn address(&self) -> String {
        format!("{}:{}", self.url.host_str().unwrap_or_default(), self.url.port_or_known_default().unwrap_or_default())
    }
}

fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, EndpointError> {
    let unusable = |why: String| EndpointError::CaFile { path: path.display().to_string(), why };
    let text = campaign_json::read_text(path).map_err(|error| unusable(format!("{error}; it must be PEM")))?;
    let certificates: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(text.as_bytes()).collect();
    let certificates = certificates.ok().filter(|certificates| !certificates.is_empty());
    certificates.ok_or_else(|| unusable("it holds no certificate in PEM".to_owned()))
}

/// These two statuses say that the request was not carried out, and keep its method and its body.
fn follow_within_origin(attempt: Attempt<'_>) -> reqwest::redirect::Action {
    let keeps_the_request =
        [StatusCode::TEMPORARY_REDIRECT, StatusCode::PERMANENT_REDIRECT].contains(&attempt.status());
    let stays = attempt.previous().iter().all(|before| before.origin() == attempt.url().origin());
    if keeps_the_request && stays && attempt.previous().len() <= MAX_REDIRECTS {
        attempt.follow()
    } else {
        attempt.stop()
    }
}

/// The innermost cause, which says the most and never names the URL.
pub(super) fn cause_of(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = Vec::from_iter(std::iter::successors(Some::<&(dyn Error + 'static)>(&error), |&cause| cause.source()));
    let Some(cause) = causes.last() else { return String::new() };
    // The connection's own errors come wrapped in one of hyper's.
    let is_of_unpacking =
        error.is_decode() && !error.is_timeout() && !causes.iter().any(|cause| cause.is::<hyper::Error>());
    if is_of_unpacking {
        format!("the body cannot be unpacked as its Content-Encoding says: {cause}")
    } else {
        cause.to_string()
    }
}
