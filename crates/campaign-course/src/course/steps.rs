//! Which step comes next, from the setup to the teardown.

use std::ops::Range;

use campaign_evidence::{Action, whole_microseconds};
use campaign_protocol::{CaseId, ServerId, Step};

use super::{Course, Phase, Wait};
use crate::account;
use crate::approvals::Permission;
use crate::order::Order;
use crate::server::Server;

/// A run that is told to stop must be sealed soon, so only this many of a phase's remaining cases get a receipt.
const MAX_UNSENT_RECEIPTS: usize = 1000;
/// After this many steps that waited for nothing, the course pauses so that a signal or a reply can come in.
const MAX_STEPS_IN_A_ROW: usize = 256;
const EVERY_CASE: Range<CaseId> = 0..CaseId::MAX;

impl<'p> Course<'p> {
    /// Takes one step, if nothing is being waited for. False if it must wait, or the run is done.
    pub(super) fn go_on(&mut self) -> bool {
        let is_settled = self.run.servers.iter().all(Server::is_settled);
        match &self.wait {
            Wait::Nothing => {}
            Wait::End(cases) if !self.cases.any_running(cases.clone()) => {}
            Wait::Departure(case) if self.cases.has_departed(*case) => {}
            Wait::Restart(server) if self.run.servers[*server].is_settled() => {}
            &Wait::TurnToRestart(server) if self.run.servers[server].is_settled() => {
                self.run.servers[server].start(self.run.now);
                self.wait = Wait::Restart(server);
                return true;
            }
            _ => return false,
        }
        self.wait = Wait::Nothing;
        let takes_steps = matches!(self.phase, Phase::Preparing | Phase::Setup | Phase::Cases | Phase::Teardown);
        if matches!(self.phase, Phase::Preparing | Phase::Setup) {
            self.check_setup();
        }
        match self.phase {
            _ if takes_steps && (self.steps.len() > 0 || self.rows.is_some()) => self.take_step(),
            _ if takes_steps && self.cases.any_running(EVERY_CASE) => self.wait = Wait::End(EVERY_CASE),
            // A server that is started in a workspace that is not ready can do harm.
            Phase::Preparing if self.has_setup_failed && !self.teardown_needs_server() => self.phase = Phase::Starting,
            Phase::Preparing => self.phase = Phase::Approving(0, 0),
            Phase::Approving(server, index) => self.approve_on_start(server, index),
            Phase::Starting if is_settled => self.enter(Phase::Setup, &self.run.protocol.setup),
            Phase::Setup => self.enter(Phase::Cases, &self.run.protocol.steps),
            Phase::Cases => self.enter(Phase::Teardown, &self.run.protocol.teardown),
            Phase::Teardown if is_settled => {
                self.run.servers.iter_mut().for_each(|server| server.stop(self.run.now));
                self.phase = Phase::Stopping;
            }
            Phase::Stopping if is_settled => self.phase = Phase::Done,
            _ => return false,
        }
        true
    }

    fn check_setup(&mut self) {
        let protocol = self.run.protocol;
        // With a signal or without a server, the setup is unmet for a reason that has been given.
        if self.has_setup_failed || self.run.stopped_by.is_some() || self.has_no_server() {
            return;
        }
        let mut setup = (0..protocol.cases.len()).take_while(|case| protocol.is_setup_case(*case));
        if let Some(case) =
            setup.find(|&case| self.run.scorer.is_unmet(case) && !self.cases.any_running(case..case + 1))
        {
            self.has_setup_failed = true;
            self.record.incomplete.push(account::unmet_setup(&self.run.scorer.name_of(case)));
        }
    }

    fn has_no_server(&self) -> bool {
        matches!(self.phase, Phase::Setup | Phase::Cases)
            && self.run.servers.iter().all(|server| server.generation == 0)
    }

    fn teardown_needs_server(&self) -> bool {
        self.run.protocol.teardown.iter().any(|step| match step {
            Step::Case(case) => !matches!(self.run.protocol.cases[*case].spec.call.action, Action::Exec | Action::Ask),
            other => matches!(other, Step::Restart),
        })
    }

    /// Once the `on_start` calls of all servers are approved, it starts them together.
    fn approve_on_start(&mut self, server: ServerId, index: usize) {
        if let Some(cutoff) = self.run.stopped_by {
            self.never_came_up(0, &cutoff.reason());
            self.phase = Phase::Starting;
            return;
        }
        let Some(setup) = self.run.servers.get(server).map(Server::setup) else {
            self.run.servers.iter_mut().for_each(|server| server.start(self.run.now));
            self.phase = Phase::Starting;
            return;
        };
        let Some((method, params)) = setup.on_start.get(index) else {
            self.phase = Phase::Approving(server + 1, 0);
            return;
        };
        match self.run.approvals.check(server, "on_start", method, &params.0) {
            Permission::NotNeeded | Permission::Granted(_) => self.phase = Phase::Approving(server, index + 1),
            Permission::MustAsk(consultation) => {
                self.wait = Wait::Approval { scope: consultation.scope.clone() };
                self.run.order(Order::Consult(consultation));
            }
        }
    }

    fn enter(&mut self, phase: Phase, steps: &'p [Step]) {
        self.phase = phase;
        let chosen: Vec<&Step> = if phase == Phase::Setup {
            steps.iter().collect()
        } else {
            self.run.scorer.selection().steps(steps).collect()
        };
        self.steps = chosen.into_iter();
        self.unsent_receipts = 0;
        self.run.stopped_by = self.cutoff();
    }

    fn take_step(&mut self) {
        if self.run.stopped_by.is_some()
            || self.has_no_server()
            || self.has_setup_failed && self.phase < Phase::Teardown
        {
            self.rows = None;
            return self.pass_over_step();
        }
        self.steps_in_a_row += 1;
        if self.steps_in_a_row > MAX_STEPS_IN_A_ROW {
            self.wait = Wait::Until(self.run.now);
            return;
        }
        if let Some((case, mut rows)) = self.rows.take()
            && let Some(row) = rows.next()
        {
            self.rows = Some((case, rows));
            self.run.scorer.turn_to_row(case, row);
            self.cases.begin(case, &mut self.run);
            self.wait = Wait::End(case..case + 1);
            return;
        }
        self.wait = match self.steps.next() {
            Some(&Step::Case(case)) if self.run.protocol.more_options(case).live_rows.is_some() => {
                self.rows = self.cases.open_rows(case, &mut self.run).map(|count| (case, 0..count));
                Wait::Nothing
            }
            Some(&Step::Case(case)) => {
                self.cases.begin(case, &mut self.run);
                let is_background = self.run.protocol.cases[case].spec.background;
                if is_background { Wait::Departure(case) } else { Wait::End(case..case + 1) }
            }
            Some(Step::Sleep(time)) => Wait::Until(self.run.now + whole_microseconds(*time)),
            Some(Step::Await(cases)) => Wait::End(cases.clone()),
            Some(step @ Step::Restart) => Wait::TurnToRestart(self.run.protocol.server_restarted_by(step)),
            None => Wait::Nothing,
        };
    }

    fn pass_over_step(&mut self) {
        if self.cases.any_running(EVERY_CASE) {
            self.wait = Wait::End(EVERY_CASE);
        } else if let Some(&Step::Case(case)) = self.steps.next()
            && self.unsent_receipts < MAX_UNSENT_RECEIPTS
        {
            self.unsent_receipts += 1;
            let why = if self.has_setup_failed { "the setup is unmet" } else { "the run ended first" };
            self.cases.leave_unsent(case, why, &mut self.run);
        }
    }
}
