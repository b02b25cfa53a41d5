//! `restart`.

use campaign_protocol::ServerId;

use super::node::{Input, Next, Node, Report};
use crate::context::Context;
use crate::receipt::Cutoff;

enum State {
    /// A check or a restart may be under way already.
    Waiting,
    Restarting,
}

pub struct Restart {
    server: ServerId,
    state: State,
}

impl Restart {
    pub fn new(server: ServerId) -> Self {
        Restart { server, state: State::Waiting }
    }
}

impl<'p> Node<'p> for Restart {
    fn resume(&mut self, input: Input, stopped_by: Option<Cutoff>, run: &mut Context<'p>) -> Next<'p> {
        match (&self.state, input) {
            (State::Waiting, _) if stopped_by.is_some() => return Next::Done(Report::Nothing),
            (State::Waiting, Input::Turn) => {
                self.state = State::Restarting;
                run.restarting = Some(self.server);
                run.servers[self.server].start(run.now);
            }
            (State::Restarting, Input::Turn) => {
                run.restarting = None;
                return Next::Done(Report::Nothing);
            }
            _ => {}
        }
        Next::WaitForServer(self.server)
    }
}
