//! Reading and writing lines.

use std::io::{BufRead, Write};
use std::time::Duration;

use serde_json::{Value, json};

pub fn emit(bytes: &[u8]) {
    let mut stdout = std::io::stdout().lock();
    if stdout.write_all(bytes).and_then(|()| stdout.flush()).is_err() {
        std::process::exit(0);
    }
}

pub fn send(message: &Value) {
    emit((message.to_string() + "\n").as_bytes());
}

pub fn reply(id: &Value, result: Value) {
    let mut message = json!({"jsonrpc": "2.0", "id": id});
    message["result"] = result;
    send(&message);
}

pub fn refuse(id: &Value, code: i64, data: Value) {
    send(&json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": "refused", "data": data}}));
}

pub fn receive() -> Option<Value> {
    let mut line = String::new();
    std::io::stdin().lock().read_line(&mut line).ok().filter(|read| *read > 0)?;
    Some(serde_json::from_str(&line).unwrap_or_default())
}

pub fn from_hex(hex: &str) -> Vec<u8> {
    (0..hex.len() / 2).filter_map(|at| u8::from_str_radix(&hex[2 * at..2 * at + 2], 16).ok()).collect()
}

pub fn sleep_forever() -> ! {
    // Bounded, so that a failed test leaves nothing behind for long.
    std::thread::sleep(Duration::from_secs(300));
    std::process::exit(0)
}
