//! How a call broke the catalog, how its reply broke a schema, and its lints.

use campaign_evidence::FullReceipt;
use campaign_evidence::{LintName, Outcome};
use campaign_expr::Rules;
use serde_json::json;

use super::open_call::OpenCall;
use crate::context::Context;
use crate::lints::of_call::{self, tool_of};
use crate::lints::quoting::{Fault, culprit};
use crate::lints::{of_catalog, spec};
use crate::receipt::CREATING_A_TASK;
use crate::receipt::Draft;
use crate::templates::render;

/// Puts flaws into the receipt, where the scorer finds them, and warns of those that it will let pass.
pub fn note_flaws(open: &OpenCall<'_>, method: &str, draft: &mut Draft, run: &mut Context<'_>) {
    let protocol = run.protocol;
    let rendered = open.checked.rendered.as_ref().map(|call| &call.redacted);
    let tool = rendered.and_then(|call| render::tool_call(open.action, &call.target.0, &call.arguments.0));
    let tool = tool.map(|(tool, _)| tool).filter(|_| method != CREATING_A_TASK);
    let reply_flaw = run.servers[open.server].tools.reply_flaw(
        method,
        tool,
        &draft.redacted,
        protocol.evidence_rules.schema_reading(),
    );
    let mut note =
        |key: &'static str, flaw: &str| draft.edit(|receipt| drop(receipt.added.insert(key.to_owned(), flaw.into())));
    if let Some(flaw) = &open.checked.call_flaw {
        let flaw = format!("the case {} {flaw}", open.place.names());
        note(FullReceipt::CALL_FLAW, &flaw);
        if protocol.rules < Rules::Format2 && !open.may_be_flawed() {
            run.warn_once(FullReceipt::CALL_FLAW, tool.unwrap_or(method), flaw);
        }
    }
    reply_flaw.into_iter().for_each(|flaw| note(FullReceipt::REPLY_FLAW, &flaw));
}

/// Puts the call's lints into its receipt, and tells the run of them. `faults` are those that its session has seen.
pub fn note_lints(open: &OpenCall<'_>, method: &str, mut faults: Vec<Fault>, draft: &mut Draft, run: &mut Context<'_>) {
    if !run.protocol.evidence_rules.has_lints() {
        return;
    }
    let (receipt, def, tools) = (&draft.redacted, open.place.def(), &mut run.servers[open.server].tools);
    let tool = tool_of(receipt).map(|(tool, _)| tool);
    faults.extend(of_call::faults_of(receipt, Some(tools)));
    faults.extend(spec::faults_of(receipt, method, &def.headers, tools.revision()));
    faults.extend(open.checked.unusable_schema.as_ref().map(|why| of_catalog::unusable("inputSchema", why, "")));
    let wanted = def.wanted_outcomes(open.place.bindings.redacted.item.as_deref()).unwrap_or_default();
    let is_demanded = wanted.contains(&receipt.outcome) && !wanted.contains(&Outcome::Ok);
    faults.retain(|fault| match fault.name {
        LintName::Crash | LintName::Hang => !is_demanded,
        LintName::ReadOnlyWrites => tool.is_some_and(|tool| tools.is_read_only(tool)),
        _ => true,
    });
    if faults.is_empty() {
        return;
    }
    faults.sort_by_key(|fault| fault.name);
    let culprit = run.with_server_name(open.server, culprit(tool, method));
    let lints = Vec::from_iter(faults.into_iter().map(|fault| fault.by(&culprit, Some(open.place.names()))));
    lints.iter().for_each(|lint| run.lint(lint));
    draft.edit(|receipt| drop(receipt.added.insert(FullReceipt::LINTS.to_owned(), json!(lints))));
}
