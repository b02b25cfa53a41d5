//! Carries out the orders of a course, and feeds it what happens. It decides nothing.

mod traffic;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use campaign_course::{Course, Order, WithSecrets, catalog_paths};
use campaign_evidence::events::{Event, Json, LocalEnding};
use campaign_evidence::{Action, Courier, FullReceipt, Result, RunWriter, Status};
use campaign_generate::Generator;
use campaign_mcp::Launch;
use campaign_protocol::cases::CaseDef;
use campaign_protocol::{Protocol, ServerId};
use campaign_redact::Redacted;
use campaign_score::rows_in;

use crate::driving::drawing;
use crate::driving::journal::{Journal, expect_agreement};
use crate::driving::local::LocalWork;
use crate::driving::mailbox::{HAS_SPARE_CORE, Mail, Mailbox};
use crate::driving::models::ModelLink;
use crate::driving::scope::RealValues;
use crate::driving::server_link::ServerLink;
use crate::driving::services::Services;
use crate::driving::stderr::Stderr;
use crate::driving::watch::WorkspaceWatch;
use crate::host::{self, Host, Progress};

/// A run syncs this many cases before its end, twice as many, and so on, so that the sync at the seal is short.
const LAST_EARLY_SYNC: usize = 1024;
/// With fewer cases, a thread for their receipts would save nothing.
const COURIER_FROM_CASES: usize = 100;

pub struct Driver<'a, 'w> {
    protocol: &'a Protocol,
    /// By server.
    links: Vec<ServerLink<'a>>,
    services: Services<'a>,
    models: ModelLink<'a>,
    host: &'a Host,
    course: Course<'a>,
    journal: Journal,
    real: RealValues<'a>,
    /// Absent when there is no run, as under `init`.
    writer: Option<&'w mut RunWriter>,
    /// If it is there, it writes the receipts. Nothing may be done that others can see until it has been waited for.
    courier: Option<Courier>,
    /// The latest trial. It is written while the next call is out, when there is nothing else to do.
    unwritten_trial: Option<Arc<FullReceipt>>,
    local: LocalWork,
    generator: Generator,
    watch: Option<WorkspaceWatch>,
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
    /// Those of the servers, and then those of the services.
    pub stderr: Vec<Stderr>,
}

impl<'a, 'w> Driver<'a, 'w> {
    pub fn new(
        course: Course<'a>,
        journal: Journal,
        real: RealValues<'a>,
        (links, services, models): (Vec<ServerLink<'a>>, Services<'a>, ModelLink<'a>),
        writer: Option<&'w mut RunWriter>,
        mailbox: Mailbox,
        host: &'a Host,
    ) -> Self {
        let sender = mailbox.sender.clone();
        mailbox.runtime.spawn(host.interrupt.watch(move || drop(sender.send(Mail::Signal))));
        let protocol = course.protocol();
        let cases_left = protocol.case_ids().filter(|case| course.board().selection().has(*case)).count();
        let is_long = cases_left >= COURIER_FROM_CASES && *HAS_SPARE_CORE;
        let courier = writer.as_deref().filter(|_| is_long).and_then(|writer| Courier::start(writer).ok());
        Driver {
            generator: Generator::new(real.workspace()),
            watch: protocol.lints.watches_workspace().then(|| WorkspaceWatch::new(real.workspace().as_ref())),
            protocol,
            links,
            services,
            models,
            host,
            cases_left,
            courier,
            course,
            journal,
            real,
            writer,
            unwritten_trial: None,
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
                // Only the listener hears of the end of a case, so that can overlap with writing its receipt.
                if !matches!(order, Order::CaseEnded { .. }) {
                    self.await_receipt()?;
                }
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
        let stderr = self.links.into_iter().map(|link| link.stderr).chain(self.services.logs).collect();
        DriverParts { course: self.course, journal: self.journal, real: self.real, stderr }
    }

    fn obey(&mut self, order: Order<'a>) -> Result<()> {
        match order {
            Order::Spawn { server, process } => self.spawn(server, process),
            Order::Stop { server, patience } => self.links[server].if_open(|transport| transport.stop(patience)),
            Order::Close { server, request } => self.links[server].if_open(|transport| transport.close(request)),
            Order::StartService(name) => {
                let failure = self.services.start(name, self.writer.as_ref().map(|writer| writer.dir()), &self.mailbox);
                failure.into_iter().for_each(|event| self.answer(event));
            }
            Order::StopServices => self.services.stop().into_iter().for_each(|event| self.answer(event)),
            Order::SkipGrace => {
                self.links.iter_mut().for_each(|link| link.if_open(|transport| transport.hurry()));
                self.services.skip_grace();
            }
            Order::Render { path, call, bindings, .. } => {
                let rendered = call.render(&self.real.templates(Some(bindings.real())));
                self.answer_with_rendered(match rendered {
                    Ok(rendered) => {
                        if call.call.action == Action::Exec {
                            self.real.learn_secrets_in(&rendered.target.0);
                        }
                        Event::Rendered { case: path, call: rendered }
                    }
                    Err(error) => Event::Unusable { case: path, why: error.to_string() },
                });
            }
            Order::RenderRows { path, rows, bindings, .. } => {
                let rendered = self.real.templates(Some(bindings.real())).render_quotably(rows);
                self.answer_with_rendered(match rows_in(rendered) {
                    Ok(rows) => Event::Rows { case: path, rows: Json(rows.into()) },
                    Err(why) => Event::Unusable { case: path, why },
                });
            }
            Order::Draw { path, call, bindings, drawing } => {
                let (tools, params) = (self.course.tools(call.def.server), self.course.board().params());
                let templates = self.real.templates(Some(bindings.real()));
                let drawn = drawing::draw(&mut self.generator, call, &drawing, tools, &templates, params);
                self.answer_with_rendered(match drawn {
                    Ok(arguments) => Event::Drawn { case: path, arguments: Json(arguments) },
                    Err(why) => Event::Unusable { case: path, why },
                });
            }
            Order::RenderPrompts { path, prompts, bindings, .. } => {
                let rendered = prompts.render(&self.real.templates(Some(bindings.real())));
                self.answer_with_rendered(match rendered {
                    Ok(values) => Event::Prompted { case: path, values: Json(values) },
                    Err(error) => Event::Unusable { case: path, why: error.to_string() },
                });
            }
            Order::AskModel(request) => match self.models.ask(&request) {
                Ok(reply) => self.local.await_model(request, reply, &self.mailbox),
                Err(ending) => {
                    self.answer(Event::Replied { case: request.path, request_sha256: request.sha256, ending })
                }
            },
            Order::Spent(spent) => {
                let total = self.models.spending.add(spent);
                self.host.listener.hear_progress(Progress::Spent { tokens: total.usage.tokens(), cost: total.cost });
            }
            Order::TaskEnded(tally) => self
                .host
                .listener
                .hear_progress(Progress::TaskEnded { is_met: tally.met > 0, is_measured: tally.unmeasured == 0 }),
            Order::Explain { path, why } => self.answer(Event::Unusable { case: path, why }),
            Order::CheckRequirements { path, server, variables, programs } => {
                self.answer(Event::Missing {
                    case: path,
                    missing: self.links[server].plan.missing(&variables, &programs),
                });
            }
            Order::RequestApproval(request) => {
                self.local.request_approval(request, self.host.operator.clone(), &self.mailbox)
            }
            Order::WithdrawApprovalRequest => self.local.withdraw_approval_request(),
            Order::Exec { path, def, argv } => self.exec(path, def, argv),
            Order::Ask { path, question } => {
                self.answer(Event::Began { case: path.clone() });
                self.local.ask(&path, question, self.host.operator.clone(), &self.mailbox);
            }
            Order::Abort { path } => self.local.end(&path),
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
                self.host.listener.hear_progress(Progress::TrialsBegan { case: &case, plan });
            }
            Order::Trial(trial) => {
                self.learn_ids(trial.real());
                let trial = trial.redacted;
                self.host
                    .listener
                    .hear_progress(Progress::TrialEnded { case: &trial.case, is_met: trial.is_met_trial() });
                self.write_trial()?;
                self.unwritten_trial = Some(trial);
            }
            Order::Receipt(receipt) => self.store(&receipt)?,
            Order::CaseEnded { receipt, gate } => self.end_case(&receipt, gate)?,
        }
        Ok(())
    }

    fn answer_with_rendered(&mut self, event: Event) {
        if self.real.met_old_arithmetic.take() {
            self.warn(campaign_score::OLD_ARITHMETIC);
        }
        self.answer(event);
    }

    fn answer(&mut self, event: Event) {
        self.answers.push_back((self.mailbox.clock.now(), event));
    }

    pub fn warn(&mut self, text: &str) {
        let text = campaign_json::shorten(&self.journal.redactor.quiet().text(text), 600).into_owned();
        self.answer(Event::Warning { text });
    }

    fn spawn(&mut self, server: ServerId, process: u64) {
        self.generator.pool.note_new_start();
        let link = &mut self.links[server];
        let event = match link.open(server, process, self.writer.as_ref().map(|writer| writer.dir()), &self.mailbox) {
            Ok(()) => Event::Started { process },
            Err(why) => Event::NotStarted { process, why: format!("cannot start `{}`: {why}", link.plan.label) },
        };
        self.answer(event);
    }

    /// The program gets the environment of its case's server.
    fn exec(&mut self, case: String, def: &CaseDef, argv: Vec<String>) {
        let plan = self.links[def.server].plan;
        let base = &plan.launch.base;
        let folder = def.cwd.as_ref().map_or_else(|| base.clone(), |cwd| base.join(cwd));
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

    fn learn_ids(&mut self, receipt: &FullReceipt) {
        if self.protocol.has_generated_cases {
            drawing::learn_from(&mut self.generator, receipt);
        }
    }

    fn store(&mut self, receipt: &WithSecrets<Arc<FullReceipt>>) -> Result<()> {
        self.learn_ids(receipt.real());
        self.real.cases.add_fields(&**receipt.real());
        let receipt = Redacted::derived(&*receipt.redacted);
        match (&mut self.courier, &mut self.writer) {
            (Some(courier), Some(writer)) => courier.send(&receipt, writer),
            (None, Some(writer)) => writer.write_borrowed_receipt(&receipt),
            (_, None) => Ok(()),
        }
    }

    fn write_trial(&mut self) -> Result<()> {
        match (self.unwritten_trial.take(), &mut self.writer) {
            (Some(trial), Some(writer)) => writer.write_trial(&Redacted::derived(&trial)),
            _ => Ok(()),
        }
    }

    fn end_case(&mut self, receipt: &FullReceipt, gate: Option<Status>) -> Result<()> {
        self.write_trial()?;
        let Some(writer) = &mut self.writer else { return Ok(()) };
        let listener = &self.host.listener;
        if self.protocol.has_trials() {
            writer.close_trials(&receipt.case)?;
            listener.hear_progress(Progress::TrialsEnded { case: &receipt.case });
        }
        listener.hear(host::Event::CaseFinished { receipt, gate });
        if receipt.is_flow() {
            listener.hear_progress(Progress::FlowEnded { receipt });
        }
        writer.begin_sync_if_due();
        // Rows from a reply were not counted, so this can run out early.
        let Some(cases_left) = self.cases_left.checked_sub(1) else { return Ok(()) };
        self.cases_left = cases_left;
        if self.cases_left == 0 || self.cases_left >= LAST_EARLY_SYNC && self.cases_left.is_power_of_two() {
            writer.begin_sync();
        }
        Ok(())
    }

    fn wait(&mut self) -> Result<()> {
        self.write_trial()?;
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
                if let Event::Returned { case, .. } | Event::Replied { case, .. } = &event {
                    self.local.end(case);
                }
                self.observe(self.mailbox.clock.at(time), event)
            }
            Some(Mail::Server { server, process, arrival }) => self.take_arrival(server, process, arrival),
            Some(Mail::ServiceLog { service, arrival }) => self.services.on_log(service, arrival.news),
            Some(Mail::Service { service, time, news }) => self
                .services
                .on_news(service, news)
                .map_or(Ok(()), |event| self.observe(self.mailbox.clock.at(time), event)),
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
