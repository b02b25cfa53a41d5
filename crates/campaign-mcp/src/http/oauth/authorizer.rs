//! The token of one server: which to send, and how to get the next. One renewal serves all calls in flight.

use std::sync::Arc;
use std::time::{Duration, Instant};

use campaign_protocol::oauth::{Grant, OAuth};
use reqwest::Response;
use reqwest::header::HeaderValue;
use tokio::sync::Mutex;

use super::assertion::ClientKey;
use super::consent::Person;
use super::error::AuthError;
use super::grants::{Grants, Proof};
use super::issuer::Issuer;
use super::refusal::Refusal;
use super::requests::Requests;
use super::store::{Store, Tokens};
use crate::http::endpoint::Endpoint;
use crate::http::secrets::Secrets;

const MAX_STEP_UPS: usize = 3;
/// For this long a failure stands, so that many calls do not each ask the issuer, or open a browser.
const AFTER_FAILURE: Duration = Duration::from_secs(10);

#[derive(Default)]
struct State {
    has_read_store: bool,
    tokens: Option<Tokens>,
    failure: Option<(Instant, AuthError)>,
    step_ups: usize,
}

impl State {
    fn header(&self) -> Option<HeaderValue> {
        let mut header = HeaderValue::try_from(format!("Bearer {}", self.tokens.as_ref()?.access_token)).ok()?;
        header.set_sensitive(true);
        Some(header)
    }

    fn recent_failure(&self) -> Option<AuthError> {
        self.failure.as_ref().filter(|(time, _)| time.elapsed() < AFTER_FAILURE).map(|(_, error)| error.clone())
    }
}

pub struct Authorizer {
    oauth: OAuth,
    proof: Proof,
    requests: Arc<Requests>,
    store: Store,
    /// Present in `login`, which uses no stored token.
    person: Option<Arc<dyn Person>>,
    awaits_login: std::sync::atomic::AtomicBool,
    /// It is held throughout a renewal.
    state: Mutex<State>,
}

impl Authorizer {
    /// `oauth.private_key` must be the key itself.
    pub fn new(
        endpoint: &Endpoint,
        oauth: OAuth,
        person: Option<Arc<dyn Person>>,
        secrets: Secrets,
    ) -> Result<Authorizer, AuthError> {
        let proof = match (&oauth.private_key, &oauth.client_secret) {
            (Some(pem), _) => Proof::Key(ClientKey::from_pem(pem)?),
            (None, Some(secret)) => Proof::Secret(secret.clone()),
            (None, None) => Proof::None,
        };
        let has_read_store = person.is_some() || oauth.grant == Grant::ClientCredentials;
        Ok(Authorizer {
            requests: Arc::new(Requests::new(endpoint, oauth.issuer.as_deref(), secrets)),
            store: Store::of(&endpoint.url),
            state: Mutex::new(State { has_read_store, ..State::default() }),
            awaits_login: person.is_some().into(),
            oauth,
            proof,
            person,
        })
    }

    fn grants(&self) -> Grants<'_> {
        Grants { requests: &self.requests, proof: &self.proof }
    }

    /// The stored tokens, unless they are of another client or issuer than the protocol names.
    fn stored(&self) -> Result<Option<Tokens>, AuthError> {
        let Some(tokens) = self.store.load()? else { return Ok(None) };
        let secrets =
            [&tokens.access_token].into_iter().chain(&tokens.refresh_token).chain(&tokens.source.client_secret);
        secrets.for_each(|secret| self.requests.secrets.declare(secret));
        let is_ours = self.oauth.client_id.as_ref().is_none_or(|id| *id == tokens.source.client_id)
            && self.oauth.issuer.as_ref().is_none_or(|issuer| is_same_issuer(issuer, &tokens.source.issuer));
        Ok(is_ours.then_some(tokens))
    }

    /// The `Authorization` header to send, if there is a token.
    pub(in crate::http) async fn token(self: &Arc<Self>) -> Result<Option<HeaderValue>, AuthError> {
        let mut state = self.state.lock().await;
        // A login that has failed must not go on without a token, and pass.
        if let Some((_, error)) = state.failure.as_ref().filter(|_| self.person.is_some()) {
            return Err(error.clone());
        }
        if !state.has_read_store {
            // A file that cannot be read matters only if the server wants a token.
            state.tokens = self.stored().ok().flatten();
            state.has_read_store = true;
        }
        if !state.tokens.as_ref().is_some_and(Tokens::are_due) {
            return Ok(state.header());
        }
        drop(state);
        self.to_its_end(|this| async move { this.renew_in_time().await }).await
    }

    /// A call that is given up must not take a rotated refresh token with it.
    async fn to_its_end<T: Send + 'static, F>(
        self: &Arc<Self>,
        work: impl FnOnce(Arc<Self>) -> F,
    ) -> Result<T, AuthError>
    where
        F: Future<Output = Result<T, AuthError>> + Send + 'static,
    {
        let ended = tokio::spawn(work(self.clone())).await;
        ended.unwrap_or_else(|_| Err(AuthError::Login("the run has ended".to_owned())))
    }

    /// If that fails, the old token goes out, and the server says whether it still holds.
    async fn renew_in_time(&self) -> Result<Option<HeaderValue>, AuthError> {
        let mut state = self.state.lock().await;
        if let Some(old) = state.tokens.take_if(|tokens| tokens.are_due()) {
            state.tokens = Some(self.refresh(&old).await.unwrap_or(Tokens { renew_at: None, ..old }));
        }
        Ok(state.header())
    }

    pub(in crate::http) fn refusal_in(&self, response: &Response) -> Option<Refusal> {
        let is_first_of_login = self.awaits_login.swap(false, std::sync::atomic::Ordering::Relaxed);
        Refusal::of(response)
            .or_else(|| is_first_of_login.then(|| Refusal { is_unprompted: true, ..Refusal::default() }))
    }

    pub(in crate::http) async fn on_new_token_refused(&self, refusal: &Refusal) -> AuthError {
        let said = refusal.description.as_ref().map(|text| format!(" ({text:.300})"));
        let error = AuthError::NewTokenRefused(said.unwrap_or_default());
        self.state.lock().await.failure = Some((Instant::now(), error.clone()));
        error
    }

    /// Gets a token in the place of `refused`. False if no other would do better.
    pub(in crate::http) async fn renew(
        self: &Arc<Self>,
        refused: Option<HeaderValue>,
        refusal: Refusal,
    ) -> Result<bool, AuthError> {
        self.to_its_end(|this| async move {
            let mut state = this.state.lock().await;
            let asked = state.tokens.as_ref().map_or(&[][..], |tokens| &tokens.source.scopes);
            let is_step_up = refusal.missing_scopes.iter().any(|scope| !asked.contains(scope));
            if !is_step_up && state.header() != refused {
                return Ok(true);
            }
            if !refusal.missing_scopes.is_empty() && (!is_step_up || state.step_ups == MAX_STEP_UPS) {
                return Ok(false);
            }
            state.recent_failure().map_or(Ok(()), Err)?;
            state.step_ups += usize::from(is_step_up);
            match this.obtain(state.tokens.as_ref(), &refusal).await {
                Ok(tokens) => state.tokens = Some(tokens),
                Err(error) => {
                    state.failure = Some((Instant::now(), error.clone())).filter(|_| !is_step_up);
                    return Err(error);
                }
            }
            Ok(true)
        })
        .await
    }

    async fn obtain(&self, old: Option<&Tokens>, refusal: &Refusal) -> Result<Tokens, AuthError> {
        let acts_for_itself = self.oauth.grant == Grant::ClientCredentials;
        let can_authorize = acts_for_itself || self.person.is_some() || self.oauth.browser.is_some();
        let is_step_up = !refusal.missing_scopes.is_empty();
        match old {
            _ if can_authorize => {}
            None => return self.stored()?.ok_or(AuthError::NotLoggedIn),
            Some(_) if is_step_up => return Err(AuthError::LacksScope(refusal.missing_scopes.join(" "))),
            Some(old) => return self.refresh(old).await,
        }
        let issuer = Issuer::find(&self.requests, refusal.challenge.as_deref()).await?;
        if issuer.is_guessed && refusal.is_unprompted {
            return Err(AuthError::NotProtected);
        }
        self.admit(&issuer, old)?;
        let old = old.filter(|old| old.source.issuer == issuer.name());
        if let Some(old) = old.filter(|_| !is_step_up && !acts_for_itself) {
            match self.refresh(old).await {
                Err(AuthError::LoginEnded(_)) => {}
                other => return other,
            }
        }
        let mut scopes = match (old, &self.oauth.scopes) {
            (Some(old), _) => old.source.scopes.clone(),
            (None, Some(given)) => given.clone(),
            (None, None) => issuer.usual_scopes().await,
        };
        scopes.extend(Vec::from_iter(refusal.missing_scopes.iter().filter(|scope| !scopes.contains(scope)).cloned()));
        if acts_for_itself {
            scopes.retain(|scope| scope != "offline_access");
            let source = issuer.source(self.oauth.client_id.clone().unwrap_or_default(), scopes);
            return self.grants().by_client_credentials(source).await;
        }
        let scopes = issuer.lasting(scopes);
        let tokens = issuer.authorize(&self.oauth, scopes, self.person.clone()).await?;
        let _lock = self.store.lock().await?;
        self.store.save(&tokens)?;
        Ok(tokens)
    }

    /// The protocol's own client stays with the issuer that it names, or else with the first that it has met.
    fn admit(&self, issuer: &Issuer, old: Option<&Tokens>) -> Result<(), AuthError> {
        let first = old.map(|old| &old.source.issuer).filter(|_| self.oauth.client_id.is_some());
        match self.oauth.issuer.as_ref().or(first).filter(|expected| !is_same_issuer(expected, &issuer.name())) {
            Some(expected) => Err(AuthError::OtherIssuer { named: issuer.name(), expected: expected.clone() }),
            None => Ok(()),
        }
    }

    /// The tokens after `old`, from the same issuer and without a person.
    async fn refresh(&self, old: &Tokens) -> Result<Tokens, AuthError> {
        if self.oauth.grant == Grant::ClientCredentials {
            return self.grants().by_client_credentials(old.source.clone()).await;
        }
        // Another run may have used the refresh token. What it got is then in the file.
        let _lock = self.store.lock().await?;
        let newest = self.stored()?.ok_or_else(|| AuthError::LoginEnded("someone has logged out".to_owned()))?;
        if newest.access_token != old.access_token && !newest.are_due() {
            return Ok(newest);
        }
        let refresh_token =
            newest.refresh_token.as_ref().ok_or_else(|| AuthError::LoginEnded("it has no refresh token".to_owned()))?;
        let tokens =
            self.grants().by_refresh_token(refresh_token, &newest.source).await.map_err(|error| match error {
                AuthError::Refused(why) => AuthError::LoginEnded(why),
                other => other,
            })?;
        self.store.save(&tokens)?;
        Ok(tokens)
    }

    /// Forgets the stored tokens, and asks their issuer to revoke them. `None` if there were none.
    pub async fn log_out(&self) -> Result<Option<Result<(), AuthError>>, AuthError> {
        let _lock = self.store.lock().await?;
        let tokens = self.stored().ok().flatten();
        if !self.store.remove()? {
            return Ok(None);
        }
        Ok(Some(match tokens {
            Some(tokens) => self.grants().revoke(&tokens).await,
            None => Ok(()),
        }))
    }
}

/// People write an issuer without a path with and without its slash.
fn is_same_issuer(written: &str, named: &str) -> bool {
    written == named || matches!((reqwest::Url::parse(written), reqwest::Url::parse(named)), (Ok(a), Ok(b)) if a == b)
}
