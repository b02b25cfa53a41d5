//! What the record keeps of HTTP besides the bodies, which are the lines of the transcript.

use std::collections::BTreeMap;

use campaign_redact::{Pass, Redact};
use serde::{Deserialize, Serialize};

pub const STDIO: &str = "mcp-stdio";
pub const HTTP: &str = "mcp-http";
pub const SSE: &str = "mcp-sse";

/// Stands for the value of a header that may be a credential.
pub const WITHHELD: &str = "(withheld)";

/// The head of a request, and that of its response.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Heads {
    pub method: String,
    /// The JSON-RPC id that it carries, or whose stream it resumes.
    pub request: Option<u64>,
    pub sent: BTreeMap<String, String>,
    pub status: u16,
    pub received: BTreeMap<String, String>,
}

/// Why a request will get no reply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum HttpFailure {
    /// There was no connection, so the server has not seen it.
    Unreached { why: String },
    /// The connection or the session ended while it was out.
    Lost { why: String },
    /// The response has an error status.
    Refused { status: u16, body: String },
    /// The response is no reply, though its status says that all is well.
    Unusable { status: u16, why: String },
    /// The server wants a token, and none was to be had. It has not carried the request out.
    Unauthorized { why: String },
}

impl Redact for Heads {
    fn redact(&mut self, pass: Pass<'_>) {
        let Heads { sent, received, method: _, request: _, status: _ } = self;
        for headers in [sent, received] {
            let redact =
                |(name, value): (String, String)| (pass.text(&name).into_owned(), pass.text(&value).into_owned());
            *headers = std::mem::take(headers).into_iter().map(redact).collect();
        }
    }
}

impl Redact for HttpFailure {
    fn redact(&mut self, pass: Pass<'_>) {
        match self {
            HttpFailure::Unreached { why: text }
            | HttpFailure::Lost { why: text }
            | HttpFailure::Unauthorized { why: text }
            | HttpFailure::Refused { status: _, body: text }
            | HttpFailure::Unusable { status: _, why: text } => text.redact(pass),
        }
    }
}
