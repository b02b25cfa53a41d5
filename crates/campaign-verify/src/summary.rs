//! Check 4 for format 2: the stored summary is the one that is scored again.

use campaign_evidence::{Result, RunRecord, StoredRun, Summary, is_written_as, layout};

use crate::derived_files::compare_file;
use crate::report::Check;
use crate::stored_verdict;

/// `wording_sha256` is from the record's last event.
pub fn check_summary(
    run: &StoredRun,
    record: &RunRecord,
    mut derived: Summary,
    wording_sha256: &str,
    notes: &mut Vec<String>,
) -> Result<Check> {
    derived.generated_at = record.finished_at.clone().unwrap_or_default();
    let detail = stored_verdict::describe(&derived);
    if derived.wording_sha256() == wording_sha256 && is_written_as(&derived, &run.read(layout::SUMMARY)?) {
        return Ok(Check::of(Vec::new(), detail));
    }
    let stored = match run.summary() {
        Ok(stored) => stored,
        Err(error) => return Ok(Check::broken(error)),
    };
    let mut problems = stored_verdict::differences(&stored, &derived);
    if stored.wording_sha256() != wording_sha256 {
        problems.push(format!("{}: its reasons, warnings or own keys are not those that were sealed", layout::SUMMARY));
    } else if derived.wording_sha256() != wording_sha256 {
        notes.push("the summary's reasons are redacted, or worded by another version; they are checked by their hash in the record".into());
        take_wording(&mut derived, stored);
    }
    if problems.is_empty() {
        problems = compare_file(run, layout::SUMMARY, &derived);
    }
    Ok(Check::of(problems, detail))
}

/// Copies what [`Summary::wording_sha256`] covers.
fn take_wording(derived: &mut Summary, stored: Summary) {
    for (name, gate) in stored.gate_details {
        let clauses = derived.gate_details.get_mut(&name).into_iter().flat_map(|gate| &mut gate.clauses);
        for (derived, stored) in clauses.zip(gate.clauses).filter(|(derived, _)| derived.why.is_some()) {
            derived.why = stored.why;
        }
    }
    for (derived, stored) in derived.artifacts.values_mut().zip(stored.artifacts.into_values()) {
        derived.error = derived.error.take().and(stored.error);
    }
    derived.warnings = stored.warnings;
    derived.extra = stored.extra;
}
