//! The course of one run: its state, and where each thing that is observed goes.

mod phases;
mod server_reports;
mod services;
mod stopping;

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::time::Duration;

use campaign_evidence::events::{Decision, Event, LocalEnding, Opening, RenderedCall};
use campaign_evidence::http::HttpFailure;
use campaign_evidence::models::{REQUEST_BUILDER, Spent};
use campaign_evidence::{Epoch, NamedServer, RunRecord, Start};
use campaign_protocol::cases::Entry;
use campaign_protocol::{CaseId, Protocol, Selection, ServerId};
use campaign_score::{OLD_ARITHMETIC, Scoreboard};
use serde_json::Value;

use self::services::Services;
use crate::approvals::Approvals;
use crate::context::Context;
use crate::contradiction::Contradiction;
use crate::models::state::{Halt, Models};
use crate::node_id::NodeId;
use crate::nodes::Answer;
use crate::order::Order;
use crate::receipt::Cutoff;
use crate::run::run_json::{self, Ending};
use crate::secrets::WithSecrets;
use crate::servers::opening::{UnredactedServer, open_servers};
use crate::servers::server::Server;
use crate::servers::tools::Tools;
use crate::session::{Incoming, LineMatch, Session};
use crate::tree::Tree;

/// What a live run knows and the evidence does not.
#[derive(Default)]
pub struct UnredactedInputs {
    /// By server.
    pub servers: Vec<UnredactedServer>,
    /// By set of rows: those that redaction changed, as the run stores them.
    pub redacted_rows: Vec<Option<Vec<Value>>>,
    /// Read prompts and resources too, whether or not the protocol needs them.
    pub lists_everything: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    StartingServices,
    /// The `exec` cases that lead the setup.
    Preparing,
    /// With the first server, and the first of its `on_start` calls, that is not yet approved.
    Approving(ServerId, usize),
    Starting,
    Setup,
    Cases,
    Teardown,
    Stopping,
    StoppingServices,
    Done,
}

/// What must happen before the next step.
#[derive(PartialEq)]
enum Wait {
    Nothing,
    Approval {
        scope: String,
    },
    EndOfCases(Range<CaseId>),
    End(NodeId),
    /// Until a background case is on its way.
    Sent(NodeId),
    Until(Duration),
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
    tree: Tree<'p>,
    services: Services,
    record: RunRecord,
    ending: Ending,
    /// Those of the servers after the first.
    executables: Vec<Option<String>>,
    phase: Phase,
    /// What is left of the phase.
    entries: std::vec::IntoIter<&'p Entry>,
    /// Cases that the run has been told to pass over, and that are yet to get their receipts.
    unsent: VecDeque<CaseId>,
    unsent_receipts: usize,
    /// Closing rows from a reply counts as a step. Stored runs have their pauses accordingly.
    has_rows_to_close: bool,
    wait: Wait,
    stop_level: StopLevel,
    /// Why the current phase has been told to stop, if it has.
    stopped_by: Option<Cutoff>,
}

impl<'p> Course<'p> {
    pub fn new(
        protocol: &'p Protocol,
        opening: &Opening,
        private: UnredactedInputs,
    ) -> Result<Course<'p>, Contradiction> {
        let epoch = Epoch::parse(&opening.started_at).ok_or(Contradiction::NoStartTime)?;
        let selection =
            Selection::new(protocol, &opening.only).map_err(|glob| Contradiction::NoSuchCase(glob.into()))?;
        if opening.setups().count() != protocol.servers().len() {
            return Err(Contradiction::OtherServers);
        }
        if opening.rules() != protocol.evidence_rules {
            return Err(Contradiction::OtherFormat);
        }
        let agents = opening.agents.as_ref();
        if agents.map_or(0, |agents| agents.models.len()) != protocol.models.len()
            || agents.is_some_and(|agents| agents.request_builder != REQUEST_BUILDER)
        {
            return Err(Contradiction::OtherModels);
        }
        let servers = open_servers(protocol, opening, private.servers, private.lists_everything, epoch);
        let mut board = Scoreboard::new(protocol, selection, &opening.campaign_id, opening.params.0.clone());
        board.redacted_rows = private.redacted_rows;
        board.folders.clone_from(&opening.folders);
        board.spent = vec![Spent::default(); protocol.models.len()];
        board.replayed_from = agents.and_then(|agents| agents.replayed_from.clone());
        let run = Context {
            protocol,
            epoch,
            default_timeout: opening.default_timeout,
            now: Duration::ZERO,
            board,
            servers,
            models: Models::new(agents),
            approvals: Approvals::new(protocol, &opening.approve),
            orders: Default::default(),
            timers: Default::default(),
            skips_cases: None,
            may_have_unmet_setup: false,
            restarting: None,
            steps_in_a_row: 0,
            warned_of: Default::default(),
        };
        Ok(Course {
            run,
            tree: Tree::default(),
            services: Services::default(),
            record: run_json::open(protocol, opening),
            ending: Ending::default(),
            executables: opening.more_servers.iter().map(|further| further.executable_sha256.clone()).collect(),
            phase: Phase::StartingServices,
            entries: Vec::new().into_iter(),
            unsent: VecDeque::new(),
            unsent_receipts: 0,
            has_rows_to_close: false,
            wait: Wait::Nothing,
            stop_level: StopLevel::None,
            stopped_by: None,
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

    pub fn board(&self) -> &Scoreboard<'p> {
        &self.run.board
    }

    pub fn into_board(self) -> Scoreboard<'p> {
        self.run.board
    }

    pub fn ending(&self) -> Ending {
        self.ending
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

    /// As they were last listed.
    pub fn tools(&self, server: ServerId) -> &Tools {
        &self.run.servers[server].tools
    }

    /// The server whose current process has this number.
    pub fn owner_of(&self, process: u64) -> Option<ServerId> {
        self.run.servers.iter().position(|server| server.process() == process)
    }

    /// When an `Event::Timer` is next due.
    pub fn deadline(&self) -> Option<Duration> {
        let own = if let Wait::Until(time) = self.wait { Some(time) } else { None };
        self.run.servers.iter().map(Server::deadline).chain([self.run.timers.earliest(), own]).flatten().min()
    }

    /// The line from [`Session::outgoing`] has been written, and the transcript has it as `line`.
    pub fn on_sent(&mut self, process: u64, line: &[u8], time: Duration) -> Result<LineMatch, Contradiction> {
        self.observe(time);
        self.server_of(process)?.session.on_sent(line, time)
    }

    pub fn on_received(&mut self, process: u64, line: Incoming, time: Duration) -> Result<(), Contradiction> {
        self.observe(time);
        let has_one_clock = self.run.protocol.evidence_rules.has_one_clock();
        let session = &mut self.server_of(process)?.session;
        if has_one_clock && time < session.earliest_time_of(&line) {
            return Err(Contradiction::TooEarly);
        }
        session.on_line(line, time);
        Ok(())
    }

    pub fn on_event(&mut self, event: WithSecrets<Event>, time: Duration) -> Result<(), Contradiction> {
        self.observe(time);
        let WithSecrets { redacted: event, real } = event;
        let now = self.run.now;
        run_json::note(&mut self.record, &mut self.ending, &event, self.run.epoch, time);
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
            Event::Http { process, heads } => self.http_server_of(process)?.session.on_heads(&heads),
            Event::WorkspaceChanged { .. } if !self.run.protocol.lints.watches_workspace() => {
                return Err(Contradiction::Unprompted);
            }
            Event::WorkspaceChanged { process, paths } => self.server_of(process)?.session.on_workspace_change(&paths),
            Event::HttpFailed { process, request, failure } => self.on_http_failure(process, request, failure, time)?,
            Event::Unused { process, .. } => _ = self.http_server_of(process)?,
            Event::FellBack { process } => self.http_server_of(process)?.session.on_fell_back(),
            Event::SessionLost { process } => self.http_server_of(process)?.on_session_lost(time),
            Event::Timer => self.on_timer()?,
            Event::Signal { .. } => self.on_signal(),
            Event::Killed => self.on_killed(),
            Event::Decided { decision } => self.on_decided(decision)?,
            Event::ServiceReady { service } => self.services.on_ready(self.run.protocol, &service)?,
            Event::ServiceFailed { service, why } => self.on_service_failed(&service, &why)?,
            Event::ServicesStopped => self.services.on_stopped()?,
            Event::Rendered { case, call } => {
                let call = WithSecrets { redacted: call, real: real.and_then(rendered_call) };
                self.tree.calls.on_rendered(&case, call, &mut self.run)?;
            }
            Event::Rows { case, rows } => {
                let rows = WithSecrets { redacted: rows.0, real: real.and_then(json_of) };
                self.tree.on_answer(&case, Answer::Rows(rows), &mut self.run)?;
            }
            Event::Drawn { case, arguments } => {
                let arguments = WithSecrets { redacted: arguments.0, real: real.and_then(json_of) };
                self.tree.on_answer(&case, Answer::Drawn(arguments), &mut self.run)?;
            }
            Event::Prompted { case, values } => self.tree.on_answer(&case, Answer::Prompts(values.0), &mut self.run)?,
            Event::Replied { case, ending, .. } => self.tree.on_answer(&case, Answer::Reply(ending), &mut self.run)?,
            Event::Unusable { case, why } => self.tree.on_answer(&case, Answer::Unusable(why), &mut self.run)?,
            Event::Missing { case, missing } => self.tree.calls.on_missing(&case, missing, &mut self.run)?,
            Event::Began { case } => self.tree.calls.on_began(&case, time, &mut self.run)?,
            Event::Returned { case, ending } => {
                let ending = WithSecrets { redacted: ending, real: real.and_then(local_ending) };
                self.tree.calls.on_returned(&case, ending, time, &mut self.run)?;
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
    pub fn next_order(&mut self) -> Option<Order<'p>> {
        loop {
            self.tree.deliver(&mut self.run);
            self.note_halt();
            if let Some(order) = self.run.orders.pop_front() {
                return Some(order);
            }
            let now = self.run.now;
            let report =
                self.run.servers.iter_mut().enumerate().find_map(|(id, server)| Some((id, server.next_report(now)?)));
            if let Some((server, report)) = report {
                self.on_report(server, report);
            } else if !self.tree.calls.resume_one(&mut self.run) && !self.go_on() {
                return self.run.board.take_met_old_arithmetic().then(|| Order::Warn(OLD_ARITHMETIC.to_owned()));
            }
        }
    }

    /// A case that lacks a token says nothing of the server, so the run counts as one that could not be made.
    fn on_http_failure(
        &mut self,
        process: u64,
        request: u64,
        failure: HttpFailure,
        time: Duration,
    ) -> Result<(), Contradiction> {
        let has_cases_waiting = self.http_server_of(process)?.session.has_cases_waiting();
        if let HttpFailure::Unauthorized { why } = &failure
            && has_cases_waiting
            && !std::mem::replace(&mut self.ending.never_came_up, true)
        {
            self.record.incomplete.push(why.clone());
        }
        self.http_server_of(process)?.session.on_http_failure(request, failure, time);
        Ok(())
    }

    /// Once no model can be asked, the remaining cases are passed over.
    fn note_halt(&mut self) {
        let Some(halt) = self.run.models.halt.as_ref().filter(|_| !self.ending.has_halted_models) else { return };
        self.ending.has_halted_models = true;
        self.ending.never_came_up |= matches!(halt, Halt::ModelIsLost(_));
        self.record.incomplete.push(halt.reason().to_owned());
        if self.phase < Phase::Teardown {
            self.run.skips_cases.get_or_insert("no further request goes to a model");
        }
    }

    fn observe(&mut self, time: Duration) {
        self.run.now = self.run.now.max(time);
        self.run.steps_in_a_row = 0;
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

    fn on_timer(&mut self) -> Result<(), Contradiction> {
        let due = Some(self.deadline().filter(|due| *due <= self.run.now).ok_or(Contradiction::EarlyTimer)?);
        if let Some(server) = self.run.servers.iter_mut().find(|server| server.deadline() == due) {
            server.on_timer(self.run.now);
        } else if self.run.timers.earliest() == due {
            self.tree.on_timer(&mut self.run);
        } else {
            self.wait = Wait::Nothing;
        }
        Ok(())
    }

    fn on_decided(&mut self, decision: Decision) -> Result<(), Contradiction> {
        let (Phase::Approving(server, index), Wait::Approval { scope }) = (self.phase, &self.wait) else {
            return self.tree.calls.on_decided(decision, &mut self.run);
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

    fn on_service_failed(&mut self, service: &str, why: &str) -> Result<(), Contradiction> {
        let was_ready = self.services.on_failed(self.run.protocol, service)?;
        if was_ready {
            self.record.incomplete.push(format!("the service {service} {why}"));
        } else {
            self.ending.note_never_came_up(&mut self.record, &format!("the service {service}"), &format!("it {why}"));
        }
        if self.phase == Phase::StartingServices {
            self.run.skips_cases = Some("a service is not running");
        }
        Ok(())
    }

    fn never_came_up(&mut self, server: ServerId, why: &str) {
        self.ending.note_never_came_up(&mut self.record, &self.run.describe(server), why);
    }
}

fn rendered_call(event: Event) -> Option<RenderedCall> {
    if let Event::Rendered { call, .. } = event { Some(call) } else { None }
}

fn json_of(event: Event) -> Option<Value> {
    if let Event::Rows { rows: json, .. } | Event::Drawn { arguments: json, .. } = event { Some(json.0) } else { None }
}

fn local_ending(event: Event) -> Option<LocalEnding> {
    if let Event::Returned { ending, .. } = event { Some(ending) } else { None }
}
