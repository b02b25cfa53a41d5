//! Decides what kind of run a folder is, and makes the checks that it allows.

use campaign_course::account;
use campaign_evidence::{Error, StoredRun, layout, sha256_hex};

use crate::discover::Target;
use crate::listing::Listing;
use crate::origin::Trust;
use crate::report::{Audit, Check, Conclusion, DeepChecks, FullAudit, State};
use crate::{agreement, files, format_1, format_2, origin, recording, rounds, signs};

/// `threads` bounds the threads that hash files; `None` uses all cores.
pub fn audit(target: &Target, trust: &Trust, threads: Option<usize>) -> Audit {
    audit_in_full(target, trust, threads).audit
}

/// As [`audit`], and also names the format and what was taken on trust.
pub fn audit_in_full(target: &Target, trust: &Trust, threads: Option<usize>) -> FullAudit {
    let mut full = FullAudit::default();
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
    let manifest = run.parse(layout::MANIFEST, manifest_bytes.clone())?;
    audit.status = serde_json::from_value(manifest["status"].clone()).ok();
    let is_ours = signs::is_ours(&run, &manifest, target.pointer.as_ref());
    let listing = match Listing::read(&manifest) {
        Some(listing) if listing.is_complete || !is_ours => listing,
        _ if is_ours => {
            return Err(run.invalid(layout::MANIFEST, "`files` is not a list of path, bytes and sha256"));
        }
        _ => {
            return Ok(Some((
                Conclusion::Unsupported,
                "manifest.json lists no files in a shape that campaign knows".into(),
            )));
        }
    };
    audit.agreement =
        agreement::check(&run, &manifest, &manifest_bytes, manifest_sha256, target.pointer.as_ref(), is_ours);
    drop((manifest, manifest_bytes));
    audit.files = files::check(&run, &listing, is_ours, threads)?;
    if !is_ours {
        return Ok(Some((Conclusion::HashesOnly, "the run was not made by campaign".into())));
    }
    full.format_version = run.format_version();
    match check_deeply(&run, threads) {
        Ok(DeepChecks { receipts, verdict, notes }) => {
            audit.receipts = receipts;
            audit.verdict = verdict;
            full.notes = notes;
        }
        Err(error) => {
            audit.receipts = Check::broken(error);
            audit.verdict = Check::not_checked("the evidence cannot be scored");
        }
    }
    audit.conclusion = Conclusion::Intact;
    Ok(None)
}

fn check_deeply(run: &StoredRun, threads: Option<usize>) -> campaign_evidence::Result<DeepChecks> {
    let record = run.record()?;
    let protocol =
        campaign_protocol::load_stored(run).map_err(|why| Error::invalid("the protocol cannot be read", why))?;
    if record.format_version == 1 {
        format_1::check(run, &protocol, &record)
    } else if run.has_rounds() {
        let audit_round = |round: &StoredRun| audit_in_full(&Target::folder(round.path()), &Trust::default(), Some(1));
        rounds::check(run, &protocol, threads, audit_round)
    } else if run.is_recording() && !account::is_record_lost(&record) {
        recording::check(run, &protocol)
    } else {
        format_2::check(run, &protocol, &record)
    }
}
