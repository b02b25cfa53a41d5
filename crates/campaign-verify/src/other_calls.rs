//! Whether a protocol that a run is scored by is about the calls that were made.

use std::borrow::Cow;
use std::time::Duration;

use campaign_course::render::{Evidence, Renderer, Rendering};
use campaign_evidence::models::Role;
use campaign_evidence::{Action, FullReceipt, Receipt, Result, RunRecord, StoredRun};
use campaign_expr::Scope;
use campaign_protocol::Protocol;
use campaign_protocol::agents::Agent;
use campaign_protocol::cases::CaseDef;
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
        if let Some(case) = protocol.case_id(&receipt.case) {
            let scope = scorer.scope_of_call(case, receipt.trial());
            differences.extend(differences_in(protocol, &protocol.case(case).def, &receipt.case, &receipt, &scope));
        }
        scorer.add_fields(&receipt);
    }
    differences.dedup();
    let absent = protocol.case_ids().filter(|case| scorer.selection().has(*case) && scorer.outcome(*case).is_none());
    differences.extend(absent.map(|case| format!("the case {} was not made in this run", protocol.case(case).name)));
    Ok(differences)
}

fn differences_in(
    protocol: &Protocol,
    def: &CaseDef,
    name: &str,
    receipt: &FullReceipt,
    scope: &dyn Scope,
) -> Vec<String> {
    let what = match (Rendering::of(protocol, def, receipt.rung, Duration::ZERO), def.flow()) {
        _ if !receipt.outcome.was_sent() => None,
        (Some(rendering), _) if receipt.is_call() => compare(rendering, scope, receipt),
        (None, None) if receipt.is_agent() => def.agent().and_then(|agent| compare_prompts(agent, scope, receipt)),
        (_, Some(flow)) if receipt.is_flow() => {
            let of_step = |step: &FullReceipt| {
                let name = format!("{name}.{}", step.case);
                match flow.case_behind(&step.case) {
                    Some(case) => {
                        let has_own_rows = case.def.for_each.is_some();
                        differences_in(protocol, &case.def, &name, step, &OfStep { outer: scope, has_own_rows })
                    }
                    None => vec![format!("the step {name} was made, and is not in the protocol")],
                }
            };
            return receipt.parts.steps.values().flat_map(|step| of_step(step)).collect();
        }
        _ => Some("another action"),
    };
    Vec::from_iter(what.map(|what| format!("the case {name} has {what} than the call that was made")))
}

/// Leaves out what a flow binds, so that any value fits there.
struct OfStep<'s> {
    outer: &'s dyn Scope,
    has_own_rows: bool,
}

impl Scope for OfStep<'_> {
    fn get(&self, name: &str) -> Option<Cow<'_, Value>> {
        let is_bound = matches!(name, "steps" | "previous" | "trial") || name == "item" && self.has_own_rows;
        if is_bound { None } else { self.outer.get(name) }
    }
}

fn compare_prompts(agent: &Agent, scope: &dyn Scope, receipt: &FullReceipt) -> Option<&'static str> {
    let conversation = receipt.conversation();
    let differs = |key: &str, role: Role| {
        let said = conversation.iter().find(|message| message.role == role).map_or("", |message| &message.text);
        let expected = agent.setting(key).map_or(Ok("".into()), |template| Evidence::new(scope).render(key, template));
        expected.is_ok_and(|expected| !expected.is_null() && !could_be_same(&expected, &said.into()))
    };
    (differs("agent", Role::User) || differs("system", Role::System)).then_some("another prompt")
}

fn compare(rendering: Rendering<'_>, scope: &dyn Scope, receipt: &Receipt) -> Option<&'static str> {
    let expected = rendering.expectation(scope);
    let target = if receipt.action == Action::Tool { receipt.tool.clone().into() } else { receipt.target.clone() };
    if rendering.call.action != receipt.action || !could_be_same(&expected.target, &target) {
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
