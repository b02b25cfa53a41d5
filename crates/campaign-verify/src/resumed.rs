//! Holds what a resumed run says of its source against that source.

use campaign_evidence::rounds::{Resumption, RoundId};
use campaign_evidence::{RoundLog, StoredRun, layout, sha256_hex};

use crate::ending::ending_of;

/// `None` if it is as the source has it, or if `source` is another run of the same id.
pub fn difference_from_source(resumed: &Resumption, source: &StoredRun) -> Option<String> {
    let log = RoundLog::read(source).ok()?;
    if resumed.from_started_at.as_ref().is_some_and(|started_at| *started_at != log.opening.started_at) {
        return None;
    }
    for taken in &resumed.taken_over {
        let manifest = source.read(&format!("{}/{}", taken.round.folder(), layout::MANIFEST));
        if manifest.ok().is_none_or(|manifest| sha256_hex(&manifest) != taken.manifest_sha256) {
            return Some(format!("whose round {} is not the one that it took over", taken.round.folder()));
        }
    }
    let is_taken = |round: &RoundId| resumed.taken_over.iter().any(|taken| taken.round == *round);
    for id in log.begun.iter().filter(|round| !is_taken(round)) {
        let has_ended = |round: StoredRun| {
            let record = round.record().ok().filter(|_| round.has(layout::MANIFEST))?;
            Some(!ending_of(&round, &record).ok()?.was_cut_short(&record))
        };
        if source.round(&id.folder()).ok().and_then(has_ended) == Some(true)
            || !resumed.replaced.contains(&log.campaign_id_of(id))
        {
            return Some(format!("whose round {} it leaves out", id.folder()));
        }
    }
    None
}
