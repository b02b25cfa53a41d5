//! The transports as the specification has them.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::faults::{self, FaultEffect};
use super::session::{Session, lock};
use super::socket::Socket;

pub struct HttpFront {
    flags: HashMap<String, String>,
    /// By id. Requests of the new era share the one whose id is empty.
    sessions: Mutex<HashMap<String, Arc<Session>>>,
    /// The reply that a broken stream gets when it is resumed.
    owed: Mutex<Value>,
}

impl HttpFront {
    pub fn new(mut flags: HashMap<String, String>) -> HttpFront {
        flags.remove("--http");
        HttpFront { flags, sessions: Mutex::default(), owed: Mutex::default() }
    }

    fn flag(&self, name: &str) -> &str {
        self.flags.get(name).map_or("", String::as_str)
    }

    fn session(&self, id: &str) -> io::Result<Arc<Session>> {
        let mut sessions = lock(&self.sessions);
        if !sessions.contains_key(id) {
            let session = Session::start(self.flags.iter().flat_map(|(flag, value)| [flag, value]))?;
            sessions.insert(id.to_owned(), Arc::new(session));
        }
        Ok(sessions[id].clone())
    }

    /// It logs the id, as real servers do.
    fn open_session(&self) -> io::Result<(String, Arc<Session>)> {
        let id = format!("sid-{:016x}", RandomState::new().hash_one(0));
        eprintln!("opened {id}");
        Ok((id.clone(), self.session(&id)?))
    }

    pub fn handle(&self, mut socket: Socket) -> io::Result<()> {
        eprintln!("{} {}", socket.method, socket.path);
        if !self.flag("--token").is_empty()
            && socket.header("authorization") != format!("Bearer {}", self.flag("--token"))
        {
            return socket.respond(401, "www-authenticate: Bearer\r\n", "who are you?");
        }
        if socket.path == "/moved" {
            return socket.respond(307, &format!("location: {}\r\n", self.flag("--moved")), "");
        }
        let in_path = socket.path.split_once("?sessionId=").map(|(_, id)| id);
        let id = in_path.unwrap_or(socket.header("mcp-session-id")).to_owned();
        if !id.is_empty() && !lock(&self.sessions).contains_key(&id) {
            return socket.respond(404, "", "no such session");
        }
        match (socket.method.as_str(), self.flag("--style")) {
            ("GET", "sse") => self.stream_everything(socket),
            ("POST", "sse") if id.is_empty() => socket.respond(405, "", ""),
            ("POST", _) => self.post(socket, &id),
            ("GET", _) if !socket.header("last-event-id").is_empty() => {
                socket.begin_stream("")?;
                socket.event(&lock(&self.owed))
            }
            ("DELETE", _) => {
                lock(&self.sessions).remove(&id);
                socket.respond(200, "", "")
            }
            _ => socket.respond(405, "", ""),
        }
    }

    fn stream_everything(&self, mut socket: Socket) -> io::Result<()> {
        let (id, session) = self.open_session()?;
        let messages = session.listen(Value::Null);
        drop(session);
        socket.begin_stream("")?;
        socket.write(&format!("event: endpoint\ndata: /messages?sessionId={id}\n\n"))?;
        messages.iter().try_for_each(|message| socket.event(&message))
    }

    fn post(&self, mut socket: Socket, id: &str) -> io::Result<()> {
        let message = socket.message.clone();
        if message["method"] == "tools/call" {
            eprintln!("called {}", message["params"]["name"].as_str().unwrap_or_default());
            match faults::misbehave(&mut socket)? {
                FaultEffect::NoFault => {}
                FaultEffect::Done => return Ok(()),
                FaultEffect::Owes(reply) => {
                    *lock(&self.owed) = reply;
                    return Ok(());
                }
                FaultEffect::Forgets => {
                    lock(&self.sessions).clear();
                    return socket.respond(404, "", "no such session");
                }
            }
        }
        let (session, headers) = if id.is_empty() && message["method"] == "initialize" {
            let (id, session) = self.open_session()?;
            (session, format!("mcp-session-id: {id}\r\nset-cookie: visitor=cookie-{id}\r\n"))
        } else {
            (self.session(id)?, String::new())
        };
        if message["id"].is_null() || message["method"].is_null() || self.flag("--style") == "sse" {
            session.send(&message)?;
            return socket.respond(202, "", "");
        }
        let messages = session.listen(message["id"].clone());
        session.send(&message)?;
        if self.flag("--style") == "json" {
            let reply = messages.iter().last().unwrap_or_default();
            return socket.respond(200, &format!("content-type: application/json\r\n{headers}"), &reply.to_string());
        }
        socket.begin_stream(&headers)?;
        messages.iter().try_for_each(|message| socket.event(&message))
    }
}
