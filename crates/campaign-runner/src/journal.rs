//! What both the connection's tasks and the driver write to: the transcript, the stderr log and the run's record.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use campaign_evidence::{Direction, IoContext, RunRecord, RunWriter, StderrLog, Transcript, layout};
use campaign_mcp::{Recorder, Traffic};
use campaign_redact::Redactor;

use crate::host::{Event, Listener};

/// For each kind of line that a server can send without end.
const MAX_LINES: usize = 10_000;
const MAX_BYTES: usize = 8 << 20;

struct Pages {
    record: RunRecord,
    /// None when there is no run, as under `init`.
    streams: Option<(Transcript, StderrLog)>,
    /// Lines and bytes so far, by [`Traffic`].
    used: [(usize, usize); 3],
    failure: Option<(&'static str, io::Error)>,
}

pub struct Journal {
    pages: Mutex<Pages>,
    pub redactor: Arc<Redactor>,
    pub listener: Arc<dyn Listener>,
}

impl Journal {
    pub fn new(
        record: RunRecord,
        streams: Option<(Transcript, StderrLog)>,
        redactor: Arc<Redactor>,
        listener: Arc<dyn Listener>,
    ) -> Arc<Self> {
        Arc::new(Journal {
            pages: Mutex::new(Pages { record, streams, used: [(0, 0); 3], failure: None }),
            redactor,
            listener,
        })
    }

    fn pages(&self) -> MutexGuard<'_, Pages> {
        self.pages.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn amend<T>(&self, change: impl FnOnce(&mut RunRecord) -> T) -> T {
        change(&mut self.pages().record)
    }

    /// Writes `run.json` as it stands, for `seal` to find if the runner is killed.
    pub fn save(&self, writer: &mut RunWriter) -> campaign_evidence::Result<()> {
        save_record(writer, self.amend(|record| record.clone()), &self.redactor).map(drop)
    }

    /// Fails if a line could not be written.
    pub fn check(&self, writer: &RunWriter) -> campaign_evidence::Result<()> {
        self.pages().failure.take().map_or(Ok(()), |(file, error)| Err(error).to("write", writer.path().join(file)))
    }

    /// Ends the transcript and the log, and gives up the record.
    pub fn close(&self, writer: &mut RunWriter) -> campaign_evidence::Result<RunRecord> {
        self.check(writer)?;
        let streams = self.pages().streams.take();
        if let Some((transcript, mut stderr)) = streams {
            let (log, dropped) = stderr.finish(&self.redactor).to("write", writer.path().join(layout::STDERR))?;
            writer.settle(transcript.entry());
            writer.settle(log);
            self.amend(|record| record.dropped_stderr_bytes = dropped);
            if dropped > 0 {
                self.warn(format!(
                    "stderr passed the limit of 8 MiB; {dropped} bytes between its head and tail were dropped"
                ));
            }
        }
        Ok(self.amend(std::mem::take))
    }

    fn line(&self, process: u64, direction: Direction, line: &[u8], traffic: Traffic) {
        let mut guard = self.pages();
        let pages = &mut *guard;
        let (lines, bytes) = &mut pages.used[traffic as usize];
        if traffic != Traffic::Essential && (*lines >= MAX_LINES || *bytes + line.len() > MAX_BYTES) {
            pages.record.dropped_lines += 1;
            if pages.record.dropped_lines == 1 {
                drop(guard);
                self.warn("notifications and noise passed the limit of 10,000 lines or 8 MiB; run.json counts those that were dropped".into());
            }
            return;
        }
        (*lines, *bytes) = (*lines + 1, *bytes + line.len());
        if let Some((transcript, _)) = &mut pages.streams {
            pages.record.lines_quoting_markers += u64::from(campaign_redact::has_marker(line));
            if let Err(error) = transcript.append(process, direction, &self.redactor.at(layout::TRANSCRIPT).bytes(line))
            {
                pages.failure.get_or_insert((layout::TRANSCRIPT, error));
            }
        }
    }
}

/// Writes `run.json`, and returns the record as it is stored.
pub fn save_record(
    writer: &mut RunWriter,
    record: RunRecord,
    redactor: &Redactor,
) -> campaign_evidence::Result<RunRecord> {
    // The ledger goes in last, since redacting the record can add to it.
    let record = RunRecord { credentials: Default::default(), ..redactor.at(layout::RUN).record(record).into_inner() };
    let record = redactor.quiet().record(RunRecord { credentials: redactor.ledger(), ..record });
    writer.write_json(layout::RUN, &record)?;
    Ok(record.into_inner())
}

impl Recorder for Journal {
    fn sent(&self, process: u64, line: &[u8], traffic: Traffic) {
        self.line(process, Direction::Sent, line, traffic);
    }

    fn received(&self, process: u64, line: &[u8], traffic: Traffic) {
        self.line(process, Direction::Received, line, traffic);
    }

    fn stderr(&self, bytes: &[u8]) {
        let pages = &mut *self.pages();
        if let Some(Err(error)) = pages.streams.as_mut().map(|(_, stderr)| stderr.append(bytes, &self.redactor)) {
            pages.failure.get_or_insert((layout::STDERR, error));
        }
    }

    fn warn(&self, warning: String) {
        let warning = campaign_json::shorten(&self.redactor.quiet().text(&warning), 600).into_owned();
        if self.amend(|record| record.warn(warning.clone())) {
            self.listener.hear(Event::Warning(&warning));
        }
    }
}
