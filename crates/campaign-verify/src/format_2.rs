//! Checks 3 and 4 for format 2: every derived file is derived again from the record, and compared whole.

use std::collections::HashSet;

use campaign_course::render::Evidence;
use campaign_course::{Derived, Replayed, account, catalog_paths, replay, setup};
use campaign_evidence::events::{Event, Opening};
use campaign_evidence::record::{RecordReader, events_of};
use campaign_evidence::{FullRecord, NamedServer, Result, RunRecord, StoredRun, Summary, is_written_as, layout};
use campaign_protocol::Protocol;
use campaign_redact::could_be_same;
use serde::Serialize;
use serde_json::{Value, json};

use crate::compare::differences;
use crate::report::{Check, DeepChecks};
use crate::stored_verdict;
use crate::trials::TrialCheck;

const MAX_CASES_NAMED: usize = 5;
pub const UNREPORTED_FINDING: &str = "the transcript shows an undeclared credential that the record does not report";
pub const ONE_ROUND: &str = "this is a single round, and says nothing of the others or of `compare`";

pub fn check(run: &StoredRun, protocol: &Protocol, stored: &RunRecord) -> Result<DeepChecks> {
    if account::is_record_lost(stored) && admits_tampering(run, stored)? {
        return stored_verdict::check_tampered(run, protocol, stored);
    }
    let mut problems = Vec::new();
    let mut derived_paths = HashSet::new();
    let mut trials = TrialCheck::new(run);
    let replayed = replay(protocol, RecordReader::open(run.dir())?, |derived| {
        match &derived {
            Derived::Trial(trial) => return trials.compare(trial),
            Derived::Receipt(receipt) => trials.close(&receipt.case),
            Derived::Document(..) => {}
        }
        let path = derived.path();
        problems.extend(compare_file(run, &path, &derived));
        derived_paths.insert(path);
        Ok(())
    })?;
    let Some(wording_sha256) = replayed.wording_sha256.clone() else {
        return Err(run.invalid(layout::EVENTS, "the record stops before the end of the run"));
    };
    let record = replayed.course.record();
    let and_trials = if protocol.has_trials() { format!(", {} trials", trials.trials) } else { String::new() };
    if protocol.has_trials() {
        problems.extend(trials.into_problems()?);
    }
    problems.extend(files_without_record(run, protocol, &derived_paths)?);
    let servers = replayed.course.named_servers(&record.server.executable_sha256);
    problems.extend(compare_record(run, &record, &servers));
    problems.extend(stored_verdict::record_problems(
        run,
        &RunRecord { files: replayed.opening.files.clone(), ..record.clone() },
        protocol,
    )?);
    problems.extend(check_opening(protocol, &replayed.opening));
    if replayed.lines_with_finding_markers > record.lines_quoting_markers && record.credentials.findings.is_empty() {
        problems.push(UNREPORTED_FINDING.to_owned());
    }

    let mut notes = taken_on_trust(protocol, &replayed, &record);
    if protocol.rounds.is_some() {
        notes.push(ONE_ROUND.to_owned());
    }
    let mut summary = replayed.course.into_scorer().finish(run, &record)?;
    summary.generated_at = record.finished_at.clone().unwrap_or_default();
    let detail =
        format!("{} receipts{and_trials}, the catalog and run.json follow from the record", summary.receipt_count);
    let verdict = check_summary(run, summary, &wording_sha256, &mut notes)?;
    Ok(DeepChecks { receipts: Check::of(problems, detail), verdict, notes })
}

/// A problem for each receipt and catalog that is stored and was not derived.
pub fn files_without_record(run: &StoredRun, protocol: &Protocol, derived: &HashSet<String>) -> Result<Vec<String>> {
    let catalogs = protocol.servers().flat_map(|server| catalog_paths(protocol, server)).filter(|path| run.has(path));
    let stored = run.receipt_files()?.into_iter().map(|(_, path)| path).chain(catalogs);
    Ok(stored
        .filter(|path| !derived.contains(path))
        .map(|path| format!("{path}: the record gives no such file"))
        .collect())
}

/// Whether the events say so too. Otherwise a word in `run.json` would switch every check off.
fn admits_tampering(run: &StoredRun, stored: &RunRecord) -> Result<bool> {
    let mut admits = false;
    for event in events_of(run.dir())? {
        if let Event::Finished(closing) = event? {
            admits = closing.tampered == stored.tampered;
        }
    }
    Ok(admits)
}

/// Compares `run.json` with what the record gives.
pub fn compare_record(run: &StoredRun, base: &RunRecord, servers: &[NamedServer]) -> Vec<String> {
    compare_file(run, layout::RUN, &FullRecord { base, servers, inputs: run.inputs() })
}

pub fn compare_file(run: &StoredRun, path: &str, derived: &impl Serialize) -> Vec<String> {
    let stored = match run.read(path) {
        Ok(bytes) if is_written_as(derived, &bytes) => return Vec::new(),
        Ok(bytes) => run.parse(path, bytes),
        Err(_) if !run.has(path) => return vec![format!("{path}: it is missing, and the record gives one")],
        Err(error) => Err(error),
    };
    match stored {
        Ok(stored) => differences(&stored, &to_json(derived))
            .into_iter()
            .map(|difference| format!("{path}: {difference}"))
            .collect(),
        Err(error) => vec![error.to_string()],
    }
}

fn to_json(record: &impl Serialize) -> Value {
    serde_json::to_value(record).unwrap_or_default()
}

/// The settings that the run was opened with must be the protocol's, as far as the evidence tells.
fn check_opening(protocol: &Protocol, opening: &Opening) -> Option<String> {
    let scope = json!({"params": opening.params.0, "run": {"id": opening.campaign_id}});
    let evidence = Evidence::new(&scope);
    let server_fits = opening.setups().enumerate().all(|(server, opened)| {
        setup::server(protocol, server, &evidence)
            .map_or(true, |setup| could_be_same(&to_json(&setup), &to_json(opened)))
    });
    let timeout_fits =
        setup::default_timeout(protocol, &evidence).map_or(true, |timeout| timeout == opening.default_timeout);
    (!server_fits || !timeout_fits)
        .then(|| format!("{}: the run was not opened with the protocol's settings", layout::EVENTS))
}

fn taken_on_trust(protocol: &Protocol, replayed: &Replayed<'_>, record: &RunRecord) -> Vec<String> {
    let mut notes = Vec::new();
    let cases = &replayed.cases_taken_on_trust;
    if !cases.is_empty() {
        let names: Vec<&str> =
            cases.iter().take(MAX_CASES_NAMED).map(|case| protocol.cases[*case].name.as_str()).collect();
        let more = cases.len() - names.len();
        let more = if more > 0 { format!(" and {more} more") } else { String::new() };
        notes.push(format!(
            "what {}{more} asked is partly made from the environment, a path or a redacted value; those parts are taken from the transcript",
            names.join(", ")
        ));
    }
    let counted = [
        (
            replayed.lines_taken_on_trust,
            "line(s) to the server hold roots or a redacted value, which are taken from the transcript",
        ),
        (replayed.observations, "result(s) of `exec`, `ask`, `requires` or an approval are taken from the record"),
        (record.dropped_lines, "line(s) of notifications or noise were past the limit, and are not in the record"),
    ];
    notes.extend(counted.into_iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}")));
    notes
}

pub fn check_summary(
    run: &StoredRun,
    mut derived: Summary,
    wording_sha256: &str,
    notes: &mut Vec<String>,
) -> Result<Check> {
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
