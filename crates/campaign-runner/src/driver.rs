//! Carries out the orders of a course, and feeds it what happens. It decides nothing.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::time::Duration;

use campaign_course::session::{Incoming, Weight};
use campaign_course::{CallId, Contradiction, Course, Order, WithSecrets};
use campaign_evidence::events::{Event, LocalEnding, ProcessEnd};
use campaign_evidence::record::Passage;
use campaign_evidence::{Direction, FullReceipt, Result, RunWriter, Status, layout};
use campaign_mcp::{Arrival, Exit, Inbox, Launch, News, Stdio, Transport};
use campaign_protocol::Protocol;
use campaign_redact::Redacted;

use crate::host::{self, Host, Progress};
use crate::journal::Journal;
use crate::local::LocalWork;
use crate::mailbox::{Mail, Mailbox};
use crate::scope::RealValues;
use crate::server_plan::ServerPlan;

/// A run syncs this many cases before its end, twice as many, and so on, so that the sync at the seal is short.
const LAST_EARLY_SYNC: usize = 64;

pub struct Driver<'a, 'w> {
    protocol: &'a Protocol,
    server: &'a ServerPlan,
    host: &'a Host,
    course: Course<'a>,
    journal: Journal,
    real: RealValues<'a>,
    /// Absent when there is no run, as under `init`.
    writer: Option<&'w mut RunWriter>,
    /// The current server process, by its number.
    transport: Option<(u64, Box<dyn Transport>)>,
    local: LocalWork,
    mailbox: Mailbox,
    /// Events that answer an order at once. They wait until the course has no more orders, as they do in a replay.
    answers: VecDeque<(Duration, Event)>,
    signals_seen: usize,
    cases_left: usize,
}

impl<'a, 'w> Driver<'a, 'w> {
    pub fn new(
        course: Course<'a>,
        journal: Journal,
        real: RealValues<'a>,
        server: &'a ServerPlan,
        writer: Option<&'w mut RunWriter>,
        mailbox: Mailbox,
        host: &'a Host,
    ) -> Self {
        let sender = mailbox.sender.clone();
        mailbox.runtime.spawn(host.interrupt.watch(move || drop(sender.send(Mail::Signal))));
        let protocol = course.protocol();
        Driver {
            protocol,
            server,
            host,
            cases_left: (0..protocol.cases.len()).filter(|case| course.scorer().selection().has(*case)).count(),
            course,
            journal,
            real,
            writer,
            transport: None,
            local: LocalWork::default(),
            mailbox,
            answers: VecDeque::new(),
            signals_seen: 0,
        }
    }

    /// Goes on until the course is done. It fails only if the evidence cannot be written.
    pub fn drive(&mut self) -> Result<()> {
        loop {
            while let Some(order) = self.course.next_order() {
                self.obey(order)?;
            }
            if let Some((time, event)) = self.answers.pop_front() {
                self.observe(time, event)?;
            } else if let Some(number) = self.host.interrupt.after(self.signals_seen) {
                self.signals_seen += 1;
                self.observe(self.mailbox.clock.now(), Event::Signal { number })?;
            } else if self.course.is_done() {
                return Ok(());
            } else if !self.send()? {
                self.wait()?;
            }
        }
    }

    pub fn into_parts(self) -> (Course<'a>, Journal, RealValues<'a>) {
        (self.course, self.journal, self.real)
    }

    fn obey(&mut self, order: Order) -> Result<()> {
        match order {
            Order::Spawn { process } => self.spawn(process),
            Order::Stop { patience, .. } => {
                self.transport.iter_mut().for_each(|(_, transport)| transport.stop(patience))
            }
            Order::Hurry => self.transport.iter_mut().for_each(|(_, transport)| transport.hurry()),
            Order::Render { call, rung } => {
                let case = call.case;
                if let Some(row) = self.course.scorer().current_row(case) {
                    self.real.turn_to_row(case, row);
                }
                let rendered = self.course.rendering(case, rung).call(&self.real.templates(Some(call)));
                if self.real.met_old_arithmetic.take() {
                    self.warn(campaign_score::OLD_ARITHMETIC);
                }
                let case = self.name_of(call);
                self.answer(match rendered {
                    Ok(call) => Event::Rendered { case, call },
                    Err(error) => Event::Unusable { case, why: error.to_string() },
                });
            }
            Order::Explain { call, why } => self.answer(Event::Unusable { case: self.name_of(call), why }),
            Order::LookFor { call, variables, programs } => {
                self.answer(Event::Missing {
                    case: self.name_of(call),
                    missing: self.server.missing(&variables, &programs),
                });
            }
            Order::Consult(consultation) => self.local.consult(consultation, self.host.operator.clone(), &self.mailbox),
            Order::EndConsultation => self.local.end_consultation(),
            Order::Exec { call, argv } => self.exec(call, argv),
            Order::Ask { call, question } => {
                self.answer(Event::Began { case: self.name_of(call) });
                self.local.ask(&self.name_of(call), question, self.host.operator.clone(), &self.mailbox);
            }
            Order::Abort { call } => self.local.end(&self.name_of(call)),
            Order::Warn(text) => self.warn(&text),
            Order::Catalog(catalog) => {
                self.host.listener.hear(host::Event::ServerUp(&catalog.redacted));
                if let Some(writer) = &mut self.writer {
                    writer.write_json(layout::CATALOG, &Redacted::derived(&catalog.redacted))?;
                }
                self.real.catalog = Some(catalog);
            }
            Order::Repeat { case, plan } => {
                self.host.listener.hear_progress(Progress::TrialsBegan { case: &self.protocol.cases[case].name, plan });
            }
            Order::Trial(trial) => {
                self.writer.iter_mut().try_for_each(|writer| writer.write_trial(&Redacted::derived(&trial)))?;
                self.host
                    .listener
                    .hear_progress(Progress::TrialEnded { case: &trial.case, is_met: trial.is_met_trial() });
            }
            Order::Receipt { receipt, ends_case, gate } => self.store(*receipt, ends_case, gate)?,
        }
        Ok(())
    }

    fn name_of(&self, call: CallId) -> String {
        call.name(self.protocol)
    }

    fn answer(&mut self, event: Event) {
        self.answers.push_back((self.mailbox.clock.now(), event));
    }

    pub fn warn(&mut self, text: &str) {
        let text = campaign_json::shorten(&self.journal.redactor.quiet().text(text), 600).into_owned();
        self.answer(Event::Warning { text });
    }

    fn spawn(&mut self, process: u64) {
        let sender = self.mailbox.sender.clone();
        let inbox = Inbox::new(move |arrival| drop(sender.send(Mail::Server(process, arrival))));
        let limit = self.server.setup.max_message_bytes;
        let folder = self.writer.as_ref().map(|writer| writer.dir());
        self.journal.forget_stderr();
        match Stdio::spawn(&self.server.launch, limit, folder, &self.mailbox.runtime, inbox) {
            Ok(transport) => {
                self.transport = Some((process, Box::new(transport)));
                self.answer(Event::Started { process });
            }
            Err(why) => {
                self.answer(Event::NotStarted { process, why: format!("cannot start `{}`: {why}", self.server.label) })
            }
        }
    }

    fn exec(&mut self, call: CallId, argv: Vec<String>) {
        let base = &self.server.launch.base;
        let folder =
            self.protocol.more_options(call.case).cwd.as_ref().map_or_else(|| base.clone(), |cwd| base.join(cwd));
        let case = self.name_of(call);
        let mut words = argv.into_iter();
        let launch = Launch {
            command: words.next().unwrap_or_default(),
            args: words.collect(),
            cwd: folder.clone(),
            base: folder,
            ..self.server.launch.clone()
        };
        let began = self.mailbox.clock.now();
        let folder = self.writer.as_ref().map(|writer| writer.dir());
        let event = match self.local.exec(&case, &launch, folder, self.server.setup.max_message_bytes, &self.mailbox) {
            Ok(()) => Event::Began { case },
            Err(why) => Event::Returned { case, ending: LocalEnding::NotStarted { why: why.to_string() } },
        };
        self.answers.push_back((began, event));
    }

    fn store(&mut self, receipt: WithSecrets<FullReceipt>, ends_case: bool, gate: Option<Status>) -> Result<()> {
        self.real.cases.add_fields(receipt.real());
        let receipt = Redacted::derived(receipt.redacted);
        let Some(writer) = &mut self.writer else { return Ok(()) };
        writer.write_full_receipt(&receipt)?;
        if ends_case {
            if self.protocol.has_trials() {
                writer.close_trials(&receipt.case);
                self.host.listener.hear_progress(Progress::TrialsEnded { case: &receipt.case });
            }
            self.host.listener.hear(host::Event::CaseFinished { receipt: &receipt, gate });
            // Rows from a reply were not counted, so this can run out early.
            let Some(cases_left) = self.cases_left.checked_sub(1) else { return Ok(()) };
            self.cases_left = cases_left;
            if self.cases_left == 0 || self.cases_left >= LAST_EARLY_SYNC && self.cases_left.is_power_of_two() {
                writer.begin_sync();
            }
        }
        Ok(())
    }

    /// Writes the next line, if there is one and the server takes it.
    fn send(&mut self) -> Result<bool> {
        let (Some((process, line)), Some((_, transport))) = (self.course.outgoing(), &mut self.transport) else {
            return Ok(false);
        };
        let Some(began) = transport.try_send(line) else { return Ok(false) };
        let time = self.mailbox.clock.at(began);
        let line = line.to_vec();
        self.pass_on_stderr(time)?;
        let clean = self.record_line(Passage { time, process, direction: Direction::Sent, cut: false }, &line)?;
        expect_agreement(self.course.on_sent(process, &clean, time));
        Ok(true)
    }

    fn wait(&mut self) -> Result<()> {
        if let Some(writer) = self.writer.as_mut().filter(|_| self.cases_left > 0) {
            writer.prepare_receipt();
        }
        let deadline = self.course.deadline();
        match self.mailbox.next(deadline) {
            None => {
                let time = self.mailbox.clock.now().max(deadline.unwrap_or_default());
                self.pass_on_stderr(time)?;
                self.observe(time, Event::Timer)
            }
            Some(Mail::Event(time, event)) => {
                if let Event::Returned { case, .. } = &event {
                    self.local.end(case);
                }
                self.observe(self.mailbox.clock.at(time), event)
            }
            Some(Mail::Server(process, arrival))
                if self.transport.as_ref().is_some_and(|(current, _)| *current == process) =>
            {
                self.take_arrival(process, arrival)
            }
            Some(Mail::Server(..) | Mail::Signal) => Ok(()),
        }
    }

    fn take_arrival(&mut self, process: u64, arrival: Arrival) -> Result<()> {
        let time = self.mailbox.clock.at(arrival.time);
        let end = |exit: Exit| ProcessEnd {
            process,
            code: exit.code,
            signal: exit.signal,
            stderr: self.journal.stderr_ending(),
        };
        let event = match arrival.news {
            News::Line { bytes, is_cut } => {
                return self.receive(Passage { time, process, direction: Direction::Received, cut: is_cut }, bytes);
            }
            News::Stderr(bytes) => return self.journal.stderr(&bytes),
            News::Writable => return Ok(()),
            News::Listening => Event::Listening { process },
            News::Ended(exit) => Event::Ended(end(exit)),
            News::Stopped(exit) => {
                let stopped = Event::Stopped(end(exit));
                self.transport = None;
                stopped
            }
        };
        self.observe(time, event)
    }

    fn receive(&mut self, passage: Passage, bytes: Vec<u8>) -> Result<()> {
        let limit = self.server.setup.max_message_bytes;
        let cut_at = passage.cut.then_some(limit);
        let real = Incoming::parse(&bytes, cut_at);
        let weight = self.course.session().weigh(&real);
        if passage.cut {
            self.warn(&format!(
                "a line is longer than the limit of {limit} bytes (server.max_message_bytes); only its start is kept"
            ));
        }
        if !self.journal.admits(weight, bytes.len()) {
            self.leave_out(weight, &real);
            return Ok(());
        }
        self.pass_on_stderr(passage.time)?;
        let line = match self.record_line(passage, &bytes)?.into_inner() {
            Cow::Borrowed(_) => real,
            Cow::Owned(clean) => Incoming::parse(&clean, cut_at).with_real(real),
        };
        drop(bytes);
        expect_agreement(self.course.on_received(passage.process, line, passage.time));
        Ok(())
    }

    /// A line that is not in the record must not reach the course, or a replay would go otherwise.
    fn leave_out(&mut self, weight: Weight, line: &Incoming) {
        if self.journal.dropped_lines == 1 {
            self.warn("notifications and noise passed the limit of 10,000 lines or 8 MiB; run.json counts those that were dropped");
        }
        if let (Weight::Routine, Some((_, transport))) = (weight, &mut self.transport) {
            // A server that asks without reading the answers gets none.
            for answer in self.course.session().answer_off_the_record(line) {
                transport.try_send(&answer);
            }
        }
    }

    /// Gives what the server has written to stderr to the calls that are out. It leads to no order.
    fn pass_on_stderr(&mut self, time: Duration) -> Result<()> {
        if !self.journal.has_new_stderr() {
            return Ok(());
        }
        match self.journal.take_new_stderr().filter(|_| self.course.session().has_cases_waiting()) {
            Some(text) => self.observe(time, Event::Stderr { text }),
            None => Ok(()),
        }
    }

    fn record_line<'l>(&mut self, passage: Passage, line: &'l [u8]) -> Result<Redacted<Cow<'l, [u8]>>> {
        let clean = self.journal.redact_line(line, self.course.session().next_id());
        self.record_redactions(passage.time)?;
        self.journal.write_line(passage, &clean)?;
        Ok(clean)
    }

    fn observe(&mut self, time: Duration, event: Event) -> Result<()> {
        if let Event::Warning { text } = &event {
            if !self.course.is_new_warning(text) {
                return Ok(());
            }
            self.host.listener.hear(host::Event::Warning(text));
        }
        let event = self.journal.redact_event(event);
        self.record_redactions(time)?;
        self.journal.write_event(time, &event.redacted)?;
        expect_agreement(self.course.on_event(event, time));
        Ok(())
    }

    /// Comes before whatever was redacted, so that no kill can leave a marker without its finding.
    fn record_redactions(&mut self, time: Duration) -> Result<()> {
        if self.journal.redactor.has_news() {
            let event = Event::Redacted(self.journal.redactor.news());
            self.journal.write_event(time, &event)?;
            expect_agreement(self.course.on_event(event.into(), time));
        }
        Ok(())
    }
}

/// The driver reports only what the course asked for, so a contradiction is a bug here. A release build goes on and
/// seals the run, and `verify` then reports it.
fn expect_agreement<T>(fed: std::result::Result<T, Contradiction>) {
    debug_assert!(fed.is_ok(), "the course disagrees with the driver: {:?}", fed.err());
}
