//! Finds the JSON-RPC messages in one line, however sloppily it was written.

use std::sync::LazyLock;

use campaign_json::{Limits, parse_prefix};
use regex::Regex;
use serde_json::{Map, Value};

/// How many false starts one line may have before the rest of it counts as noise.
const MAX_FALSE_STARTS: usize = 32;
const SERVER_REQUESTS: [&str; 4] = ["ping", "roots/list", "elicitation/create", "sampling/createMessage"];

#[derive(Clone, Debug, PartialEq)]
pub enum Reply {
    Result(Value),
    Error(Value),
}

impl Reply {
    /// The member of a JSON-RPC response that carries it.
    pub fn into_member(self) -> (&'static str, Value) {
        match self {
            Reply::Result(result) => ("result", result),
            Reply::Error(error) => ("error", error),
        }
    }
}

#[derive(Debug, PartialEq)]
pub enum Message {
    Reply {
        id: u64,
        reply: Reply,
    },
    Request {
        id: Value,
        method: String,
        params: Value,
    },
    Notification {
        method: String,
        params: Value,
    },
    /// Meant as a reply, but unusable.
    Broken {
        id: Option<u64>,
        why: String,
    },
}

#[derive(Debug, Default, PartialEq)]
pub struct Line {
    pub messages: Vec<Message>,
    /// Whether the line held anything else.
    pub noisy: bool,
}

pub fn read_line(bytes: &[u8]) -> Line {
    let text = match std::str::from_utf8(bytes) {
        Ok(text) => text.into(),
        Err(_) => String::from_utf8_lossy(bytes),
    };
    let mut line = Line { messages: Vec::new(), noisy: matches!(text, std::borrow::Cow::Owned(_)) };
    let mut rest = text.trim();
    let mut false_starts = 0;
    while !rest.is_empty() {
        let Some(start) = rest.find(['{', '[']).filter(|_| false_starts < MAX_FALSE_STARTS) else {
            line.noisy = true;
            break;
        };
        line.noisy |= start > 0;
        rest = &rest[start..];
        match parse_prefix(rest, Limits::MESSAGE) {
            Ok((value, end)) => {
                line.add(value);
                rest = rest[end..].trim_start();
            }
            // Stop here: an object inside a broken message could pass for a message.
            Err(error) if begins_like_a_message(rest) => {
                line.add_unreadable(rest, &error.problem.to_string());
                return line;
            }
            Err(_) => {
                line.noisy = true;
                rest = &rest[1..];
                false_starts += 1;
            }
        }
    }
    if line.messages.is_empty() && text.trim_start().starts_with("\"jsonrpc\"") {
        line.add_unreadable("", "a message must be on one line");
    }
    line
}

impl Line {
    fn add(&mut self, value: Value) {
        let items = match value {
            Value::Array(batch) if !batch.is_empty() => batch,
            single => vec![single],
        };
        for item in items {
            let message = if let Value::Object(members) = item { classify(members) } else { None };
            match message {
                // A log line that quotes one of our requests is not a request to us.
                Some(Message::Request { method, .. }) if self.noisy && !SERVER_REQUESTS.contains(&method.as_str()) => {}
                Some(message) => self.messages.push(message),
                None => self.noisy = true,
            }
        }
    }

    fn add_unreadable(&mut self, text: &str, problem: &str) {
        self.noisy = true;
        if top_level_member(text.as_bytes(), b"method").is_none() {
            let why = format!("the reply cannot be read as JSON: {problem}");
            self.messages.push(Message::Broken { id: salvage_id(text.as_bytes()), why });
        }
    }
}

fn classify(mut members: Map<String, Value>) -> Option<Message> {
    let bare_reply = members.contains_key("id")
        && members.len() > 1
        && members.keys().all(|key| matches!(key.as_str(), "id" | "result" | "error"));
    if !members.contains_key("jsonrpc") && !bare_reply {
        return None;
    }
    let mut take = |key: &str| members.get_mut(key).map(Value::take);
    let id = take("id").filter(|id| !id.is_null());
    let result = take("result");
    let error = take("error").filter(|error| !error.is_null());
    if let (Some(Value::String(method)), None, None) = (take("method"), &result, &error) {
        let params = take("params").unwrap_or_default();
        return Some(match id {
            Some(id) => Message::Request { id, method, params },
            None => Message::Notification { method, params },
        });
    }
    let broken = |id, why: &str| Some(Message::Broken { id, why: why.to_owned() });
    let Some(id) = id else {
        let what = if error.is_some() { "an error" } else { "a reply" };
        return broken(None, &format!("the server sent {what} without an id"));
    };
    // Our ids are small numbers, so any other id answers nothing that we sent.
    let id = request_number(&id)?;
    match (result, error) {
        (_, Some(error)) => Some(Message::Reply { id, reply: Reply::Error(error) }),
        (Some(result), None) => Some(Message::Reply { id, reply: Reply::Result(result) }),
        (None, None) => broken(Some(id), "the reply has neither a result nor an error"),
    }
}

fn request_number(id: &Value) -> Option<u64> {
    match id {
        Value::Number(number) => number.as_str().trim_end_matches(".0").parse().ok(),
        Value::String(text) => text.parse().ok(),
        _ => None,
    }
}

fn begins_like_a_message(text: &str) -> bool {
    static START: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r#"(?-u)^\[?\s*\{\s*["']?(jsonrpc|id|result|error|method)["']?\s*:"#).ok());
    text.contains("jsonrpc") && START.as_ref().is_some_and(|start| start.is_match(text))
}

/// The id of a message that cannot be parsed, or of which only the start is known.
pub fn salvage_id(bytes: &[u8]) -> Option<u64> {
    let value = top_level_member(bytes, b"id")?.trim_ascii_start();
    let digits = value.strip_prefix(b"\"").or(value.strip_prefix(b"'")).unwrap_or(value);
    let length = digits.iter().take_while(|byte| byte.is_ascii_digit()).count();
    std::str::from_utf8(&digits[..length]).ok()?.parse().ok()
}

/// Whether a message looks like the reply to the request `id`, or a batch holds that reply. Only a batch is parsed.
pub fn is_reply_to(bytes: &[u8], id: u64) -> bool {
    if bytes.trim_ascii_start().starts_with(b"[") {
        let is_it = |message: &Message| matches!(message, Message::Reply { id: of, .. } | Message::Broken { id: Some(of), .. } if *of == id);
        return read_line(bytes).messages.iter().any(is_it);
    }
    salvage_id(bytes) == Some(id) && top_level_member(bytes, b"method").is_none()
}

/// The error in the body of an HTTP response, whatever id it names.
#[doc(hidden)]
pub fn json_rpc_error(body: &str) -> Option<Value> {
    let mut message =
        campaign_json::parse(body, Limits::MESSAGE).ok().filter(|message| message.get("jsonrpc").is_some())?;
    Some(message.get_mut("error")?.take()).filter(Value::is_object)
}

/// The text after `"key":` in the outermost object, found by counting braces alone.
fn top_level_member<'a>(bytes: &'a [u8], key: &[u8]) -> Option<&'a [u8]> {
    let mut depth = 0i64;
    let mut at = 0;
    while let Some(&byte) = bytes.get(at) {
        at += 1;
        match byte {
            b'{' => depth += 1,
            b'}' => depth -= 1,
            b'"' | b'\'' => {
                let start = at;
                while *bytes.get(at)? != byte {
                    at += if bytes[at] == b'\\' { 2 } else { 1 };
                }
                at += 1;
                let value = bytes[at..].trim_ascii_start().strip_prefix(b":");
                if depth == 1 && &bytes[start..at - 1] == key && value.is_some() {
                    return value;
                }
            }
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    const REPLY: &str = r#"{"jsonrpc":"2.0","id":7,"result":{"a":1}}"#;

    fn the_reply() -> Vec<Message> {
        vec![Message::Reply { id: 7, reply: Reply::Result(json!({"a": 1})) }]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(3), ..Default::default() })]

        #[test]
        fn a_reply_is_found_among_any_print(before in "[^\"\\[]{0,30}", after in prop::collection::vec(any::<u8>(), 0..30)) {
            let line = [before.as_bytes(), REPLY.as_bytes(), &after].concat();
            prop_assert_eq!(read_line(&line).messages, the_reply());
        }

        #[test]
        fn no_prefix_of_a_reply_is_a_reply(end in 0..REPLY.len()) {
            let messages = read_line(&REPLY.as_bytes()[..end]).messages;
            prop_assert!(messages.iter().all(|message| matches!(message, Message::Broken { .. })), "{:?}", messages);
        }
    }

    #[test]
    fn logs_are_noise() {
        for log in [r#"{"level":"info","id":7,"result":"ok"}"#, r#"got {"jsonrpc":"2.0","id":7,"method":"tools/call"}"#]
        {
            assert_eq!(read_line(log.as_bytes()), Line { messages: vec![], noisy: true });
        }
        assert_eq!(read_line(format!("[INFO] {{x}} [{REPLY}").as_bytes()).messages.len(), 1);
    }

    #[test]
    fn an_object_inside_a_broken_reply_is_not_the_reply() {
        let line =
            read_line(format!(r#"{{"jsonrpc":"2.0","result":{{"id":1,"x":NaN,"y":{REPLY}}},"id":"7"}}"#).as_bytes());
        assert!(matches!(line.messages[..], [Message::Broken { id: Some(7), .. }]), "{line:?}");
    }
}
