//! What comes next, from the services and the setup to the teardown. Each entry of a phase is the root of a tree.

use std::ops::Range;

use campaign_protocol::cases::Entry;
use campaign_protocol::{CaseId, ServerId};

use super::{Course, Phase, Wait};
use crate::approvals::Permission;
use crate::nodes::{Priority, Report, Task, leave_unsent};
use crate::order::Order;
use crate::place::Place;
use crate::servers::server::Server;

/// A run that is told to stop must be sealed soon, so only this many of a phase's remaining cases get a receipt.
const MAX_UNSENT_RECEIPTS: usize = 1000;
/// A `sleep` or a `restart` sorts after every case.
const NO_CASE: CaseId = CaseId::MAX;
const EVERY_CASE: Range<CaseId> = 0..NO_CASE;

impl<'p> Course<'p> {
    /// Takes one step, if not everything is waiting. False if it must wait, or the run is done.
    pub(super) fn go_on(&mut self) -> bool {
        if self.tree.next_turn() == Some(Priority::NextRow) {
            self.check_setup();
        }
        if self.tree.give_turn(&mut self.run) {
            return true;
        }
        self.take_reports();
        match &self.wait {
            Wait::Nothing => {}
            Wait::EndOfCases(cases) if !self.tree.any_running(cases.clone()) => {}
            Wait::End(node) if !self.tree.has(*node) => {}
            Wait::Sent(node) if self.tree.is_under_way(*node) => {}
            _ => return false,
        }
        self.wait = Wait::Nothing;
        self.check_setup();
        let block = &self.run.protocol.block;
        let is_settled = self.run.servers.iter().all(Server::is_settled);
        let has_entries = self.entries.len() > 0 || !self.unsent.is_empty() || self.has_rows_to_close;
        match self.phase {
            _ if has_entries => self.take_entry(),
            _ if self.tree.any_running(EVERY_CASE) => self.wait = Wait::EndOfCases(EVERY_CASE),
            Phase::StartingServices => return self.start_services(),
            Phase::Preparing if !self.run.protocol.is_serverless && self.may_start_servers() => {
                self.phase = Phase::Approving(0, 0)
            }
            Phase::Preparing => self.phase = Phase::Starting,
            Phase::Approving(server, index) => self.approve_on_start(server, index),
            Phase::Starting if is_settled => self.enter(Phase::Setup, &block.setup),
            Phase::Setup => self.enter(Phase::Cases, &block.main),
            Phase::Cases => self.enter(Phase::Teardown, &block.cleanup),
            Phase::Teardown if is_settled => {
                self.run.servers.iter_mut().for_each(|server| server.stop(self.run.now));
                self.phase = Phase::Stopping;
            }
            Phase::Stopping if is_settled => {
                self.run.orders.extend(self.services.stop());
                self.phase = Phase::StoppingServices;
            }
            Phase::StoppingServices if !self.services.is_stopping() => self.phase = Phase::Done,
            _ => return false,
        }
        true
    }

    fn start_services(&mut self) -> bool {
        let goes_on = self.stopped_by.is_none() && self.run.skips_cases.is_none();
        if goes_on && self.services.is_starting() {
            return false;
        }
        match goes_on.then(|| self.services.start_next(self.run.protocol, self.run.models.is_replay)).flatten() {
            Some(order) => self.run.order(order),
            None => self.enter(Phase::Preparing, &self.run.protocol.block.before_server),
        }
        true
    }

    fn take_reports(&mut self) {
        while let Some((case, report)) = self.tree.reports.pop_front() {
            if let Report::Rows { unbegun, .. } = report {
                self.unsent.extend(unbegun);
                self.has_rows_to_close |= self.run.protocol.case(case).def.rows_from_reply().is_some();
            }
        }
    }

    fn check_setup(&mut self) {
        // With a signal or without a server, the setup is unmet for a reason that has been given.
        let is_explained = self.run.skips_cases.is_some() || self.stopped_by.is_some() || self.has_no_server();
        if is_explained || self.phase > Phase::Setup || !std::mem::take(&mut self.run.may_have_unmet_setup) {
            return;
        }
        if let Some(case) = self.run.board.unmet_setup() {
            self.run.skips_cases = Some("the setup is unmet");
            self.ending.note_unmet_setup(&mut self.record, &case);
        }
    }

    fn has_no_server(&self) -> bool {
        !self.run.protocol.is_serverless
            && matches!(self.phase, Phase::Setup | Phase::Cases)
            && self.run.servers.iter().all(|server| server.generation == 0 && !server.is_absent())
    }

    /// A server that is started in a workspace that is not ready can do harm, so after an unmet setup it is started
    /// only for the teardown.
    fn may_start_servers(&self) -> bool {
        let protocol = self.run.protocol;
        let needs_server = |entry: &Entry| match entry {
            Entry::Cases(cases) => protocol.case(cases.start).def.needs_server(),
            other => matches!(other, Entry::Restart { .. }),
        };
        self.run.skips_cases.is_none() || self.ending.has_unmet_setup && protocol.block.cleanup.iter().any(needs_server)
    }

    /// Once the `on_start` calls of all servers are approved, it starts them together.
    fn approve_on_start(&mut self, server: ServerId, index: usize) {
        if let Some(cutoff) = self.stopped_by {
            self.never_came_up(0, &cutoff.reason());
            self.phase = Phase::Starting;
            return;
        }
        let Some(setup) = self.run.servers.get(server).map(Server::setup) else {
            self.run.servers.iter_mut().for_each(|server| server.start(self.run.now));
            self.phase = Phase::Starting;
            return;
        };
        let Some((method, params)) = setup.on_start.get(index).filter(|_| setup.missing.is_empty()) else {
            self.phase = Phase::Approving(server + 1, 0);
            return;
        };
        match self.run.approvals.check(server, "on_start", method, &params.0) {
            Permission::NotNeeded | Permission::Granted(_) => self.phase = Phase::Approving(server, index + 1),
            Permission::MustAsk(request) => {
                self.wait = Wait::Approval { scope: request.scope.clone() };
                self.run.order(Order::RequestApproval(request));
            }
        }
    }

    fn enter(&mut self, phase: Phase, entries: &'p [Entry]) {
        self.phase = phase;
        let chosen: Vec<&Entry> = if phase < Phase::Cases {
            entries.iter().collect()
        } else {
            self.run.board.selection().entries(entries).collect()
        };
        self.entries = chosen.into_iter();
        self.unsent_receipts = 0;
        self.stopped_by = self.cutoff();
        if phase == Phase::Teardown {
            self.run.skips_cases = None;
        }
    }

    fn take_entry(&mut self) {
        if self.stopped_by.is_some() || self.has_no_server() || self.run.skips_cases.is_some() {
            self.has_rows_to_close = false;
            return self.pass_over_case();
        }
        if !self.run.take_step() {
            self.wait = Wait::Until(self.run.now);
            return;
        }
        self.has_rows_to_close = false;
        let Some(entry) = self.entries.next() else { return };
        if let Entry::Await(cases) = entry {
            self.wait = Wait::EndOfCases(cases.clone());
        }
        let (protocol, selection) = (self.run.protocol, self.run.board.selection());
        let place_of = |case| Place::of_case(protocol.case(case), case);
        if let Some(task) = Task::of_entry(entry, &protocol.block, |case| selection.has(case), place_of) {
            let (root, is_background) =
                task.place().map_or((NO_CASE, false), |place| (place.root, place.def().background));
            let node = self.tree.start(root, task, &mut self.run);
            self.wait = if is_background { Wait::Sent(node) } else { Wait::End(node) };
        }
    }

    fn pass_over_case(&mut self) {
        if self.tree.any_running(EVERY_CASE) {
            self.wait = Wait::EndOfCases(EVERY_CASE);
        } else if self.unsent_receipts == MAX_UNSENT_RECEIPTS {
            self.unsent.clear();
            self.entries = Vec::new().into_iter();
        } else if let Some(case) = self.unsent.pop_front() {
            self.unsent_receipts += 1;
            let of_the_setup = self.ending.has_unmet_setup.then_some("the setup is unmet");
            let why = self.run.skips_cases.or(of_the_setup).unwrap_or("the run ended first");
            leave_unsent(Place::of_case(self.run.protocol.case(case), case), why, &mut self.run);
        } else if let Some(Entry::Cases(cases)) = self.entries.next() {
            self.unsent.extend(cases.clone().filter(|case| self.run.board.selection().has(*case)));
        }
    }
}
