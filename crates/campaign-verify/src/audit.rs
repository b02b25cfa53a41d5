//! Decides what kind of run a folder is, and makes the checks that it allows.

use campaign_evidence::{Error, StoredRun, layout, sha256_hex};
use serde_json::Value;

use crate::discover::Target;
use crate::listing::Listing;
use crate::origin::Trust;
use crate::report::{Audit, Check, Conclusion, State};
use crate::{agreement, files, origin, verdict};

/// `threads` bounds the threads that hash files; `None` uses all cores.
pub fn audit(target: &Target, trust: &Trust, threads: Option<usize>) -> Audit {
    let mut audit = Audit { run: target.path.display().to_string(), ..Audit::default() };
    let stopped = match &target.trouble {
        Some(trouble) => {
            audit.agreement = Check::broken(trouble);
            Some((conclusion_of(trouble), "there is no run to check".to_owned()))
        }
        None => fill(&mut audit, target, trust, threads).unwrap_or_else(|error| {
            if !matches!(error, Error::Newer { .. }) {
                audit.files = Check::broken(&error);
                return Some((Conclusion::Damaged, "the manifest or the folder cannot be read".to_owned()));
            }
            Some((Conclusion::Unsupported, error.to_string()))
        }),
    };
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
    audit
}

fn conclusion_of(error: &Error) -> Conclusion {
    if matches!(error, Error::Newer { .. }) { Conclusion::Unsupported } else { Conclusion::Damaged }
}

/// Makes the checks. `Some` if it had to stop short, with the reason.
fn fill(
    audit: &mut Audit,
    target: &Target,
    trust: &Trust,
    threads: Option<usize>,
) -> campaign_evidence::Result<Option<(Conclusion, String)>> {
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
    let is_format_1 = shows_format_1(&run, &manifest, target.pointer.as_ref());
    let listing = match Listing::read(&manifest) {
        Some(listing) if listing.is_complete || !is_format_1 => listing,
        _ if is_format_1 => {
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
        agreement::check(&run, &manifest, &manifest_bytes, manifest_sha256, target.pointer.as_ref(), is_format_1);
    drop((manifest, manifest_bytes));
    audit.files = files::check(&run, &listing, is_format_1, threads)?;
    if !is_format_1 {
        return Ok(Some((Conclusion::HashesOnly, "the run is not in format 1".into())));
    }
    (audit.receipts, audit.verdict) = verdict::check(&run);
    audit.conclusion = Conclusion::Intact;
    Ok(None)
}

pub(crate) fn has_files_of_format_1(run: &StoredRun) -> bool {
    let is_our_record =
        || run.json(layout::RUN).is_ok_and(|record| record["runner"]["name"] == campaign_evidence::RunRecord::RUNNER);
    let has_all = |names: &[&str]| names.iter().all(|name| run.has(name));
    has_all(&[layout::TRANSCRIPT, layout::STDERR])
        || run.has(layout::RUN) && (run.has(layout::PROTOCOL) || is_our_record())
}

/// Any one sign is enough, so that a forger cannot escape the checks by deleting a few keys.
fn shows_format_1(run: &StoredRun, manifest: &Value, pointer: Option<&Value>) -> bool {
    let has_key =
        |path: &str, keys: &[&str]| run.json(path).is_ok_and(|json| keys.iter().any(|key| json.get(key).is_some()));
    let in_receipts = || {
        run.receipt_files()
            .unwrap_or_default()
            .iter()
            .any(|(_, path)| has_key(path, &["server_generation", "request_ids", "rung"]))
    };
    manifest.get("format_version").is_some()
        || pointer.is_some_and(|pointer| pointer.get("format_version").is_some())
        || has_files_of_format_1(run)
        || run.has(layout::STDERR)
        || run.has(layout::TRANSCRIPT) && run.has(layout::RECEIPTS)
        || has_key(layout::SUMMARY, &["format_version", "gate_details"])
        || run.json(layout::PROTOCOL).is_ok_and(|protocol| protocol["server"]["command"].is_string())
        || in_receipts()
}
