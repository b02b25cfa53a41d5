//! Check 4 from format 2 on: the stored summary is the one that is scored again.

use campaign_evidence::events::Seal;
use campaign_evidence::{EvidenceRules, Result, RunRecord, StoredRun, Summary, is_written_as, layout};
use campaign_redact::{could_be_same, holds_marker};
use serde_json::Value;

use crate::derived_files::compare_file;
use crate::report::Check;
use crate::stored_verdict;

pub fn check_summary(
    run: &StoredRun,
    record: &RunRecord,
    mut derived: Summary,
    seal: &Seal,
    notes: &mut Vec<String>,
) -> Result<Check> {
    let wording_sha256 = seal.wording_sha256.as_str();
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
        if seal.has_redacted_figures || !(EvidenceRules { format: record.format_version }).tells_of_redacted_figures() {
            for (key, figure) in &mut derived.extra {
                stored.extra.get(key).into_iter().for_each(|stored| take_markers(figure, stored));
            }
        }
        take_wording(&mut derived, stored, record.warnings.len());
    }
    if problems.is_empty() {
        problems = compare_file(run, layout::SUMMARY, &derived);
    }
    Ok(Check::of(problems, detail))
}

/// Copies the parts of `stored` that are redacted, and could have been what was derived.
fn take_markers(derived: &mut Value, stored: &Value) {
    match (derived, stored) {
        (Value::Array(derived), Value::Array(stored)) => {
            derived.iter_mut().zip(stored).for_each(|(derived, stored)| take_markers(derived, stored));
        }
        (Value::Object(derived), Value::Object(stored)) if derived.keys().eq(stored.keys()) => {
            derived.values_mut().zip(stored.values()).for_each(|(derived, stored)| take_markers(derived, stored));
        }
        (derived, stored) if holds_marker(stored) && could_be_same(stored, derived) => derived.clone_from(stored),
        _ => {}
    }
}

/// Copies the texts that scoring words. The first `recorded` warnings are events, and are not among them.
fn take_wording(derived: &mut Summary, stored: Summary, recorded: usize) {
    for (name, gate) in stored.gate_details {
        let clauses = derived.gate_details.get_mut(&name).into_iter().flat_map(|gate| &mut gate.clauses);
        for (derived, stored) in clauses.zip(gate.clauses).filter(|(derived, _)| derived.why.is_some()) {
            derived.why = stored.why;
        }
    }
    for (derived, stored) in derived.artifacts.values_mut().zip(stored.artifacts.into_values()) {
        derived.error = derived.error.take().and(stored.error);
    }
    derived.warnings.truncate(recorded);
    derived.warnings.extend(stored.warnings.into_iter().skip(recorded));
}
