//! `transcript.jsonl`: every line in both directions.

use std::borrow::Cow;
use std::fs::File;
use std::io;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use campaign_redact::Redacted;
use serde::{Deserialize, Serialize};

use crate::clock::seconds;
use crate::hash::Entry;
use crate::layout::TRANSCRIPT;
use crate::logs::rows::RowWriter;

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
    /// The line passed `server.max_message_bytes`, and this is only its start.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) cut: bool,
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

    pub(crate) fn into_bytes(self) -> Option<Vec<u8>> {
        match self {
            TranscriptLine { line: Some(line), base64: None, .. } => Some(line.into_owned().into_bytes()),
            encoded => encoded.bytes().map(Cow::into_owned),
        }
    }
}

/// Where and when a line passed.
#[derive(Clone, Copy, Debug)]
pub struct LineInfo {
    pub time: Duration,
    pub process: u64,
    pub direction: Direction,
    /// Whether only the start of the line is kept.
    pub cut: bool,
}

pub struct Transcript {
    pub(crate) rows: RowWriter,
    started: Instant,
}

impl Transcript {
    pub(crate) fn new(file: File) -> Transcript {
        Transcript { rows: RowWriter::new(file), started: Instant::now() }
    }

    /// The line is in the file when this returns, so it survives a `kill -9`.
    pub fn append(&mut self, process: u64, direction: Direction, bytes: &Redacted<Cow<'_, [u8]>>) -> io::Result<()> {
        self.append_line(LineInfo { time: self.started.elapsed(), process, direction, cut: false }, bytes)
    }

    pub(crate) fn append_line(&mut self, info: LineInfo, bytes: &Redacted<Cow<'_, [u8]>>) -> io::Result<()> {
        let LineInfo { time, process, direction, cut } = info;
        let line = str::from_utf8(bytes).ok().map(Cow::Borrowed);
        let base64 = line.is_none().then(|| STANDARD.encode(&**bytes));
        let seq = self.rows.rows + 1;
        self.rows.append(&TranscriptLine { seq, seconds: seconds(time), process, direction, line, base64, cut })
    }

    pub fn entry(&self) -> Entry {
        self.rows.entry(TRANSCRIPT)
    }
}
