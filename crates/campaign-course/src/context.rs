//! What the steps of a run and its cases share.

use std::collections::VecDeque;
use std::time::Duration;

use campaign_evidence::Epoch;
use campaign_protocol::{CaseId, Protocol, ServerId};
use campaign_score::Scorer;

use crate::approvals::Approvals;
use crate::order::Order;
use crate::receipt::Cutoff;
use crate::server::Server;

pub struct Context<'p> {
    pub protocol: &'p Protocol,
    pub epoch: Epoch,
    pub default_timeout: Duration,
    /// The latest time of anything that was observed.
    pub now: Duration,
    pub scorer: Scorer<'p>,
    pub servers: Vec<Server>,
    pub approvals: Approvals<'p>,
    pub orders: VecDeque<Order>,
    /// Why the current part of the run has been told to stop, if it has.
    pub stopped_by: Option<Cutoff>,
}

impl Context<'_> {
    pub fn server_of(&mut self, case: CaseId) -> &mut Server {
        &mut self.servers[self.protocol.more_options(case).server]
    }

    /// How messages name a server.
    pub fn describe(&self, server: ServerId) -> String {
        self.protocol.server_name(server).map_or("the server".to_owned(), |name| format!("the server {name}"))
    }

    pub fn order(&mut self, order: Order) {
        self.orders.push_back(order);
    }
}
