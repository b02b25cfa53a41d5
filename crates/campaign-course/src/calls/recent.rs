//! The calls that have ended last. A lint that comes between calls is put down to one of them.

use std::collections::VecDeque;

use campaign_evidence::{FullReceipt, Lint};
use campaign_protocol::ServerId;

use crate::context::Context;
use crate::lints::of_call::tool_of;
use crate::lints::quoting::{Fault, culprit};
use crate::place::Place;

const MAX_KEPT: usize = 64;

struct Ended {
    server: ServerId,
    request: Option<u64>,
    case: String,
    culprit: String,
}

#[derive(Default)]
pub struct RecentCalls(VecDeque<Ended>);

impl RecentCalls {
    pub fn add(&mut self, server: ServerId, place: &Place<'_>, method: &str, receipt: &FullReceipt) {
        let culprit = culprit(tool_of(receipt).map(|(tool, _)| tool), method);
        self.0.push_front(Ended { server, request: receipt.request_ids.last().copied(), case: place.names(), culprit });
        self.0.truncate(MAX_KEPT);
    }

    /// `request` is the one that the fault is about, if that is known.
    pub fn blame(&self, server: ServerId, request: Option<u64>, fault: Fault, run: &Context<'_>) -> Lint {
        let mut of_server = self.0.iter().filter(|ended| ended.server == server);
        match of_server.clone().find(|ended| request.is_some() && ended.request == request) {
            Some(ended) => fault.by(&run.with_server_name(server, ended.culprit.clone()), Some(ended.case.clone())),
            None => fault.by(&run.describe(server), of_server.next().map(|ended| ended.case.clone())),
        }
    }
}
