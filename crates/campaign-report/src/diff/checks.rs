//! Whether two runs were judged by the same checks. A gate that is met in both says nothing if one has gutted it.

use campaign_evidence::{Result, layout};
use campaign_expr::{Expression, Rules, Shape};
use campaign_protocol::{CaseId, Gate, Protocol};
use serde_json::{Map, Value, json};

use super::fields::{Difference, differences};
use super::side::Side;

const MAX_DIFFERENCES: usize = 100;

/// `None` if the formats do not tell, as when another tool judged one of the runs.
pub fn differing_checks(sides: &[Side<'_>; 2]) -> Result<Option<Vec<Difference>>> {
    let [a, b] = sides;
    let (of_a, of_b) = match (&a.protocol, &b.protocol) {
        (Some(first), Some(second)) => (checks_of(a, first)?, checks_of(b, second)?),
        _ => return Ok(None),
    };
    Ok(Some(differences("", &of_a, &of_b, MAX_DIFFERENCES)))
}

/// Everything that decides whether a gate is met, besides what happened.
fn checks_of(side: &Side<'_>, protocol: &Protocol) -> Result<Value> {
    let mut checks = Checks::default();
    let mut all = json!({
        "format_version": if protocol.rules >= Rules::Format2 { 2 } else { 1 },
        "lenient": Vec::from_iter(protocol.servers().map(|server| protocol.spec_of(server).is_lenient)),
        "tolerates_credentials": protocol.secrets.tolerate_findings,
        "gates": {}, "measures": {}, "cases": {}, "artifacts": {}, "snapshots": {},
    });
    for (name, gate) in &protocol.gates {
        all["gates"][name] = checks.gate(gate);
    }
    for (name, measure) in &protocol.measures {
        // One that only gets reported judges nothing.
        let is_read =
            |gate: &Gate| protocol.grounds_of(gate).named("measures").is_some_and(|all| all.field(name).is_some());
        if protocol.rounds.is_some() || protocol.gates.values().any(is_read) {
            all["measures"][name] = checks.text(&measure.expression);
        }
    }
    for case in 0..protocol.cases.len() {
        all["cases"][&protocol.cases[case].name] = checks.case(protocol, case);
    }
    for (name, artifact) in &protocol.artifacts {
        all["artifacts"][name] = json!({"default": artifact.default});
    }
    for (_, _, copy) in protocol.snapshots() {
        all["snapshots"][copy.trim_start_matches(layout::INPUTS)] = side.run.json(&copy).unwrap_or_default();
    }
    if let Some(rounds) = &protocol.rounds {
        all["rounds"] = rounds.count.into();
        all["compare"] = rounds.compare.iter().map(|(name, gate)| (name, checks.gate(gate))).collect();
    }
    for (arm, run) in side.served_runs()? {
        let given = checks.given_by_params(protocol, &run.record()?.params);
        if arm.is_empty() {
            all["params"] = given["params"].clone();
            all["repeat"] = given["repeat"].clone();
        } else {
            all["arms"][arm] = given;
        }
    }
    Ok(side.comparable(all))
}

/// Turns checks into their texts, and keeps track of what they read.
#[derive(Default)]
struct Checks {
    reads: Shape,
}

impl Checks {
    fn text(&mut self, expression: &Expression) -> Value {
        self.reads.merge(expression.reads());
        expression.source().trim().into()
    }

    fn texts<'e>(&mut self, expressions: impl IntoIterator<Item = &'e Expression>) -> Value {
        expressions.into_iter().map(|expression| self.text(expression)).collect()
    }

    fn gate(&mut self, gate: &Gate) -> Value {
        json!({"check": self.texts(&gate.check), "blocked_if": self.texts(&gate.blocked_if)})
    }

    fn case(&mut self, protocol: &Protocol, case: CaseId) -> Value {
        let spec = &protocol.cases[case].spec;
        let more = protocol.more_options(case);
        let mut checks = json!({
            "expect": self.texts(&spec.expect),
            "outcome": spec.outcome.map_or("ok", |outcome| outcome.name()),
            "blocked_if": self.texts(&spec.options.blocked_if),
            "until": self.texts(spec.options.until.iter().map(|until| &until.check)),
            "known_failure": more.known_failure.is_some(),
            "invalid": more.is_invalid,
        });
        if let Some(golden) = &more.golden {
            let content = protocol.golden_files.get(&case).and_then(|file| file.content.as_ref());
            checks["golden"] =
                json!({"value": self.text(&golden.value), "ignore": golden.ignored().texts(), "file": content});
        }
        // The row holds what is expected.
        let mut reads = Shape::default();
        spec.expect.iter().chain(&spec.options.blocked_if).for_each(|check| reads.merge(check.reads()));
        if let Some((read, item)) = reads.named("item").zip(protocol.item(case)) {
            checks["item"] = read.project(item);
        }
        checks
    }

    /// The params that the checks so far read, such as a threshold, and the counts that params give to `repeat`.
    fn given_by_params(&self, protocol: &Protocol, params: &Value) -> Value {
        let mut repeat = Map::new();
        for case in protocol.repeated_cases() {
            let plan = protocol.more_options(case).repeat.as_ref().and_then(|repeat| repeat.plan(params).ok());
            let demands = plan.map(|plan| json!({"count": plan.count, "min_pass_rate": plan.min_pass_rate}));
            repeat.insert(protocol.cases[case].name.clone(), demands.into());
        }
        let read = self.reads.named("params").map_or(json!({}), |read| read.project(params));
        json!({"params": read, "repeat": repeat})
    }
}
