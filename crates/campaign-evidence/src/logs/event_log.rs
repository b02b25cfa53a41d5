//! The record of a run: its transcript and its events, as one sequence.
//!
//! Each event says how many lines of the transcript came before it, which is all that is needed to merge the two.

use std::borrow::Cow;
use std::time::Duration;

use campaign_os::Dir;
use campaign_redact::Redacted;
use serde::{Deserialize, Serialize};

use crate::clock::{duration, seconds};
use crate::error::{Error, IoContext, Result};
use crate::hash::Entry;
use crate::layout::{EVENTS, PARTIAL, TRANSCRIPT};
use crate::logs::rows::{RowReader, RowWriter};
pub use crate::logs::transcript::LineInfo;
use crate::logs::transcript::{Direction, Transcript, TranscriptLine};
use crate::records::events::Event;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct EventRow<E> {
    seq: u64,
    /// Since the run started.
    seconds: f64,
    /// The `seq` of the last line of the transcript before it.
    after: u64,
    event: E,
}

pub struct RecordWriter {
    transcript: Transcript,
    events: RowWriter,
}

impl RecordWriter {
    /// Starts both files, or goes on with them after their last whole row.
    pub fn open(dir: &Dir) -> Result<RecordWriter> {
        let mut transcript = Transcript::new(dir.create_file(PARTIAL).to("create", TRANSCRIPT)?);
        take_over(dir, TRANSCRIPT, &mut transcript.rows)?;
        let mut events = RowWriter::new(dir.create_file(PARTIAL).to("create", EVENTS)?);
        take_over(dir, EVENTS, &mut events)?;
        Ok(RecordWriter { transcript, events })
    }

    pub fn line(&mut self, info: LineInfo, bytes: &Redacted<Cow<'_, [u8]>>) -> Result<()> {
        self.transcript.append_line(info, bytes).to("write", TRANSCRIPT)
    }

    pub fn event(&mut self, time: Duration, event: &Redacted<&Event>) -> Result<()> {
        let row = EventRow {
            seq: self.events.rows + 1,
            seconds: seconds(time),
            after: self.transcript.rows.rows,
            event: **event,
        };
        self.events.append(&row).to("write", EVENTS)
    }

    pub fn has_no_event(&self) -> bool {
        self.events.rows == 0
    }

    /// Both files, as they stand.
    pub fn entries(&self) -> [Entry; 2] {
        [self.transcript.entry(), self.events.entry(EVENTS)]
    }
}

/// Copies the file `name`, if there is one, into the partial file that `rows` writes, and puts that in its place.
fn take_over(dir: &Dir, name: &str, rows: &mut RowWriter) -> Result<()> {
    if let Ok(existing) = dir.open_file(name) {
        rows.copy_whole_rows(existing).to("write", name)?;
    }
    dir.rename(PARTIAL, dir, name).to("write", name)
}

pub enum Item {
    Line(LineInfo, Vec<u8>),
    Event(Duration, Event),
}

/// Reads the record in the order in which the runner took it in.
pub struct RecordReader {
    transcript: RowReader,
    events: RowReader,
    next_event: Option<EventRow<Event>>,
    last_was_event: bool,
    /// The latest time of a line so far, and of anything.
    latest_line: Duration,
    latest: Duration,
}

impl RecordReader {
    pub fn open(dir: &Dir) -> Result<RecordReader> {
        let open = |name| dir.open_file(name).to("read", name).map(|file| RowReader::new(file, name));
        Ok(RecordReader {
            transcript: open(TRANSCRIPT)?,
            events: open(EVENTS)?,
            next_event: None,
            last_was_event: true,
            latest_line: Duration::ZERO,
            latest: Duration::ZERO,
        })
    }

    /// For a run without a server. It ends before half a row, which a kill can leave.
    pub fn of_events(dir: &Dir) -> Result<RecordReader> {
        let file = dir.open_file(EVENTS).to("read", EVENTS)?;
        Ok(RecordReader {
            transcript: RowReader::new(std::io::empty(), TRANSCRIPT),
            events: RowReader::new(file, EVENTS).of_whole_rows(),
            next_event: None,
            last_was_event: true,
            latest_line: Duration::ZERO,
            latest: Duration::ZERO,
        })
    }

    pub fn read(&mut self) -> Result<Option<Item>> {
        let item = self.read_item()?;
        // What comes from outside is timed as it arrives, and may wait to be taken in. What the runner does cannot.
        let (time, earliest) = match &item {
            Some(Item::Line(line, _)) => {
                let earliest = if line.direction == Direction::Sent { self.latest_line } else { Duration::ZERO };
                self.latest_line = self.latest_line.max(line.time);
                (line.time, earliest)
            }
            Some(Item::Event(
                time,
                Event::RoundBegan(_) | Event::RoundSealed { .. } | Event::Finished(_) | Event::Sealed(_),
            )) => (*time, self.latest),
            Some(Item::Event(time, _)) => (*time, Duration::ZERO),
            None => return Ok(None),
        };
        self.latest = self.latest.max(time);
        if time < earliest { Err(self.invalid("it is timed before what came before it")) } else { Ok(item) }
    }

    fn read_item(&mut self) -> Result<Option<Item>> {
        if self.next_event.is_none() {
            self.next_event = self.events.read()?;
        }
        let due = self.next_event.take_if(|row| row.after <= self.transcript.row);
        self.last_was_event = due.is_some();
        match due {
            Some(row) if row.seq != self.events.row || row.after != self.transcript.row => {
                Err(self.invalid("events are missing or out of order"))
            }
            Some(row) => Ok(Some(Item::Event(self.time(row.seconds)?, row.event))),
            None => self.read_line(),
        }
    }

    fn read_line(&mut self) -> Result<Option<Item>> {
        let Some(row) = self.transcript.read::<TranscriptLine<'_>>()? else {
            return match self.next_event {
                Some(_) => Err(self.events.invalid("it comes after a line that the transcript lacks")),
                None => Ok(None),
            };
        };
        if row.seq != self.transcript.row {
            return Err(self.invalid(format!("it is numbered {}, so lines are missing or out of order", row.seq)));
        }
        let info =
            LineInfo { time: self.time(row.seconds)?, process: row.process, direction: row.direction, cut: row.cut };
        let bytes = row.into_bytes().ok_or_else(|| self.invalid("it holds no line"))?;
        Ok(Some(Item::Line(info, bytes)))
    }

    fn time(&self, seconds: f64) -> Result<Duration> {
        duration(seconds).ok_or_else(|| self.invalid("its `seconds` is not a time in the run"))
    }

    /// An error about the item that was read last.
    pub fn invalid(&self, why: impl ToString) -> Error {
        if self.last_was_event { self.events.invalid(why) } else { self.transcript.invalid(why) }
    }
}

/// The events alone, for a run whose transcript is lost.
pub fn events_of(dir: &Dir) -> Result<impl Iterator<Item = Result<Event>>> {
    let mut rows = RowReader::new(dir.open_file(EVENTS).to("read", EVENTS)?, EVENTS);
    Ok(std::iter::from_fn(move || rows.read::<EventRow<Event>>().map(|row| Some(row?.event)).transpose()))
}
