//! Writes down what is observed, redacted, before anything is made of it.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use campaign_course::WithSecrets;
use campaign_course::session::Weight;
use campaign_evidence::events::Event;
use campaign_evidence::record::{Passage, RecordWriter};
use campaign_evidence::{IoContext, Result, StderrLog, layout};
use campaign_redact::{Redacted, Redactor};

/// For each kind of line that a server can send without end.
const MAX_LINES: usize = 10_000;
const MAX_BYTES: usize = 8 << 20;
/// Enough of stderr that its last lines can be redacted whole.
const STDERR_TAIL: usize = 64 << 10;
const STDERR_OF_CALL: usize = 4000;
const LEAD_IN: usize = 16 << 10;

#[derive(Default)]
struct Quota {
    lines: usize,
    bytes: usize,
}

pub struct Journal {
    pub redactor: Arc<Redactor>,
    /// Both are absent when there is no run, as under `init`.
    pub record: Option<RecordWriter>,
    pub stderr_log: Option<StderrLog>,
    stderr_tail: Vec<u8>,
    /// How many bytes at the end of the tail no call has been given.
    stderr_unclaimed: usize,
    stderr_in_events: usize,
    routine: Quota,
    chatter: Quota,
    pub dropped_lines: u64,
    pub lines_quoting_markers: u64,
}

impl Journal {
    pub fn new(redactor: Arc<Redactor>, record: Option<RecordWriter>, stderr_log: Option<StderrLog>) -> Journal {
        Journal {
            redactor,
            record,
            stderr_log,
            stderr_tail: Vec::new(),
            stderr_unclaimed: 0,
            stderr_in_events: 0,
            routine: Quota::default(),
            chatter: Quota::default(),
            dropped_lines: 0,
            lines_quoting_markers: 0,
        }
    }

    /// Whether a line from the server goes into the record.
    pub fn admits(&mut self, weight: Weight, length: usize) -> bool {
        let (quota, lines) = match weight {
            Weight::Essential => return true,
            // A request brings its answer with it.
            Weight::Routine => (&mut self.routine, 2),
            Weight::Chatter => (&mut self.chatter, 1),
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
        let real = matches!(event, Event::Rendered { .. } | Event::Returned { .. }).then(|| event.clone());
        let redacted = self.redactor.at(layout::EVENTS).record(event).into_inner();
        WithSecrets { real: real.filter(|real| *real != redacted), redacted }
    }

    pub fn write_line(&mut self, passage: Passage, line: &Redacted<Cow<'_, [u8]>>) -> Result<()> {
        self.record.as_mut().map_or(Ok(()), |record| record.line(passage, line))
    }

    /// `event` comes from [`Journal::redact_event`] or from the redactor itself.
    pub fn write_event(&mut self, time: Duration, event: &Event) -> Result<()> {
        self.record.as_mut().map_or(Ok(()), |record| record.event(time, &Redacted::derived(event)))
    }

    pub fn stderr(&mut self, bytes: &[u8]) -> Result<()> {
        self.stderr_tail.extend_from_slice(bytes);
        self.stderr_tail.drain(..self.stderr_tail.len().saturating_sub(STDERR_TAIL));
        self.stderr_unclaimed = (self.stderr_unclaimed + bytes.len()).min(self.stderr_tail.len());
        self.stderr_log.as_mut().map_or(Ok(()), |log| log.append(bytes, &self.redactor)).to("write", layout::STDERR)
    }

    /// The last lines of the current process's stderr. They are redacted before they are cut.
    pub fn stderr_ending(&self) -> String {
        let clean = self.redactor.quiet().bytes(&self.stderr_tail);
        let ending = String::from_utf8_lossy(&clean[clean.len().saturating_sub(2000)..]);
        let lines: Vec<&str> = ending.trim_end().lines().collect();
        lines[lines.len().saturating_sub(12)..].join("\n")
    }

    pub fn forget_stderr(&mut self) {
        self.stderr_tail.clear();
        self.stderr_unclaimed = 0;
    }

    pub fn has_new_stderr(&self) -> bool {
        self.stderr_unclaimed > 0
    }

    /// The last of the whole lines that have come since this was last asked. Half a line could be half a credential.
    pub fn take_new_stderr(&mut self) -> Option<String> {
        let tail = &self.stderr_tail;
        let end = memchr::memrchr(b'\n', tail)? + 1;
        let start = Some(tail.len() - self.stderr_unclaimed).filter(|start| *start < end)?;
        self.stderr_unclaimed = tail.len() - end;
        if self.stderr_in_events > MAX_BYTES {
            return None;
        }
        // What came before is redacted along with it, in case a credential spans lines.
        let with_lead_in = &tail[start.max(end.saturating_sub(STDERR_OF_CALL)).saturating_sub(LEAD_IN)..end];
        let clean = String::from_utf8_lossy(&self.redactor.quiet().bytes(with_lead_in)).into_owned();
        let new_lines = memchr::memchr_iter(b'\n', &tail[start..end]).count();
        let length: usize = clean.split_inclusive('\n').rev().take(new_lines).map(str::len).sum();
        let text = &clean[clean.ceil_char_boundary(clean.len() - length.min(STDERR_OF_CALL))..];
        self.stderr_in_events += text.len();
        Some(text.to_owned())
    }
}
