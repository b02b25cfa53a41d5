//! Reads `trials/NAME.jsonl`, one trial at a time.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};

use serde_json::Value;

use crate::error::{IoContext, Result};
use crate::layout;
use crate::logs::rows::MAX_ROW_BYTES;
use crate::records::full_receipt::FullReceipt;
use crate::stored::StoredRun;

/// Twice as many as a case can have trials.
const MAX_LINES: usize = 2_000_000;

pub struct TrialReader<'r> {
    run: &'r StoredRun,
    path: String,
    /// `None` if the run has no such file.
    file: Option<BufReader<File>>,
    /// Where each line starts, and where the last one ends.
    offsets: Vec<u64>,
    position: u64,
}

impl<'r> TrialReader<'r> {
    /// A case without such a file has no trials.
    pub fn open(run: &'r StoredRun, case: &str) -> Result<TrialReader<'r>> {
        let mut reader = TrialReader { run, path: layout::trials(case), file: None, offsets: vec![0], position: 0 };
        if !run.has(&reader.path) {
            return Ok(reader);
        }
        let file = reader.file.insert(BufReader::new(run.dir().open_file(&reader.path).to("read", &reader.path)?));
        while let length @ 1.. = file.take(MAX_ROW_BYTES).skip_until(b'\n').to("read", &reader.path)? {
            if length as u64 == MAX_ROW_BYTES || reader.offsets.len() > MAX_LINES {
                return Err(run.invalid(&reader.path, "it passes the limit of 2,000,000 lines, or of 1 GiB for one"));
            }
            reader.position += length as u64;
            reader.offsets.push(reader.position);
        }
        Ok(reader)
    }

    pub fn lines(&self) -> u64 {
        self.offsets.len() as u64 - 1
    }

    /// How messages name a line.
    pub fn place(&self, line: u64) -> String {
        format!("{} line {line}", self.path)
    }

    /// Lines are counted from 1.
    pub fn bytes(&mut self, line: u64) -> Result<Vec<u8>> {
        let index = line.saturating_sub(1) as usize;
        let (Some(file), Some(&[start, end])) = (&mut self.file, self.offsets.get(index..index + 2)) else {
            return Err(self.run.invalid(&self.place(line), "it is missing"));
        };
        let mut bytes = vec![0; (end - start) as usize];
        file.seek_relative(start as i64 - self.position as i64).to("read", &self.path)?;
        file.read_exact(&mut bytes).to("read", &self.path)?;
        self.position = end;
        Ok(bytes)
    }

    pub fn json(&mut self, line: u64) -> Result<Value> {
        self.run.parse(&self.place(line), self.bytes(line)?)
    }

    /// The receipts in order. One that is not in its place is an error.
    pub fn receipts(mut self) -> impl Iterator<Item = Result<FullReceipt>> + use<'r> {
        (1..=self.lines()).map(move |line| match FullReceipt::from_json(self.json(line)?, 0) {
            Ok(receipt) if receipt.trial() == Some(line) => Ok(receipt),
            Ok(_) => Err(self.run.invalid(&self.place(line), "it is another trial, so one is missing or out of order")),
            Err(why) => Err(self.run.invalid(&self.place(line), why)),
        })
    }
}
