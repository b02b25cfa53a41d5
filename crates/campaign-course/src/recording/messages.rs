//! The JSON-RPC messages in a line, from either side and with ids of any kind.

use campaign_json::Limits;
use campaign_wire::Reply;
use serde_json::Value;

pub enum Message {
    Request {
        id: Value,
        method: String,
        params: Value,
    },
    Response {
        id: Value,
        reply: Reply,
    },
    Notification {
        method: String,
        params: Value,
    },
    /// The other side may be more lenient, and read it.
    Unreadable,
}

/// None in a line without an object, or in the error that answers an unreadable one.
pub fn messages_in(line: &[u8]) -> Vec<Message> {
    match campaign_json::parse(&String::from_utf8_lossy(line), Limits::MESSAGE) {
        Ok(Value::Array(batch)) => {
            batch.into_iter().filter(|item| item.is_object() || item.is_array()).filter_map(classify).collect()
        }
        Ok(single @ Value::Object(_)) => Vec::from_iter(classify(single)),
        Ok(_) => Vec::new(),
        Err(_) if !line.contains(&b'{') => Vec::new(),
        Err(_) => vec![Message::Unreadable],
    }
}

fn classify(mut message: Value) -> Option<Message> {
    let mut take = |key: &str| message.get_mut(key).map(Value::take);
    let id = take("id").filter(|id| !id.is_null());
    if let Some(Value::String(method)) = take("method") {
        let params = take("params").unwrap_or_default();
        return Some(match id {
            Some(id) => Message::Request { id, method, params },
            None => Message::Notification { method, params },
        });
    }
    let error = take("error").filter(|error| !error.is_null()).map(Reply::Error);
    match (id, error.or(take("result").map(Reply::Result))) {
        (Some(id), Some(reply)) => Some(Message::Response { id, reply }),
        (None, Some(Reply::Error(_))) => None,
        _ => Some(Message::Unreadable),
    }
}
