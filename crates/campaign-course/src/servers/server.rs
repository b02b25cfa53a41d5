//! Keeps a server running: starts it, checks on it after a timeout, and starts it again when it has died.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use campaign_evidence::events::{Era, ProcessEnd, ServerSetup};
use campaign_evidence::{Epoch, Exit, Start};
use campaign_json::shorten;
use campaign_protocol::ServerId;
use serde_json::{Value, json};

use super::handshake::SetupError;
use crate::contradiction::Contradiction;
use crate::lints::quoting::Fault;
use crate::order::Order;
use crate::secrets::WithSecrets;
use crate::servers::listing::Listing;
use crate::servers::startup::{List, Startup, StartupEnd, TOOLS};
use crate::servers::tools::Tools;
use crate::session::{Carrier, Client, Exchange, ExchangeEnd, Request, Session, SessionReport, Ticket, describe_exit};

/// How long a healthy server gets to leave once its input has ended.
const GRACE: Duration = Duration::from_secs(2);
/// How long a health check, or reading the tools again, may take.
const PATIENCE: Duration = Duration::from_secs(5);
/// A cancellation kills some servers, just after they have answered the health check.
const LINGER: Duration = Duration::from_millis(100);
/// How long lines that wait to be written, such as a cancellation, may hold up a stop.
const FLUSH: Duration = Duration::from_millis(100);
const RACE_WITH_STOP: Duration = Duration::from_millis(200);
/// SIGILL, SIGTRAP, SIGABRT, SIGBUS, SIGFPE, SIGSEGV and SIGSYS, as Linux numbers them.
const FAULT_SIGNALS: [i32; 7] = [4, 5, 6, 7, 8, 11, 31];

pub enum ServerReport {
    Order(Order<'static>),
    CameUp(WithSecrets<Value>),
    StartFailed(String),
    /// It died while no case was waiting for it. With how.
    Crashed(String),
    /// With the request that it is about, if that is known.
    Fault(Fault, Option<u64>),
    Sent(Ticket),
    Finished(Ticket, Box<Exchange>),
}

pub enum Readiness {
    Ready,
    /// Ask again once the server is settled.
    Busy,
    Unavailable(String),
}

/// What follows once a process has been stopped.
enum AfterStop {
    Nothing,
    Spawn(Era),
    ReportFailure(String),
}

enum State {
    Down,
    Spawning(Era),
    Starting(Box<Startup>),
    Ready,
    Pinging(Ticket),
    Lingering,
    Refreshing(Listing),
    Flushing { patience: Duration, then: AfterStop },
    Stopping { then: AfterStop },
}

/// Numbers the processes of all servers of a run, from 1.
#[derive(Clone, Default)]
pub struct ProcessCount(Arc<AtomicU64>);

pub struct Server {
    id: ServerId,
    count: ProcessCount,
    setup: ServerSetup,
    on_start: Vec<(String, WithSecrets<Value>)>,
    /// The lists to read at the first start. Later starts read only the tools.
    lists: &'static [List],
    client: Client,
    epoch: Epoch,
    state: State,
    /// When the current state has lasted too long.
    deadline: Option<Duration>,
    /// That of the last process, or an idle one before the first.
    pub session: Session,
    /// For `run.json`: each process by its number.
    pub starts: Vec<(u64, Start)>,
    pub generation: u64,
    pub tools: Tools,
    era: Era,
    restarts_left: u64,
    /// A call was cancelled or garbled, which kills some servers.
    is_suspect: bool,
    /// When the process went by itself, if no case was waiting for it then.
    left_idle_at: Option<Duration>,
    /// Whether a case has found it gone.
    was_missed: bool,
    reports: VecDeque<ServerReport>,
}

impl Server {
    pub fn new(
        id: ServerId,
        count: ProcessCount,
        setup: WithSecrets<ServerSetup>,
        client: Client,
        lists: &'static [List],
        epoch: Epoch,
    ) -> Server {
        let on_start = setup
            .redacted
            .on_start
            .iter()
            .enumerate()
            .map(|(index, (method, _))| (method.clone(), setup.map(|setup| setup.on_start[index].1.0.clone())));
        Server {
            id,
            count,
            session: Session::over(carrier_of(&setup.redacted), client.clone()),
            on_start: on_start.collect(),
            era: setup.redacted.era,
            restarts_left: setup.redacted.restarts,
            setup: setup.redacted,
            lists,
            client,
            epoch,
            state: State::Down,
            deadline: None,
            starts: Vec::new(),
            generation: 0,
            tools: Tools::default(),
            is_suspect: false,
            left_idle_at: None,
            was_missed: false,
            reports: VecDeque::new(),
        }
    }

    pub fn setup(&self) -> &ServerSetup {
        &self.setup
    }

    pub fn process(&self) -> u64 {
        self.starts.last().map_or(0, |(process, _)| *process)
    }

    /// Whether it is up or down, and not on its way to either.
    pub fn is_settled(&self) -> bool {
        matches!(self.state, State::Ready | State::Down)
    }

    pub fn has_process(&self) -> bool {
        !matches!(self.state, State::Down | State::Spawning(_))
    }

    /// Whether this machine lacks something that it requires, so that it is never started.
    pub fn is_absent(&self) -> bool {
        !self.setup.missing.is_empty()
    }

    /// Starts the server, stopping it first if it runs.
    pub fn start(&mut self, now: Duration) {
        if !self.is_absent() {
            self.stop_and(AfterStop::Spawn(self.era), GRACE, now);
        }
    }

    pub fn stop(&mut self, now: Duration) {
        self.stop_and(AfterStop::Nothing, GRACE, now);
    }

    pub fn suspect(&mut self) {
        self.is_suspect = true;
    }

    /// Whether a call can go out. If the server needs a check or a restart first, that is begun. A call that
    /// `keeps_a_schedule` leaves the check to a later one.
    pub fn make_ready(&mut self, now: Duration, keeps_a_schedule: bool) -> Readiness {
        if !self.is_settled() {
            return Readiness::Busy;
        }
        if self.generation == 0 {
            return Readiness::Unavailable("the server never came up".into());
        }
        if matches!(self.state, State::Ready) && self.session.is_alive() {
            if keeps_a_schedule || !std::mem::take(&mut self.is_suspect) {
                return Readiness::Ready;
            }
            let method = self.session.health_check();
            let ticket = self.session.call(Request::own(method, json!({})), now);
            self.enter(State::Pinging(ticket), Some(now + PATIENCE));
            return Readiness::Busy;
        }
        self.was_missed = true;
        if self.restarts_left > 0 {
            self.replace(now);
        } else if self.has_process() {
            self.stop_and(AfterStop::Nothing, Duration::ZERO, now);
        } else {
            let restarts = self.setup.restarts;
            return Readiness::Unavailable(format!(
                "the server is gone, and its {restarts} restarts are used up (server.restarts)"
            ));
        }
        Readiness::Busy
    }

    /// Whether the tools may have changed since they were listed. In 2026-07-28 they always may, since a server announces
    /// changes only to those who subscribe.
    pub fn has_stale_tools(&self) -> bool {
        self.session.has_announced_other_tools() || self.session.is_modern()
    }

    pub fn refresh_tools(&mut self, now: Duration) {
        self.session.take_tools_changed();
        let listing = Listing::begin("tools/list", "tools", &mut self.session, now);
        self.enter(State::Refreshing(listing), Some(now + PATIENCE));
    }

    /// Drops whatever start or check is under way, because the run is told to stop.
    pub fn interrupt(&mut self, now: Duration) {
        const WHY: &str = "the run was interrupted while the server started";
        match &mut self.state {
            State::Spawning(_) | State::Starting(_) => self.fail_start(WHY.into(), now),
            State::Flushing { then: then @ AfterStop::Spawn(_), .. }
            | State::Stopping { then: then @ AfterStop::Spawn(_) } => {
                *then = AfterStop::ReportFailure(WHY.into());
            }
            State::Pinging(ticket) | State::Refreshing(Listing { ticket, .. }) => {
                self.session.forget(*ticket);
                self.is_suspect = true;
                self.enter(State::Ready, None);
            }
            _ => {}
        }
    }

    /// The runner was killed, so nothing more is known of the process.
    pub fn lose_track(&mut self) {
        self.session.close_input();
        self.enter(State::Down, None);
    }

    pub fn deadline(&self) -> Option<Duration> {
        [self.session.deadline(), self.startup_deadline(), self.deadline].into_iter().flatten().min()
    }

    fn startup_deadline(&self) -> Option<Duration> {
        if let State::Starting(startup) = &self.state { startup.deadline() } else { None }
    }

    /// [`Server::deadline`] has passed.
    pub fn on_timer(&mut self, now: Duration) {
        let due = self.deadline();
        if let Some(due) = due.filter(|_| self.session.deadline() == due) {
            return self.session.on_timer(due);
        }
        let is_startups_own = self.startup_deadline() == due;
        match &mut self.state {
            State::Starting(startup) if is_startups_own => {
                let end = startup.on_timer(&mut self.session, now);
                self.after_startup(end, now);
            }
            State::Starting(_) => {
                let seconds = self.setup.startup_timeout.as_secs_f64();
                self.fail_start(format!("the server did not come up within {seconds} s (server.startup_timeout)"), now);
            }
            State::Pinging(ticket) => {
                self.session.forget(*ticket);
                self.after_failed_check(now);
            }
            State::Refreshing(listing) => {
                self.session.forget(listing.ticket);
                self.keep_old_tools("the server did not answer in time");
            }
            State::Flushing { .. } => self.order_stop(),
            _ => self.enter(State::Ready, None),
        }
    }

    pub fn on_started(&mut self, process: u64, failure: Option<String>, now: Duration) -> Result<(), Contradiction> {
        let era = match &self.state {
            State::Spawning(era) if process == self.process() => era,
            _ => return Err(Contradiction::Unprompted),
        };
        if let Some(why) = failure {
            self.fail_start(why, now);
            return Ok(());
        }
        self.session = Session::over(carrier_of(&self.setup), self.client.clone());
        let lists = if self.generation == 0 { self.lists } else { &[TOOLS] };
        let startup = Startup::begin(*era, &self.on_start, lists, &mut self.session, now);
        self.enter(State::Starting(Box::new(startup)), Some(now + self.setup.startup_timeout));
        Ok(())
    }

    pub fn on_listening(&mut self, now: Duration) {
        if let State::Starting(startup) = &mut self.state {
            startup.on_listening(now);
        }
    }

    pub fn on_ended(&mut self, end: &ProcessEnd, time: Duration) {
        self.left_idle_at = Some(time).filter(|_| !self.session.has_cases_waiting());
        self.was_missed = matches!(self.state, State::Pinging(_) | State::Lingering | State::Refreshing(_));
        self.session.on_end(end, time);
        if matches!(self.state, State::Lingering) {
            self.enter(State::Ready, None);
        }
    }

    /// Unlike the end of a process, this is no crash.
    pub fn on_session_lost(&mut self, time: Duration) {
        self.session.on_session_lost(self.process(), time);
        if matches!(self.state, State::Lingering) {
            self.enter(State::Ready, None);
        }
    }

    pub fn on_stopped(&mut self, end: &ProcessEnd, now: Duration) -> Result<(), Contradiction> {
        let State::Stopping { then } = &mut self.state else { return Err(Contradiction::Unprompted) };
        let then = std::mem::replace(then, AfterStop::Nothing);
        if self.has_crashed(end, now) {
            self.reports.push_back(ServerReport::Crashed(describe_exit(end)));
        }
        self.session.on_end(end, now);
        let exit = Exit { at: self.epoch.plus(now), code: end.code, signal: end.signal };
        self.amend_start(|start| start.exit = Some(exit));
        self.after_stop(then, &end.stderr, now);
        Ok(())
    }

    /// Whether the process, now stopped, died in a way that no receipt shows.
    fn has_crashed(&mut self, end: &ProcessEnd, now: Duration) -> bool {
        let left_idle_at = self.left_idle_at.take();
        let was_missed = std::mem::take(&mut self.was_missed);
        let came_up = self.starts.last().is_some_and(|(_, start)| start.generation.is_some());
        // A shell or `npx` passes its child's signal on as an exit status.
        let is_fault =
            end.signal.or(end.code.map(|code| code - 128)).is_some_and(|signal| FAULT_SIGNALS.contains(&signal));
        match left_idle_at {
            _ if !came_up => false,
            // An exit just before the stop is a race with it, and whether it counts must not be.
            Some(time) => is_fault || was_missed || end.code != Some(0) && now > time + RACE_WITH_STOP,
            None => is_fault && self.session.is_alive() && !self.session.has_cases_waiting(),
        }
    }

    /// The next thing that the course must know.
    pub fn next_report(&mut self, now: Duration) -> Option<ServerReport> {
        while let Some(report) = self.session.next_report() {
            match report {
                SessionReport::Warning(warning) => return Some(ServerReport::Order(Order::Warn(warning))),
                SessionReport::Fault(fault, request) => return Some(ServerReport::Fault(fault, request)),
                SessionReport::Abandoned(request) => {
                    return Some(ServerReport::Order(Order::Close { server: self.id, request }));
                }
                // The runner may have been busy since it decided on a check, and that time is not the server's.
                SessionReport::Sent(ticket) if self.owns(ticket) && !matches!(self.state, State::Starting(_)) => {
                    self.deadline = Some(now + PATIENCE);
                }
                SessionReport::Sent(ticket) => return Some(ServerReport::Sent(ticket)),
                SessionReport::Finished(ticket, exchange) if self.owns(ticket) => {
                    self.on_own_ending(ticket, exchange.ending, now);
                }
                SessionReport::Finished(ticket, exchange) => return Some(ServerReport::Finished(ticket, exchange)),
            }
        }
        if matches!(self.state, State::Flushing { .. }) && self.session.outgoing().is_none() {
            self.order_stop();
        }
        self.reports.pop_front()
    }

    fn owns(&self, ticket: Ticket) -> bool {
        match self.state {
            State::Starting(_) => true,
            State::Pinging(own) | State::Refreshing(Listing { ticket: own, .. }) => own == ticket,
            _ => false,
        }
    }

    fn on_own_ending(&mut self, ticket: Ticket, ending: ExchangeEnd, now: Duration) {
        match &mut self.state {
            State::Starting(startup) => {
                let end = startup.on_ending(ticket, ending, &mut self.session, now);
                self.after_startup(end, now);
            }
            State::Refreshing(listing) => match listing.on_ending(ending, &mut self.session, now) {
                Ok(None) => {}
                Ok(Some(tools)) => {
                    self.tools.replace(tools.redacted);
                    self.enter(State::Ready, None);
                }
                Err(error) => self.keep_old_tools(&error.to_string()),
            },
            _ if ending.is_answer() => self.enter(State::Lingering, Some(now + LINGER)),
            _ => self.after_failed_check(now),
        }
    }

    fn keep_old_tools(&mut self, why: &str) {
        self.session.warn(format!("the tools could not be listed again, so the earlier list is used: {why}"));
        self.enter(State::Ready, None);
    }

    fn after_failed_check(&mut self, now: Duration) {
        // A server that is merely busy is not taken from the calls that it is busy with.
        if self.session.has_calls() || self.restarts_left == 0 {
            self.enter(State::Ready, None);
        } else {
            self.replace(now);
        }
    }

    fn replace(&mut self, now: Duration) {
        self.restarts_left -= 1;
        self.session.warn(format!("the server died or stopped answering; starting generation {}", self.generation + 1));
        self.stop_and(AfterStop::Spawn(self.era), Duration::ZERO, now);
    }

    fn after_startup(&mut self, end: Option<StartupEnd>, now: Duration) {
        match end {
            None => {}
            Some(StartupEnd::Failed(SetupError::Exited(ProcessEnd { code: None, signal: None, .. })))
                if self.setup.has_url && self.client.rules.names_a_lost_session() =>
            {
                let why = "the server ended its session as soon as it had opened it, or answered HTTP 404 to it; \
                    behind a load balancer, all requests of a session must reach one node";
                self.fail_start(why.to_owned(), now);
            }
            Some(StartupEnd::Failed(error)) => self.fail_start(error.to_string(), now),
            Some(StartupEnd::StartAgain(era, why)) => {
                self.amend_start(|start| start.error = Some(why));
                self.stop_and(AfterStop::Spawn(era), Duration::ZERO, now);
            }
            Some(StartupEnd::Up { era, catalog }) => {
                self.era = era;
                self.generation += 1;
                self.is_suspect = false;
                self.tools = Tools::of_catalog(&catalog.redacted);
                let generation = self.generation;
                let first_case_request = self.session.next_id();
                self.amend_start(|start| {
                    start.generation = Some(generation);
                    start.protocol_version = catalog.redacted["protocol_version"].as_str().map(str::to_owned);
                    start.first_case_request = first_case_request;
                });
                self.enter(State::Ready, None);
                self.reports.push_back(ServerReport::CameUp(catalog));
            }
        }
    }

    fn fail_start(&mut self, why: String, now: Duration) {
        let why = shorten(&why, 1000).into_owned();
        self.amend_start(|start| start.error = Some(why.clone()));
        self.stop_and(AfterStop::ReportFailure(why), Duration::ZERO, now);
    }

    fn stop_and(&mut self, then: AfterStop, patience: Duration, now: Duration) {
        if self.has_process() {
            self.enter(State::Flushing { patience, then }, Some(now + FLUSH));
        } else {
            self.after_stop(then, "", now);
        }
    }

    fn order_stop(&mut self) {
        if let State::Flushing { patience, then } = std::mem::replace(&mut self.state, State::Down) {
            self.session.close_input();
            self.enter(State::Stopping { then }, None);
            self.reports.push_back(ServerReport::Order(Order::Stop { server: self.id, patience }));
        }
    }

    fn after_stop(&mut self, then: AfterStop, stderr: &str, now: Duration) {
        self.enter(State::Down, None);
        match then {
            AfterStop::Nothing => {}
            AfterStop::Spawn(era) => {
                let process = self.count.0.fetch_add(1, Ordering::Relaxed) + 1;
                self.starts.push((process, Start { started_at: self.epoch.plus(now), ..Start::default() }));
                self.enter(State::Spawning(era), None);
                self.reports.push_back(ServerReport::Order(Order::Spawn { server: self.id, process }));
            }
            AfterStop::ReportFailure(why) => {
                let why = if stderr.is_empty() { why } else { format!("{why}; its stderr ends:\n{stderr}") };
                self.reports.push_back(ServerReport::StartFailed(why));
            }
        }
    }

    fn enter(&mut self, state: State, deadline: Option<Duration>) {
        self.state = state;
        self.deadline = deadline;
    }

    fn amend_start(&mut self, change: impl FnOnce(&mut Start)) {
        if let Some((_, start)) = self.starts.last_mut() {
            change(start);
        }
    }
}

fn carrier_of(setup: &ServerSetup) -> Carrier {
    if setup.has_url { Carrier::Http } else { Carrier::Stdio }
}
