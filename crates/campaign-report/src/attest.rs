//! Formats that other tools check, so that nobody has to trust this one.

use campaign_evidence::{Result, Status, StoredRun, Summary, layout, sha256_hex};
use campaign_verify::Listing;
use serde_json::{Value, json};

/// The manifest's hashes, for `sha256sum -c` in the run folder. Links are comments, since that would follow them.
pub fn sha256sums(run: &StoredRun) -> Result<String> {
    let listing = Listing::of_run(run, &run.json(layout::MANIFEST)?)?
        .ok_or_else(|| run.invalid(layout::MANIFEST, "its shape is unsupported"))?;
    let mut lines = String::new();
    for file in &listing.files {
        let path = layout::normalize(&file.path)
            .ok_or_else(|| run.invalid(layout::MANIFEST, "it lists a path outside the run"))?;
        let escaped = path.replace('\\', "\\\\").replace('\n', "\\n").replace('\r', "\\r");
        let lead = if file.is_link == Some(true) {
            "# link text: "
        } else if escaped == path {
            ""
        } else {
            "\\"
        };
        // Alone, `-` would mean standard input.
        lines += &format!("{lead}{}  {}{escaped}\n", file.sha256, if path == "-" { "./" } else { "" });
    }
    Ok(lines)
}

/// An in-toto Statement v1 about the manifest, with the test-result predicate.
pub fn in_toto(run: &StoredRun, summary: &Summary) -> Result<Value> {
    in_toto_by(run, summary, false)
}

/// As [`in_toto`]. Under `strict`, what would be a warning is a failure.
pub fn in_toto_by(run: &StoredRun, summary: &Summary, strict: bool) -> Result<Value> {
    let importance_of = |status| if strict && status == Status::Blocked { Status::Failed } else { status };
    let describe =
        |name: &str| run.read(name).map(|bytes| json!({"name": name, "digest": {"sha256": sha256_hex(&bytes)}}));
    let gates = |status| {
        summary.gates.keys().filter(|gate| importance_of(summary.status_of(gate)) == status).collect::<Vec<_>>()
    };
    // A partial run has not shown that the rest would pass.
    let status = summary.status.max(if summary.partial { Status::Blocked } else { Status::Passed });
    let status = if has_sent_a_case(run)? { importance_of(status) } else { Status::Failed };
    let result = match status {
        Status::Passed => "PASSED",
        Status::Blocked => "WARNED",
        Status::Failed => "FAILED",
    };
    Ok(json!({
        "_type": "https://in-toto.io/Statement/v1",
        "subject": [describe(layout::MANIFEST)?],
        "predicateType": "https://in-toto.io/attestation/test-result/v0.1",
        "predicate": {
            "result": result,
            "configuration": [describe(layout::PROTOCOL)?],
            "passedTests": gates(Status::Passed),
            "warnedTests": gates(Status::Blocked),
            "failedTests": gates(Status::Failed),
        },
    }))
}

/// A statement that something was tested needs a case that was, and one that tidies up does not count.
fn has_sent_a_case(run: &StoredRun) -> Result<bool> {
    if let Some(round) = run.rounds().next().transpose()?.filter(|round| !round.has_rounds()) {
        return has_sent_a_case(&round);
    }
    let protocol = campaign_protocol::load::stored(run).ok();
    for receipt in run.receipts()? {
        let receipt = receipt?;
        let is_main = protocol
            .as_ref()
            .is_none_or(|protocol| protocol.case_id(&receipt.case).is_some_and(|case| protocol.is_main_case(case)));
        if is_main && receipt.outcome.was_sent() {
            return Ok(true);
        }
    }
    Ok(false)
}
