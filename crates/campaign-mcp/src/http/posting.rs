//! One message, from its POST to the end of its response.

use std::sync::Arc;
use std::time::Duration;

use campaign_course::session::{Routing, VERSION_HEADER};
use campaign_evidence::http::HttpFailure;
use campaign_wire::is_reply_to;
use hyper::body::Bytes;
use reqwest::header::{ACCEPT, CONTENT_ENCODING, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, Response};
use tokio::time::timeout;

use super::endpoint::cause_of;
use super::heads::SESSION_ID;
use super::link::{KEPT_BYTES, Link};
use super::streams::{self, await_reply, is_event_stream, too_long};
use crate::transport::News;

/// The status says enough, so the body of an error is not waited for any longer.
const ERROR_PATIENCE: Duration = Duration::from_secs(2);

pub async fn post(link: &Arc<Link>, body: Bytes, routing: &Routing) {
    let opens_a_session = ["initialize", "server/discover"].contains(&routing.method.as_str());
    let held_log = link.program.as_deref().filter(|_| opens_a_session).map(|program| program.hold_log());
    let mut response = send(link, body.clone(), routing).await;
    if routing.method == "initialize"
        && response.as_ref().is_err_and(is_sign_of_old_transport)
        && streams::fall_back(link).await
    {
        response = send(link, body, routing).await;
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
async fn send(link: &Link, body: Bytes, routing: &Routing) -> Result<Response, HttpFailure> {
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
        blame_proxy(link, &response).await?;
        let body = String::from_utf8_lossy(&read_briefly(response).await).into_owned();
        return Err(HttpFailure::Refused { status: status.as_u16(), body });
    }
    if routing.method == "initialize" {
        let id = response.headers().get(SESSION_ID);
        id.and_then(|id| id.to_str().ok()).into_iter().for_each(|id| link.secrets.declare(id));
        link.state().session_id = id.cloned();
    }
    Ok(response)
}

/// Without TLS a proxy can answer in the server's place, and only 407 is sure to be its own.
async fn blame_proxy(link: &Link, response: &Response) -> Result<(), HttpFailure> {
    let Some(proxy) = link.endpoint.proxy.as_ref().filter(|proxy| proxy.starts_with("http")) else { return Ok(()) };
    match response.status().as_u16() {
        407 => {
            let why = format!("the proxy {proxy} answered HTTP 407; put a user and a password into its URL");
            return Err(HttpFailure::Unreached { why });
        }
        status @ (403 | 502..=504) if link.endpoint.url.scheme() == "http" => {
            let warning = format!(
                "HTTP {status} may be the answer of the proxy {proxy}, and not of the server; NO_PROXY can turn it off"
            );
            link.tell(News::Warning(warning)).await;
        }
        _ => {}
    }
    Ok(())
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
    while let Some(chunk) = response.chunk().await.map_err(|error| HttpFailure::Lost { why: cause_of(error) })? {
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
    // The client removes this header where it has unpacked the body.
    let encoding =
        response.headers().get(CONTENT_ENCODING).map(|name| String::from_utf8_lossy(name.as_bytes()).into_owned());
    if let Some(encoding) =
        encoding.filter(|name| !["", "identity", "none", "utf-8"].contains(&name.to_ascii_lowercase().as_str()))
    {
        let status = response.status().as_u16();
        link.keep_unused(&format!("a body in {encoding}"), read_briefly(response).await).await;
        let why =
            format!("its Content-Encoding is {encoding:?}; campaign asks for none, and unpacks gzip, deflate and br");
        return Err(HttpFailure::Unusable { status, why });
    }
    if is_event_stream(&response) {
        if routing.method == "server/discover" {
            // A bridge to a stdio server can leave the probe unanswered, as that server does.
            link.tell(News::Listening).await;
        }
        let is_modern = routing.headers.iter().any(|(name, _)| name == "mcp-method");
        return await_reply(link, response, request, !is_modern).await;
    }
    let mut bytes = Vec::new();
    let is_whole = match read_body(&mut response, &mut bytes, link.limit).await {
        Ok(is_whole) => is_whole,
        Err(failure) => {
            link.keep_unused("the start of a body", bytes).await;
            return Err(failure);
        }
    };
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
