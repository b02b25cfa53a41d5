//! What a signal or a kill stops.

use super::{Course, Phase, StopLevel, Wait};
use crate::order::Order;
use crate::receipt::Cutoff;
use crate::servers::server::Server;

impl Course<'_> {
    pub(super) fn on_signal(&mut self) {
        if self.stop_level == StopLevel::None {
            self.raise(StopLevel::SkipCases);
        } else {
            self.raise(StopLevel::SkipTeardown);
            self.run.order(Order::SkipGrace);
        }
    }

    pub(super) fn on_killed(&mut self) {
        self.raise(StopLevel::Killed);
        self.run.servers.iter_mut().for_each(Server::lose_track);
        self.services.lose_track();
        if matches!(self.wait, Wait::Approval { .. }) {
            self.wait = Wait::Nothing;
        }
    }

    fn raise(&mut self, stop_level: StopLevel) {
        self.stop_level = self.stop_level.max(stop_level);
        self.stopped_by = self.cutoff();
        let Some(cutoff) = self.stopped_by else { return };
        self.run.servers.iter_mut().for_each(|server| server.interrupt(self.run.now));
        self.tree.stop(cutoff, self.stop_level > StopLevel::SkipCases, &mut self.run);
        match self.wait {
            Wait::Until(_) => self.wait = Wait::Nothing,
            Wait::Approval { .. } => self.run.order(Order::WithdrawApprovalRequest),
            _ => {}
        }
    }

    /// What stops the current phase, if anything does.
    pub(super) fn cutoff(&self) -> Option<Cutoff> {
        match self.stop_level {
            StopLevel::None => None,
            StopLevel::SkipCases if self.phase >= Phase::Teardown => None,
            StopLevel::SkipCases | StopLevel::SkipTeardown => Some(Cutoff::Signal),
            StopLevel::Killed => Some(Cutoff::Kill),
        }
    }
}
