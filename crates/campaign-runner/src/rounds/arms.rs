//! Everything about the arms that can be worked out, or refused, before the first round.

use std::path::Path;

use campaign_evidence::rounds::RoundId;
use campaign_expr::{Shape, Template};
use campaign_protocol::{Arm, Loaded, Rounds};
use campaign_redact::Secrets;
use serde_json::{Map, Value};

use crate::error::Error;
use crate::golden;
use crate::options::Options;
use crate::planning::plan::Plan;

pub struct ArmPlans {
    /// That of each arm's first round, in the order of the arms.
    pub plans: Vec<Plan>,
    /// By arm: the real values of its params, but for those that differ from round to round.
    pub params: Value,
    /// Those of all arms together.
    pub secrets: Secrets,
}

/// `whole` is the folder of the run.
pub fn plan_of(loaded: &Loaded, options: &Options, whole: &Path, round: &RoundId) -> Result<Plan, Error> {
    let arm = loaded.protocol.rounds.as_ref().and_then(|rounds| rounds.arms.get(&round.arm));
    let id = round.campaign_id(&whole.file_name().unwrap_or_default().to_string_lossy());
    Plan::of_arm(loaded, options, arm, &whole.join(round.folder()), &id)
}

impl ArmPlans {
    pub fn new(loaded: &Loaded, rounds: &Rounds, options: &Options, whole: &Path) -> Result<ArmPlans, Error> {
        let is_set_by_every_arm = |name: &String| rounds.arms.values().all(|arm| arm.params.contains_key(name));
        if let Some((name, _)) = options.set.iter().find(|(name, _)| is_set_by_every_arm(name)) {
            return Err(Error::Usage(format!(
                "--set {name} would change nothing, since every arm sets it; edit `arms`"
            )));
        }
        let mut all =
            ArmPlans { plans: Vec::new(), params: Value::Null, secrets: loaded.protocol.secrets.in_environment() };
        for (name, arm) in &rounds.arms {
            let plan = plan_of(loaded, options, whole, &RoundId { arm: name.clone(), round: 1 });
            let plan = plan.map_err(|error| Error::Usage(format!("in the arm {name}, {error}")))?;
            golden::refuse_credentials(&loaded.protocol, &plan.redactor)?;
            all.params[name] = steady_params(loaded, arm, options, &plan.surroundings["params"]).into();
            add_new(&mut all.secrets.declared, &plan.secrets.declared);
            add_new(&mut all.secrets.ambient, &plan.secrets.ambient);
            all.plans.push(plan);
        }
        Ok(all)
    }
}

fn add_new(known: &mut Vec<String>, more: &[String]) {
    for value in more {
        if !known.contains(value) {
            known.push(value.clone());
        }
    }
}

/// Those of `values` that do not depend on `run`, which each round has its own of.
fn steady_params(loaded: &Loaded, arm: &Arm, options: &Options, values: &Value) -> Map<String, Value> {
    let mut steady = Map::new();
    let mut varying = Vec::new();
    for (name, param) in &loaded.protocol.params {
        let is_given = options.set.iter().any(|(given, _)| given == name);
        let template = arm.params.get(name).or(param.default.as_ref().filter(|_| !is_given));
        let mut reads = Shape::default();
        template.into_iter().flat_map(Template::expressions).for_each(|expression| reads.merge(expression.reads()));
        let reads_param = |other: &&String| reads.named("params").is_some_and(|params| params.field(other).is_some());
        if reads.named("run").is_some() || varying.iter().any(reads_param) {
            varying.push(name);
        } else {
            steady.insert(name.clone(), values[name].clone());
        }
    }
    steady
}

/// Of params by arm, those that are the same in all.
pub fn shared_params(by_arm: &Value) -> Value {
    let arms = Vec::from_iter(by_arm.as_object().into_iter().flat_map(Map::values));
    let of_first = arms.first().and_then(|arm| arm.as_object()).into_iter().flatten();
    let shared = of_first.filter(|(name, value)| arms.iter().all(|arm| arm.get(name) == Some(value)));
    shared.map(|(name, value)| (name.as_str(), value.clone())).collect()
}
