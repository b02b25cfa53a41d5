//! Whether two runs were judged by the same checks. A gate that is met in both says nothing if one has gutted it.

use campaign_evidence::{Action, InputFile, Result, layout};
use campaign_expr::{Expression, Rules, Shape, Template};
use campaign_protocol::cases::{Block, NamedCase};
use campaign_protocol::{Gate, GoldenCheck, Protocol};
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
    let mut checks = Checks { reads: Shape::default(), inputs: side.run.inputs().unwrap_or_default().files };
    let mut all = json!({
        "format_version": if protocol.rules >= Rules::Format2 { 2 } else { 1 },
        "lenient": Vec::from_iter(protocol.servers().map(|server| protocol.spec_of(server).is_lenient)),
        "tolerates_credentials": protocol.secrets.tolerate_findings,
        "gates": {}, "measures": {}, "cases": {}, "artifacts": {}, "snapshots": {},
    });
    for (name, gate) in &protocol.gates {
        all["gates"][name] = checks.gate(gate);
    }
    let mut grounds = Shape::default();
    protocol.gates.values().flat_map(|gate| &gate.check).for_each(|clause| grounds.merge(clause.reads()));
    let grounds = protocol.through_measures(&grounds);
    for (name, measure) in &protocol.measures {
        // One that only gets reported judges nothing.
        if protocol.rounds.is_some() || grounds.named("measures").is_some_and(|all| all.field(name).is_some()) {
            all["measures"][name] = checks.text(&measure.expression);
        }
    }
    for case in &protocol.block.cases {
        all["cases"][&case.name] = checks.case(protocol, case, "", None);
    }
    all["defaults"]["expect"] = checks.texts(&protocol.default_expect);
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
struct Checks {
    reads: Shape,
    inputs: Vec<InputFile>,
}

impl Checks {
    fn text(&mut self, expression: &Expression) -> Value {
        self.reads.merge(expression.reads());
        expression.source().trim().into()
    }

    fn texts<'e>(&mut self, expressions: impl IntoIterator<Item = &'e Expression>) -> Value {
        expressions.into_iter().map(|expression| self.text(expression)).collect()
    }

    /// As it is written. A word that names an input has that file's hash after it.
    fn template(&mut self, template: &Template, cwd: Option<&str>) -> Value {
        let parts = match template {
            Template::Literal(Value::Array(words)) => &Vec::from_iter(words.iter().cloned().map(Template::Literal)),
            Template::Literal(word) => {
                let path = format!("{}/{}", cwd.unwrap_or("."), Template::text_of(word).trim_start_matches('/'));
                let input = self.inputs.iter().find(|input| layout::normalize(&path).as_ref() == Some(&input.path));
                return input.map_or_else(|| word.clone(), |input| json!([word, input.sha256]));
            }
            Template::Expression(expression) => return self.text(expression),
            Template::Joined(parts) | Template::List(parts) => parts,
            Template::Object(members) => {
                return members.iter().map(|(key, member)| (key, self.template(member, cwd))).collect();
            }
        };
        parts.iter().map(|part| self.template(part, cwd)).collect()
    }

    fn gate(&mut self, gate: &Gate) -> Value {
        json!({"check": self.texts(&gate.check), "blocked_if": self.texts(&gate.blocked_if)})
    }

    /// `flows` are the names of the flows around it, and `outer_item` is the innermost of their rows.
    fn case(&mut self, protocol: &Protocol, case: &NamedCase, flows: &str, outer_item: Option<&Value>) -> Value {
        let (def, item) = (&case.def, protocol.item_of(case).or(outer_item));
        let wanted = def.wanted_outcomes(item).unwrap_or_default();
        let wanted: Vec<&str> = wanted.iter().map(|outcome| outcome.name()).collect();
        let mut checks = json!({
            "expect": self.texts(&def.expect),
            "outcome": if wanted.is_empty() { "ok".to_owned() } else { wanted.join(" or ") },
            "blocked_if": self.texts(&def.blocked_if),
            "until": self.texts(def.until.iter().map(|until| &until.check)),
            "known_failure": def.known_failure.is_some(),
            "invalid": def.is_invalid,
        });
        let path = format!("{flows}{}", case.name);
        if let Some(GoldenCheck { golden, file }) = protocol.golden_checks.get(&path) {
            checks["golden"] =
                json!({"value": self.text(&golden.value), "ignore": golden.ignored().texts(), "file": file.content});
        }
        // The row holds what is expected.
        let mut reads = Shape::default();
        def.expect.iter().chain(&def.blocked_if).for_each(|check| reads.merge(check.reads()));
        // A local program is no part of the server, so it either judges or sets the stage.
        if let Some(call) = def.call().filter(|call| call.action == Action::Exec) {
            checks["exec"] = json!({"argv": self.template(&call.target, def.cwd.as_deref()), "cwd": def.cwd});
            call.target.expressions().iter().for_each(|part| reads.merge(part.reads()));
        }
        // An agent without tools is no part of the server either. It is most likely a judge.
        if let Some(agent) = def.agent() {
            let judges = |key: &str| !agent.may_call_tools() || key == "answer_schema";
            for (key, template) in agent.settings.iter().filter(|(key, _)| judges(key)) {
                checks["agent"][*key] = self.template(template, None);
                template.expressions().iter().for_each(|part| reads.merge(part.reads()));
            }
        }
        if let Some((read, item)) = reads.named("item").zip(item) {
            checks["item"] = read.project(item);
        }
        for step in def.flow().into_iter().flat_map(|flow| &flow.cases) {
            checks["steps"][&step.name] = self.case(protocol, step, &format!("{path}."), item);
        }
        checks
    }

    /// The params that the checks so far read, such as a threshold, and the counts that params give to `repeat`.
    fn given_by_params(&self, protocol: &Protocol, params: &Value) -> Value {
        let mut repeat = Map::new();
        add_demands(&protocol.block, "", params, &mut repeat);
        let read = self.reads.named("params").map_or(json!({}), |read| read.project(params));
        json!({"params": read, "repeat": repeat})
    }
}

/// The counts and pass rates of the cases in `block` and below it, by their paths.
fn add_demands(block: &Block, flows: &str, params: &Value, demands: &mut Map<String, Value>) {
    for case in &block.cases {
        let path = format!("{flows}{}", case.name);
        if let Some(repeat) = &case.def.repeat {
            let plan =
                repeat.plan(params).ok().map(|plan| json!({"count": plan.count, "min_pass_rate": plan.min_pass_rate}));
            demands.insert(path.clone(), plan.into());
        }
        if let Some(rows) = case.def.for_each.as_ref().filter(|_| case.def.pools_rows()) {
            let rate = rows.settings.plan(params).ok().and_then(|plan| plan.min_pass_rate);
            demands.insert(format!("{flows}{}.for_each", rows.name), json!({"min_pass_rate": rate}));
        }
        case.def.flow().into_iter().for_each(|flow| add_demands(flow, &format!("{path}."), params, demands));
    }
}
