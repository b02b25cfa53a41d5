//! `server-stderr.log`: the head as it comes, and the tail once the run ends.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};

use campaign_redact::{Pieces, Redactor};

use crate::hash::{Entry, Hashing};
use crate::layout::STDERR;

const HALF: usize = (4 << 20) - 1024;
/// The tail is redacted with this much before it, so that it does not start inside a credential.
const LEAD_IN: usize = 64 << 10;

pub struct StderrLog {
    path: String,
    file: Hashing<File>,
    head: Pieces,
    head_bytes: usize,
    tail: VecDeque<u8>,
    dropped: u64,
}

impl StderrLog {
    pub(crate) fn new(file: File) -> StderrLog {
        StderrLog::at(STDERR, file)
    }

    pub(crate) fn at(path: &str, file: File) -> StderrLog {
        StderrLog {
            path: path.to_owned(),
            file: Hashing::new(file),
            head: Pieces::default(),
            head_bytes: 0,
            tail: VecDeque::new(),
            dropped: 0,
        }
    }

    pub fn append(&mut self, bytes: &[u8], redactor: &Redactor) -> io::Result<()> {
        if self.tail.is_empty() && self.head_bytes + bytes.len() <= HALF {
            self.head_bytes += bytes.len();
            return self.file.write_all(&redactor.at(&self.path).bytes(self.head.push(bytes, redactor.finder())));
        }
        self.tail.extend(self.head.finish().iter().chain(bytes));
        let excess = self.tail.len().saturating_sub(HALF);
        self.tail.drain(..excess);
        self.dropped += excess as u64;
        Ok(())
    }

    /// Writes what was held back. Returns the file's entry and the number of bytes dropped.
    pub fn finish(&mut self, redactor: &Redactor) -> io::Result<(Entry, u64)> {
        self.tail.extend(self.head.finish());
        let tail = Vec::from(std::mem::take(&mut self.tail));
        let clean = redactor.at(&self.path).bytes(&tail);
        let skipped = if self.dropped > 0 { LEAD_IN.min(clean.len()) } else { 0 };
        if self.dropped > 0 {
            self.dropped += skipped as u64;
            writeln!(self.file, "\n[campaign: {} bytes dropped here; the limit on stderr is 8 MiB]", self.dropped)?;
        }
        self.file.write_all(&clean[skipped..])?;
        Ok((self.file.entry(&self.path), self.dropped))
    }
}
