//! A line for the server, and whether the transcript's line is that one.

use campaign_json::{Limits, shorten};
use campaign_redact::{could_be_same, has_marker};
use campaign_wire::Reply;
use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

use super::exchange::Ticket;
use super::routing::Routing;
use crate::contradiction::Contradiction;
use crate::secrets::WithSecrets;

pub struct Outgoing {
    pub line: WithSecrets<Vec<u8>>,
    /// The call that this is a request of, and the request's id.
    pub request: Option<(Ticket, u64)>,
    pub routing: Routing,
}

/// How a line in the transcript compares with the one that was due.
pub enum LineMatch {
    Same,
    /// The same but for redacted or unknown parts. With the line, parsed.
    Plausible(Value),
}

impl Outgoing {
    pub fn compare(&self, sent: &[u8]) -> Result<LineMatch, Contradiction> {
        if sent == self.line.redacted {
            return Ok(LineMatch::Same);
        }
        let parse = |line| campaign_json::parse(&String::from_utf8_lossy(line), Limits::STORED).ok();
        match (parse(&self.line.redacted), parse(sent)) {
            (Some(expected), Some(sent)) if could_be_same(&expected, &sent) => Ok(LineMatch::Plausible(sent)),
            // A pattern of the protocol's can match across the structure of a message.
            (_, None) if has_marker(sent) => Ok(LineMatch::Plausible(Value::Null)),
            _ => {
                let expected = shorten(&String::from_utf8_lossy(&self.line.redacted), 300).into_owned();
                Err(Contradiction::OtherMessage { expected })
            }
        }
    }
}

/// The members of `params`, with those of `added` in place of any of the same name. Nothing is copied, since arguments
/// can be large.
struct Overlaid<'a> {
    params: &'a Value,
    added: &'a Map<String, Value>,
}

impl Serialize for Overlaid<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let own = self.params.as_object().into_iter().flatten().filter(|(key, _)| !self.added.contains_key(*key));
        serializer.collect_map(own.chain(self.added.iter().filter(|(_, value)| !value.is_null())))
    }
}

/// A null in `added` takes that member away.
pub fn request_line(id: u64, method: &str, params: &Value, added: &Map<String, Value>) -> Vec<u8> {
    #[derive(Serialize)]
    struct Message<'a> {
        jsonrpc: &'static str,
        id: u64,
        method: &'a str,
        params: Overlaid<'a>,
    }
    serde_json::to_vec(&Message { jsonrpc: "2.0", id, method, params: Overlaid { params, added } }).unwrap_or_default()
}

pub fn notification_line(method: &str, params: Value) -> Vec<u8> {
    let message: Value =
        [("jsonrpc", "2.0".into()), ("method", method.into()), ("params", params)].into_iter().collect();
    message.to_string().into_bytes()
}

pub fn response_line(id: Value, reply: Reply) -> Vec<u8> {
    let message: Value = [("jsonrpc", "2.0".into()), ("id", id), reply.into_member()].into_iter().collect();
    message.to_string().into_bytes()
}
