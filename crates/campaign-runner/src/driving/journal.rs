//! Writes down what is observed, redacted, before anything is made of it.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use campaign_course::session::Importance;
use campaign_course::{Contradiction, WithSecrets};
use campaign_evidence::event_log::{LineInfo, RecordWriter};
use campaign_evidence::events::Event;
use campaign_evidence::{Result, layout};
use campaign_redact::{Redacted, Redactor};

/// For each kind of line that a server can send without end.
const MAX_LINES: usize = 10_000;
const MAX_BYTES: usize = 8 << 20;

#[derive(Default)]
struct Quota {
    lines: usize,
    bytes: usize,
}

pub struct Journal {
    pub redactor: Arc<Redactor>,
    /// Absent when there is no run, as under `init`.
    pub record: Option<RecordWriter>,
    routine: Quota,
    chatter: Quota,
    pub dropped_lines: u64,
    pub lines_quoting_markers: u64,
}

impl Journal {
    pub fn new(redactor: Arc<Redactor>, record: Option<RecordWriter>) -> Journal {
        Journal {
            redactor,
            record,
            routine: Quota::default(),
            chatter: Quota::default(),
            dropped_lines: 0,
            lines_quoting_markers: 0,
        }
    }

    /// Whether a line from the server goes into the record.
    pub fn admits(&mut self, importance: Importance, length: usize) -> bool {
        let (quota, lines) = match importance {
            Importance::Essential => return true,
            // A request brings its answer with it.
            Importance::Routine => (&mut self.routine, 2),
            Importance::Chatter => (&mut self.chatter, 1),
        };
        if quota.lines + lines > MAX_LINES || quota.bytes + length > MAX_BYTES {
            self.dropped_lines += 1;
            return false;
        }
        quota.lines += lines;
        quota.bytes += length;
        true
    }

    /// `next_id` is the lowest request id that has not been used.
    pub fn redact_line<'l>(&mut self, line: &'l [u8], next_id: u64) -> Redacted<Cow<'l, [u8]>> {
        self.lines_quoting_markers += u64::from(campaign_redact::has_marker(line));
        self.redactor.at(layout::TRANSCRIPT).line(line, next_id)
    }

    /// Keeps the real event too, where templates or the server will need what was taken out of it.
    pub fn redact_event(&self, event: Event) -> WithSecrets<Event> {
        let real =
            matches!(event, Event::Rendered { .. } | Event::Rows { .. } | Event::Drawn { .. } | Event::Returned { .. })
                .then(|| event.clone());
        let redacted = self.redactor.at(layout::EVENTS).record(event).into_inner();
        WithSecrets { real: real.filter(|real| *real != redacted), redacted }
    }

    pub fn write_line(&mut self, info: LineInfo, line: &Redacted<Cow<'_, [u8]>>) -> Result<()> {
        self.record.as_mut().map_or(Ok(()), |record| record.line(info, line))
    }

    /// `event` comes from [`Journal::redact_event`] or from the redactor itself.
    pub fn write_event(&mut self, time: Duration, event: &Event) -> Result<()> {
        self.record.as_mut().map_or(Ok(()), |record| record.event(time, &Redacted::derived(event)))
    }
}

/// The driver reports only what the course asked for, so a contradiction is a bug here. A release build goes on and
/// seals the run, and `verify` then reports it.
pub fn expect_agreement<T>(fed: std::result::Result<T, Contradiction>) {
    debug_assert!(fed.is_ok(), "the course disagrees with the driver: {:?}", fed.err());
}
