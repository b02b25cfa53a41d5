//! Streams of events: that of one request, the one that a session listens on, and that of HTTP+SSE.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use campaign_course::session::VERSION_HEADER;
use campaign_evidence::http::HttpFailure;
use campaign_wire::{SseEvent, SseReader, is_reply_to};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Method, Response, StatusCode};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use super::endpoint::cause_of;
use super::link::Link;
use crate::transport::News;

const EVENT_STREAM: &str = "text/event-stream";
/// The wait before a stream is resumed, unless the server names one, and the least that it can name.
const USUAL_RETRY: Duration = Duration::from_secs(1);
const LEAST_RETRY: Duration = Duration::from_millis(20);
/// A stream that is read to its end leaves its connection fit for the next request.
const AFTER_REPLY: Duration = Duration::from_millis(200);
const ENDPOINT_PATIENCE: Duration = Duration::from_secs(5);

pub fn is_event_stream(response: &Response) -> bool {
    let kind = response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default();
    response.status().is_success() && kind.to_ascii_lowercase().starts_with(EVENT_STREAM)
}

pub fn session_headers(link: &Link) -> HeaderMap {
    let mut headers = HeaderMap::new();
    if let Some(version) = link.state().version.clone() {
        headers.insert(VERSION_HEADER, version);
    }
    headers
}

#[derive(Debug, thiserror::Error)]
enum StreamEnd {
    #[error("the stream ended without a reply")]
    Closed,
    #[error("{0}")]
    Broken(String),
}

struct Stream {
    response: Response,
    reader: SseReader,
    /// Each with the time of its last byte.
    ready: VecDeque<(Instant, SseEvent)>,
}

impl Stream {
    fn new(response: Response, reader: SseReader) -> Stream {
        Stream { response, reader, ready: VecDeque::new() }
    }

    async fn next(&mut self) -> Result<(Instant, SseEvent), StreamEnd> {
        loop {
            if let Some(event) = self.ready.pop_front() {
                return Ok(event);
            }
            let bytes = self.response.chunk().await.map_err(|error| StreamEnd::Broken(cause_of(error)))?;
            let bytes = bytes.ok_or(StreamEnd::Closed)?;
            let time = Instant::now();
            self.ready.extend(self.reader.push(&bytes).into_iter().map(|event| (time, event)));
            tokio::task::yield_now().await;
        }
    }

    /// Passes messages on until the reply to `request` has been among them.
    async fn pass_on(&mut self, link: &Link, request: Option<u64>) -> Result<LastMessage, StreamEnd> {
        loop {
            let (time, SseEvent { name, data, is_cut, .. }) = self.next().await?;
            if name == "endpoint" {
                continue;
            }
            let is_reply = request.is_some_and(|request| is_reply_to(&data, request));
            link.inbox.put(time, News::Line { bytes: data, is_cut }).await;
            if is_reply || is_cut && request.is_some() {
                return Ok(if is_cut { LastMessage::TooLong } else { LastMessage::Reply });
            }
        }
    }

    /// Waits as the server has asked, and opens the same stream again after its last event.
    async fn reopen(self, link: &Link, request: Option<u64>) -> Result<Stream, Option<StatusCode>> {
        let Stream { reader, response, .. } = self;
        drop(response);
        sleep(reader.retry.unwrap_or(USUAL_RETRY).max(LEAST_RETRY)).await;
        open(link, reader.resumed(), request).await
    }
}

enum LastMessage {
    Reply,
    TooLong,
}

/// The error is the status, if there was a response.
async fn open(link: &Link, reader: SseReader, request: Option<u64>) -> Result<Stream, Option<StatusCode>> {
    let mut headers = session_headers(link);
    headers.insert(ACCEPT, HeaderValue::from_static(EVENT_STREAM));
    if let Some(id) = reader.last_id.as_deref().and_then(|id| HeaderValue::from_bytes(id).ok()) {
        headers.insert("last-event-id", id);
    }
    let response = link.send(Method::GET, headers, None, request).await.map_err(|_| None)?;
    if is_event_stream(&response) { Ok(Stream::new(response, reader)) } else { Err(Some(response.status())) }
}

pub fn too_long(link: &Link, status: StatusCode) -> HttpFailure {
    let why = format!("a message is longer than the limit of {} bytes (server.max_message_bytes)", link.limit);
    HttpFailure::Unusable { status: status.as_u16(), why }
}

/// Reads the stream of one request. If it breaks off, it is resumed by the id of its last event, and never by asking again.
pub async fn await_reply(link: &Link, response: Response, request: u64, can_resume: bool) -> Result<(), HttpFailure> {
    let status = response.status();
    let mut stream = Stream::new(response, SseReader::new(link.limit));
    loop {
        let why = match stream.pass_on(link, Some(request)).await {
            Ok(LastMessage::TooLong) => return Err(too_long(link, status)),
            Ok(LastMessage::Reply) => {
                let _ = timeout(AFTER_REPLY, stream.pass_on(link, None)).await;
                return Ok(());
            }
            Err(end) if !can_resume || stream.reader.last_id.is_none() => {
                return Err(HttpFailure::Lost { why: end.to_string() });
            }
            Err(why) => why,
        };
        let reopened = stream.reopen(link, Some(request)).await;
        stream = reopened.map_err(|_| HttpFailure::Lost { why: format!("{why}, and it could not be resumed") })?;
    }
}

/// Listens for what the server says outside any request, if it offers that. `opened` is dropped once that is known.
pub async fn listen(link: Arc<Link>, opened: oneshot::Sender<()>) {
    let Ok(mut stream) = open(&link, SseReader::new(link.limit), None).await else { return };
    drop(opened);
    loop {
        let _ = stream.pass_on(&link, None).await;
        stream = match stream.reopen(&link, None).await {
            Ok(stream) => stream,
            Err(Some(StatusCode::NOT_FOUND)) => return link.lose_session().await,
            Err(_) => return,
        };
    }
}

/// Opens the stream of HTTP+SSE, which says where messages go. False if the server has none.
pub async fn fall_back(link: &Arc<Link>) -> bool {
    let first_event = async {
        let mut stream = open(link, SseReader::new(link.limit), None).await.ok()?;
        let (_, event) = stream.next().await.ok()?;
        Some((stream, event))
    };
    let Ok(Some((mut stream, event))) = timeout(ENDPOINT_PATIENCE, first_event).await else { return false };
    // The user's headers go with every message, so those must not be sent to another origin.
    let url = link.endpoint.url.join(String::from_utf8_lossy(&event.data).trim()).ok();
    let Some(url) = url.filter(|url| event.name == "endpoint" && url.origin() == link.endpoint.url.origin()) else {
        return false;
    };
    let in_path = url
        .path_segments()
        .into_iter()
        .flatten()
        .filter(|part| part.len() >= 16 && part.contains(|c: char| c.is_ascii_digit()));
    let in_query = url
        .query_pairs()
        .filter(|(key, _)| key.to_ascii_lowercase().contains("session"))
        .map(|(_, id)| id.into_owned());
    for id in in_path.map(str::to_owned).chain(in_query).collect::<Vec<_>>() {
        link.tell(News::Secret(id)).await;
    }
    link.state().message_url = Some(url);
    link.tell(News::FellBack).await;
    let listener = link.clone();
    link.spawn(async move {
        let _ = stream.pass_on(&listener, None).await;
        listener.lose_connection().await;
    });
    true
}
