//! What the tasks of one session share, and the one place where a request goes out.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use campaign_evidence::http::{Heads, HttpFailure};
use hyper::body::Bytes;
use reqwest::StatusCode;
use reqwest::cookie::{CookieStore, Jar};
use reqwest::header::{ACCEPT_ENCODING, AUTHORIZATION, COOKIE, HeaderMap, HeaderValue, SET_COOKIE};
use reqwest::{Method, Response, Url};
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::time::timeout;

use super::endpoint::Endpoint;
use super::heads::{self, SESSION_ID};
use super::oauth::{AuthError, Authorizer, Refusal};
use super::program::Program;
use super::secrets::Secrets;
use crate::transport::{Inbox, News};

/// How long after a lost connection the program's exit may follow.
const EXIT_PATIENCE: Duration = Duration::from_millis(500);

/// Of what is no message: a body that is too long, that of an error, or half an event.
pub const KEPT_BYTES: usize = 64 << 10;

/// The probe, its one retry, and `initialize`.
const OPENING_REQUESTS: u64 = 3;

#[derive(Default)]
pub struct State {
    pub session_id: Option<HeaderValue>,
    /// The version that the last message named, for requests that carry none.
    pub version: Option<HeaderValue>,
    /// Where messages go under HTTP+SSE.
    pub message_url: Option<Url>,
    pub is_lost: bool,
}

pub struct Link {
    pub endpoint: Endpoint,
    pub authorizer: Option<Arc<Authorizer>>,
    pub secrets: Secrets,
    /// They end with the session, so that a new one is not held to a node that has gone.
    pub cookies: Jar,
    pub program: Option<Arc<Program>>,
    /// On one message.
    pub limit: usize,
    pub inbox: Inbox,
    pub runtime: Handle,
    pub state: Mutex<State>,
    /// Once it is true, every task of the session ends.
    pub is_closed: watch::Sender<bool>,
}

impl Link {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs `work` until it is done or the session is closed.
    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) -> tokio::task::JoinHandle<()> {
        let mut is_closed = self.is_closed.subscribe();
        self.runtime.spawn(async move {
            tokio::select! {
                biased;
                _ = is_closed.wait_for(|is_closed| *is_closed) => {}
                () = work => {}
            }
        })
    }

    pub async fn tell(&self, news: News) {
        self.inbox.put(Instant::now(), news).await;
    }

    pub async fn keep_unused(&self, what: &str, mut bytes: Vec<u8>) {
        bytes.truncate(KEPT_BYTES);
        if !bytes.is_empty() {
            self.tell(News::Unused { what: what.to_owned(), bytes }).await;
        }
    }

    /// Sends a request. If the server refuses its token or its scope, it goes once more for each, with a new token.
    pub async fn send(
        &self,
        method: Method,
        headers: HeaderMap,
        body: Option<Bytes>,
        request: Option<u64>,
    ) -> Result<Response, HttpFailure> {
        let Some(authorizer) = &self.authorizer else {
            let response = self.send_once(method, headers, body, request).await?;
            if response.status() == StatusCode::UNAUTHORIZED
                && Refusal::of(&response).is_some_and(|refusal| refusal.has_metadata)
            {
                let advice =
                    r#"the server offers OAuth; give it `"oauth": true` in place of a token, and run `campaign login`"#;
                self.tell(News::Warning(advice.to_owned())).await;
            }
            return Ok(response);
        };
        let unauthorized = |error: AuthError| HttpFailure::Unauthorized { why: error.to_string() };
        let mut cured = Vec::new();
        loop {
            let token = authorizer.token().await.map_err(unauthorized)?;
            let mut headers = headers.clone();
            headers.extend(token.clone().map(|token| (AUTHORIZATION, token)));
            let response = self.send_once(method.clone(), headers, body.clone(), request).await?;
            // A farewell is not worth a login.
            let Some(refusal) = authorizer.refusal_in(&response).filter(|_| method != Method::DELETE) else {
                return Ok(response);
            };
            match response.status() {
                StatusCode::UNAUTHORIZED if cured.contains(&StatusCode::UNAUTHORIZED) => {
                    return Err(unauthorized(authorizer.on_new_token_refused(&refusal).await));
                }
                status if cured.contains(&status) => return Ok(response),
                status => cured.push(status),
            }
            if !authorizer.renew(token, refusal).await.map_err(unauthorized)? {
                return Ok(response);
            }
        }
    }

    /// Adds the session's headers and the user's, and reports both heads.
    async fn send_once(
        &self,
        method: Method,
        mut headers: HeaderMap,
        body: Option<Bytes>,
        request: Option<u64>,
    ) -> Result<Response, HttpFailure> {
        let url = {
            let state = self.state();
            headers
                .extend(state.session_id.clone().map(|id| (reqwest::header::HeaderName::from_static(SESSION_ID), id)));
            state.message_url.as_ref().unwrap_or(&self.endpoint.url).clone()
        };
        // A gateway that compresses a stream holds its events back. What comes compressed all the same is unpacked.
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        headers.extend(self.endpoint.headers.clone());
        self.add_cookies(&mut headers, &url);
        let sent = heads::of_request(&headers);
        let mut builder = self.endpoint.client.request(method.clone(), url).headers(headers);
        if let Some(body) = body {
            builder = builder.body(body);
        }
        let response = builder.send().await.map_err(|error| self.endpoint.failure_of(error))?;
        let time = Instant::now();
        self.keep_cookies(&response);
        // Some servers open a session for the probe too, or for any request without one.
        let new_id = response
            .headers()
            .get(SESSION_ID)
            .filter(|_| self.state().session_id.is_none() && request.is_some_and(|id| id < OPENING_REQUESTS));
        if let Some(id) = new_id.and_then(|id| id.to_str().ok()) {
            self.secrets.declare(id);
        }
        let received = heads::of_response(response.headers());
        let heads = Heads { method: method.to_string(), request, sent, status: response.status().as_u16(), received };
        self.inbox.put(time, News::Heads(Box::new(heads))).await;
        Ok(response)
    }

    /// They go after those of the user, in one header.
    fn add_cookies(&self, headers: &mut HeaderMap, url: &Url) {
        let Some(kept) = self.cookies.cookies(url) else { return };
        let all = Vec::from_iter(headers.get(COOKIE).into_iter().chain([&kept]).map(HeaderValue::as_bytes));
        headers.extend(HeaderValue::from_bytes(&all.join(&b"; "[..])).ok().map(|all| (COOKIE, all)));
    }

    fn keep_cookies(&self, response: &Response) {
        if response.headers().contains_key(SET_COOKIE) {
            response.cookies().for_each(|cookie| self.secrets.declare(cookie.value().trim_matches('"')));
            self.cookies.set_cookies(&mut response.headers().get_all(SET_COOKIE).iter(), response.url());
        }
    }

    /// Whether the program is at its end. Its exit is then the news, and says more than a broken connection.
    async fn is_program_dying(&self) -> bool {
        match &self.program {
            Some(program) => timeout(EXIT_PATIENCE, program.process.exited()).await.is_ok(),
            None => false,
        }
    }

    /// `request` is `None` for a notification or a response, whose failure only the heads show.
    pub async fn fail(&self, request: Option<u64>, failure: HttpFailure) {
        let Some(request) = request else { return };
        let time = Instant::now();
        let is_broken = matches!(failure, HttpFailure::Unreached { .. } | HttpFailure::Lost { .. });
        if !(is_broken && self.is_program_dying().await) {
            self.inbox.put(time, News::Failed { request, failure }).await;
        }
    }

    /// From now on nothing is sent. False if that was so already.
    pub fn mark_lost(&self) -> bool {
        !std::mem::replace(&mut self.state().is_lost, true)
    }

    pub async fn lose_session(&self) {
        if self.mark_lost() {
            self.tell(News::SessionLost).await;
        }
    }

    /// As [`Link::lose_session`], where a stream that the session lives by has ended.
    pub async fn lose_connection(&self) {
        if !self.is_program_dying().await {
            self.lose_session().await;
        }
    }
}
