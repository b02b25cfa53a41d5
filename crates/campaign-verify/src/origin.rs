//! Check 5: who vouches for the manifest.

use campaign_evidence::{AllowedSigners, Signature, StoredRun, layout};

use crate::report::Check;

/// What the auditor got from elsewhere.
#[derive(Default)]
pub struct Trust {
    pub signers: Option<AllowedSigners>,
    /// In lower case.
    pub manifest_sha256: Option<String>,
}

pub fn check(run: &StoredRun, manifest: &[u8], sha256: &str, trust: &Trust) -> Check {
    let mut problems = Vec::new();
    let mut proofs = Vec::new();
    match &trust.manifest_sha256 {
        Some(pinned) if pinned == sha256 => proofs.push("the manifest has the pinned hash".to_owned()),
        Some(_) => problems.push(format!("the manifest's hash is {sha256}, not the pinned one")),
        None => {}
    }
    let read = || {
        run.read(layout::SIGNATURE).map_err(|error| error.to_string()).and_then(|pem| Signature::check(&pem, manifest))
    };
    let signature = run.has(layout::SIGNATURE).then(read);
    match (&signature, &trust.signers) {
        (Some(Err(why)), _) => problems.push(why.clone()),
        (None, Some(_)) => problems.push(format!("there is no {}", layout::SIGNATURE)),
        (Some(Ok(signature)), Some(signers)) => match signers.principal(signature) {
            Some(principal) => proofs.push(format!("signed by {principal} ({})", signature.fingerprint())),
            None => problems.push(format!("the key {} is not an allowed signer", signature.fingerprint())),
        },
        (_, None) => {}
    }
    if problems.is_empty() && proofs.is_empty() {
        let signed = if signature.is_some() { ", though the run is signed" } else { "" };
        return Check::not_checked(format!("the origin was not checked{signed}; give --signers or --manifest-sha256"));
    }
    Check::of(problems, proofs.join("; "))
}
