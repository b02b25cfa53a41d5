//! The one way out for the requests of OAuth. It decides where they may go, and declares the secrets that pass.

use std::net::IpAddr;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use reqwest::{Client, Url};
use rmcp::transport::auth::{OAuthHttpClient, OAuthHttpClientFuture, OAuthHttpRequest};
use serde_json::Value;
use url::Host;

use crate::http::endpoint::{Endpoint, cause_of};
use crate::http::secrets::Secrets;

const PATIENCE: Duration = Duration::from_secs(20);
const MAX_BYTES: usize = 1 << 20;
const SECRET_FIELDS: [&str; 8] = [
    "access_token",
    "refresh_token",
    "id_token",
    "registration_access_token",
    "client_secret",
    "client_assertion",
    "code",
    "code_verifier",
];

pub struct Requests {
    /// It sends none of the server's headers or cookies.
    client: Client,
    pub server: Url,
    /// The issuer that the protocol names. It may be on a private network.
    issuer: Option<Url>,
    pub secrets: Secrets,
    /// What the server's metadata calls it. rmcp checks that, and does not hand it out.
    resource: Mutex<Option<String>>,
}

fn is_private_address(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => {
            let is_shared = v4.octets()[0] == 100 && v4.octets()[1] & 0xc0 == 64;
            v4.is_loopback() || v4.is_private() || v4.is_link_local() || v4.is_unspecified() || is_shared
        }
        IpAddr::V6(v6) => v6.is_loopback() || v6.is_unique_local() || v6.is_unicast_link_local() || v6.is_unspecified(),
    }
}

/// A name that only a proxy can resolve counts as public.
async fn is_private(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => is_private_address(address.into()),
        Some(Host::Ipv6(address)) => is_private_address(address.into()),
        Some(Host::Domain(name)) => {
            let addresses = tokio::net::lookup_host((name, 0)).await;
            addresses.is_ok_and(|mut addresses| addresses.any(|address| is_private_address(address.ip())))
        }
        None => false,
    }
}

impl Requests {
    pub fn new(endpoint: &Endpoint, issuer: Option<&str>, secrets: Secrets) -> Requests {
        let mut server = endpoint.url.clone();
        server.set_fragment(None);
        let _ = server.set_password(None).and(server.set_username(""));
        let issuer = issuer.and_then(|issuer| Url::parse(issuer).ok());
        Requests { client: endpoint.client.clone(), server, issuer, secrets, resource: Mutex::default() }
    }

    pub fn resource(&self) -> String {
        let named = self.resource.lock().unwrap_or_else(PoisonError::into_inner).clone();
        named.unwrap_or_else(|| self.server.to_string())
    }

    /// A server's metadata must not lead into this machine's network, or put a secret on an open wire.
    pub async fn admit(&self, url: &Url) -> Result<(), String> {
        if [&self.server].into_iter().chain(&self.issuer).any(|named| named.origin() == url.origin()) {
            return Ok(());
        }
        let origin = url.origin().ascii_serialization();
        match (url.scheme(), is_private(url).await) {
            ("http" | "https", true) if is_private(&self.server).await => Ok(()),
            ("http" | "https", true) => Err(format!(
                "a public server leads to the private address {origin}; if you trust it, name it in `oauth.issuer`"
            )),
            ("https", false) => Ok(()),
            (scheme, _) => Err(format!(
                "the server leads to {scheme}://{}, which is not HTTPS",
                url.host_str().unwrap_or_default()
            )),
        }
    }

    pub async fn send(&self, request: http::Request<Vec<u8>>) -> Result<http::Response<Vec<u8>>, String> {
        let form = url::form_urlencoded::parse(request.body());
        form.filter(|(name, _)| SECRET_FIELDS.contains(&name.as_ref()))
            .for_each(|(_, value)| self.secrets.declare(&value));
        let basic =
            request.headers().get(http::header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        basic.into_iter().for_each(|(_, encoded)| self.secrets.declare(encoded));

        let mut request = reqwest::Request::try_from(request).map_err(cause_of)?;
        self.admit(request.url()).await?;
        *request.timeout_mut() = Some(PATIENCE);
        let origin = request.url().origin().ascii_serialization();
        let failed = |error| format!("{origin} gave no answer ({})", cause_of(error));
        let mut response = self.client.execute(request).await.map_err(failed)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_BYTES {
                return Err(format!("{origin} answered with more than the limit of 1 MiB"));
            }
        }
        if let Ok(document @ Value::Object(_)) = serde_json::from_slice(&body) {
            body = self.take_note_of(document).to_string().into_bytes();
        }
        let mut whole = http::Response::new(body);
        *whole.status_mut() = response.status();
        *whole.headers_mut() = response.headers().clone();
        Ok(whole)
    }

    fn take_note_of(&self, mut document: Value) -> Value {
        // In an error, `code` is a number or a word.
        let secrets =
            SECRET_FIELDS.iter().filter(|field| **field != "code").filter_map(|field| document[field].as_str());
        secrets.for_each(|secret| self.secrets.declare(secret));
        if let Some(resource) = document["resource"].as_str().filter(|_| document["authorization_servers"].is_array()) {
            *self.resource.lock().unwrap_or_else(PoisonError::into_inner) = Some(resource.to_owned());
        }
        // An issuer that serves only machines need not have this, but rmcp demands it.
        if document["token_endpoint"].is_string() && document["authorization_endpoint"].is_null() {
            document["authorization_endpoint"] = "".into();
        }
        document
    }
}

impl OAuthHttpClient for Requests {
    fn execute(&self, request: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move { Ok(self.send(request.request).await?) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// It sends nothing, and uses addresses so that no name is looked up.
    #[tokio::test]
    async fn metadata_leads_neither_inwards_nor_onto_an_open_wire() {
        let (public, local) = ("https://192.0.2.1/mcp", "http://127.0.0.1:1/mcp");
        for (server, issuer, target, is_admitted) in [
            (public, None, "https://192.0.2.2/token", true),
            (public, None, "http://192.0.2.2/token", false),
            (public, None, "https://10.0.0.1/token", false),
            (public, None, "https://[::ffff:127.0.0.1]/token", false),
            (public, Some("https://10.0.0.1"), "https://10.0.0.1/token", true),
            (local, None, "http://127.0.0.1:2/token", true),
            (local, None, "http://192.0.2.2/token", false),
            (local, None, "file:///token", false),
        ] {
            let requests =
                Requests::new(&Endpoint::new(server, &[], None, true).unwrap(), issuer, Secrets::new(|_| {}));
            assert_eq!(requests.admit(&target.parse().unwrap()).await.is_ok(), is_admitted, "{server} to {target}");
        }
    }
}
