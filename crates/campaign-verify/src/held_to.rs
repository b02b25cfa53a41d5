//! Holds the protocol of a run, and its copies of rows, golden files and snapshots, to the files that the auditor has.

use std::path::Path;

use campaign_evidence::{StoredRun, layout};
use campaign_json::{Limits, preview};
use campaign_protocol::{Copy, CopyKind, Loaded};
use campaign_redact::{could_be_same, holds_marker};
use campaign_snapshot::FullSnapshot;
use serde_json::Value;

use crate::compare::differences_from;
use crate::report::Check;

pub fn check_protocol(run: &Path, own: &Loaded) -> Check {
    let stored = StoredRun::folder(run).and_then(|run| Ok((run.record()?, run.json(layout::PROTOCOL)?, run)));
    let Ok((record, stored, run)) = stored else { return Check::broken("the run holds no protocol of campaign's") };
    let written = campaign_json::parse(&own.json, Limits::STORED).unwrap_or_default();
    let in_protocol = differences_from("yours has", &stored, &written).into_iter();
    let mut problems = Vec::from_iter(in_protocol.map(|difference| format!("{}: {difference}", layout::PROTOCOL)));
    problems.extend(own.protocol.copies().flat_map(|copy| check_copy(&run, &copy, &own.dir)));
    let mut detail = format!("the protocol and {} file(s) that it reads are yours", own.protocol.copies().count());
    // A param can set a threshold, and `--set` leaves the protocol as it is.
    for (name, param) in own.protocol.params.iter().filter(|(_, param)| !param.secret) {
        let default = param.default.as_ref().and_then(|default| default.literal());
        let is_of_an_arm =
            own.protocol.rounds.iter().flat_map(|rounds| rounds.arms.values()).any(|arm| arm.params.contains_key(name));
        if let Some(given) = record.params.get(name).filter(|given| default != Some(given) && !is_of_an_arm) {
            detail += &format!("; the param {name} was {}", preview(given));
        }
    }
    Check::of(problems, detail)
}

/// How the run's copy differs from its source in `dir`.
pub fn check_copy(run: &StoredRun, copy: &Copy<'_>, dir: &Path) -> Vec<String> {
    let Copy { path, source, kind } = copy;
    let (stored, own) = match (run.json(path), copy.read_source(dir)) {
        (Ok(stored), Ok(own)) => (stored, own),
        // A golden file that was never written.
        (Err(_), Err(_)) if !run.has(path) => return Vec::new(),
        (Err(_), _) => return vec![format!("{path}: the run has no such copy of {source}")],
        (_, Err(why)) => return vec![format!("{path}: {source} cannot be read: {why}")],
    };
    let as_a_run_keeps_it = |own: Value| match kind {
        CopyKind::Snapshot => FullSnapshot::from_json(&own).map_or(own, |snapshot| snapshot.to_json()),
        CopyKind::Rows(_) | CopyKind::Golden => own,
    };
    let own = as_a_run_keeps_it(own);
    // A golden file that holds a credential is refused, so its copy is never redacted.
    let may_be_redacted = !matches!(kind, CopyKind::Golden)
        && holds_marker(&stored)
        && run.record().is_ok_and(|record| !record.credentials.redactions.is_empty());
    if may_be_redacted && could_be_same(&stored, &own) {
        return Vec::new();
    }
    differences_from(&format!("{source} has"), &stored, &own)
        .into_iter()
        .map(|difference| format!("{path}: {difference}"))
        .collect()
}
