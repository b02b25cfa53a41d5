//! The driver's hold on the services of a run.

use std::sync::Arc;

use campaign_evidence::events::Event;
use campaign_evidence::{Result, RunWriter, layout};
use campaign_mcp::http::{ServiceNews, Wish, start_service};
use campaign_mcp::{Inbox, News};
use campaign_os::Dir;
use campaign_redact::Redactor;
use tokio::sync::watch;

use crate::driving::mailbox::{Mail, Mailbox};
use crate::driving::stderr::Stderr;
use crate::planning::server_plan::ServicePlan;

pub struct Services<'a> {
    plans: &'a [ServicePlan],
    /// By service. Both of its outputs go there.
    pub logs: Vec<Stderr>,
    wish: watch::Sender<Wish>,
    skips_grace: bool,
    running: usize,
}

impl<'a> Services<'a> {
    /// Without a `writer`, no log is stored.
    pub fn new(plans: &'a [ServicePlan], redactor: &Arc<Redactor>, writer: Option<&RunWriter>) -> Result<Self> {
        let open_log = |plan: &ServicePlan| {
            let log = writer.map(|writer| writer.open_stderr_log(&layout::log_of_service(&plan.name)));
            Ok(Stderr::new(redactor.clone(), log.transpose()?))
        };
        let logs = plans.iter().map(open_log).collect::<Result<_>>()?;
        Ok(Services { plans, logs, wish: watch::Sender::new(Wish::Run), skips_grace: false, running: 0 })
    }

    /// Gives an event at once if the program cannot be started.
    pub fn start(&mut self, name: &str, locked: Option<&Dir>, mailbox: &Mailbox) -> Option<Event> {
        let (service, plan) = self.plans.iter().enumerate().find(|(_, plan)| plan.name == name)?;
        let (for_log, for_news) = (mailbox.sender.clone(), mailbox.sender.clone());
        let log = Inbox::new(move |arrival| drop(for_log.send(Mail::ServiceLog { service, arrival })));
        let tell = move |time, news| drop(for_news.send(Mail::Service { service, time, news }));
        let _entered = mailbox.runtime.enter();
        let readiness = (plan.readiness.clone(), plan.startup_timeout);
        match start_service(&plan.launch, readiness, locked, &log, self.wish.subscribe(), tell) {
            Ok(watcher) => {
                self.running += 1;
                mailbox.runtime.spawn(watcher);
                None
            }
            Err(why) => Some(self.failure(service, format!("could not be started as `{}`: {why}", plan.label))),
        }
    }

    /// Gives the event at once if none is running.
    pub fn stop(&mut self) -> Option<Event> {
        self.wish.send_replace(if self.skips_grace { Wish::Kill } else { Wish::Stop });
        (self.running == 0).then_some(Event::ServicesStopped)
    }

    pub fn skip_grace(&mut self) {
        self.skips_grace = true;
        if *self.wish.borrow() == Wish::Stop {
            self.wish.send_replace(Wish::Kill);
        }
    }

    pub fn on_log(&mut self, service: usize, news: News) -> Result<()> {
        if let News::Stderr(bytes) = news { self.logs[service].append(&bytes) } else { Ok(()) }
    }

    pub fn on_news(&mut self, service: usize, news: ServiceNews) -> Option<Event> {
        let plan = &self.plans[service];
        match news {
            ServiceNews::Ready => Some(Event::ServiceReady { service: plan.name.clone() }),
            ServiceNews::Ended(exit) => Some(self.failure(service, exit.to_string())),
            ServiceNews::NeverReady(found) => {
                let seconds = plan.startup_timeout.as_secs_f64();
                Some(
                    self.failure(service, format!("was not ready within {seconds} s (its `startup_timeout`): {found}")),
                )
            }
            ServiceNews::Stopped => {
                self.running -= 1;
                (self.running == 0).then_some(Event::ServicesStopped)
            }
        }
    }

    fn failure(&self, service: usize, why: String) -> Event {
        let log = self.logs[service].ending();
        let why = if log.is_empty() { why } else { format!("{why}; its log ends:\n{log}") };
        Event::ServiceFailed { service: self.plans[service].name.clone(), why }
    }
}
