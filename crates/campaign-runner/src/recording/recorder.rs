//! Where the bytes of a recording are written down, before they are passed on.

use std::time::Duration;

use campaign_course::recording::{Message, Observer, messages_in};
use campaign_course::session::Importance;
use campaign_evidence::event_log::LineInfo;
use campaign_evidence::events::Event;
use campaign_evidence::{Direction, Result, RunWriter};
use campaign_redact::Redacted;
use campaign_wire::Frame;

use crate::driving::journal::{Journal, expect_agreement};
use crate::driving::mailbox::Clock;
use crate::driving::stderr::Stderr;

pub struct Recorder {
    pub clock: Clock,
    pub journal: Journal,
    pub stderr: Stderr,
    pub observer: Observer,
    pub writer: RunWriter,
    /// The first failure to write. The client's session goes on without a record then.
    pub failure: Option<campaign_evidence::Error>,
}

impl Recorder {
    pub fn attempt(&mut self, write: impl FnOnce(&mut Recorder) -> Result<()>) {
        if self.failure.is_none() {
            self.failure = write(self).err();
        }
    }

    pub fn take_line(&mut self, direction: Direction, frame: Frame, time: Duration) -> Result<()> {
        let (bytes, cut) = match frame {
            Frame::Line(bytes) => (bytes, false),
            Frame::Oversize(start) => (start, true),
        };
        if cut {
            self.warn("a line is longer than the limit of 64 MiB; it was passed on, and only its start is kept")?;
        }
        let mut messages = messages_in(&bytes);
        let is_chatter = direction == Direction::Received
            && messages.iter().all(|message| matches!(message, Message::Notification { .. } | Message::Unreadable));
        if is_chatter && !self.journal.admits(Importance::Chatter, bytes.len()) {
            return self.warn("notifications and noise passed the limit of 10,000 lines or 8 MiB; run.json counts those that were dropped");
        }
        // An id that is a small number is kept, whatever a pattern says of it.
        let clean = self.journal.redact_line(&bytes, 1 << 16);
        if **clean != *bytes {
            messages = messages_in(&clean);
        }
        self.record_redactions(time)?;
        self.journal.write_line(LineInfo { time, process: 1, direction, cut }, &clean)?;
        self.observer.on_messages(direction, messages, time);
        self.store()
    }

    fn warn(&mut self, text: &str) -> Result<()> {
        if self.observer.record().has_room_for_warning(text) {
            self.observe(Event::Warning { text: text.to_owned() })
        } else {
            Ok(())
        }
    }

    pub fn observe(&mut self, event: Event) -> Result<()> {
        let event = self.journal.redact_event(event).redacted;
        let time = self.clock.now();
        self.record_redactions(time)?;
        self.feed(&event, time)?;
        self.store()
    }

    fn record_redactions(&mut self, time: Duration) -> Result<()> {
        if self.journal.redactor.has_news() {
            self.feed(&Event::Redacted(self.journal.redactor.news()), time)
        } else {
            Ok(())
        }
    }

    fn feed(&mut self, event: &Event, time: Duration) -> Result<()> {
        self.journal.write_event(time, event)?;
        expect_agreement(self.observer.on_event(event, time));
        Ok(())
    }

    fn store(&mut self) -> Result<()> {
        let derived = self.observer.take_derived();
        derived.iter().try_for_each(|derived| self.writer.write_json(&derived.path(), &Redacted::derived(derived)))
    }
}
