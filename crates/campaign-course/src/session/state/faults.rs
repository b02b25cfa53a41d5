//! The lints that only the session sees, since they are in no reply.

use campaign_evidence::LintName;
use campaign_evidence::http::Heads;
use campaign_wire::Message;

use super::{Session, SessionReport};
use crate::lints::quoting::Fault;
use crate::lints::spec;
use crate::session::client::MODERN;
use crate::session::incoming::Incoming;
use crate::session::routing::Carrier;

impl Session {
    pub fn report(&mut self, fault: Fault, request: Option<u64>) {
        self.reports.push_back(SessionReport::Fault(fault, request));
    }

    pub fn revision(&self) -> &str {
        self.legacy_version.as_deref().unwrap_or(MODERN)
    }

    /// Nothing tells which call is to blame, so it is the oldest that is out.
    fn blame_a_call(&mut self, fault: Fault) {
        match self.calls.values_mut().find(|call| call.is_sent_case()) {
            Some(call) => call.add_fault(fault),
            None => self.report(fault, None),
        }
    }

    /// Before the line is taken in.
    pub(super) fn find_faults_in(&mut self, line: &Incoming) {
        let quoted = || String::from_utf8_lossy(&line.start);
        let to_nothing = || Fault::new(LintName::StrayReply, "answered no request", &quoted());
        if line.is_noisy && line.messages.is_empty() && quoted().starts_with('{') && quoted().contains("\"jsonrpc\"") {
            return self.blame_a_call(to_nothing());
        }
        if line.is_noisy {
            let what = if self.carrier == Carrier::Stdio {
                "wrote something other than MCP messages to stdout"
            } else {
                "sent something other than MCP messages"
            };
            self.blame_a_call(Fault::new(LintName::StdoutNoise, what, &quoted()));
        }
        for message in &line.messages {
            match message.redacted {
                Message::Reply { id, .. }
                    if self.awaited.contains_key(&id) || self.abandoned.contains(&id) || self.closed.remove(&id) => {}
                Message::Reply { id, .. } if id < self.next_id => {
                    self.report(Fault::new(LintName::StrayReply, "answered a request twice", &quoted()), Some(id));
                }
                Message::Reply { .. } => self.blame_a_call(to_nothing()),
                Message::Broken { id: None, .. } if !line.is_noisy && !line.start.is_empty() => {
                    self.blame_a_call(to_nothing())
                }
                _ => {}
            }
        }
    }

    pub fn on_heads(&mut self, heads: &Heads) {
        let request = heads.request.filter(|_| heads.method == "POST");
        if let Some((id, call)) = request.and_then(|id| Some((id, self.calls.get_mut(self.awaited.get(&id)?)?))) {
            call.on_response(id, heads.status);
        }
        if self.carrier != Carrier::Http || heads.method != "POST" {
            return;
        }
        let kind = heads.received.get("content-type").map(|kind| kind.to_ascii_lowercase()).unwrap_or_default();
        let is_of_a_reply = ["application/json", "text/event-stream"].iter().any(|wanted| kind.starts_with(wanted));
        let (demand, quoted) = match (heads.request, heads.status) {
            (None, 200 | 201 | 203..300 | 500..) => ("a notification gets HTTP 202", format!("HTTP {}", heads.status)),
            (Some(_), 200) if !is_of_a_reply => {
                ("a reply is JSON or a stream of events", format!("Content-Type {kind:?}"))
            }
            _ => return,
        };
        self.report(spec::broken(demand, self.revision(), "basic/transports", &quoted), None);
    }

    /// With several calls out, any of them may have written.
    pub fn on_workspace_change(&mut self, paths: &[String]) {
        if self.calls.values().filter(|call| call.is_sent_case()).count() == 1 {
            self.blame_a_call(Fault::new(
                LintName::ReadOnlyWrites,
                "is marked read-only, and changed the workspace",
                &paths.join(", "),
            ));
        }
    }
}
