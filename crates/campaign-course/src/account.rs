//! `run.json`, as it follows from the events.

use std::time::Duration;

use campaign_evidence::events::{Closing, Event, Opening};
use campaign_evidence::{Epoch, FORMAT_VERSION, RoundLog, RunRecord, ServerRecord, layout};
use campaign_protocol::Protocol;

const INTERRUPTED: &str = "the run was interrupted by signal";
const UNMET_SETUP: &str = "the setup case";
pub const NEVER_CAME_UP: &str = " never came up: ";
const KILLED: &str = "the runner was killed, and the run was sealed later";

pub fn open(protocol: &Protocol, opening: &Opening) -> RunRecord {
    open_as(&protocol.experiment, &protocol.server.written, opening)
}

pub fn open_as(experiment: &str, command: &str, opening: &Opening) -> RunRecord {
    RunRecord {
        format_version: FORMAT_VERSION,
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
pub fn of_rounds(protocol: &Protocol, round_log: &RoundLog) -> RunRecord {
    let mut record = open(protocol, &round_log.opening);
    let epoch = Epoch::parse(&record.started_at).unwrap_or_default();
    round_log.events.iter().for_each(|(time, event)| note(&mut record, event, epoch, *time));
    record
}

/// Takes in an event, if it is one of those that `run.json` reports as they are.
pub fn note(record: &mut RunRecord, event: &Event, epoch: Epoch, time: Duration) {
    match event {
        Event::Signal { number } if !was_interrupted(record) => {
            record.incomplete.push(format!("{INTERRUPTED} {number}"))
        }
        Event::Killed if !record.incomplete.iter().any(|reason| reason == KILLED) => {
            record.incomplete.push(KILLED.to_owned())
        }
        Event::LeftOut { why } => record.incomplete.push(why.clone()),
        Event::Warning { text } => drop(record.warn(text.clone())),
        Event::Redacted(news) => record.credentials.update(news.clone()),
        Event::Finished(closing) => close(record, Closing::clone(closing), epoch.plus(time)),
        _ => {}
    }
}

pub fn unmet_setup(case: &str) -> String {
    format!("{UNMET_SETUP} {case} is unmet, so no case was sent")
}

pub fn has_unmet_setup(record: &RunRecord) -> bool {
    record.incomplete.iter().any(|reason| reason.starts_with(UNMET_SETUP))
}

pub fn was_interrupted(record: &RunRecord) -> bool {
    record.incomplete.iter().any(|reason| reason.starts_with(INTERRUPTED))
}

/// Whether a signal or a kill ended the run, or its server never came up.
pub fn was_cut_short(record: &RunRecord) -> bool {
    was_interrupted(record)
        || record.incomplete.iter().any(|reason| reason == KILLED)
        || !has_come_up(record) && !has_unmet_setup(record)
}

/// Whether every server of the run came up.
pub fn has_come_up(record: &RunRecord) -> bool {
    record.server.starts.iter().any(|start| start.generation.is_some())
        && !record.incomplete.iter().any(|reason| reason.contains(NEVER_CAME_UP))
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
