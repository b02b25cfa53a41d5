//! One request, and the connection that its response goes to. No connection is used twice.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::Value;

pub struct Socket {
    pub method: String,
    pub path: String,
    /// By name, in lower case.
    pub headers: HashMap<String, String>,
    pub message: Value,
    pub stream: TcpStream,
}

impl Socket {
    pub fn read(stream: TcpStream) -> io::Result<Socket> {
        stream.set_nodelay(true)?;
        let mut reader = BufReader::new(stream.try_clone()?);
        let head: Vec<String> =
            (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let mut words = head.first().ok_or(io::ErrorKind::UnexpectedEof)?.split(' ').map(str::to_owned);
        let pairs = head.iter().filter_map(|line| line.split_once(':'));
        let headers: HashMap<_, _> =
            pairs.map(|(name, value)| (name.to_lowercase(), value.trim().to_owned())).collect();
        let mut body = vec![0; headers.get("content-length").and_then(|length| length.parse().ok()).unwrap_or(0)];
        reader.read_exact(&mut body)?;
        let method = words.next().unwrap_or_default();
        let path = words.next().unwrap_or_default();
        Ok(Socket { method, path, headers, message: serde_json::from_slice(&body).unwrap_or_default(), stream })
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    pub fn write(&mut self, text: &str) -> io::Result<()> {
        self.stream.write_all(text.as_bytes())
    }

    /// Each of `headers` ends with its line break. The body ends where the connection does.
    pub fn respond(&mut self, status: u64, headers: &str, body: &str) -> io::Result<()> {
        self.write(&format!("HTTP/1.1 {status} Status\r\nconnection: close\r\n{headers}\r\n{body}"))
    }

    pub fn begin_stream(&mut self, headers: &str) -> io::Result<()> {
        self.respond(200, &format!("content-type: text/event-stream\r\n{headers}"), "")
    }

    pub fn event(&mut self, message: &Value) -> io::Result<()> {
        self.write(&format!("event: message\ndata: {message}\n\n"))
    }
}
