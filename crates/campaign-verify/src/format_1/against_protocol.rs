//! Whether a receipt is of the call that its case describes.

use campaign_evidence::{Action, Receipt, RunRecord};
use campaign_expr::{Expression, Shape, Template};
use campaign_protocol::{CaseId, CaseSpec, Protocol, settings};
use campaign_redact::has_marker;
use campaign_score::Scorer;
use serde_json::Value;

use super::mismatch::{Checked, require};

pub fn check_call(
    protocol: &Protocol,
    record: &RunRecord,
    id: CaseId,
    receipt: &Receipt,
    scorer: &Scorer<'_>,
) -> Checked {
    let spec = &protocol.cases[id].spec;
    require(receipt.action == spec.call.action, "its action is not the case's")?;
    if receipt.request_ids.is_empty() && !receipt.outcome.was_answered() {
        return Ok(());
    }
    // Templates saw real values, so they can be rendered again only if they read evidence and none was redacted.
    let was_redacted = record.credentials.distinct_values > 0;
    let known = |template: &Template| {
        let is_knowable = !was_redacted && template.expressions().into_iter().all(reads_only_evidence);
        is_knowable.then(|| template.render(&scorer.scope(Some(id), None)).ok()).flatten()
    };
    let admits = |template: &Template, value: &Value| {
        template.admits(value, &known) || was_redacted && has_marker(value.to_string().as_bytes())
    };
    let target_fits = match (receipt.action, &spec.call.target) {
        (Action::Tool, target) => admits(target, &receipt.tool.clone().into()),
        (Action::Exec, target) => {
            let argv = target.literal().cloned().or_else(|| known(target)).and_then(|argv| settings::argv(&argv).ok());
            argv.is_none_or(|argv| admits(&Template::Literal(argv.into()), &receipt.target))
        }
        (_, target) => admits(target, &receipt.target),
    };
    require(target_fits, "what it calls is not what the case calls")?;
    let expected = arguments_at(spec, receipt.rung, &known);
    require(expected.is_none_or(|expected| admits(&expected, &receipt.arguments)), "its arguments are not the case's")
}

/// All of `cases` does not count, since it holds whatever had finished when the call was sent.
fn reads_only_evidence(expression: &Expression) -> bool {
    expression.reads().names().all(|(variable, shape): (&str, &Shape)| match variable {
        "params" | "catalog" | "item" => true,
        "cases" => !shape.is_open(),
        "run" => !shape.is_open() && shape.names().all(|(field, _)| field == "id"),
        _ => false,
    })
}

/// The case's arguments under the overrides of its first rungs, if their keys can be known.
fn arguments_at(spec: &CaseSpec, rung: usize, known: &dyn Fn(&Template) -> Option<Value>) -> Option<Template> {
    let overrides = spec.options.escalate.iter().take(rung).filter_map(|rung| rung.arguments.as_ref());
    let mut members: Vec<(String, Template)> = Vec::new();
    for layer in spec.call.arguments.iter().chain(overrides) {
        let layer = match layer {
            Template::Object(layer) => layer.clone(),
            whole => {
                let Value::Object(layer) = whole.literal().cloned().or_else(|| known(whole))? else { return None };
                layer.into_iter().map(|(key, value)| (key, Template::Literal(value))).collect()
            }
        };
        members.retain(|(key, _)| layer.iter().all(|(other, _)| other != key));
        members.extend(layer);
    }
    Some(Template::object(members))
}
