//! Tools that misbehave at the level of HTTP.

use std::io::{self, Read};
use std::time::Duration;

use serde_json::{Value, json};

use super::socket::Socket;

pub enum FaultEffect {
    NoFault,
    Done,
    /// The stream is broken off, and this reply waits for it to be resumed.
    Owes(Value),
    /// Every session expires.
    Forgets,
}

pub fn misbehave(socket: &mut Socket) -> io::Result<FaultEffect> {
    let id = socket.message["id"].clone();
    let params = socket.message["params"].clone();
    let text = |name: &str| params["arguments"][name].as_str().unwrap_or_default();
    let reply =
        |payload: Value| json!({"jsonrpc": "2.0", "id": id, "result": {"content": [], "structuredContent": payload}});
    match params["name"].as_str().unwrap_or_default() {
        "expire" => return Ok(FaultEffect::Forgets),
        "drop" => {}
        "break_off" => socket.begin_stream("")?,
        "resume" => {
            socket.begin_stream("")?;
            socket.write("id: 1\nretry: 30\ndata:\n\n")?;
            return Ok(FaultEffect::Owes(reply(json!({"resumed": true}))));
        }
        "status" => {
            socket.respond(params["arguments"]["status"].as_u64().unwrap_or(502), text("headers"), text("body"))?
        }
        "headers" => {
            let reply = reply(json!(socket.headers));
            socket.respond(200, "content-type: application/json\r\n", &reply.to_string())?;
        }
        // Begins with `start`, and then writes `with` for as long as the client listens.
        "endless" => {
            socket.respond(200, &format!("content-type: {}\r\n", text("type")), text("start"))?;
            let pause = Duration::from_secs_f64(params["arguments"]["pause"].as_f64().unwrap_or(0.0));
            let block = text("with").repeat(if pause.is_zero() { 1000 } else { 1 });
            while socket.write(&block).is_ok() {
                std::thread::sleep(pause);
            }
        }
        "await_close" => {
            socket.begin_stream("")?;
            let _ = socket.stream.read(&mut [0]);
            eprintln!("the client closed the stream");
        }
        _ => return Ok(FaultEffect::NoFault),
    }
    Ok(FaultEffect::Done)
}
