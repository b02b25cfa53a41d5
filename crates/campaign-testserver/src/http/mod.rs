//! The test server behind HTTP. It logs each request, and each call by its tool.
//!
//! | flag | effect |
//! |---|---|
//! | `--style stream\|json\|sse` | Replies as event streams, as plain bodies, or by the HTTP+SSE of 2024-11-05. |
//! | `--token TEXT` | Answers 401 without this bearer token. |
//! | `--moved URL` | Redirects `/moved` there. |
//!
//! The tools in `faults.rs` misbehave at the level of HTTP.

mod faults;
mod front;
mod session;
mod socket;

use std::collections::HashMap;
use std::net::TcpListener;
use std::sync::Arc;

use self::front::HttpFront;
use self::socket::Socket;

pub fn serve(port: u16, flags: HashMap<String, String>) {
    let Ok(listener) = TcpListener::bind(("127.0.0.1", port)) else { std::process::exit(8) };
    // For port 0, this line tells a test which one it is.
    println!("{}", listener.local_addr().map_or(0, |address| address.port()));
    let front = Arc::new(HttpFront::new(flags));
    for stream in listener.incoming().flatten() {
        let front = front.clone();
        std::thread::spawn(move || Socket::read(stream).and_then(|socket| front.handle(socket)));
    }
}
