//! JSON-RPC as a strict server reads and writes it.

use campaign_course::recording::{Message, messages_in};
use campaign_json::Limits;
use campaign_wire::Reply;
use serde_json::{Value, json};

pub const METHOD_NOT_FOUND: i64 = -32601;

pub fn response(id: &Value, reply: Reply) -> Value {
    [("jsonrpc", "2.0".into()), ("id", id.clone()), reply.into_member()].into_iter().collect()
}

/// What stands for a reply that could not be used. It has neither a result nor an error.
pub fn garbled(id: &Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id})
}

pub fn error(code: i64, message: &str) -> Reply {
    Reply::Error(json!({"code": code, "message": message}))
}

/// The messages of a line, or else the response that refuses it.
pub fn read_messages(line: &[u8]) -> Result<Vec<Message>, Value> {
    let messages =
        Vec::from_iter(messages_in(line).into_iter().filter(|message| !matches!(message, Message::Unreadable)));
    if !messages.is_empty() {
        return Ok(messages);
    }
    match campaign_json::parse(&String::from_utf8_lossy(line), Limits::MESSAGE) {
        // The client has refused something, and an answer to that could go on for ever.
        Ok(value) if value["error"].is_object() => Ok(messages),
        Ok(value) => {
            let id = Some(&value["id"]).filter(|id| id.is_string() || id.is_number()).unwrap_or(&Value::Null);
            Err(response(id, error(-32600, "this is JSON, but no JSON-RPC message")))
        }
        Err(_) => Err(response(&Value::Null, error(-32700, "this line is no JSON-RPC message"))),
    }
}
