//! What the tasks of one session share, and the one place where a request goes out.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use campaign_evidence::http::{Heads, HttpFailure};
use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::{Method, Response, Url};
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::time::timeout;

use super::endpoint::{Endpoint, failure_of};
use super::heads::{self, SESSION_ID};
use super::program::Program;
use crate::transport::{Inbox, News};

/// How long after a lost connection the program's exit may follow.
const EXIT_PATIENCE: Duration = Duration::from_millis(500);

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

    /// Sends one request with the session's headers and the user's, and reports both heads.
    pub async fn send(
        &self,
        method: Method,
        mut headers: HeaderMap,
        body: Option<Vec<u8>>,
        request: Option<u64>,
    ) -> Result<Response, HttpFailure> {
        let url = {
            let state = self.state();
            headers
                .extend(state.session_id.clone().map(|id| (reqwest::header::HeaderName::from_static(SESSION_ID), id)));
            state.message_url.as_ref().unwrap_or(&self.endpoint.url).clone()
        };
        headers.extend(self.endpoint.headers.clone());
        let sent = heads::of_request(&headers);
        let mut builder = self.endpoint.client.request(method.clone(), url).headers(headers);
        if let Some(body) = body {
            builder = builder.body(body);
        }
        let response = builder.send().await.map_err(failure_of)?;
        let time = Instant::now();
        // Some servers open a session for the probe too, or for any request without one.
        let new_id = response
            .headers()
            .get(SESSION_ID)
            .filter(|_| self.state().session_id.is_none() && request.is_some_and(|id| id < OPENING_REQUESTS));
        if let Some(id) = new_id.and_then(|id| id.to_str().ok()) {
            self.tell(News::Secret(id.to_owned())).await;
        }
        let received = heads::of_response(response.headers());
        let heads = Heads { method: method.to_string(), request, sent, status: response.status().as_u16(), received };
        self.inbox.put(time, News::Heads(Box::new(heads))).await;
        Ok(response)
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
