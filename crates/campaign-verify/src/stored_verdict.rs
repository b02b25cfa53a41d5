//! Checks that hold in every format: `run.json` fits the protocol, and the summary's verdict is the one that is scored.

use campaign_evidence::{RunRecord, StoredRun, Summary, layout, sha256_hex};
use campaign_protocol::{FileSource, Protocol};

use crate::report::{Check, DeepChecks};

pub fn describe(scored: &Summary) -> String {
    format!("scoring again gives {}: {}", scored.status, scored.tally())
}

pub fn check_verdict(run: &StoredRun, scored: &Summary) -> Check {
    run.summary().map_or_else(Check::broken, |stored| Check::of(differences(&stored, scored), describe(scored)))
}

/// Such a run has failed by that alone, and what its receipts would be checked against is gone.
pub fn check_tampered(
    run: &StoredRun,
    protocol: &Protocol,
    record: &RunRecord,
) -> campaign_evidence::Result<DeepChecks> {
    let why = format!("the run failed because {} of its files were tampered with", record.tampered.len());
    let verdict = check_verdict(run, &campaign_score::score_stored(protocol, run, record)?);
    Ok(DeepChecks { receipts: Check::not_checked(why), verdict, notes: Vec::new() })
}

/// What `run.json` says that the other files contradict.
pub fn record_problems(
    run: &StoredRun,
    record: &RunRecord,
    protocol: &Protocol,
) -> campaign_evidence::Result<impl Iterator<Item = String>> {
    let starts_as_written = protocol.files.iter().all(|(path, source)| match source {
        FileSource::Text(text) => {
            record.files.get(path) == Some(&RunRecord::file_state("file", &sha256_hex(text.as_bytes())))
        }
        FileSource::Copy(_) | FileSource::Link(_) => record.files.contains_key(path),
    });
    let has_findings = record.credentials.redactions.keys().any(|rule| rule != campaign_redact::DECLARED);
    let rules = [
        (record.finished_at.is_some(), "run.json is not that of a finished run"),
        (
            record.protocol_sha256 == sha256_hex(&run.read(layout::PROTOCOL)?),
            "protocol.json is not the protocol that run.json names",
        ),
        (starts_as_written, "the starting hashes in run.json are not those of the protocol's `files`"),
        (
            !has_findings || !record.credentials.findings.is_empty(),
            "run.json counts undeclared credentials, but reports none",
        ),
        (run.has(layout::STDERR), "server-stderr.log is missing"),
    ];
    Ok(rules.into_iter().filter(|(holds, _)| !holds).map(|(_, problem)| problem.to_owned()))
}

/// The wording of reasons and warnings may change between versions, and is not compared.
pub fn differences(stored: &Summary, scored: &Summary) -> Vec<String> {
    let mut problems = Vec::new();
    if stored.status != scored.status {
        problems.push(format!("the summary says {}, but the evidence gives {}", stored.status, scored.status));
    }
    let state = |summary: &Summary, gate: &str| match (summary.gates.get(gate), summary.gate_details.get(gate)) {
        (None, None) => "absent".to_owned(),
        (Some(met), Some(detail)) if *met == (detail.status == campaign_evidence::Status::Passed) => {
            detail.status.to_string()
        }
        (met, _) => format!("{}, against its details", met.copied().unwrap_or(false)),
    };
    let extra_gates =
        stored.gates.keys().chain(stored.gate_details.keys()).filter(|gate| !scored.gates.contains_key(*gate));
    for gate in scored.gates.keys().chain(extra_gates).filter(|gate| state(stored, gate) != state(scored, gate)) {
        problems.push(format!(
            "the gate {gate} is {} in the summary, but {} by the evidence",
            state(stored, gate),
            state(scored, gate)
        ));
    }
    let hashes = |summary: &Summary| {
        summary
            .artifacts
            .iter()
            .map(|(name, facts)| (name.clone(), facts.found, facts.sha256.clone()))
            .collect::<Vec<_>>()
    };
    let same_extra = |(key, value): (&String, _)| {
        stored.extra.get(key).is_some_and(|kept| campaign_redact::could_be_same(kept, value))
    };
    let keys = [
        (
            "experiment or campaign_id",
            (&stored.experiment, &stored.campaign_id) == (&scored.experiment, &scored.campaign_id),
        ),
        (
            "official_complete or partial",
            (stored.official_complete, stored.partial) == (scored.official_complete, scored.partial),
        ),
        ("a key", stored.extra.keys().all(|key| scored.extra.contains_key(key))),
        ("format_version", stored.format_version == scored.format_version),
        ("blockers", stored.blockers == scored.blockers),
        ("receipt_count", stored.receipt_count == scored.receipt_count),
        ("skipped", stored.skipped == scored.skipped),
        ("artifacts", hashes(stored) == hashes(scored)),
    ];
    let own_keys = scored.extra.iter().map(|member| (member.0.as_str(), same_extra(member)));
    problems.extend(
        keys.into_iter()
            .chain(own_keys)
            .filter(|(_, agrees)| !agrees)
            .map(|(key, _)| format!("{key} in the summary does not follow from the evidence")),
    );
    problems
}
