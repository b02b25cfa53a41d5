//! The requests to a token endpoint that need no person.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use campaign_json::shorten;
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use serde_json::Value;
use url::form_urlencoded;

use super::assertion::ClientKey;
use super::error::AuthError;
use super::requests::Requests;
use super::store::{Source, Tokens};

/// A token is renewed when a tenth of its life is left, or this.
const LONGEST_MARGIN_SECONDS: f64 = 30.0;

/// How the protocol's own client proves itself.
pub enum Proof {
    None,
    Secret(String),
    Key(ClientKey),
}

pub struct Grants<'a> {
    pub requests: &'a Requests,
    pub proof: &'a Proof,
}

impl Grants<'_> {
    pub async fn by_client_credentials(&self, source: Source) -> Result<Tokens, AuthError> {
        let scope = source.scopes.join(" ");
        let mut form = vec![("grant_type", "client_credentials"), ("resource", &source.resource)];
        form.extend((!scope.is_empty()).then_some(("scope", scope.as_str())));
        let response = self.post(&source.token_endpoint, &source, &form).await?;
        tokens_in(&response, source)
    }

    pub async fn by_refresh_token(&self, refresh_token: &str, source: &Source) -> Result<Tokens, AuthError> {
        let form = [("grant_type", "refresh_token"), ("refresh_token", refresh_token), ("resource", &source.resource)];
        let mut tokens = tokens_in(&self.post(&source.token_endpoint, source, &form).await?, source.clone())?;
        // Not every issuer rotates it.
        tokens.refresh_token.get_or_insert_with(|| refresh_token.to_owned());
        Ok(tokens)
    }

    /// It does nothing where the issuer offers no revocation.
    pub async fn revoke(&self, tokens: &Tokens) -> Result<(), AuthError> {
        let Some(endpoint) = &tokens.source.revocation_endpoint else { return Ok(()) };
        for token in tokens.refresh_token.iter().chain([&tokens.access_token]) {
            self.post(endpoint, &tokens.source, &[("token", token)]).await?;
        }
        Ok(())
    }

    async fn post(&self, endpoint: &str, source: &Source, fields: &[(&str, &str)]) -> Result<Value, AuthError> {
        let response =
            self.requests.send(self.request(endpoint, source, fields)?).await.map_err(AuthError::Unreachable)?;
        let body: Value = serde_json::from_slice(response.body()).unwrap_or_default();
        let status = response.status().as_u16();
        let said =
            Vec::from_iter(["error", "error_description"].iter().filter_map(|key| body[key].as_str())).join(": ");
        match status {
            200..300 if said.is_empty() => Ok(body),
            // Some issuers refuse with status 200.
            200..300 | 400 | 401 | 403 if !said.is_empty() => Err(AuthError::Refused(shorten(&said, 300).into_owned())),
            401 => Err(AuthError::Refused("HTTP 401".to_owned())),
            _ => Err(AuthError::Unreachable(
                format!("it answered HTTP {status} {}", shorten(&said, 300)).trim_end().to_owned(),
            )),
        }
    }

    fn request(
        &self,
        endpoint: &str,
        source: &Source,
        fields: &[(&str, &str)],
    ) -> Result<http::Request<Vec<u8>>, AuthError> {
        let mut request = http::Request::post(endpoint)
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            .header(ACCEPT, "application/json");
        let mut form = form_urlencoded::Serializer::new(String::new());
        form.extend_pairs(fields).append_pair("client_id", &source.client_id);
        match (&source.client_secret, self.proof) {
            (Some(secret), _) | (None, Proof::Secret(secret)) if source.posts_secret => {
                _ = form.append_pair("client_secret", secret)
            }
            (Some(secret), _) | (None, Proof::Secret(secret)) => {
                let pair = [&source.client_id, secret]
                    .map(|part| String::from_iter(form_urlencoded::byte_serialize(part.as_bytes())));
                request = request.header(AUTHORIZATION, format!("Basic {}", STANDARD.encode(pair.join(":"))));
            }
            (None, Proof::Key(key)) => {
                form.append_pair("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer");
                form.append_pair("client_assertion", &key.assertion(&source.client_id, &source.issuer)?);
            }
            (None, Proof::None) => {}
        }
        request
            .body(form.finish().into_bytes())
            .map_err(|_| AuthError::Discovery("its token endpoint is no URL".to_owned()))
    }
}

/// `response` is that of a token endpoint.
pub fn tokens_in(response: &Value, source: Source) -> Result<Tokens, AuthError> {
    let is_bearer = response["token_type"].as_str().is_none_or(|kind| kind.eq_ignore_ascii_case("bearer"));
    let fits_a_header = |token: &&str| !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic());
    let Some(access_token) = response["access_token"].as_str().filter(fits_a_header).filter(|_| is_bearer) else {
        return Err(AuthError::Unreachable("its answer holds no bearer token".to_owned()));
    };
    let lifetime = response["expires_in"].as_f64().or_else(|| response["expires_in"].as_str()?.parse().ok());
    let useful_seconds =
        lifetime.filter(|seconds| *seconds > 0.0).map(|seconds| seconds - LONGEST_MARGIN_SECONDS.min(seconds / 10.0));
    Ok(Tokens {
        source,
        access_token: access_token.to_owned(),
        refresh_token: response["refresh_token"].as_str().map(str::to_owned),
        renew_at: useful_seconds
            .map(|seconds| chrono::Utc::now().timestamp_millis().saturating_add((seconds * 1000.0) as i64)),
    })
}
