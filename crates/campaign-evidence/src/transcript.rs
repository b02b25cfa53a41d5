//! `transcript.jsonl`: every line in both directions.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::time::Instant;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use campaign_redact::Redacted;
use serde::{Deserialize, Serialize};

use crate::hash::{Entry, Hashing};
use crate::layout::TRANSCRIPT;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    Sent,
    Received,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TranscriptLine<'a> {
    pub seq: u64,
    /// Since the run started.
    pub seconds: f64,
    /// Which of `server.starts` in `run.json`, from 1.
    pub process: u64,
    pub direction: Direction,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    base64: Option<String>,
}

impl TranscriptLine<'_> {
    /// The line as it was sent, without its `\n`.
    pub fn bytes(&self) -> Option<Cow<'_, [u8]>> {
        match (&self.line, &self.base64) {
            (Some(line), None) => Some(line.as_bytes().into()),
            (None, Some(encoded)) => STANDARD.decode(encoded).ok().map(Cow::Owned),
            _ => None,
        }
    }
}

pub struct Transcript {
    file: BufWriter<Hashing<File>>,
    started: Instant,
    lines: u64,
}

impl Transcript {
    pub(crate) fn new(file: File) -> Transcript {
        Transcript { file: BufWriter::with_capacity(64 << 10, Hashing::new(file)), started: Instant::now(), lines: 0 }
    }

    /// The line is in the file when this returns, so it survives a `kill -9`.
    pub fn append(&mut self, process: u64, direction: Direction, bytes: &Redacted<Cow<'_, [u8]>>) -> io::Result<()> {
        self.lines += 1;
        let line = std::str::from_utf8(bytes).ok().map(Cow::Borrowed);
        let base64 = line.is_none().then(|| STANDARD.encode(&**bytes));
        let seconds = self.started.elapsed().as_micros() as f64 / 1e6;
        serde_json::to_writer(
            &mut self.file,
            &TranscriptLine { seq: self.lines, seconds, process, direction, line, base64 },
        )?;
        self.file.write_all(b"\n")?;
        self.file.flush()
    }

    pub fn entry(&self) -> Entry {
        self.file.get_ref().entry(TRANSCRIPT)
    }
}
