//! The verdict that a run's own protocol gives it today.

use campaign_course::{replay, run_json};
use campaign_evidence::event_log::RecordReader;
use campaign_evidence::{Result, RunRecord, StoredRun, Summary, layout};
use campaign_protocol::Protocol;
use campaign_redact::holds_marker;
use campaign_score::{Scoreboard, ScoredRounds, read_facts, record_for_scoring, score_stored};

use crate::derived_files::{DerivedFiles, KnownHashes};

/// Scores a run as `run` did, by a replay of its record. `protocol` must make the same calls as the run's own.
///
/// Receipts that no replay gives, such as edited ones or those of another tool, are scored as they stand.
pub fn rescore(protocol: &Protocol, run: &StoredRun, record: &RunRecord) -> Result<Summary> {
    if run.has_rounds() {
        let rescore_round = |round: &StoredRun| rescore_alone(protocol, round, &record_for_scoring(protocol, round)?);
        return Ok(ScoredRounds::read(protocol, run, record, rescore_round)?.summary());
    }
    rescore_alone(protocol, run, record)
}

/// What the run around a round is scored from. A marker may stand in the place of a measure there, so then the record
/// gives the measures.
pub fn summary_of_round(round: &StoredRun) -> Result<Summary> {
    let mut summary = round.summary()?;
    if let Some(measures) = summary.extra.get_mut(Summary::MEASURES).filter(|measures| holds_marker(measures)) {
        let protocol = campaign_protocol::load::stored(round).map_err(|why| round.invalid(layout::PROTOCOL, why))?;
        *measures =
            rescore_alone(&protocol, round, &round.record()?)?.extra.remove(Summary::MEASURES).unwrap_or_default();
    }
    Ok(summary)
}

fn rescore_alone(protocol: &Protocol, run: &StoredRun, record: &RunRecord) -> Result<Summary> {
    let has_course = record.format_version > 1 && !run.is_recording() && !run_json::is_record_lost(record);
    match has_course.then(|| replay_to_the_same_receipts(protocol, run)).flatten() {
        Some(board) => Ok(board.finish(read_facts(protocol, run, record)?, record)),
        None => score_stored(protocol, run, record),
    }
}

fn replay_to_the_same_receipts<'p>(protocol: &'p Protocol, run: &StoredRun) -> Option<Scoreboard<'p>> {
    let known = KnownHashes::default();
    let mut files = DerivedFiles::new(run, &known);
    let replayed = replay(protocol, RecordReader::open(run.dir()).ok()?, |derived| files.compare(&derived)).ok()?;
    (replayed.course.is_done() && files.into_problems(protocol).ok()?.is_empty()).then(|| replayed.course.into_board())
}
