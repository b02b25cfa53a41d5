//! What the phases of a run, its nodes and its calls share.

use std::collections::{HashSet, VecDeque};
use std::time::Duration;

use campaign_evidence::Epoch;
use campaign_evidence::Lint;
use campaign_protocol::agents::ModelId;
use campaign_protocol::{Protocol, ServerId};
use campaign_score::Scoreboard;

use crate::approvals::Approvals;
use crate::models::state::Models;
use crate::node_id::NodeId;
use crate::order::Order;
use crate::servers::server::Server;
use crate::timers::Timers;

/// After this many cases that waited for nothing, the course pauses so that a signal or a reply can come in.
const MAX_STEPS_IN_A_ROW: usize = 256;

/// For each name. The summary lists more.
const MAX_LINTS_WARNED_OF: usize = 10;

pub struct Context<'p> {
    pub protocol: &'p Protocol,
    pub epoch: Epoch,
    pub default_timeout: Duration,
    /// The latest time of anything that was observed.
    pub now: Duration,
    pub board: Scoreboard<'p>,
    pub servers: Vec<Server>,
    pub models: Models,
    pub approvals: Approvals<'p>,
    pub orders: VecDeque<Order<'p>>,
    pub timers: Timers<NodeId>,
    /// Why no further case of this phase is sent, though nothing has told the run to stop.
    pub skips_cases: Option<&'static str>,
    /// Whether a case that can leave the setup unmet has ended since the setup was last checked.
    pub may_have_unmet_setup: bool,
    /// The server that a `restart` step is starting.
    pub restarting: Option<ServerId>,
    /// Since the last thing that was observed.
    pub steps_in_a_row: usize,
    pub warned_of: HashSet<(&'static str, String)>,
}

impl<'p> Context<'p> {
    /// How messages name a server.
    pub fn describe(&self, server: ServerId) -> String {
        self.protocol.server_name(server).map_or("the server".to_owned(), |name| format!("the server {name}"))
    }

    /// Two servers may have a tool of one name.
    pub fn with_server_name(&self, server: ServerId, what: String) -> String {
        self.protocol.server_name(server).map_or(what.clone(), |name| format!("{what} of {name}"))
    }

    pub fn model_name(&self, model: ModelId) -> &'p str {
        self.protocol.models.get_index(model).map_or("", |(name, _)| name)
    }

    pub fn order(&mut self, order: Order<'p>) {
        self.orders.push_back(order);
    }

    /// Each kind of trouble is warned of once for a subject, such as a tool.
    pub fn warn_once(&mut self, kind: &'static str, subject: &str, text: String) {
        if self.warned_of.insert((kind, subject.to_owned())) {
            self.order(Order::Warn(text));
        }
    }

    pub fn lint(&mut self, lint: &Lint) {
        if self.protocol.evidence_rules.has_lints()
            && self.board.add_lint(lint).is_some_and(|count| count <= MAX_LINTS_WARNED_OF)
        {
            self.order(Order::Warn(lint.to_string()));
        }
    }

    /// Counts a case or a row that is about to begin. False if it is time for a pause.
    pub fn take_step(&mut self) -> bool {
        self.steps_in_a_row += 1;
        self.steps_in_a_row <= MAX_STEPS_IN_A_ROW
    }
}
