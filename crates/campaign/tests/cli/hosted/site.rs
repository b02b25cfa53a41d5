//! A web server on loopback that answers as a test says, and the plainest MCP server for it.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::support::*;

#[derive(Clone)]
pub struct Visit {
    pub method: String,
    pub path: String,
    /// As `http://HOST:PORT`.
    pub origin: String,
    headers: HashMap<String, String>,
    pub text: String,
    pub message: Value,
}

impl Visit {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    pub fn is_call(&self) -> bool {
        self.message["method"] == "tools/call"
    }

    pub fn reply(&self, result: Value) -> Value {
        json!({"jsonrpc": "2.0", "id": self.message["id"], "result": result})
    }

    pub fn tool_reply(&self, payload: Value) -> Value {
        self.reply(json!({"content": [], "structuredContent": payload}))
    }

    /// As a server of the old era, whose tools echo the request's headers.
    pub fn plainly(&self) -> Vec<u8> {
        let reply = match self.message["method"].as_str().unwrap_or_default() {
            _ if self.method != "POST" => return page(405, "", ""),
            _ if self.message["id"].is_null() => return page(202, "", ""),
            "server/discover" => return page(400, "", ""),
            "initialize" => self.reply(json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}},
                "serverInfo": {"name": "site", "version": "1"}, "instructions": "Be brief."})),
            "tools/list" => self.reply(json!({"tools": [{"name": "t", "inputSchema": {"type": "object"}}]})),
            "tools/call" => self
                .tool_reply(json!({"token": self.header("authorization"), "cookie": self.header("cookie"),
"encoded": STANDARD.encode(self.header("authorization").trim_start_matches("Bearer "))})),
            _ => self.reply(json!({})),
        };
        document(200, &reply)
    }
}

/// Each of `headers` ends with its line break.
pub fn page(status: u16, headers: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    [format!("HTTP/1.1 {status} X\r\nconnection: close\r\n{headers}\r\n").as_bytes(), body.as_ref()].concat()
}

pub fn document(status: u16, body: &Value) -> Vec<u8> {
    page(status, "content-type: application/json\r\n", body.to_string())
}

pub fn events(text: &str) -> Vec<u8> {
    page(200, "content-type: text/event-stream\r\n", text)
}

pub struct Site {
    pub origin: String,
    pub url: String,
    visits: Arc<Mutex<Vec<Visit>>>,
}

impl Site {
    pub fn new(answer: impl Fn(&Visit) -> Vec<u8> + Send + Sync + 'static) -> Site {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let site = Site { url: format!("{origin}/mcp"), origin, visits: Arc::default() };
        let (answer, visits) = (Arc::new(answer), site.visits.clone());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let (answer, visits) = (answer.clone(), visits.clone());
                std::thread::spawn(move || {
                    let visit = read(&stream)?;
                    visits.lock().unwrap().push(visit.clone());
                    stream.write_all(&answer(&visit)).ok()
                });
            }
        });
        site
    }

    pub fn count(&self, is_meant: impl Fn(&Visit) -> bool) -> usize {
        self.visits.lock().unwrap().iter().filter(|visit| is_meant(visit)).count()
    }

    /// With the one case `a`, and the keys of `server` and `case`.
    pub fn protocol(&self, server: Value, case: Value) -> Value {
        let case = merged(json!({"name": "a", "tool": "t", "timeout": 20}), &case);
        json!({"format_version": 2, "experiment": "t", "server": merged(json!({"url": self.url}), &server), "cases": [case]})
    }
}

fn read(stream: &TcpStream) -> Option<Visit> {
    let mut reader = BufReader::new(stream);
    let head: Vec<String> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let mut words = head.first()?.split(' ').map(str::to_owned);
    let pairs = head.iter().filter_map(|line| line.split_once(": "));
    let headers: HashMap<_, _> = pairs.map(|(name, value)| (name.to_lowercase(), value.to_owned())).collect();
    let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body).ok()?;
    let (text, origin) = (String::from_utf8(body).ok()?, format!("http://{}", stream.local_addr().ok()?));
    let message = serde_json::from_str(&text).unwrap_or_default();
    Some(Visit { method: words.next()?, path: words.next()?, origin, headers, text, message })
}
