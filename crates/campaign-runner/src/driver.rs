//! Carries out the orders of a course, and feeds it what happens. It decides nothing.

mod traffic;

use std::collections::VecDeque;
use std::time::Duration;

use campaign_course::{CallId, Course, Order, WithSecrets, catalog_paths};
use campaign_evidence::events::{Event, LocalEnding};
use campaign_evidence::{Courier, FullReceipt, Result, RunWriter, Status};
use campaign_mcp::Launch;
use campaign_protocol::{Protocol, ServerId};
use campaign_redact::Redacted;

use crate::host::{self, Host, Progress};
use crate::journal::{Journal, expect_agreement};
use crate::line::Line;
use crate::local::LocalWork;
use crate::mailbox::{HAS_SPARE_CORE, Mail, Mailbox};
use crate::scope::RealValues;
use crate::server_plan::ServerPlan;
use crate::stderr::Stderr;

/// A run syncs this many cases before its end, twice as many, and so on, so that the sync at the seal is short.
const LAST_EARLY_SYNC: usize = 1024;
/// With fewer cases, a thread for their receipts would save nothing.
const COURIER_FROM_CASES: usize = 100;

pub struct Driver<'a, 'w> {
    protocol: &'a Protocol,
    /// By server.
    lines: Vec<Line<'a>>,
    host: &'a Host,
    course: Course<'a>,
    journal: Journal,
    real: RealValues<'a>,
    /// Absent when there is no run, as under `init`.
    writer: Option<&'w mut RunWriter>,
    /// If it is there, it writes the receipts. Nothing may be done that others can see until it has been waited for.
    courier: Option<Courier>,
    local: LocalWork,
    mailbox: Mailbox,
    /// Events that answer an order at once. They wait until the course has no more orders, as they do in a replay.
    answers: VecDeque<(Duration, Event)>,
    signals_seen: usize,
    cases_left: usize,
}

pub struct DriverParts<'a> {
    pub course: Course<'a>,
    pub journal: Journal,
    pub real: RealValues<'a>,
    /// By server.
    pub stderr: Vec<Stderr>,
}

impl<'a, 'w> Driver<'a, 'w> {
    pub fn new(
        course: Course<'a>,
        journal: Journal,
        real: RealValues<'a>,
        lines: Vec<Line<'a>>,
        writer: Option<&'w mut RunWriter>,
        mailbox: Mailbox,
        host: &'a Host,
    ) -> Self {
        let sender = mailbox.sender.clone();
        mailbox.runtime.spawn(host.interrupt.watch(move || drop(sender.send(Mail::Signal))));
        let protocol = course.protocol();
        let cases_left = (0..protocol.cases.len()).filter(|case| course.scorer().selection().has(*case)).count();
        let is_long = cases_left >= COURIER_FROM_CASES && *HAS_SPARE_CORE;
        let courier = writer.as_deref().filter(|_| is_long).and_then(|writer| Courier::start(writer).ok());
        Driver {
            protocol,
            lines,
            host,
            cases_left,
            courier,
            course,
            journal,
            real,
            writer,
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
                self.await_receipt()?;
                self.obey(order)?;
            }
            self.await_receipt()?;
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

    fn await_receipt(&mut self) -> Result<()> {
        match (&mut self.courier, &mut self.writer) {
            (Some(courier), Some(writer)) => courier.wait(writer),
            _ => Ok(()),
        }
    }

    /// Nothing that the run started outlives this.
    pub fn into_parts(self) -> DriverParts<'a> {
        let stderr = self.lines.into_iter().map(|line| line.stderr).collect();
        DriverParts { course: self.course, journal: self.journal, real: self.real, stderr }
    }

    fn obey(&mut self, order: Order) -> Result<()> {
        match order {
            Order::Spawn { server, process } => self.spawn(server, process),
            Order::Stop { server, patience } => self.lines[server].if_open(|transport| transport.stop(patience)),
            Order::Close { server, request } => self.lines[server].if_open(|transport| transport.close(request)),
            Order::Hurry => self.lines.iter_mut().for_each(|line| line.if_open(|transport| transport.hurry())),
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
                    missing: self.plan_of(call).missing(&variables, &programs),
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
            Order::Catalog(server, catalog) => {
                self.host.listener.hear(host::Event::ServerUp(&catalog.redacted));
                if let Some(writer) = &mut self.writer {
                    catalog_paths(self.protocol, server)
                        .try_for_each(|path| writer.write_json(&path, &Redacted::derived(&catalog.redacted)))?;
                }
                self.real.set_catalog(server, catalog);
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

    /// A local action gets the environment of its case's server.
    fn plan_of(&self, call: CallId) -> &'a ServerPlan {
        self.lines[self.protocol.more_options(call.case).server].plan
    }

    fn spawn(&mut self, server: ServerId, process: u64) {
        let line = &mut self.lines[server];
        let event = match line.open(server, process, self.writer.as_ref().map(|writer| writer.dir()), &self.mailbox) {
            Ok(()) => Event::Started { process },
            Err(why) => Event::NotStarted { process, why: format!("cannot start `{}`: {why}", line.plan.label) },
        };
        self.answer(event);
    }

    fn exec(&mut self, call: CallId, argv: Vec<String>) {
        let plan = self.plan_of(call);
        let base = &plan.launch.base;
        let folder =
            self.protocol.more_options(call.case).cwd.as_ref().map_or_else(|| base.clone(), |cwd| base.join(cwd));
        let case = self.name_of(call);
        let mut words = argv.into_iter();
        let launch = Launch {
            command: words.next().unwrap_or_default(),
            args: words.collect(),
            cwd: folder.clone(),
            base: folder,
            ..plan.launch.clone()
        };
        let began = self.mailbox.clock.now();
        let folder = self.writer.as_ref().map(|writer| writer.dir());
        let event = match self.local.exec(&case, &launch, folder, plan.setup.max_message_bytes, &self.mailbox) {
            Ok(()) => Event::Began { case },
            Err(why) => Event::Returned { case, ending: LocalEnding::NotStarted { why: why.to_string() } },
        };
        self.answers.push_back((began, event));
    }

    fn store(&mut self, receipt: WithSecrets<FullReceipt>, ends_case: bool, gate: Option<Status>) -> Result<()> {
        self.real.cases.add_fields(receipt.real());
        let receipt = Redacted::derived(receipt.redacted);
        let Some(writer) = &mut self.writer else { return Ok(()) };
        match &mut self.courier {
            Some(courier) => courier.send(&receipt, writer)?,
            None => writer.write_full_receipt(&receipt)?,
        }
        if ends_case {
            if self.protocol.has_trials() {
                writer.close_trials(&receipt.case)?;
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

    fn wait(&mut self) -> Result<()> {
        if let Some(writer) = self.writer.as_mut().filter(|_| self.cases_left > 0 && self.courier.is_none()) {
            writer.prepare_receipt();
        }
        if !self.mailbox.has_mail_soon() {
            self.writer.iter_mut().try_for_each(|writer| writer.flush_trials())?;
        }
        let deadline = self.course.deadline();
        match self.mailbox.next(deadline) {
            None => {
                let time = self.mailbox.clock.now().max(deadline.unwrap_or_default());
                self.protocol.servers().try_for_each(|server| self.pass_on_stderr(server, time))?;
                self.observe(time, Event::Timer)
            }
            Some(Mail::Event(time, event)) => {
                if let Event::Returned { case, .. } = &event {
                    self.local.end(case);
                }
                self.observe(self.mailbox.clock.at(time), event)
            }
            Some(Mail::Server { server, process, arrival }) => self.take_arrival(server, process, arrival),
            Some(Mail::Signal) => Ok(()),
        }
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
