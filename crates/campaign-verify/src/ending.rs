//! What kept a stored run from its end.

use campaign_course::run_json::{self, Ending};
use campaign_evidence::event_log::RecordReader;
use campaign_evidence::{Result, RoundLog, RunRecord, StoredRun, layout};

/// For a run with a server of its own. Nothing is known of one that has no record to replay.
pub fn ending_of(run: &StoredRun, record: &RunRecord) -> Result<Ending> {
    // Each way of being cut short gives a reason, so most runs need no replay.
    if record.incomplete.is_empty() || record.format_version < 2 || run_json::is_record_lost(record) {
        return Ok(Ending::default());
    }
    let events = RecordReader::open(run.dir())?;
    if run.is_recording() {
        return Ok(campaign_course::recording::replay(events, |_| Ok(()))?.observer.ending());
    }
    let protocol = campaign_protocol::load::stored(run).map_err(|why| run.invalid(layout::PROTOCOL, why))?;
    Ok(campaign_course::replay(&protocol, events, |_| Ok(()))?.course.ending())
}

/// Whether `run` exited 4: a server never came up, or a round could not be run.
pub fn was_unable(run: &StoredRun) -> bool {
    let Ok(record) = run.record() else { return false };
    if !run.has_rounds() {
        let is_unable = |ending: Ending| {
            !(ending.has_come_up(&record) || ending.has_unmet_setup || ending.was_interrupted || ending.was_killed)
        };
        return record.finished_at.is_some() && ending_of(run, &record).is_ok_and(is_unable);
    }
    let Ok(round_log) = RoundLog::read(run) else { return false };
    let mut rounds = round_log.begun.iter().filter(|round| !record.tampered.contains(&round.folder()));
    record.incomplete.is_empty()
        && rounds
            .any(|round| run.round(&round.folder()).map_or(true, |round| !round.has_rounds() && was_unable(&round)))
}
