//! Streams of events: that of one request, the one that a session listens on, and that of HTTP+SSE.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use campaign_course::session::{VERSION_HEADER, describe_failure};
use campaign_evidence::http::HttpFailure;
use campaign_wire::{Message, SseEvent, SseReader, is_reply_to, read_line};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Method, Response, StatusCode, Url};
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
/// How often in a row a stream is asked for again, while the network or a gateway fails.
const REOPENINGS: usize = 5;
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
            let (time, event) = match self.next().await {
                Ok(timed) => timed,
                Err(end) => (Instant::now(), self.unfinished_reply(link, request).await.ok_or(end)?),
            };
            if !event.is_message() {
                keep_other_event(link, event).await;
                continue;
            }
            let SseEvent { data, is_cut, .. } = event;
            let is_reply = request.is_some_and(|request| is_reply_to(&data, request));
            link.inbox.put(time, News::Line { bytes: data, is_cut }).await;
            if is_reply || is_cut && request.is_some() {
                return Ok(if is_cut { LastMessage::TooLong } else { LastMessage::Reply });
            }
        }
    }

    /// The event that the stream has ended in, if it is a whole reply that lacks only its blank line.
    async fn unfinished_reply(&mut self, link: &Link, request: Option<u64>) -> Option<SseEvent> {
        let event = self.reader.unfinished()?;
        let is_reply = |message: &Message| matches!(message, Message::Reply { id, .. } if Some(*id) == request);
        if event.is_message() && read_line(&event.data).messages.iter().any(is_reply) {
            return Some(event);
        }
        link.keep_unused("an unfinished event", event.data).await;
        None
    }

    /// Waits as the server has asked, and opens the same stream again after its last event.
    async fn reopen(self, link: &Link, request: Option<u64>) -> Result<Stream, NotOpened> {
        let Stream { reader, response, .. } = self;
        drop(response);
        let reader = reader.resumed();
        let mut tries = 0;
        loop {
            sleep(reader.retry.unwrap_or(USUAL_RETRY).max(LEAST_RETRY)).await;
            tries += 1;
            match open(link, reader.last_id.as_deref(), request).await {
                Ok(response) => return Ok(Stream::new(response, reader)),
                Err(why) if why.may_pass() && tries < REOPENINGS => {}
                Err(why) => return Err(why),
            }
        }
    }
}

/// The URL in an `endpoint` event holds the id of the session.
async fn keep_other_event(link: &Link, event: SseEvent) {
    if event.name != "endpoint" {
        link.keep_unused(&format!("an event of the type {:.40}", event.name), event.data).await;
    }
}

#[derive(Debug, thiserror::Error)]
enum NotOpened {
    #[error("{}", describe_failure(.0))]
    Failed(HttpFailure),
    #[error("GET was answered with HTTP {}, and no stream", .0.as_u16())]
    Refused(StatusCode),
}

impl NotOpened {
    fn may_pass(&self) -> bool {
        match self {
            NotOpened::Failed(failure) => !matches!(failure, HttpFailure::Unauthorized { .. }),
            NotOpened::Refused(status) => (502..=504).contains(&status.as_u16()),
        }
    }
}

enum LastMessage {
    Reply,
    TooLong,
}

async fn open(link: &Link, last_id: Option<&[u8]>, request: Option<u64>) -> Result<Response, NotOpened> {
    let mut headers = session_headers(link);
    headers.insert(ACCEPT, HeaderValue::from_static(EVENT_STREAM));
    if let Some(id) = last_id.and_then(|id| HeaderValue::from_bytes(id).ok()) {
        headers.insert("last-event-id", id);
    }
    let response = link.send(Method::GET, headers, None, request).await.map_err(NotOpened::Failed)?;
    if is_event_stream(&response) { Ok(response) } else { Err(NotOpened::Refused(response.status())) }
}

async fn open_new(link: &Link) -> Option<Stream> {
    Some(Stream::new(open(link, None, None).await.ok()?, SseReader::new(link.limit)))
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
        stream = reopened
            .map_err(|cause| HttpFailure::Lost { why: format!("{why}, and it could not be resumed: {cause}") })?;
    }
}

/// Listens for what the server says outside any request, if it offers that. `opened` is dropped once that is known.
pub async fn listen(link: Arc<Link>, opened: oneshot::Sender<()>) {
    let Some(mut stream) = open_new(&link).await else { return };
    drop(opened);
    loop {
        let _ = stream.pass_on(&link, None).await;
        stream = match stream.reopen(&link, None).await {
            Ok(stream) => stream,
            Err(NotOpened::Refused(StatusCode::NOT_FOUND)) => return link.lose_session().await,
            Err(_) => return,
        };
    }
}

/// Opens the stream of HTTP+SSE, which says where messages go. False if the server has none.
pub async fn fall_back(link: &Arc<Link>) -> bool {
    let Ok(Some(mut stream)) = timeout(ENDPOINT_PATIENCE, open_new(link)).await else { return false };
    let url = match timeout(ENDPOINT_PATIENCE, message_url(link, &mut stream)).await {
        Ok(Ok(url)) => url,
        failed => {
            let why = failed.ok().and_then(Result::err).unwrap_or("no `endpoint` event came within 5 s");
            link.tell(News::Warning(format!("a stream of HTTP+SSE was opened and given up: {why}"))).await;
            return false;
        }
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
    in_path.map(str::to_owned).chain(in_query).for_each(|id| link.secrets.declare(&id));
    link.state().message_url = Some(url);
    link.tell(News::FellBack).await;
    let listener = link.clone();
    link.spawn(async move {
        let _ = stream.pass_on(&listener, None).await;
        listener.lose_connection().await;
    });
    true
}

async fn message_url(link: &Link, stream: &mut Stream) -> Result<Url, &'static str> {
    loop {
        let (_, event) = stream.next().await.map_err(|_| "it ended before its `endpoint` event")?;
        if event.name == "endpoint" {
            // The user's headers go with every message, so those must not be sent to another origin.
            let url = link.endpoint.url.join(String::from_utf8_lossy(&event.data).trim()).ok();
            return url
                .filter(|url| url.origin() == link.endpoint.url.origin())
                .ok_or("its `endpoint` is of another origin");
        }
        keep_other_event(link, event).await;
    }
}
