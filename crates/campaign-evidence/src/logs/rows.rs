//! Files with one JSON object a line, which grow as a run goes.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, IoContext, Result};
use crate::hash::{Entry, Hashing};

pub const MAX_ROW_BYTES: u64 = 1 << 30;

pub struct RowWriter {
    file: BufWriter<Hashing<File>>,
    pub rows: u64,
}

impl RowWriter {
    pub fn new(file: File) -> RowWriter {
        RowWriter { file: BufWriter::with_capacity(64 << 10, Hashing::new(file)), rows: 0 }
    }

    /// The row is in the file when this returns, so it survives a `kill -9`.
    pub fn append(&mut self, row: &impl Serialize) -> io::Result<()> {
        self.buffer(row)?;
        self.flush()
    }

    /// As [`RowWriter::append`], but the row may stay in memory until the next flush.
    pub fn buffer(&mut self, row: &impl Serialize) -> io::Result<()> {
        self.rows += 1;
        serde_json::to_writer(&mut self.file, row)?;
        self.file.write_all(b"\n")
    }

    /// As [`RowWriter::buffer`], for a row that is JSON already.
    pub fn buffer_bytes(&mut self, row: &[u8]) -> io::Result<()> {
        self.rows += 1;
        self.file.write_all(row)?;
        self.file.write_all(b"\n")
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }

    /// Copies the rows of `source`, but for half a row at its end, which a kill can leave.
    pub fn copy_whole_rows(&mut self, source: File) -> io::Result<()> {
        let mut source = BufReader::new(source);
        let mut row = Vec::new();
        while (&mut source).take(MAX_ROW_BYTES).read_until(b'\n', &mut row)? > 0 && row.ends_with(b"\n") {
            self.file.write_all(&row)?;
            self.rows += 1;
            row.clear();
        }
        self.file.flush()
    }

    pub fn entry(&self, path: &str) -> Entry {
        self.file.get_ref().entry(path)
    }
}

pub struct RowReader {
    file: BufReader<Box<dyn Read + Send>>,
    skips_half_a_row: bool,
    name: &'static str,
    /// The number of the row that was read last.
    pub row: u64,
}

impl RowReader {
    pub fn new(file: impl Read + Send + 'static, name: &'static str) -> RowReader {
        RowReader { file: BufReader::with_capacity(64 << 10, Box::new(file)), skips_half_a_row: false, name, row: 0 }
    }

    pub fn of_whole_rows(self) -> RowReader {
        RowReader { skips_half_a_row: true, ..self }
    }

    pub fn read<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        let mut text = Vec::new();
        (&mut self.file).take(MAX_ROW_BYTES).read_until(b'\n', &mut text).to("read", self.name)?;
        if text.is_empty() || self.skips_half_a_row && !text.ends_with(b"\n") {
            return Ok(None);
        }
        self.row += 1;
        serde_json::from_slice(&text).map(Some).map_err(|_| self.invalid("it is not an entry of this file"))
    }

    /// An error about the row that was read last.
    pub fn invalid(&self, why: impl ToString) -> Error {
        Error::invalid(format!("{} line {}", self.name, self.row), why)
    }
}
