//! Serves by Streamable HTTP, in both eras.

use std::collections::HashMap;
use std::convert::Infallible;
use std::io;
use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll};

use campaign_course::handshake::LEGACY;
use campaign_course::recording::Message;
use campaign_course::session::{HEADER_MISMATCH, UNSUPPORTED_VERSION, VERSION_HEADER, VERSION_KEY, standard_headers};
use campaign_evidence::events::ServerSetup;
use campaign_mcp::http::{Body, answer_all, whole_body};
use http_body_util::{BodyExt, Limited};
use hyper::body::{Bytes, Frame, Incoming};
use hyper::header::{ALLOW, CACHE_CONTROL, CONTENT_TYPE, HeaderMap, HeaderValue, ORIGIN};
use hyper::{Method, Request, Response, StatusCode};
use serde_json::Value;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use url::{Host, Url};

use crate::messages::{METHOD_NOT_FOUND, error, garbled, read_messages, response};
use crate::playback::{Output, Peer, Playback, Said};
use crate::script::Lack;

const SESSION_ID: &str = "mcp-session-id";

/// It returns only if it cannot begin. Any path is the endpoint.
pub fn serve_http(playback: Playback, listener: std::net::TcpListener) -> io::Result<Infallible> {
    listener.set_nonblocking(true)?;
    let front = Front { playback, sessions: HashMap::new(), peers: 0, streams: Vec::new() };
    let front = Arc::new(Mutex::new(front));
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let listener = tokio::net::TcpListener::from_std(listener)?;
        Ok(answer_all(listener, move |request| answer(front.clone(), request)).await)
    })
}

async fn answer(front: Arc<Mutex<Front>>, request: Request<Incoming>) -> Response<Body> {
    let (head, body) = request.into_parts();
    // Otherwise any web page could read the run, through a name that it points at this machine.
    if head.headers.get(ORIGIN).is_some_and(|origin| !is_of_this_machine(origin)) {
        return refuse(StatusCode::FORBIDDEN, "the Origin is not on this machine");
    }
    let Ok(body) = Limited::new(body, ServerSetup::default().max_message_bytes).collect().await else {
        return refuse(StatusCode::PAYLOAD_TOO_LARGE, "the body is cut, or longer than the limit of 64 MiB");
    };
    let mut front = front.lock().unwrap_or_else(PoisonError::into_inner);
    let session = head.headers.get(SESSION_ID).map(|id| String::from_utf8_lossy(id.as_bytes()).into_owned());
    if session.as_ref().is_some_and(|id| !front.sessions.contains_key(id)) {
        return refuse(StatusCode::NOT_FOUND, "there is no such session");
    }
    match (head.method, session) {
        (Method::POST, session) => front.post(&head.headers, session.as_deref(), body.to_bytes().trim_ascii()),
        (Method::DELETE, Some(session)) => {
            front.sessions.remove(&session);
            Response::new(whole_body(""))
        }
        _ => {
            let mut refusal = refuse(StatusCode::METHOD_NOT_ALLOWED, "messages go by POST");
            refusal.headers_mut().insert(ALLOW, HeaderValue::from_static("POST, DELETE"));
            refusal
        }
    }
}

fn is_of_this_machine(origin: &HeaderValue) -> bool {
    let url = origin.to_str().ok().and_then(|origin| Url::parse(origin).ok());
    match url.as_ref().and_then(Url::host) {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

fn json_response(status: StatusCode, message: &Value) -> Response<Body> {
    let mut response = Response::new(whole_body(message.to_string()));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}

fn refuse(status: StatusCode, why: &str) -> Response<Body> {
    json_response(status, &response(&Value::Null, error(-32600, why)))
}

/// The response that refuses a request for its headers, if they contradict it.
fn refusal_of_headers(headers: &HeaderMap, message: &Message) -> Option<Value> {
    let Message::Request { id, method, params } = message else { return None };
    let Some(version) = params["_meta"][VERSION_KEY].as_str() else {
        let is_unknown = headers.get(VERSION_HEADER).is_some_and(|named| !LEGACY.iter().any(|known| named == known));
        return (is_unknown && method != "initialize")
            .then(|| response(id, error(-32602, "the version in the header needs `_meta`, or is unknown")));
    };
    let (name, _) = standard_headers(method, params, version)
        .into_iter()
        .find(|(name, value)| headers.get(name).is_none_or(|sent| sent != value))?;
    Some(response(id, error(HEADER_MISMATCH, &format!("the header {name} is missing, or differs from the body"))))
}

struct Front {
    playback: Playback,
    sessions: HashMap<String, Peer>,
    peers: Peer,
    /// One for each request that awaits its reply. Those of a batch share a sender.
    streams: Vec<(Peer, Value, UnboundedSender<Value>)>,
}

impl Front {
    fn post(&mut self, headers: &HeaderMap, session: Option<&str>, body: &[u8]) -> Response<Body> {
        let messages = match read_messages(body) {
            Ok(messages) => messages,
            Err(refusal) => return json_response(StatusCode::BAD_REQUEST, &refusal),
        };
        if let Some(refusal) = messages.iter().find_map(|message| refusal_of_headers(headers, message)) {
            return json_response(StatusCode::BAD_REQUEST, &refusal);
        }
        for (peer, request, _) in self.streams.extract_if(.., |(.., stream)| stream.is_closed()) {
            self.playback.cancel(peer, &request);
        }
        self.peers += 1;
        let peer = session.and_then(|id| self.sessions.get(id).copied()).unwrap_or(self.peers);
        let (sender, receiver) = unbounded_channel();
        let (mut has_request, mut is_modern, mut is_greeting) = (false, false, false);
        for message in messages {
            if let Message::Request { id, method, params } = &message {
                self.streams.push((peer, id.clone(), sender.clone()));
                has_request = true;
                is_modern |= params["_meta"].get(VERSION_KEY).is_some();
                is_greeting |= method == "initialize";
            }
            self.playback.take(peer, message).into_iter().for_each(|output| self.route(output));
        }
        drop(sender);
        if !has_request {
            let mut accepted = Response::new(whole_body(""));
            *accepted.status_mut() = StatusCode::ACCEPTED;
            return accepted;
        }
        let mut response = response_from(receiver, is_modern);
        if let Some(id) = is_greeting.then(|| self.open_session(peer)).flatten() {
            response.headers_mut().insert(SESSION_ID, id);
        }
        response
    }

    fn open_session(&mut self, peer: Peer) -> Option<HeaderValue> {
        let random: [u8; 16] = ring::rand::generate(&ring::rand::SystemRandom::new()).ok()?.expose();
        self.sessions.insert(hex::encode(random), peer);
        hex::encode(random).try_into().ok()
    }

    /// Where the recorded server went away, the stream ends without a reply.
    fn route(&mut self, Output { peer, request, what }: Output) {
        let Some(position) = self.streams.iter().rposition(|(of, id, _)| *of == peer && *id == request) else { return };
        match what {
            Said::OnTheWay(message) => drop(self.streams[position].2.send(message)),
            Said::Last(message) => drop(self.streams.swap_remove(position).2.send(message)),
            Said::NoReply(Lack::Garbled) => drop(self.streams.swap_remove(position).2.send(garbled(&request))),
            Said::NoReply(Lack::Exit(_)) => drop(self.streams.swap_remove(position)),
            Said::NoReply(Lack::Silence) => {}
        }
    }
}

/// A plain body if the reply is all there is, and else a stream of events.
fn response_from(mut messages: UnboundedReceiver<Value>, is_modern: bool) -> Response<Body> {
    let first = messages.try_recv().ok();
    if let Some(reply) =
        first.as_ref().filter(|first| first["method"].is_null() && messages.is_closed() && messages.is_empty())
    {
        let status = match reply["error"]["code"].as_i64().filter(|_| is_modern) {
            Some(METHOD_NOT_FOUND) => StatusCode::NOT_FOUND,
            Some(UNSUPPORTED_VERSION..=HEADER_MISMATCH) => StatusCode::BAD_REQUEST,
            _ => StatusCode::OK,
        };
        return json_response(status, reply);
    }
    let mut response = Response::new(Events { first, messages }.boxed());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/event-stream"));
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    response
}

struct Events {
    first: Option<Value>,
    messages: UnboundedReceiver<Value>,
}

impl hyper::body::Body for Events {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let next = match self.first.take() {
            Some(first) => Poll::Ready(Some(first)),
            None => self.messages.poll_recv(context),
        };
        next.map(|message| {
            message.map(|message| Ok(Frame::data(format!("event: message\ndata: {message}\n\n").into())))
        })
    }
}
