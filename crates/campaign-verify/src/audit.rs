//! Decides what kind of run a folder is, and makes the checks that it allows.

use std::path::PathBuf;

use campaign_course::run_json;
use campaign_evidence::{Error, StoredRun, alongside, layout, list_entries, sha256_hex, unknown_features};
use campaign_json::shorten;
use campaign_os::Kind;
use serde_json::{Value, json};

use crate::derived_files::KnownHashes;
use crate::discover::Target;
use crate::lean_manifest::{LeanManifest, is_all_there_is};
use crate::listing::{Listing, claims_of};
use crate::origin::Trust;
use crate::report::{Audit, Check, Conclusion, DeepChecks, FullAudit, State};
use crate::{agreement, files, format_1, inputs, origin, recording, replayed, rounds, signs};

/// `threads` bounds the threads that hash files; `None` uses all cores.
pub fn audit(target: &Target, trust: &Trust, threads: Option<usize>) -> Audit {
    audit_in_full(target, trust, threads).audit
}

/// As [`audit`], and also names the format and what was taken on trust.
pub fn audit_in_full(target: &Target, trust: &Trust, threads: Option<usize>) -> FullAudit {
    let mut full = FullAudit {
        chain: Check::not_checked("it is in no chain"),
        inputs: Check::not_checked("no folder was given to compare them with"),
        protocol: Check::not_checked("no protocol was given to hold it to"),
        is_latest: target.pointer.is_some(),
        ..FullAudit::default()
    };
    full.audit.run = target.path.display().to_string();
    let stopped = match &target.trouble {
        Some(trouble) => {
            full.audit.agreement = Check::broken(trouble);
            Some((conclusion_of(trouble), "there is no run to check".to_owned()))
        }
        None => fill(&mut full, target, trust, threads).unwrap_or_else(|error| {
            if !matches!(error, Error::Newer { .. }) {
                full.audit.files = Check::broken(&error);
                return Some((Conclusion::Damaged, "the manifest or the folder cannot be read".to_owned()));
            }
            Some((Conclusion::Unsupported, error.to_string()))
        }),
    };
    let audit = &mut full.audit;
    let is_broken = audit.checks().iter().any(|(_, check)| check.state == State::Broken);
    if let Some((conclusion, why)) = stopped {
        audit.conclusion = conclusion;
        let unchecked =
            [&mut audit.files, &mut audit.agreement, &mut audit.receipts, &mut audit.verdict, &mut audit.signature];
        for (position, check) in unchecked.into_iter().filter(|check| check.detail.is_empty()).enumerate() {
            check.detail = if position == 0 { why.clone() } else { "as above".to_owned() };
        }
    }
    if is_broken && audit.conclusion != Conclusion::Unsealed && target.trouble.is_none() {
        audit.conclusion = Conclusion::Damaged;
    }
    full.replayed &= full.conclusion == Conclusion::Intact;
    full
}

/// As [`audit_in_full`], and also compares the run's inputs with the files in `dirs`. The first stands for the
/// protocol's folder, and the others for folders that lay elsewhere.
pub fn audit_with_inputs(target: &Target, trust: &Trust, threads: Option<usize>, dirs: &[PathBuf]) -> FullAudit {
    let mut full = audit_in_full(target, trust, threads);
    let Ok(run) = StoredRun::folder(&target.path) else { return full };
    full.inputs = inputs::check(&run, dirs, threads);
    // A manifest that lists only inputs has now been checked after all.
    if full.conclusion == Conclusion::Unsupported && full.file_states.inputs > 0 && full.inputs.state == State::Holds {
        full.audit.conclusion = Conclusion::HashesOnly;
    }
    full
}

fn conclusion_of(error: &Error) -> Conclusion {
    if matches!(error, Error::Newer { .. }) { Conclusion::Unsupported } else { Conclusion::Damaged }
}

/// Makes the checks. `Some` if it had to stop short, with the reason.
fn fill(
    full: &mut FullAudit,
    target: &Target,
    trust: &Trust,
    threads: Option<usize>,
) -> campaign_evidence::Result<Option<(Conclusion, String)>> {
    let audit = &mut full.audit;
    let run = StoredRun::folder(&target.path)?;
    if !run.has(layout::MANIFEST) {
        audit.files = Check::broken("missing: manifest.json; if the run was killed, `campaign seal` closes it");
        return Ok(Some((Conclusion::Unsealed, "the run is unsealed".into())));
    }
    let manifest_bytes = run.read(layout::MANIFEST)?;
    let manifest_sha256 = &*audit.manifest_sha256.insert(sha256_hex(&manifest_bytes));
    audit.signature = origin::check(&run, &manifest_bytes, manifest_sha256, trust);
    let (manifest, lean_listing) = match LeanManifest::read(&manifest_bytes) {
        Some(lean) => (lean.rest, Some(lean.listing)),
        None => (run.parse(layout::MANIFEST, manifest_bytes.clone())?, None),
    };
    audit.status = serde_json::from_value(manifest["status"].clone()).ok();
    let is_ours = signs::is_ours(&run, &manifest, target.pointer.as_ref());
    let unknown = if is_ours { unknown_features(&manifest) } else { Vec::new() };
    if !unknown.is_empty() {
        let names = shorten(&unknown.join(", "), 200).into_owned();
        let why = format!("the run uses features that this campaign does not know ({names}); upgrade campaign");
        return Ok(Some((Conclusion::Unsupported, why)));
    }
    let check_agreement =
        || agreement::check(&run, &manifest, &manifest_bytes, manifest_sha256, target.pointer.as_ref(), is_ours);
    if !is_ours {
        audit.agreement = check_agreement().0;
        let present = list_entries(run.dir(), "")?;
        let Some(listing) = lean_listing.filter(|listing| is_all_there_is(listing, &manifest, &present)) else {
            return Ok(Some(check_claims(
                full,
                &run,
                &run.parse(layout::MANIFEST, manifest_bytes)?,
                &present,
                threads,
            )));
        };
        return Ok(Some(check_foreign_files(full, &run, &present, &listing, threads)));
    }
    let unfit = || run.invalid(layout::MANIFEST, "`files` is not a list of path, bytes and sha256");
    let listing = lean_listing.or_else(|| Listing::of_ours(&manifest)).ok_or_else(unfit)?;
    // The replay goes by the manifest's hashes, while another thread finds out whether the files have them.
    let check_files = || {
        let files = list_entries(run.dir(), "").map(|present| files::check(&run, &present, &listing, true, threads));
        (check_agreement(), files)
    };
    let (((agreement, partial), files), mut deep) =
        alongside(threads, check_files, || check_deeply(&run, &manifest, &KnownHashes::of(&listing), threads));
    audit.agreement = agreement;
    full.partial = partial;
    (audit.files, full.file_states) = files?;
    if audit.files.state != State::Holds {
        deep = check_deeply(&run, &manifest, &KnownHashes::default(), threads);
    }
    full.format_version = run.format_version();
    match deep {
        Ok(DeepChecks { receipts, verdict, notes }) => {
            audit.receipts = receipts;
            audit.verdict = verdict;
            full.notes = notes;
            let has_its_record =
                |round: StoredRun| round.record().is_ok_and(|record| !run_json::is_record_lost(&record));
            full.replayed = full.format_version > Some(1)
                && audit.receipts.state == State::Holds
                && run.rounds().flatten().all(has_its_record);
            full.notes.extend(inputs::note_on_changes(&run));
        }
        Err(error) => {
            audit.receipts = Check::broken(error);
            audit.verdict = Check::not_checked("the evidence cannot be scored");
        }
    }
    audit.conclusion = Conclusion::Intact;
    Ok(None)
}

fn check_claims(
    full: &mut FullAudit,
    run: &StoredRun,
    manifest: &Value,
    present: &[(String, Kind)],
    threads: Option<usize>,
) -> (Conclusion, String) {
    let claims = claims_of(run, manifest, present);
    if let Some(path) = claims.malformed.first() {
        return (Conclusion::Unsupported, format!("manifest.json gives {path} no SHA-256 hash, or no size in bytes"));
    }
    if claims.files.is_empty() {
        full.file_states.inputs = claims.inputs.len();
        let why = match claims.inputs.len() {
            0 => "manifest.json pairs no path with a SHA-256 hash, so nothing was checked".to_owned(),
            count => {
                format!("manifest.json lists no file of the run, only {count} inputs; give --inputs to check those")
            }
        };
        return (Conclusion::Unsupported, why);
    }
    check_foreign_files(full, run, present, &Listing::of_claims(manifest, claims), threads)
}

fn check_foreign_files(
    full: &mut FullAudit,
    run: &StoredRun,
    present: &[(String, Kind)],
    listing: &Listing,
    threads: Option<usize>,
) -> (Conclusion, String) {
    (full.audit.files, full.file_states) = files::check(run, present, listing, false, threads);
    (Conclusion::HashesOnly, "the run was not made by campaign".into())
}

fn check_deeply(
    run: &StoredRun,
    manifest: &Value,
    known: &KnownHashes<'_>,
    threads: Option<usize>,
) -> campaign_evidence::Result<DeepChecks> {
    let record = run.record()?;
    let protocol =
        campaign_protocol::load::stored(run).map_err(|why| Error::invalid("the protocol cannot be read", why))?;
    if protocol.evidence_rules.lists_features() && manifest["features"] != json!(protocol.features()) {
        return Err(run.invalid(layout::MANIFEST, "its `features` are not those that the protocol uses"));
    }
    if record.format_version == 1 {
        format_1::check(run, &protocol.with_released_copies(), &record)
    } else if run.has_rounds() {
        let audit_round = |round: &StoredRun| audit_in_full(&Target::folder(round.path()), &Trust::default(), Some(1));
        rounds::check(run, &protocol, threads, audit_round)
    } else if run.is_recording() && !run_json::is_record_lost(&record) {
        recording::check(run, &protocol, known)
    } else {
        replayed::check(run, &protocol, &record, known)
    }
}
