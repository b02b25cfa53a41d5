//! What goes to the servers and comes from them, on its way into the record and to the course.

use std::borrow::Cow;
use std::time::Duration;

use campaign_course::session::{Importance, Incoming, Routing};
use campaign_evidence::event_log::LineInfo;
use campaign_evidence::events::{Event, ProcessEnd};
use campaign_evidence::{Direction, Result};
use campaign_mcp::{Arrival, Exit, News};
use campaign_protocol::ServerId;
use campaign_redact::Redacted;

use super::Driver;
use crate::driving::journal::expect_agreement;
use crate::driving::watch::WorkspaceWatch;

/// About what the heads of one request take in the record.
const HEADS_BYTES: usize = 300;

impl Driver<'_, '_> {
    /// Writes the next line, if there is one and its server takes it.
    pub(super) fn send(&mut self) -> Result<bool> {
        for server in self.protocol.servers() {
            let session = self.course.session(server);
            let (Some(line), Some(routing), Some((process, transport))) =
                (session.outgoing(), session.outgoing_routing(), &mut self.links[server].transport)
            else {
                continue;
            };
            if let Some(watch) = self.watch.as_mut().filter(|_| !session.has_cases_waiting()) {
                watch.look();
            }
            let Some(began) = transport.try_send(line, routing) else { continue };
            let info = LineInfo {
                time: self.mailbox.clock.at(began),
                process: *process,
                direction: Direction::Sent,
                cut: false,
            };
            let line = line.to_vec();
            self.pass_on_stderr(server, info.time)?;
            let clean = self.record_line(server, info, &line)?;
            expect_agreement(self.course.on_sent(info.process, &clean, info.time));
            return Ok(true);
        }
        Ok(false)
    }

    pub(super) fn take_arrival(&mut self, server: ServerId, process: u64, arrival: Arrival) -> Result<()> {
        let time = self.mailbox.clock.at(arrival.time);
        let link = &mut self.links[server];
        let end =
            |exit: Exit| ProcessEnd { process, code: exit.code, signal: exit.signal, stderr: link.stderr.ending() };
        let event = match arrival.news {
            // A program behind a URL can outlive the session that started it.
            News::Stderr(bytes) => return link.stderr.append(&bytes),
            _ if link.process() != Some(process) => return Ok(()),
            News::Line { bytes, is_cut } => {
                return self.receive(
                    server,
                    LineInfo { time, process, direction: Direction::Received, cut: is_cut },
                    bytes,
                );
            }
            News::Warning(text) => {
                if self.course.record().has_room_for_warning(&text) {
                    self.warn(&text);
                }
                return Ok(());
            }
            News::Unused { bytes, .. } if !self.journal.admits(Importance::Chatter, bytes.len()) => return Ok(()),
            News::Unused { what, bytes } => {
                Event::Unused { process, what, text: String::from_utf8_lossy(&bytes).into_owned() }
            }
            News::Writable => return Ok(()),
            // A server can make a client open streams without end.
            News::Heads(heads) if heads.method == "GET" && !self.journal.admits(Importance::Chatter, HEADS_BYTES) => {
                return Ok(());
            }
            News::Heads(heads) => Event::Http { process, heads },
            News::Failed { request, failure } => {
                self.pass_on_stderr(server, time)?;
                Event::HttpFailed { process, request, failure }
            }
            News::FellBack => Event::FellBack { process },
            News::SessionLost => Event::SessionLost { process },
            News::Listening => Event::Listening { process },
            News::Ended(exit) => Event::Ended(end(exit)),
            News::Stopped(exit) => {
                let stopped = Event::Stopped(end(exit));
                link.transport = None;
                stopped
            }
        };
        self.observe(time, event)
    }

    fn receive(&mut self, server: ServerId, mut info: LineInfo, bytes: Vec<u8>) -> Result<()> {
        let limit = self.links[server].plan.setup.max_message_bytes;
        let cut_at = info.cut.then_some(limit);
        let real = Incoming::parse(&bytes, cut_at);
        info.time = info.time.max(self.course.session(server).earliest_time_of(&real));
        let importance = self.course.session(server).importance_of(&real);
        if info.cut {
            self.warn(&format!(
                "a line is longer than the limit of {limit} bytes (server.max_message_bytes); only its start is kept"
            ));
        }
        if !self.journal.admits(importance, bytes.len()) {
            self.leave_out(server, importance, &real);
            return Ok(());
        }
        self.pass_on_stderr(server, info.time)?;
        if importance == Importance::Essential {
            self.pass_on_changes(server, info)?;
        }
        let line = match self.record_line(server, info, &bytes)?.into_inner() {
            Cow::Borrowed(_) => real,
            Cow::Owned(clean) => Incoming::parse(&clean, cut_at).with_real(real),
        };
        drop(bytes);
        expect_agreement(self.course.on_received(info.process, line, info.time));
        Ok(())
    }

    /// A line that is not in the record must not reach the course, or a replay would go otherwise.
    fn leave_out(&mut self, server: ServerId, importance: Importance, line: &Incoming) {
        if self.journal.dropped_lines == 1 {
            self.warn("notifications and noise passed the limit of 10,000 lines or 8 MiB; run.json counts those that were dropped");
        }
        // A server that asks without reading the answers gets none. Nor does one over HTTP, where each would be recorded.
        let plan = self.links[server].plan;
        if importance == Importance::Routine && plan.endpoint.is_none() {
            for answer in self.course.session(server).answer_off_the_record(line) {
                self.links[server].if_open(|transport| _ = transport.try_send(&answer, &Routing::default()));
            }
        }
    }

    /// Gives what a server has written to stderr to its calls that are out. It leads to no order.
    pub(super) fn pass_on_stderr(&mut self, server: ServerId, time: Duration) -> Result<()> {
        let link = &mut self.links[server];
        if !link.stderr.has_news() {
            return Ok(());
        }
        let process = link.process().filter(|_| self.protocol.server_name(server).is_some());
        match link.stderr.take_news().filter(|_| self.course.session(server).has_cases_waiting()) {
            Some(text) => self.observe(time, Event::Stderr { text, process }),
            None => Ok(()),
        }
    }

    /// Gives what has changed in the workspace to the call that is out, unless another server or a program is at work.
    fn pass_on_changes(&mut self, server: ServerId, info: LineInfo) -> Result<()> {
        let is_alone =
            || self.protocol.servers().all(|other| self.course.session(other).has_cases_waiting() == (other == server));
        let paths = self.watch.as_mut().map(WorkspaceWatch::look).unwrap_or_default();
        if paths.is_empty() || !is_alone() || !self.local.is_idle() {
            return Ok(());
        }
        self.observe(info.time, Event::WorkspaceChanged { process: info.process, paths })
    }

    fn record_line<'l>(&mut self, server: ServerId, info: LineInfo, line: &'l [u8]) -> Result<Redacted<Cow<'l, [u8]>>> {
        let clean = self.journal.redact_line(line, self.course.session(server).next_id());
        self.record_redactions(info.time)?;
        self.journal.write_line(info, &clean)?;
        Ok(clean)
    }
}
