//! Whether a protocol that a run is scored by is about the calls that were made.

use std::time::Duration;

use campaign_course::render::Rendering;
use campaign_evidence::{Action, Receipt, Result, RunRecord, StoredRun};
use campaign_protocol::Protocol;
use campaign_redact::could_be_same;
use campaign_score::Scorer;
use serde_json::Value;

/// One line for each case of `protocol` that would send something else than the run did, or that the run lacks.
pub fn other_calls(protocol: &Protocol, run: &StoredRun, record: &RunRecord) -> Result<Vec<String>> {
    if let Some(round) = run.rounds().next().transpose()?.filter(|round| !round.has_rounds()) {
        return other_calls(protocol, &round, &campaign_score::record_for_scoring(protocol, &round)?);
    }
    let mut scorer = Scorer::for_stored(protocol, run, record)?;
    let mut differences = Vec::new();
    for (seq, path) in run.receipt_files()? {
        let receipt = run.full_receipt(seq, &path)?;
        let case = protocol.case_id(&receipt.case).filter(|_| receipt.outcome.was_sent());
        if let Some(case) = case {
            let rendering = Rendering::of(protocol, case, receipt.rung, Duration::ZERO);
            let difference = compare(rendering, &scorer.scope_of_call(case, receipt.trial()), &receipt);
            differences.extend(
                difference.map(|what| format!("the case {} has {what} than the call that was made", receipt.case)),
            );
        }
        scorer.add_fields(&receipt);
    }
    differences.dedup();
    let absent =
        (0..protocol.cases.len()).filter(|case| scorer.selection().has(*case) && scorer.outcome(*case).is_none());
    differences.extend(absent.map(|case| format!("the case {} was not made in this run", protocol.cases[case].name)));
    Ok(differences)
}

fn compare(rendering: Rendering<'_>, scope: &dyn campaign_expr::Scope, receipt: &Receipt) -> Option<&'static str> {
    let expected = rendering.expectation(scope);
    let target = if receipt.action == Action::Tool { receipt.tool.clone().into() } else { receipt.target.clone() };
    if rendering.spec.call.action != receipt.action || !could_be_same(&expected.target, &target) {
        return Some("another tool or target");
    }
    // The runner adds to a request's own `_meta`.
    let own = |mut arguments: Value| {
        arguments
            .as_object_mut()
            .filter(|_| receipt.action == Action::Method)
            .map(|members| members.shift_remove("_meta"));
        arguments
    };
    (!could_be_same(&own(expected.arguments), &own(receipt.arguments.clone()))).then_some("other arguments")
}
