//! A server's authorization server: finding it, and the flow with a code.

use std::sync::Arc;

use campaign_json::shorten;
use campaign_protocol::oauth::OAuth;
use reqwest::Url;
use rmcp::transport::auth::{
    self as library, AuthorizationManager, AuthorizationMetadata, AuthorizationMetadataSource, OAuthClientConfig,
};
use serde_json::Value;

use super::consent::{Consent, Person, Redirect};
use super::error::AuthError;
use super::grants::tokens_in;
use super::requests::Requests;
use super::store::{Source, Tokens};

pub struct Issuer {
    requests: Arc<Requests>,
    manager: AuthorizationManager,
    metadata: AuthorizationMetadata,
    /// The server has no metadata, so these are the default paths of 2025-03-26.
    pub is_guessed: bool,
}

/// With its causes, which the library's own message may leave out.
fn describe(error: library::AuthError) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(std::error::Error::source(&error), |cause| cause.source()) {
        if !text.contains(&cause.to_string()) {
            text += &format!(": {cause}");
        }
    }
    shorten(&text, 500).into_owned()
}

impl Issuer {
    /// `challenge` is the server's `WWW-Authenticate`.
    pub async fn find(requests: &Arc<Requests>, challenge: Option<&str>) -> Result<Issuer, AuthError> {
        let not_found = |error| AuthError::Discovery(describe(error));
        let manager = AuthorizationManager::new_with_oauth_http_client(requests.server.clone(), requests.clone()).await;
        let mut manager = manager.map_err(not_found)?;
        let found = manager.resolve_metadata_from_challenge(challenge).await.map_err(not_found)?;
        manager.set_metadata(found.metadata.clone());
        let is_guessed = matches!(found.source, AuthorizationMetadataSource::LegacyEndpointFallback);
        Ok(Issuer { requests: requests.clone(), manager, metadata: found.metadata, is_guessed })
    }

    pub fn name(&self) -> String {
        self.metadata.issuer.clone().unwrap_or_else(|| self.requests.server.origin().ascii_serialization())
    }

    /// Those that the server asks for, and `offline_access` if the issuer lists it.
    pub async fn usual_scopes(&self) -> Vec<String> {
        self.manager.select_initial_scopes(&[]).await
    }

    /// `scopes`, and `offline_access` if the issuer lists it. Without that, many give no refresh token.
    pub fn lasting(&self, mut scopes: Vec<String>) -> Vec<String> {
        let offline = self.metadata.scopes_supported.iter().flatten().find(|scope| *scope == "offline_access");
        scopes.extend(offline.filter(|offline| !scopes.is_empty() && !scopes.contains(offline)).cloned());
        scopes
    }

    fn field(&self, name: &str) -> &Value {
        self.metadata.additional_fields.get(name).unwrap_or(&Value::Null)
    }

    pub fn source(&self, client_id: String, scopes: Vec<String>) -> Source {
        let methods = self.field("token_endpoint_auth_methods_supported").as_array();
        let offers = |method: &str| methods.is_some_and(|methods| methods.iter().any(|offered| offered == method));
        Source {
            issuer: self.name(),
            token_endpoint: self.metadata.token_endpoint.clone(),
            revocation_endpoint: self.field("revocation_endpoint").as_str().map(str::to_owned),
            posts_secret: offers("client_secret_post") && !offers("client_secret_basic"),
            resource: self.requests.resource(),
            client_id,
            client_secret: None,
            scopes,
        }
    }

    /// Has a browser or a person agree to `scopes`.
    pub async fn authorize(
        mut self,
        oauth: &OAuth,
        scopes: Vec<String>,
        person: Option<Arc<dyn Person>>,
    ) -> Result<Tokens, AuthError> {
        let page = Url::parse(&self.metadata.authorization_endpoint);
        let page = page.map_err(|_| {
            AuthError::Discovery("it has no page for a login, so it needs client credentials".to_owned())
        })?;
        self.requests.admit(&page).await.map_err(AuthError::Discovery)?;
        let consent = Consent::listen(oauth.redirect_port).await?;
        let source = self.enrol(oauth, scopes, &consent.redirect_uri).await?;
        let url = self.manager.get_authorization_url(&Vec::from_iter(source.scopes.iter().map(String::as_str))).await;
        let url = url.map_err(|error| AuthError::Discovery(describe(error)))?;
        let redirect = consent.get(&url, oauth.browser.as_deref(), person).await?;
        redirect.get("code").into_iter().for_each(|code| self.requests.secrets.declare(code));
        let (code, state) = self.accept(&redirect, &url)?;
        let response = self
            .manager
            .exchange_code_for_token_with_issuer(code, state, redirect.get("iss").map(String::as_str))
            .await;
        let response =
            response.map_err(|error| AuthError::Login(format!("its code gave no token ({})", describe(error))))?;
        tokens_in(&serde_json::to_value(response).unwrap_or_default(), source)
    }

    /// Settles who the client is: the protocol's own, a document, or a new one.
    async fn enrol(&mut self, oauth: &OAuth, scopes: Vec<String>, redirect_uri: &str) -> Result<Source, AuthError> {
        let document =
            oauth.client_metadata_url.as_ref().filter(|_| *self.field("client_id_metadata_document_supported") == true);
        let Some(client_id) = oauth.client_id.as_ref().or(document) else {
            let names = Vec::from_iter(scopes.iter().map(String::as_str));
            let client = self.manager.register_client("campaign", redirect_uri, &names).await;
            let client = client.map_err(|error| AuthError::Registration(describe(error)))?;
            return Ok(Source { client_secret: client.client_secret, ..self.source(client.client_id, scopes) });
        };
        let mut client = OAuthClientConfig::new(client_id, redirect_uri);
        client.client_secret.clone_from(&oauth.client_secret);
        self.manager.configure_client(client).map_err(|error| AuthError::Discovery(describe(error)))?;
        Ok(self.source(client_id.clone(), scopes))
    }

    /// The code and the state of a redirect that answers `url`. An error counts only if it is the issuer's own.
    fn accept<'r>(&self, redirect: &'r Redirect, url: &str) -> Result<(&'r str, &'r str), AuthError> {
        let sent = url::form_urlencoded::parse(url.split_once('?').unwrap_or_default().1.as_bytes())
            .find(|(name, _)| name == "state");
        let Some(state) = redirect.get("state").filter(|state| sent.is_some_and(|(_, sent)| sent == **state)) else {
            return Err(AuthError::Login(
                "the redirect has another `state`, and so belongs to another login".to_owned(),
            ));
        };
        if let Some(named) =
            redirect.get("iss").filter(|named| self.metadata.issuer.as_ref().is_some_and(|issuer| issuer != *named))
        {
            return Err(AuthError::Login(format!(
                "the redirect names the issuer {named:.200}, and not {}",
                self.name()
            )));
        }
        let said = Vec::from_iter(
            ["error", "error_description"].iter().filter_map(|key| redirect.get(*key)).map(String::as_str),
        );
        match redirect.get("code") {
            Some(code) if said.is_empty() => Ok((code, state)),
            _ => Err(AuthError::Denied(shorten(&said.join(": "), 300).into_owned())),
        }
    }
}
