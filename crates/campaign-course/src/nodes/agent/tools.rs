//! Keeps an agent's tools as its servers list them.

use std::ops::Range;

use campaign_evidence::Outcome;
use campaign_protocol::ServerId;
use campaign_protocol::agents::{Agent, AgentPlan};

use crate::context::Context;
use crate::models::refusals::Failure;
use crate::models::toolbox::{Listed, Toolbox, idle_glob};
use crate::servers::server::Readiness;

pub struct LiveTools {
    pub toolbox: Toolbox,
    servers: Range<ServerId>,
    /// By server: the list that the toolbox was filled from, as its start and its number. `None` before the first turn.
    filled_from: Option<Vec<(u64, u64)>>,
    /// A server may announce changes without end, so it is asked once a turn.
    has_asked_this_turn: bool,
}

pub enum Refresh {
    Unchanged,
    Changed,
    WaitFor(ServerId),
}

impl LiveTools {
    pub fn new(agent: &Agent, plan: &AgentPlan, run: &Context<'_>) -> LiveTools {
        let servers = match agent.server {
            _ if run.protocol.is_serverless || plan.tools.as_ref().is_some_and(Vec::is_empty) => 0..0,
            Some(server) => server..server + 1,
            None => run.protocol.servers(),
        };
        LiveTools { toolbox: Toolbox::default(), servers, filled_from: None, has_asked_this_turn: false }
    }

    /// Comes before each turn, and again after a wait.
    pub fn refresh(&mut self, plan: &AgentPlan, run: &mut Context<'_>) -> Result<Refresh, Failure> {
        if !std::mem::replace(&mut self.has_asked_this_turn, true) {
            for server in &mut run.servers[self.servers.clone()] {
                if server.session.has_announced_other_tools()
                    && matches!(server.make_ready(run.now, false), Readiness::Ready)
                {
                    server.refresh_tools(run.now);
                }
            }
        }
        if let Some(busy) = self.servers.clone().find(|server| !run.servers[*server].is_settled()) {
            return Ok(Refresh::WaitFor(busy));
        }
        self.has_asked_this_turn = false;
        if let Some(absent) = self.servers.clone().find(|server| run.servers[*server].generation == 0) {
            let (name, missing) = (run.describe(absent), &run.servers[absent].setup().missing);
            return Err(match missing.is_empty() {
                true => Failure::new(Outcome::NotSent, format!("{name} never came up")),
                false => Failure::new(Outcome::Unsupported, format!("{name} requires {}", missing.join(", "))),
            });
        }
        let lists = Vec::from_iter(
            run.servers[self.servers.clone()].iter().map(|server| (server.generation, server.tools.times_listed)),
        );
        if self.filled_from.as_ref() == Some(&lists) {
            return Ok(Refresh::Unchanged);
        }
        let of_server = |server: ServerId| {
            run.servers[server].tools.all().map(move |(name, definition)| Listed { server, name, definition })
        };
        let listed = Vec::from_iter(self.servers.clone().flat_map(of_server));
        if self.filled_from.replace(lists).is_none()
            && let Some(why) = idle_glob(&listed, plan, run.protocol)
        {
            return Err(Failure::new(Outcome::NotSent, why));
        }
        self.toolbox.fill(listed, plan, run.protocol);
        Ok(Refresh::Changed)
    }
}
