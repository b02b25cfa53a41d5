//! Checks 3 and 4 for a recording, whose protocol is derived too.

use std::collections::HashSet;

use campaign_course::recording::replay;
use campaign_evidence::record::RecordReader;
use campaign_evidence::{Result, StoredRun, layout};
use campaign_protocol::Protocol;

use crate::format_2::{UNREPORTED_FINDING, check_summary, compare_file, compare_record, files_without_record};
use crate::report::{Check, DeepChecks};
use crate::stored_verdict;

pub fn check(run: &StoredRun, protocol: &Protocol) -> Result<DeepChecks> {
    let mut problems = Vec::new();
    let mut derived_paths = HashSet::new();
    let replayed = replay(RecordReader::open(run.dir())?, |derived| {
        problems.extend(compare_file(run, &derived.path(), &derived));
        derived_paths.insert(derived.path());
        Ok(())
    })?;
    let Some(wording_sha256) = &replayed.wording_sha256 else {
        return Err(run.invalid(layout::EVENTS, "the record stops before the end of the run"));
    };
    let record = replayed.observer.record();
    problems.extend(files_without_record(run, protocol, &derived_paths)?);
    problems.extend(compare_record(run, record, &[]));
    problems.extend(stored_verdict::record_problems(run, record, protocol)?);
    if replayed.lines_with_finding_markers > record.lines_quoting_markers && record.credentials.findings.is_empty() {
        problems.push(UNREPORTED_FINDING.to_owned());
    }
    let mut notes =
        vec!["this is a recording: a client chose the calls, and its cases expect what came back".to_owned()];
    let mut summary = campaign_score::score_stored(protocol, run, record)?;
    summary.generated_at = record.finished_at.clone().unwrap_or_default();
    let detail =
        format!("{} receipts, the catalog, the protocol and run.json follow from the record", summary.receipt_count);
    let verdict = check_summary(run, summary, wording_sha256, &mut notes)?;
    Ok(DeepChecks { receipts: Check::of(problems, detail), verdict, notes })
}
