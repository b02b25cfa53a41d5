//! Writes `trials/NAME.jsonl` in the order of the trials, though they end in any order.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use serde::Serialize;

use crate::hash::Entry;
use crate::logs::rows::RowWriter;

pub struct TrialWriter {
    rows: RowWriter,
    /// Holds the trials that wait for an earlier one. A single slow call can hold up all others, so this is no buffer.
    waiting_room: Option<File>,
    /// By trial: its offset and its length there.
    waiting: BTreeMap<u64, (u64, usize)>,
}

impl TrialWriter {
    pub fn new(file: File) -> TrialWriter {
        TrialWriter { rows: RowWriter::new(file), waiting_room: None, waiting: BTreeMap::new() }
    }

    /// `folder` takes an unnamed file, if one is needed.
    pub fn add(&mut self, trial: u64, receipt: &impl Serialize, folder: &Path) -> io::Result<()> {
        if trial != self.rows.rows + 1 {
            let row = serde_json::to_vec(receipt)?;
            let room = match &mut self.waiting_room {
                Some(room) => room,
                none => none.insert(tempfile::tempfile_in(folder)?),
            };
            let offset = room.seek(SeekFrom::End(0))?;
            self.waiting.insert(trial, (offset, row.len()));
            return room.write_all(&row);
        }
        self.rows.buffer(receipt)?;
        while let Some(room) = &mut self.waiting_room
            && let Some((offset, length)) = self.waiting.remove(&(self.rows.rows + 1))
        {
            let mut row = vec![0; length];
            room.seek(SeekFrom::Start(offset))?;
            room.read_exact(&mut row)?;
            self.rows.buffer_bytes(&row)?;
        }
        Ok(())
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.rows.flush()
    }

    /// As of the last [`TrialWriter::flush`].
    pub fn entry(&self, path: &str) -> Entry {
        self.rows.entry(path)
    }
}
