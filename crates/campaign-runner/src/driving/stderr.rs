//! One server's stderr: its log, and the last of it for receipts and messages.

use std::sync::Arc;

use campaign_evidence::{IoContext, Result, StderrLog, layout};
use campaign_protocol::{Protocol, ServerId};
use campaign_redact::Redactor;

/// Enough of stderr that its last lines can be redacted whole.
const STDERR_TAIL: usize = 64 << 10;
const STDERR_OF_CALL: usize = 4000;
const LEAD_IN: usize = 16 << 10;
const MAX_IN_EVENTS: usize = 8 << 20;

pub struct Stderr {
    redactor: Arc<Redactor>,
    /// Absent when there is no run, as under `init`.
    pub log: Option<StderrLog>,
    tail: Vec<u8>,
    /// How many bytes at the end of the tail no call has been given.
    unclaimed: usize,
    in_events: usize,
}

impl Stderr {
    pub fn new(redactor: Arc<Redactor>, log: Option<StderrLog>) -> Stderr {
        Stderr { redactor, log, tail: Vec::new(), unclaimed: 0, in_events: 0 }
    }

    pub fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.tail.extend_from_slice(bytes);
        self.tail.drain(..self.tail.len().saturating_sub(STDERR_TAIL));
        self.unclaimed = (self.unclaimed + bytes.len()).min(self.tail.len());
        self.log.as_mut().map_or(Ok(()), |log| log.append(bytes, &self.redactor)).to("write", layout::STDERR)
    }

    /// The last lines of the current process's stderr. They are redacted before they are cut.
    pub fn ending(&self) -> String {
        let clean = self.redactor.quiet().bytes(&self.tail);
        let ending = String::from_utf8_lossy(&clean[clean.len().saturating_sub(2000)..]);
        let lines: Vec<&str> = ending.trim_end().lines().collect();
        lines[lines.len().saturating_sub(12)..].join("\n")
    }

    pub fn forget(&mut self) {
        self.tail.clear();
        self.unclaimed = 0;
    }

    pub fn has_news(&self) -> bool {
        self.unclaimed > 0
    }

    /// The last of the whole lines that have come since this was last asked. Half a line could be half a credential.
    pub fn take_news(&mut self) -> Option<String> {
        let tail = &self.tail;
        let end = memchr::memrchr(b'\n', tail)? + 1;
        let start = Some(tail.len() - self.unclaimed).filter(|start| *start < end)?;
        self.unclaimed = tail.len() - end;
        if self.in_events > MAX_IN_EVENTS {
            return None;
        }
        // What came before is redacted along with it, in case a credential spans lines.
        let with_lead_in = &tail[start.max(end.saturating_sub(STDERR_OF_CALL)).saturating_sub(LEAD_IN)..end];
        let clean = String::from_utf8_lossy(&self.redactor.quiet().bytes(with_lead_in)).into_owned();
        let new_lines = memchr::memchr_iter(b'\n', &tail[start..end]).count();
        let length: usize = clean.split_inclusive('\n').rev().take(new_lines).map(str::len).sum();
        let text = &clean[clean.ceil_char_boundary(clean.len() - length.min(STDERR_OF_CALL))..];
        self.in_events += text.len();
        Some(text.to_owned())
    }
}

pub fn log_path(protocol: &Protocol, server: ServerId) -> String {
    protocol.server_name(server).filter(|_| server > 0).map_or(layout::STDERR.to_owned(), layout::stderr_of)
}
