//! Checks 3 and 4 from format 2 on: every derived file is derived again from the record, and compared whole.

use campaign_course::render::Evidence;
use campaign_course::{Replayed, replay, run_json, setup};
use campaign_evidence::event_log::{RecordReader, events_of};
use campaign_evidence::events::{Event, Opening, ServerSetup};
use campaign_evidence::models::AgentSetup;
use campaign_evidence::{Error, Result, RunRecord, StoredRun, layout};
use campaign_protocol::{Protocol, Requires};
use campaign_redact::could_be_same;
use campaign_score::read_facts;
use serde_json::json;

use crate::closing::closing_problems;
use crate::derived_files::{DerivedFiles, KnownHashes, compare_record, to_json};
use crate::report::{Check, DeepChecks};
use crate::stored_verdict::{self, record_problems};
use crate::summary::check_summary;

const MAX_CASES_NAMED: usize = 5;
pub const ONE_ROUND: &str = "this is a single round, and says nothing of the others or of `compare`";

pub fn check(run: &StoredRun, protocol: &Protocol, stored: &RunRecord, known: &KnownHashes<'_>) -> Result<DeepChecks> {
    if run_json::is_record_lost(stored) && admits_tampering(run, stored)? {
        return stored_verdict::check_tampered(run, protocol, stored);
    }
    let mut files = DerivedFiles::new(run, known);
    let replayed = replay(protocol, RecordReader::open(run.dir())?, |derived| files.compare(&derived))?;
    let seal = replayed.seal.clone().ok_or_else(|| record_stops_early(run))?;
    let and_trials = if protocol.has_trials() { format!(", {} trials", files.trials.trials) } else { String::new() };
    let mut problems = files.into_problems(protocol)?;

    let record = replayed.course.record();
    let servers = replayed.course.named_servers(&record.server.executable_sha256);
    problems.extend(compare_record(run, &record, &servers));
    let as_opened = RunRecord { files: replayed.opening.files.clone(), ..record.clone() };
    problems.extend(record_problems(run, &as_opened, protocol)?);
    problems.extend(closing_problems(run, &replayed.opening, &record, protocol));
    problems.extend(check_opening(protocol, &replayed.opening));
    problems.extend(unreported_finding(replayed.lines_with_finding_markers, &record));

    let mut notes = taken_on_trust(protocol, &replayed, &record);
    if protocol.rounds.is_some() {
        notes.push(ONE_ROUND.to_owned());
    }
    let summary = replayed.course.into_board().finish(read_facts(protocol, run, &record)?, &record);
    let detail =
        format!("{} receipts{and_trials}, the catalog and run.json follow from the record", summary.receipt_count);
    let verdict = check_summary(run, &record, summary, &seal, &mut notes)?;
    Ok(DeepChecks { receipts: Check::of(problems, detail), verdict, notes })
}

pub fn record_stops_early(run: &StoredRun) -> Error {
    run.invalid(layout::EVENTS, "the record stops before the end of the run")
}

pub fn unreported_finding(lines_with_finding_markers: u64, record: &RunRecord) -> Option<String> {
    let is_hidden = lines_with_finding_markers > record.lines_quoting_markers && record.credentials.findings.is_empty();
    is_hidden.then(|| "the transcript shows an undeclared credential that the record does not report".to_owned())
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

/// The settings that the run was opened with must be the protocol's, as far as the evidence tells.
fn check_opening(protocol: &Protocol, opening: &Opening) -> Option<String> {
    let scope = json!({"params": opening.params.0, "run": {"id": opening.campaign_id}});
    let evidence = Evidence::new(&scope);
    let server_fits = opening.setups().enumerate().all(|(server, opened)| {
        let requires = &protocol.spec_of(server).requires;
        let required = Requires::describe(&requires.env, &requires.programs);
        let fits = |setup| {
            could_be_same(&to_json(&ServerSetup { missing: opened.missing.clone(), ..setup }), &to_json(opened))
        };
        opened.missing.iter().all(|lack| required.contains(lack))
            && setup::server(protocol, server, &evidence).map_or(true, fits)
    });
    let timeout_fits =
        setup::default_timeout(protocol, &evidence).map_or(true, |timeout| timeout == opening.default_timeout);
    // What the environment gives to one setting leaves them all unchecked here, but each request is still held to them.
    let opened = opening.agents.clone().map(|agents| AgentSetup { replayed_from: None, ..agents });
    let models_fit =
        setup::agents(protocol, &evidence).map_or(true, |setup| could_be_same(&to_json(&setup), &to_json(&opened)));
    let params_fit = opening.params.0.as_object().is_some_and(|params| params.keys().eq(protocol.params.keys()));
    (!server_fits || !models_fit || !timeout_fits || !params_fit)
        .then(|| format!("{}: the run was not opened with the protocol's settings", layout::EVENTS))
}

fn taken_on_trust(protocol: &Protocol, replayed: &Replayed<'_>, record: &RunRecord) -> Vec<String> {
    let mut notes = Vec::new();
    let cases = &replayed.cases_taken_on_trust;
    if !cases.is_empty() {
        let names: Vec<&str> =
            cases.iter().take(MAX_CASES_NAMED).map(|case| protocol.case(*case).name.as_str()).collect();
        let more = cases.len() - names.len();
        let more = if more > 0 { format!(" and {more} more") } else { String::new() };
        notes.push(format!(
            "what {}{more} asked is partly made from the environment, a path or a redacted value; those parts are taken from the transcript",
            names.join(", ")
        ));
    }
    if let Some(source) = replayed.opening.agents.as_ref().and_then(|agents| agents.replayed_from.as_ref()) {
        notes.push(format!("no model was asked: their replies are replayed from {}", source.campaign_id));
    }
    let counted = [
        (
            replayed.model_requests,
            "request(s) to models follow from the protocol and the earlier replies; who replied is taken on trust",
        ),
        (
            replayed.lines_taken_on_trust,
            "line(s) to the server hold roots or a redacted value, which are taken from the transcript",
        ),
        (replayed.draws, "choice(s) of generated arguments are taken from the record"),
        (replayed.observations, "result(s) of `exec`, `ask`, `requires` or an approval are taken from the record"),
        (record.dropped_lines, "line(s) of notifications or noise were past the limit, and are not in the record"),
    ];
    notes.extend(counted.into_iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} {what}")));
    notes
}
