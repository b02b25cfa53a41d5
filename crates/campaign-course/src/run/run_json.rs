//! `run.json`, as it follows from the events.

use std::time::Duration;

use campaign_evidence::events::{Closing, Event, Opening};
use campaign_evidence::{Epoch, RoundLog, RunRecord, ServerRecord, layout};
use campaign_protocol::Protocol;

/// What kept a run from its end. `run.json` has the same in prose, which may quote a server and so decides nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Ending {
    pub was_interrupted: bool,
    pub was_killed: bool,
    /// One of its servers or services. A model that cannot be used counts too.
    pub never_came_up: bool,
    pub has_unmet_setup: bool,
    /// A model could not be used, or the budget was spent.
    pub has_halted_models: bool,
}

impl Ending {
    /// Whether every server of the run came up.
    pub fn has_come_up(self, record: &RunRecord) -> bool {
        // It may have none, or none that can run on this machine.
        let has_none = record.server.starts.is_empty() && record.format_version > 2 && !self.has_unmet_setup;
        !self.never_came_up && (has_none || record.server.starts.iter().any(|start| start.generation.is_some()))
    }

    /// Whether a signal, a kill or its models ended the run, or a server never came up.
    pub fn was_cut_short(self, record: &RunRecord) -> bool {
        self.was_interrupted
            || self.was_killed
            || self.has_halted_models
            || !self.has_come_up(record) && !self.has_unmet_setup
    }

    /// `what` is how messages name the server or the service.
    pub fn note_never_came_up(&mut self, record: &mut RunRecord, what: &str, why: &str) {
        self.never_came_up = true;
        record.incomplete.push(format!("{what} never came up: {why}"));
    }

    pub fn note_unmet_setup(&mut self, record: &mut RunRecord, case: &str) {
        self.has_unmet_setup = true;
        record.incomplete.push(format!("the setup case {case} is unmet, so no case was sent"));
    }
}

pub fn open(protocol: &Protocol, opening: &Opening) -> RunRecord {
    open_as(&protocol.experiment, &protocol.server.written, opening)
}

pub fn open_as(experiment: &str, command: &str, opening: &Opening) -> RunRecord {
    RunRecord {
        format_version: opening.rules().format,
        runner: opening.runner.clone(),
        evaluator: opening.evaluator.clone(),
        platform: opening.platform.clone(),
        experiment: experiment.to_owned(),
        campaign_id: opening.campaign_id.clone(),
        started_at: opening.started_at.clone(),
        git_commit: opening.git_commit.clone(),
        protocol_sha256: opening.protocol_sha256.clone(),
        params: opening.params.0.clone(),
        only: opening.only.clone(),
        files: opening.files.clone(),
        server: ServerRecord { command: command.to_owned(), ..ServerRecord::default() },
        ..RunRecord::default()
    }
}

/// Of a run with rounds. Its `params` are those that all arms share.
pub fn of_rounds(protocol: &Protocol, round_log: &RoundLog) -> (RunRecord, Ending) {
    let (mut record, mut ending) = (open(protocol, &round_log.opening), Ending::default());
    let epoch = Epoch::parse(&record.started_at).unwrap_or_default();
    round_log.events.iter().for_each(|(time, event)| note(&mut record, &mut ending, event, epoch, *time));
    (record, ending)
}

/// Takes in an event, if it is one of those that `run.json` reports as they are.
pub fn note(record: &mut RunRecord, ending: &mut Ending, event: &Event, epoch: Epoch, time: Duration) {
    match event {
        Event::Signal { number } if !ending.was_interrupted => {
            ending.was_interrupted = true;
            record.incomplete.push(format!("the run was interrupted by signal {number}"));
        }
        Event::Killed if !ending.was_killed => {
            ending.was_killed = true;
            record.incomplete.push("the runner was killed, and the run was sealed later".to_owned());
        }
        Event::LeftOut { why } => record.incomplete.push(why.clone()),
        Event::Warning { text } => drop(record.warn(text.clone())),
        Event::Redacted(news) => record.credentials.update(news.clone()),
        Event::Finished(closing) => close(record, Closing::clone(closing), epoch.plus(time)),
        _ => {}
    }
}

/// The inverse of what a `Finished` event does to a record.
pub fn closing_of(record: &RunRecord) -> Closing {
    Closing {
        executable_sha256: record.server.executable_sha256.clone(),
        artifacts: record.artifacts.clone(),
        files: record.files.clone(),
        tampered: record.tampered.clone(),
        quarantined: record.quarantined.clone(),
        removed: record.removed.clone(),
        renamed: record.renamed.clone(),
        lines_quoting_markers: record.lines_quoting_markers,
        dropped_lines: record.dropped_lines,
        dropped_stderr_bytes: record.dropped_stderr_bytes,
    }
}

/// Whether something else wrote to the record during the run, so that nothing can be derived from it.
pub fn is_record_lost(record: &RunRecord) -> bool {
    record.tampered.iter().any(|path| [layout::TRANSCRIPT, layout::EVENTS].contains(&path.as_str()))
}

fn close(record: &mut RunRecord, closing: Closing, finished_at: String) {
    let Closing {
        executable_sha256,
        artifacts,
        files,
        tampered,
        quarantined,
        removed,
        renamed,
        lines_quoting_markers,
        dropped_lines,
        dropped_stderr_bytes,
    } = closing;
    record.server.executable_sha256 = executable_sha256;
    record.artifacts = artifacts;
    record.files = files;
    record.tampered = tampered;
    record.quarantined = quarantined;
    record.removed = removed;
    record.renamed = renamed;
    record.lines_quoting_markers = lines_quoting_markers;
    record.dropped_lines = dropped_lines;
    record.dropped_stderr_bytes = dropped_stderr_bytes;
    record.finished_at = Some(finished_at);
}
