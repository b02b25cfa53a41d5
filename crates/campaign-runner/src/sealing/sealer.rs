//! The end of every run, whether it reached it or was killed: scan, score and seal.

use std::path::PathBuf;
use std::time::Duration;

use campaign_course::run_json::{self, Ending};
use campaign_evidence::event_log::RecordWriter;
use campaign_evidence::events::{Event, Seal};
use campaign_evidence::{
    Distrust, Epoch, FullRecord, IoContext, NamedServer, PointerUpdate, Result, RunRecord, RunWriter, SigningKey,
    StoredRun, Summary, SweepLimits, layout, sha256_hex,
};
use campaign_protocol::Protocol;
use campaign_redact::{Redacted, Redactor};
use campaign_score::{Scoreboard, ScoredRounds, read_facts, score_stored};

use crate::driving::mailbox::Clock;
use crate::driving::stderr::Stderr;
use crate::golden::GoldenUpdate;
use crate::host::Host;
use crate::inputs::InputSurvey;
use crate::sealing::names::hide_names;
use crate::sealing::sweep_watch::{SweepWatch, why_left_out};
use crate::workspace;

/// How many of the paths that the sweep dealt with get a warning, for each way of dealing with them.
const MAX_PATHS_WARNED_OF: usize = 20;

/// A sealed run.
pub struct Sealed {
    pub folder: PathBuf,
    pub summary: Summary,
    pub manifest_sha256: String,
    pub server_came_up: bool,
    pub quarantine: Option<PathBuf>,
    pub has_unmet_setup: bool,
    /// What `--update` did, or why a golden file could not be written.
    pub golden_updates: std::result::Result<Vec<GoldenUpdate>, String>,
    /// A model could not be used, or the budget was spent.
    pub(crate) has_halted_models: bool,
    warnings_heard: usize,
}

impl Sealed {
    /// For a run that was sealed before.
    pub(crate) fn of_stored(run: &StoredRun) -> Result<Sealed> {
        let summary = run.summary()?;
        Ok(Sealed {
            folder: run.path().to_owned(),
            warnings_heard: summary.warnings.len(),
            summary,
            manifest_sha256: sha256_hex(&run.read(layout::MANIFEST)?),
            server_came_up: !campaign_verify::was_unable(run),
            quarantine: None,
            has_unmet_setup: false,
            has_halted_models: false,
            golden_updates: Ok(Vec::new()),
        })
    }

    /// The warnings that came too late to be events.
    pub fn late_warnings(&self) -> &[String] {
        self.summary.warnings.get(self.warnings_heard..).unwrap_or_default()
    }
}

pub struct Sealer<'a> {
    pub protocol: &'a Protocol,
    pub redactor: &'a Redactor,
    pub writer: RunWriter,
    /// Absent for a run of format 1.
    pub events: Option<RecordWriter>,
    /// As it follows from the events so far, with what has been found since the server stopped.
    pub record: RunRecord,
    pub ending: Ending,
    pub servers: Vec<NamedServer>,
    /// A clock, and how far into the run it started.
    pub clock: (Clock, Duration),
}

/// How a run is to be sealed.
pub struct SealOptions<'a> {
    /// That of the course. A run that no course gives, such as a recording, is scored from its receipts.
    pub board: Option<Scoreboard<'a>>,
    /// The names of the secrets that `seal` could not learn. Without them it cannot clear any file of the server's.
    pub unknown_secrets: Vec<String>,
    /// Its signals stop the run, and it hears how far the seal has come. A killed run and a recording have none.
    pub host: Option<&'a Host>,
    pub key: Option<&'a SigningKey>,
    pub pointer: PointerUpdate,
}

impl Sealer<'_> {
    /// Moves aside whatever of the runner's files something else has changed. The record goes on without a lost part.
    pub fn find_tampering(&mut self) -> Result<()> {
        self.settle_record();
        self.writer.find_tampering(&mut self.record)?;
        if self.events.is_some() && run_json::is_record_lost(&self.record) {
            self.events = Some(RecordWriter::open(self.writer.dir())?);
        }
        Ok(())
    }

    /// Adds an event to the record, and to `run.json`.
    pub fn note(&mut self, event: Event) -> Result<()> {
        let (clock, head_start) = self.clock;
        let time = head_start + clock.now();
        let event = self.redactor.at(layout::EVENTS).record(event).into_inner();
        let epoch = Epoch::parse(&self.record.started_at).unwrap_or_default();
        let news = Some(self.redactor.news()).filter(|news| !self.record.credentials.has(news)).map(Event::Redacted);
        for event in news.iter().chain([&event]) {
            if let Some(events) = &mut self.events {
                events.event(time, &Redacted::derived(event))?;
            }
            run_json::note(&mut self.record, &mut self.ending, event, epoch, time);
        }
        Ok(())
    }

    pub fn warn(&mut self, text: String) -> Result<()> {
        self.note(Event::Warning { text })
    }

    pub fn report_changed_inputs(&mut self, survey: &InputSurvey) -> Result<()> {
        let changes = survey.changes();
        if !changes.paths.is_empty() {
            self.note(Event::InputsChanged { paths: changes.paths })?;
        }
        changes.warnings.into_iter().try_for_each(|warning| self.warn(warning))
    }

    pub fn close_log(&mut self, stderr: Stderr) -> Result<()> {
        let Some(mut log) = stderr.log else { return Ok(()) };
        let (entry, dropped) = log.finish(self.redactor).to("write", layout::STDERR)?;
        self.writer.settle(entry);
        self.record.dropped_stderr_bytes += dropped;
        if dropped > 0 {
            self.warn(format!(
                "stderr passed the limit of 8 MiB; {dropped} bytes between its head and tail were dropped"
            ))?;
        }
        Ok(())
    }

    pub fn seal(mut self, how_to_seal: SealOptions<'_>, warnings_heard: usize) -> Result<Sealed> {
        let quarantine = self.sweep(&how_to_seal.unknown_secrets, how_to_seal.host)?;
        let signal = how_to_seal.host.and_then(|host| host.interrupt.first_signal());
        if let Some(number) = signal.filter(|_| !self.ending.was_interrupted) {
            self.note(Event::Signal { number })?;
        }
        self.note(Event::Finished(Box::new(run_json::closing_of(&self.record))))?;
        self.record.declared_checks.clear();
        let run = StoredRun::folder(self.writer.path())?;
        let record = FullRecord { base: &self.record, servers: &self.servers, inputs: run.inputs() };
        self.writer.write_json(layout::RUN, &Redacted::derived(record))?;

        let mut summary = match how_to_seal.board {
            Some(board) => board.finish(read_facts(self.protocol, &run, &self.record)?, &self.record),
            None if run.has_rounds() => {
                ScoredRounds::read(self.protocol, &run, &self.record, campaign_verify::summary_of_round)?.summary()
            }
            None => score_stored(self.protocol, &run, &self.record)?,
        };
        summary.generated_at = self.record.finished_at.clone().unwrap_or_default();
        let figures = summary.extra.clone();
        let summary = self.redactor.quiet().record(summary);
        if let Some(events) = &mut self.events {
            let sealed = Event::Sealed(Seal {
                wording_sha256: summary.wording_sha256(),
                has_redacted_figures: summary.extra != figures,
            });
            events.event(self.clock.1 + self.clock.0.now(), &Redacted::derived(&sealed))?;
        }
        self.settle_record();
        let manifest_sha256 = self.writer.seal_with_features(
            &summary,
            &self.protocol.features(),
            how_to_seal.key,
            how_to_seal.pointer,
        )?;
        Ok(Sealed {
            folder: self.writer.path().to_owned(),
            summary: summary.into_inner(),
            manifest_sha256,
            server_came_up: self.ending.has_come_up(&self.record),
            quarantine,
            has_unmet_setup: self.ending.has_unmet_setup,
            has_halted_models: self.ending.has_halted_models,
            golden_updates: Ok(Vec::new()),
            warnings_heard,
        })
    }

    fn settle_record(&mut self) {
        self.events.iter().flat_map(RecordWriter::entries).for_each(|entry| self.writer.settle(entry));
    }

    fn sweep(&mut self, unknown_secrets: &[String], host: Option<&Host>) -> Result<Option<PathBuf>> {
        self.settle_record();
        for stream in [layout::TRANSCRIPT, layout::STDERR] {
            if !self.writer.has(stream) {
                self.writer.write_text(stream, &Redacted::derived(String::new()))?;
            }
        }
        let max_bytes = self.protocol.max_workspace_bytes();
        // In format 1 the starting hashes are part of what went in, and stay as they are.
        let before = if self.events.is_some() {
            workspace::find_unchanged(&self.record.files, self.writer.dir(), max_bytes)
        } else {
            Vec::new()
        };
        let replaced = self.redactor.ledger().redactions;
        let watch = SweepWatch::new(host);
        let limits = SweepLimits { max_bytes, goes_on: &|read, total| watch.goes_on(read, total) };
        let distrust = if unknown_secrets.is_empty() { Distrust::FilesWithCredentials } else { Distrust::Everything };
        let swept = self.writer.sweep_within(&mut self.record, self.redactor, distrust, &limits)?;
        if !unknown_secrets.is_empty() {
            hide_names(self.protocol, &mut self.record);
            let names = unknown_secrets.join(", ");
            self.warn(format!(
                "`seal` could not learn {names}, so the run keeps no file of the server's, nor its name; it takes secrets from the environment, `--set` and the server's `env_file`"
            ))?;
        }
        for why in why_left_out(&swept, max_bytes) {
            self.note(Event::LeftOut { why })?;
        }
        let has_removed = [&self.record.quarantined, &self.record.removed, &self.record.renamed]
            .iter()
            .any(|paths| !paths.is_empty());
        if has_removed || self.redactor.ledger().redactions != replaced {
            workspace::restate(&mut self.record.files, &before, self.writer.dir());
        }
        let tidied = [
            ("moved to the quarantine", &self.record.quarantined),
            ("removed, being no file", &self.record.removed),
            ("renamed", &self.record.renamed),
        ];
        let mut warnings = workspace::obstacles_to_git(self.writer.settled_paths());
        for (what, paths) in tidied {
            warnings.extend(paths.iter().take(MAX_PATHS_WARNED_OF).map(|path| format!("{path} was {what}")));
        }
        warnings.into_iter().try_for_each(|warning| self.warn(warning))?;
        Ok(swept.quarantine)
    }
}
