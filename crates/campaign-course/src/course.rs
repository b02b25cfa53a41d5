//! The course of one run: its state, and where each thing that is observed goes.

mod steps;

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use campaign_evidence::events::{Decision, Event, LocalEnding, Opening, RenderedCall};
use campaign_evidence::{Epoch, NamedServer, RunRecord, Start};
use campaign_protocol::{CaseId, Protocol, Selection, ServerId, Step};
use campaign_score::{OLD_ARITHMETIC, Scorer};
use serde_json::Value;

use crate::account;
use crate::approvals::Approvals;
use crate::call_id::CallId;
use crate::cases::Cases;
use crate::context::Context;
use crate::contradiction::Contradiction;
use crate::order::Order;
use crate::receipt::Cutoff;
use crate::render::Rendering;
use crate::secrets::WithSecrets;
use crate::server::{Server, ServerReport};
use crate::servers::{self, PrivateServer};
use crate::session::{Incoming, LineMatch, Session};

/// What a live run knows and the evidence does not.
#[derive(Default)]
pub struct Private {
    /// By server.
    pub servers: Vec<PrivateServer>,
    /// By set of rows: those that redaction changed, as the run stores them.
    pub redacted_rows: Vec<Option<Vec<Value>>>,
    /// Read prompts and resources too, whether or not the protocol needs them.
    pub lists_everything: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    /// The `exec` cases that lead the setup.
    Preparing,
    /// With the first server, and the first of its `on_start` calls, that is not yet approved.
    Approving(ServerId, usize),
    Starting,
    Setup,
    Cases,
    Teardown,
    Stopping,
    Done,
}

/// What must happen before the next step.
#[derive(PartialEq)]
enum Wait {
    Nothing,
    Approval {
        scope: String,
    },
    End(Range<CaseId>),
    Departure(CaseId),
    Until(Duration),
    /// A `restart` step waits for a check or a restart that is under way.
    TurnToRestart(ServerId),
    Restart(ServerId),
}

/// How far the run has been told to stop.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum StopLevel {
    None,
    /// After one signal: skip the cases, but run the teardown.
    SkipCases,
    SkipTeardown,
    Killed,
}

pub struct Course<'p> {
    run: Context<'p>,
    cases: Cases,
    record: RunRecord,
    /// Those of the servers after the first.
    executables: Vec<Option<String>>,
    phase: Phase,
    steps: std::vec::IntoIter<&'p Step>,
    /// What is left of a case whose rows came from a reply.
    rows: Option<(CaseId, Range<usize>)>,
    has_setup_failed: bool,
    wait: Wait,
    urgency: StopLevel,
    unsent_receipts: usize,
    steps_in_a_row: usize,
}

impl<'p> Course<'p> {
    pub fn new(protocol: &'p Protocol, opening: &Opening, private: Private) -> Result<Course<'p>, Contradiction> {
        let epoch = Epoch::parse(&opening.started_at).ok_or(Contradiction::NoStartTime)?;
        let selection =
            Selection::new(protocol, &opening.only).map_err(|glob| Contradiction::NoSuchCase(glob.into()))?;
        if opening.setups().count() != protocol.servers().len() {
            return Err(Contradiction::OtherServers);
        }
        let servers = servers::open(protocol, opening, private.servers, private.lists_everything, epoch);
        let mut scorer = Scorer::new(protocol, selection, &opening.campaign_id, opening.params.0.clone());
        scorer.set_redacted_rows(private.redacted_rows);
        scorer.set_folders(opening.folders.clone());
        let run = Context {
            protocol,
            epoch,
            default_timeout: opening.default_timeout,
            now: Duration::ZERO,
            scorer,
            servers,
            approvals: Approvals::new(protocol, &opening.approve),
            orders: Default::default(),
            stopped_by: None,
        };
        Ok(Course {
            run,
            cases: Cases::default(),
            record: account::open(protocol, opening),
            executables: opening.more_servers.iter().map(|further| further.executable_sha256.clone()).collect(),
            phase: Phase::Preparing,
            steps: Vec::from_iter(&protocol.setup_before_server).into_iter(),
            rows: None,
            has_setup_failed: false,
            wait: Wait::Nothing,
            urgency: StopLevel::None,
            unsent_receipts: 0,
            steps_in_a_row: 0,
        })
    }

    /// Whether the last step has been taken and the server has stopped.
    pub fn is_done(&self) -> bool {
        self.phase == Phase::Done
    }

    pub fn protocol(&self) -> &'p Protocol {
        self.run.protocol
    }

    pub fn now(&self) -> Duration {
        self.run.now
    }

    pub fn scorer(&self) -> &Scorer<'p> {
        &self.run.scorer
    }

    pub fn into_scorer(self) -> Scorer<'p> {
        self.run.scorer
    }

    pub fn rendering(&self, case: CaseId, rung: usize) -> Rendering<'p> {
        Rendering::of(self.run.protocol, case, rung, self.run.default_timeout)
    }

    /// `run.json` as it stands.
    pub fn record(&self) -> RunRecord {
        let mut record = self.record.clone();
        let starts: BTreeMap<u64, Start> = self.run.servers.iter().flat_map(|server| server.starts.clone()).collect();
        record.server.starts = starts.into_values().collect();
        record
    }

    /// What `run.json` says of the protocol's `servers`. `executable_sha256` is that of the first.
    pub fn named_servers(&self, executable_sha256: &Option<String>) -> Vec<NamedServer> {
        let protocol = self.run.protocol;
        let executables = [executable_sha256].into_iter().chain(&self.executables);
        let describe = |((id, server), executable): ((ServerId, &Server), &Option<String>)| {
            Some(NamedServer {
                name: protocol.server_name(id)?.to_owned(),
                command: protocol.server_at(id).written.clone(),
                executable_sha256: executable.clone(),
                processes: server.starts.iter().map(|(process, _)| *process).collect(),
            })
        };
        self.run.servers.iter().enumerate().zip(executables).filter_map(describe).collect()
    }

    /// Whether a `Warning` with this text would be kept.
    pub fn is_new_warning(&self, text: &str) -> bool {
        self.record.has_room_for_warning(text)
    }

    /// The conversation with a server's current process. It has the line to write next.
    pub fn session(&self, server: ServerId) -> &Session {
        &self.run.servers[server].session
    }

    /// The server whose current process has this number.
    pub fn owner_of(&self, process: u64) -> Option<ServerId> {
        self.run.servers.iter().position(|server| server.process() == process)
    }

    /// When an `Event::Timer` is next due.
    pub fn deadline(&self) -> Option<Duration> {
        let own = if let Wait::Until(time) = self.wait { Some(time) } else { None };
        self.run.servers.iter().map(Server::deadline).chain([self.cases.deadline(), own]).flatten().min()
    }

    /// The line from [`Session::outgoing`] has been written, and the transcript has it as `line`.
    pub fn on_sent(&mut self, process: u64, line: &[u8], time: Duration) -> Result<LineMatch, Contradiction> {
        self.observe(time);
        self.server_of(process)?.session.on_sent(line, time)
    }

    pub fn on_received(&mut self, process: u64, line: Incoming, time: Duration) -> Result<(), Contradiction> {
        self.observe(time);
        self.server_of(process)?.session.on_line(line, time);
        Ok(())
    }

    pub fn on_event(&mut self, event: WithSecrets<Event>, time: Duration) -> Result<(), Contradiction> {
        self.observe(time);
        let WithSecrets { redacted: event, real } = event;
        let now = self.run.now;
        account::note(&mut self.record, &event, self.run.epoch, time);
        match event {
            Event::Opened(_)
            | Event::Scheduled(_)
            | Event::RoundBegan(_)
            | Event::RoundSealed { .. }
            | Event::Recording { .. } => {
                return Err(Contradiction::Unprompted);
            }
            Event::Started { process } => self.owner(process)?.on_started(process, None, now)?,
            Event::NotStarted { process, why } => self.owner(process)?.on_started(process, Some(why), now)?,
            Event::Listening { process } => self.server_of(process)?.on_listening(now),
            Event::Ended(end) => self.server_of(end.process)?.on_ended(&end, time),
            Event::Stopped(end) => self.server_of(end.process)?.on_stopped(&end, now)?,
            Event::Stderr { text, process: None } => self.run.servers[0].session.on_stderr(&text),
            Event::Stderr { text, process: Some(process) } => self.owner(process)?.session.on_stderr(&text),
            Event::Http { process, .. } => _ = self.http_server_of(process)?,
            Event::HttpFailed { process, request, failure } => {
                self.http_server_of(process)?.session.on_http_failure(request, failure, time)
            }
            Event::FellBack { process } => self.http_server_of(process)?.session.on_fell_back(),
            Event::SessionLost { process } => self.http_server_of(process)?.on_session_lost(time),
            Event::Timer => self.on_timer()?,
            Event::Signal { .. } => self.on_signal(),
            Event::Killed => self.on_killed(),
            Event::Decided { decision } => self.on_decided(decision)?,
            Event::Rendered { case, call } => {
                let call = WithSecrets { redacted: call, real: real.and_then(rendered_call) };
                self.cases.on_rendered(self.call_id(&case)?, call, &mut self.run)?;
            }
            Event::Unusable { case, why } => self.cases.on_unusable(self.call_id(&case)?, &why, &mut self.run)?,
            Event::Missing { case, missing } => self.cases.on_missing(self.call_id(&case)?, missing, &mut self.run)?,
            Event::Began { case } => self.cases.on_began(self.call_id(&case)?, time)?,
            Event::Returned { case, ending } => {
                let ending = WithSecrets { redacted: ending, real: real.and_then(local_ending) };
                self.cases.on_returned(self.call_id(&case)?, ending, time, &mut self.run)?;
            }
            Event::InputsChanged { .. } | Event::LeftOut { .. } | Event::Finished(_) | Event::Sealed { .. }
                if !self.is_done() =>
            {
                return Err(Contradiction::Unprompted);
            }
            Event::InputsChanged { .. } | Event::LeftOut { .. } => {}
            Event::Warning { .. } | Event::Redacted(_) | Event::Finished(_) | Event::Sealed { .. } => {}
        }
        Ok(())
    }

    /// The next thing to do. Call it until it gives `None` before anything else is fed in.
    pub fn next_order(&mut self) -> Option<Order> {
        loop {
            if let Some(order) = self.run.orders.pop_front() {
                return Some(order);
            }
            let now = self.run.now;
            let report =
                self.run.servers.iter_mut().enumerate().find_map(|(id, server)| Some((id, server.next_report(now)?)));
            if let Some((server, report)) = report {
                self.on_report(server, report);
            } else if !self.cases.resume_one(&mut self.run) && !self.go_on() {
                return self.run.scorer.take_met_old_arithmetic().then(|| Order::Warn(OLD_ARITHMETIC.to_owned()));
            }
        }
    }

    fn observe(&mut self, time: Duration) {
        self.run.now = self.run.now.max(time);
        self.steps_in_a_row = 0;
    }

    fn owner(&mut self, process: u64) -> Result<&mut Server, Contradiction> {
        self.owner_of(process).map(|server| &mut self.run.servers[server]).ok_or(Contradiction::Unprompted)
    }

    /// As [`Course::owner`], if the process runs.
    fn server_of(&mut self, process: u64) -> Result<&mut Server, Contradiction> {
        Some(self.owner(process)?).filter(|server| server.has_process()).ok_or(Contradiction::Unprompted)
    }

    fn http_server_of(&mut self, process: u64) -> Result<&mut Server, Contradiction> {
        Some(self.server_of(process)?).filter(|server| server.setup().has_url).ok_or(Contradiction::Unprompted)
    }

    fn call_id(&self, name: &str) -> Result<CallId, Contradiction> {
        CallId::named(name, self.run.protocol).ok_or(Contradiction::Unprompted)
    }

    fn on_timer(&mut self) -> Result<(), Contradiction> {
        let due = Some(self.deadline().filter(|due| *due <= self.run.now).ok_or(Contradiction::EarlyTimer)?);
        if let Some(server) = self.run.servers.iter_mut().find(|server| server.deadline() == due) {
            server.on_timer(self.run.now);
        } else if self.cases.deadline() == due {
            self.cases.on_timer(&mut self.run);
        } else {
            self.wait = Wait::Nothing;
        }
        Ok(())
    }

    fn on_signal(&mut self) {
        if self.urgency == StopLevel::None {
            self.raise(StopLevel::SkipCases);
        } else {
            self.raise(StopLevel::SkipTeardown);
            self.run.order(Order::Hurry);
        }
    }

    fn on_killed(&mut self) {
        self.raise(StopLevel::Killed);
        self.run.servers.iter_mut().for_each(Server::lose_track);
        if matches!(self.wait, Wait::Approval { .. }) {
            self.wait = Wait::Nothing;
        }
    }

    fn raise(&mut self, urgency: StopLevel) {
        self.urgency = self.urgency.max(urgency);
        self.run.stopped_by = self.cutoff();
        let Some(cutoff) = self.run.stopped_by else { return };
        self.run.servers.iter_mut().for_each(|server| server.interrupt(self.run.now));
        self.cases.cut_off(cutoff, &mut self.run);
        match self.wait {
            Wait::Until(_) | Wait::TurnToRestart(_) => self.wait = Wait::Nothing,
            Wait::Approval { .. } => self.run.order(Order::EndConsultation),
            _ => {}
        }
    }

    /// What stops the current phase, if anything does.
    fn cutoff(&self) -> Option<Cutoff> {
        match self.urgency {
            StopLevel::None => None,
            StopLevel::SkipCases if self.phase >= Phase::Teardown => None,
            StopLevel::SkipCases | StopLevel::SkipTeardown => Some(Cutoff::Signal),
            StopLevel::Killed => Some(Cutoff::Kill),
        }
    }

    fn on_decided(&mut self, decision: Decision) -> Result<(), Contradiction> {
        let (Phase::Approving(server, index), Wait::Approval { scope }) = (self.phase, &self.wait) else {
            return self.cases.on_decided(decision, &mut self.run);
        };
        if self.run.approvals.decide(scope, decision).is_some() {
            self.phase = Phase::Approving(server, index + 1);
        } else {
            self.never_came_up(server, &format!("an on_start call is not approved; allow it with --approve {scope}"));
            self.phase = Phase::Starting;
        }
        self.wait = Wait::Nothing;
        Ok(())
    }

    fn never_came_up(&mut self, server: ServerId, why: &str) {
        self.record.incomplete.push(format!("{}{}{why}", self.run.describe(server), account::NEVER_CAME_UP));
    }

    fn on_report(&mut self, server: ServerId, report: ServerReport) {
        let protocol = self.run.protocol;
        match report {
            ServerReport::Order(Order::Warn(text)) => {
                self.run.order(Order::Warn(
                    protocol.server_name(server).map(|name| format!("{name}: ")).unwrap_or_default() + &text,
                ));
            }
            ServerReport::Order(order) => self.run.order(order),
            ServerReport::Sent(ticket) => self.cases.on_sent(server, ticket),
            ServerReport::Finished(ticket, exchange) => {
                self.cases.on_exchange(server, ticket, *exchange, &mut self.run)
            }
            ServerReport::CameUp(catalog) if self.run.servers[server].generation == 1 => {
                self.run.scorer.set_catalog_of(server, catalog.redacted.clone());
                self.run.order(Order::Catalog(server, catalog));
            }
            ServerReport::CameUp(_) => {}
            ServerReport::Crashed(how) => {
                let crash = format!("{} {how}, between calls or at its end", self.run.describe(server));
                if protocol.is_strict_with(server) {
                    self.record.incomplete.push(format!("{crash}; \"lenient\": true in `server` lets that pass"));
                } else {
                    self.run.order(Order::Warn(crash));
                }
            }
            ServerReport::StartFailed(why) if self.phase == Phase::Starting => self.never_came_up(server, &why),
            ServerReport::StartFailed(why) if self.wait == Wait::Restart(server) => {
                self.record.incomplete.push(format!("a `restart` step failed: {why}"));
            }
            ServerReport::StartFailed(why) => self.cases.on_start_failed(server, &why, &mut self.run),
        }
    }
}

fn rendered_call(event: Event) -> Option<RenderedCall> {
    if let Event::Rendered { call, .. } = event { Some(call) } else { None }
}

fn local_ending(event: Event) -> Option<LocalEnding> {
    if let Event::Returned { ending, .. } = event { Some(ending) } else { None }
}
