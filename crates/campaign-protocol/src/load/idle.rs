//! Warns of what looks like a check, or like a difference between arms, and is none.

use campaign_expr::Expression;

use crate::cases::NamedCase;
use crate::model::Protocol;

pub fn warn_of_idle_parts(protocol: &mut Protocol) {
    let warnings = Vec::from_iter(unread_params(protocol).chain(unseen_calls(protocol)));
    protocol.warnings.extend(warnings);
}

fn unread_params(protocol: &Protocol) -> impl Iterator<Item = (usize, String)> {
    let is_read = |param: &str| protocol.reads.named("params").is_some_and(|params| params.field(param).is_some());
    let arms = protocol.rounds.iter().flat_map(|rounds| &rounds.arms);
    arms.flat_map(move |(name, arm)| {
        let unread = arm.params.keys().filter(move |param| !is_read(param));
        unread.map(move |param| {
            (
                arm.line,
                format!("the arm {name} sets the param {param}, which nothing reads; use it as `params.{param}`"),
            )
        })
    })
}

/// `receipts` has one for a repeated case or a flow, however many calls that makes.
fn unseen_calls(protocol: &Protocol) -> impl Iterator<Item = (usize, String)> {
    let of_gates = protocol.gates.values().flat_map(|gate| gate.check.iter().map(|clause| (gate.line, clause)));
    let of_measures = protocol.measures.values().map(|measure| (measure.line, &measure.expression));
    of_gates.chain(of_measures).filter_map(|(line, expression): (usize, &Expression)| {
        let reads = expression.reads();
        let each = reads.named("receipts")?.element().filter(|each| each.is_open() || each.names().next().is_some())?;
        let hidden_by = |case: &NamedCase| {
            let name = &case.name;
            if case.def.repeat.is_some() && reads.named("trials").is_none() && each.named("trial").is_none() {
                return Some(format!("one trial of the repeated case {name}; `trials.{name}` has them all"));
            }
            let hides_steps =
                case.def.flow().is_some() && each.named("steps").is_none() && each.named("tool").is_some();
            hides_steps.then(|| format!("the flow {name} in place of its calls; they are in its `steps`"))
        };
        Some((line, format!("`receipts` holds only {}", protocol.block.cases.iter().find_map(hidden_by)?)))
    })
}
