//! Every row and trial of a run, in all its rounds, with its verdict.

use campaign_evidence::rounds::RoundId;
use campaign_evidence::{FullReceipt, Result, RoundLog, StoredRun};
use campaign_protocol::Protocol;
use campaign_score::{Scorer, Verdict, record_for_scoring};

pub struct Task<'a> {
    pub round: Option<&'a RoundId>,
    /// Of the receipt that is it or stands for it, in the whole run.
    pub path: String,
    pub receipt: &'a FullReceipt,
    pub verdict: &'a Verdict,
}

/// By arm and round, and within those in the order of the receipts.
pub fn for_each_task(whole: &StoredRun, protocol: &Protocol, mut take: impl FnMut(Task<'_>)) -> Result<()> {
    let mut of_run = |run: &StoredRun, round: Option<&RoundId>| {
        let lead = round.map(|round| round.folder() + "/").unwrap_or_default();
        Scorer::for_stored(protocol, run, &record_for_scoring(protocol, run)?)?.add_stored(
            run,
            |path, receipt, verdict| {
                verdict
                    .into_iter()
                    .for_each(|verdict| take(Task { round, path: format!("{lead}{path}"), receipt, verdict }));
            },
        )
    };
    if !whole.has_rounds() {
        return of_run(whole, None);
    }
    let (log, tampered) = (RoundLog::read(whole)?, whole.record()?.tampered);
    let mut rounds = Vec::from_iter(log.kept(&tampered));
    rounds.sort_by_key(|id| (protocol.rounds.as_ref().and_then(|plan| plan.arms.get_index_of(&id.arm)), id.round));
    rounds.into_iter().try_for_each(|id| of_run(&whole.round(&id.folder())?, Some(id)))
}
