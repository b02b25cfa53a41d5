//! One message, from its POST to the end of its response.

use std::sync::Arc;
use std::time::Duration;

use campaign_course::session::{Routing, VERSION_HEADER};
use campaign_evidence::http::HttpFailure;
use campaign_wire::is_reply_to;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, Response};
use tokio::time::timeout;

use super::endpoint::failure_of;
use super::heads::SESSION_ID;
use super::link::Link;
use super::streams::{self, await_reply, is_event_stream, too_long};
use crate::transport::News;

/// Of a body that is too long, and of that of an error.
const KEPT_BYTES: usize = 64 << 10;
/// The status says enough, so the body of an error is not waited for any longer.
const ERROR_PATIENCE: Duration = Duration::from_secs(2);

pub async fn post(link: &Arc<Link>, body: Vec<u8>, routing: &Routing) {
    let opens_a_session = ["initialize", "server/discover"].contains(&routing.method.as_str());
    let held_log = link.program.as_deref().filter(|_| opens_a_session).map(|program| program.hold_log());
    // No other message can be sent twice, since none is kept.
    let greeting = (routing.method == "initialize").then(|| body.clone());
    let mut response = send(link, body, routing).await;
    if let Some(greeting) = greeting
        && response.as_ref().is_err_and(is_sign_of_old_transport)
        && streams::fall_back(link).await
    {
        response = send(link, greeting, routing).await;
    }
    drop(held_log);
    let has_own_stream = link.state().message_url.is_none();
    let ended = match (response, routing.id) {
        (Ok(response), Some(request)) if has_own_stream => read_reply(link, response, request, routing).await,
        (Ok(response), _) => {
            read_briefly(response).await;
            Ok(())
        }
        (Err(failure), _) => Err(failure),
    };
    let Err(failure) = ended else { return };
    // The loss is marked before the failure is told, so that the next call waits for a new session.
    let is_newly_lost = is_sign_of_lost_session(link, &failure) && link.mark_lost();
    link.fail(routing.id, failure).await;
    if is_newly_lost {
        link.tell(News::SessionLost).await;
    }
}

/// The response, unless its status is an error.
async fn send(link: &Link, body: Vec<u8>, routing: &Routing) -> Result<Response, HttpFailure> {
    let header =
        |(name, value): &(String, String)| HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
    let mut headers = HeaderMap::new();
    // Of two with one name, the later counts.
    routing.headers.iter().filter_map(header).for_each(|(name, value)| drop(headers.insert(name, value)));
    link.state().version = headers.get(VERSION_HEADER).cloned();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
    let response = link.send(Method::POST, headers, Some(body), routing.id).await?;
    let status = response.status();
    if !status.is_success() {
        let body = String::from_utf8_lossy(&read_briefly(response).await).into_owned();
        return Err(HttpFailure::Refused { status: status.as_u16(), body });
    }
    if routing.method == "initialize" {
        link.state().session_id = response.headers().get(SESSION_ID).cloned();
    }
    Ok(response)
}

fn is_sign_of_old_transport(failure: &HttpFailure) -> bool {
    matches!(failure, HttpFailure::Refused { status: 400 | 404 | 405, .. })
}

fn is_sign_of_lost_session(link: &Link, failure: &HttpFailure) -> bool {
    let state = link.state();
    let has_session = state.session_id.is_some() || state.message_url.is_some();
    match failure {
        HttpFailure::Refused { status: 404, .. } => has_session,
        // The specification asks for 404, but the SDKs' own examples answer so.
        HttpFailure::Refused { status: 400, body } => has_session && body.to_ascii_lowercase().contains("session id"),
        _ => false,
    }
}

/// Adds the body to `bytes`. False if it is longer than `limit`.
async fn read_body(response: &mut Response, bytes: &mut Vec<u8>, limit: usize) -> Result<bool, HttpFailure> {
    while let Some(chunk) = response.chunk().await.map_err(failure_of)? {
        bytes.extend_from_slice(&chunk);
        if bytes.len() > limit {
            bytes.truncate(KEPT_BYTES);
            return Ok(false);
        }
    }
    Ok(true)
}

async fn read_briefly(mut response: Response) -> Vec<u8> {
    let mut bytes = Vec::new();
    let _ = timeout(ERROR_PATIENCE, read_body(&mut response, &mut bytes, KEPT_BYTES)).await;
    bytes
}

async fn read_reply(link: &Link, mut response: Response, request: u64, routing: &Routing) -> Result<(), HttpFailure> {
    if is_event_stream(&response) {
        if routing.method == "server/discover" {
            // A bridge to a stdio server can leave the probe unanswered, as that server does.
            link.tell(News::Listening).await;
        }
        let is_modern = routing.headers.iter().any(|(name, _)| name == "mcp-method");
        return await_reply(link, response, request, !is_modern).await;
    }
    let mut bytes = Vec::new();
    let is_whole = read_body(&mut response, &mut bytes, link.limit).await?;
    let unusable = |why: &str| Err(HttpFailure::Unusable { status: response.status().as_u16(), why: why.to_owned() });
    if bytes.is_empty() {
        return unusable("its body is empty");
    }
    let is_reply = is_reply_to(&bytes, request);
    link.tell(News::Line { bytes, is_cut: !is_whole }).await;
    match (is_whole, is_reply) {
        (false, _) => Err(too_long(link, response.status())),
        (true, false) => unusable("its body is no reply to the request; see whether `url` is the MCP endpoint"),
        (true, true) => Ok(()),
    }
}
