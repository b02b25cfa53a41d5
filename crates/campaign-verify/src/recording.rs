//! Checks 3 and 4 for a recording, whose protocol is derived too.

use campaign_course::recording::replay;
use campaign_evidence::event_log::RecordReader;
use campaign_evidence::{Result, StoredRun};
use campaign_protocol::Protocol;

use crate::derived_files::{DerivedFiles, KnownHashes, compare_record};
use crate::replayed::{record_stops_early, unreported_finding};
use crate::report::{Check, DeepChecks};
use crate::stored_verdict::record_problems;
use crate::summary::check_summary;

pub fn check(run: &StoredRun, protocol: &Protocol, known: &KnownHashes<'_>) -> Result<DeepChecks> {
    let mut files = DerivedFiles::new(run, known);
    let replayed = replay(RecordReader::open(run.dir())?, |derived| files.compare(&derived))?;
    let seal = replayed.seal.as_ref().ok_or_else(|| record_stops_early(run))?;
    let record = replayed.observer.record();
    let mut problems = files.into_problems(protocol)?;
    problems.extend(compare_record(run, record, &[]));
    problems.extend(record_problems(run, record, protocol)?);
    problems.extend(unreported_finding(replayed.lines_with_finding_markers, record));

    let mut notes =
        vec!["this is a recording: a client chose the calls, and its cases expect what came back".to_owned()];
    let summary = campaign_score::score_stored(protocol, run, record)?;
    let detail =
        format!("{} receipts, the catalog, the protocol and run.json follow from the record", summary.receipt_count);
    let verdict = check_summary(run, record, summary, seal, &mut notes)?;
    Ok(DeepChecks { receipts: Check::of(problems, detail), verdict, notes })
}
