//! A session on a transport, as the tasks of one [`crate::Connection`] share it.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use campaign_course::session::{Exchange, Importance, Incoming, Session, SessionReport, Ticket};
use campaign_evidence::events::ProcessEnd;

use crate::process::Exit;
use crate::recorder::{Recorder, Traffic};
use crate::transport::{News, Transport};

const STDERR_TAIL: usize = 64 << 10;

pub struct Shared {
    pub session: Session,
    pub transport: Box<dyn Transport>,
    pub process: u64,
    pub recorder: Arc<dyn Recorder>,
    pub line_limit: usize,
    pub started: Instant,
    pub heard: PendingNews,
}

/// What has come, until the caller that waits for it takes it.
#[derive(Default)]
pub struct PendingNews {
    pub sent: HashSet<Ticket>,
    pub finished: BTreeMap<Ticket, Box<Exchange>>,
    pub stderr_tail: Vec<u8>,
    pub is_listening: bool,
    pub stopped: Option<Exit>,
}

impl Shared {
    pub fn now(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn take_in(&mut self, news: News) {
        let now = self.now();
        match news {
            News::Line { bytes, is_cut } => {
                let line = Incoming::parse(&bytes, is_cut.then_some(self.line_limit));
                let traffic = match self.session.importance_of(&line) {
                    Importance::Essential => Traffic::Essential,
                    Importance::Routine => Traffic::Unscripted,
                    Importance::Chatter => Traffic::Chatter,
                };
                self.recorder.received(self.process, &bytes, traffic);
                self.session.on_line(line, now);
            }
            News::Stderr(bytes) => {
                self.recorder.stderr(&bytes);
                let tail = &mut self.heard.stderr_tail;
                tail.extend_from_slice(&bytes);
                tail.drain(..tail.len().saturating_sub(STDERR_TAIL));
            }
            News::Listening => self.heard.is_listening = true,
            News::Writable
            | News::Heads(_)
            | News::Failed { .. }
            | News::Unused { .. }
            | News::Warning(_)
            | News::FellBack
            | News::SessionLost => {}
            News::Ended(exit) | News::Stopped(exit) => {
                let end =
                    ProcessEnd { process: self.process, code: exit.code, signal: exit.signal, stderr: String::new() };
                self.session.on_end(&end, now);
                self.heard.stopped = self.heard.stopped.or(matches!(news, News::Stopped(_)).then_some(exit));
            }
        }
    }

    /// Fires the timers that are due, writes what can be written, and collects the session's reports.
    pub fn catch_up(&mut self) {
        while let Some(due) = self.session.deadline().filter(|due| *due <= self.now()) {
            self.session.on_timer(due);
        }
        while let Some(line) = self.session.outgoing().map(<[u8]>::to_vec)
            && self.transport.try_send(&line, &Default::default()).is_some()
        {
            self.recorder.sent(self.process, &line, Traffic::Essential);
            let _ = self.session.on_sent(&line, self.now());
        }
        while let Some(report) = self.session.next_report() {
            match report {
                SessionReport::Sent(ticket) => drop(self.heard.sent.insert(ticket)),
                SessionReport::Finished(ticket, exchange) => drop(self.heard.finished.insert(ticket, exchange)),
                SessionReport::Warning(warning) => self.recorder.warn(warning),
                SessionReport::Fault(fault, _) => self.recorder.warn(fault.by("the server", None).message),
                SessionReport::Abandoned(_) => {}
            }
        }
    }

    pub fn take_exchange(&mut self, ticket: Ticket) -> Option<Box<Exchange>> {
        let exchange = self.heard.finished.remove(&ticket)?;
        self.heard.sent.remove(&ticket);
        Some(exchange)
    }
}
