//! What a session has to do with HTTP: headers, and requests that fail without a reply.

use std::time::Duration;

use campaign_evidence::events::ProcessEnd;
use campaign_evidence::http::HttpFailure;
use campaign_wire::Reply;
use campaign_wire::json_rpc_error;
use serde_json::Value;

use super::Session;
use crate::lints::spec;
use crate::session::call::Call;
use crate::session::client::MODERN;
use crate::session::exchange::{ExchangeEnd, HOW_TO_AUTHORIZE};
use crate::session::routing::{Carrier, Routing, VERSION_HEADER, mirrors};

impl Session {
    pub fn carrier(&self) -> Carrier {
        self.carrier
    }

    pub fn on_fell_back(&mut self) {
        self.carrier = Carrier::Sse;
    }

    pub fn agree_on(&mut self, legacy_version: &str) {
        self.legacy_version = Some(legacy_version.to_owned());
    }

    /// Whether arguments go into headers, where a tool asks for that.
    pub fn mirrors_arguments(&self) -> bool {
        self.carrier == Carrier::Http && self.is_modern()
    }

    pub(super) fn routing(&self, id: Option<u64>, method: &str, call: Option<&Call>) -> Routing {
        if self.carrier == Carrier::Stdio {
            return Routing::default();
        }
        let agreed = || Vec::from_iter(self.legacy_version.clone().map(|version| (VERSION_HEADER.to_owned(), version)));
        Routing {
            id,
            method: method.to_owned(),
            headers: [
                call.and_then(Call::modern_headers).unwrap_or_else(agreed),
                call.map(|call| call.request.mirrored.clone()).unwrap_or_default(),
            ]
            .concat(),
        }
    }

    /// Whether a tool may be offered. One whose `x-mcp-header` breaks the rules may not, and is warned of.
    pub fn admits_tool(&mut self, tool: &Value) -> bool {
        let Some(Err(why)) = self.mirrors_arguments().then(|| mirrors(&tool["inputSchema"])) else { return true };
        let name = campaign_json::preview(&tool["name"]);
        let demand = format!("x-mcp-header is well formed, so the tool {name} is left out of the catalog");
        self.report(spec::broken(&demand, MODERN, "server/tools", &why.to_string()), None);
        false
    }

    pub fn on_http_failure(&mut self, id: u64, failure: HttpFailure, time: Duration) {
        let Some(&ticket) = self.awaited.get(&id) else { return };
        let failure = match failure {
            HttpFailure::Refused { status, body } => match json_rpc_error(&body) {
                Some(mut error) => {
                    error["http_status"] = status.into();
                    if status == 401 {
                        self.warn(format!("the server answered HTTP 401; {HOW_TO_AUTHORIZE}"));
                    }
                    return self.on_reply(id, Reply::Error(error).into(), time);
                }
                None => HttpFailure::Refused { status, body },
            },
            // The server has seen an earlier request of the call.
            HttpFailure::Unreached { why } | HttpFailure::Unauthorized { why }
                if self.calls.get(&ticket).is_some_and(|call| call.ids.len() > 1) =>
            {
                HttpFailure::Lost { why }
            }
            other => other,
        };
        self.finish(ticket, ExchangeEnd::Http(failure), time);
    }

    /// The server knows this session no more. What was not yet sent can go to the next.
    pub fn on_session_lost(&mut self, process: u64, time: Duration) {
        for ticket in Vec::from_iter(self.awaited.values().copied()) {
            self.finish(ticket, ExchangeEnd::Http(HttpFailure::Lost { why: "the session has ended".to_owned() }), time);
        }
        self.on_end(&ProcessEnd { process, ..ProcessEnd::default() }, time);
    }
}
