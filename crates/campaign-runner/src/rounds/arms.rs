//! Everything about the arms that can be worked out, or refused, before the first round.

use std::path::Path;

use campaign_evidence::rounds::RoundId;
use campaign_expr::{Shape, Template};
use campaign_protocol::{Arm, Loaded, Rounds};
use serde_json::{Map, Value};

use crate::error::Error;
use crate::options::Options;
use crate::planning::models::ModelAccess;
use crate::planning::plan::{Plan, Shared};

pub struct ArmPlans {
    /// That of each arm's first round, in the order of the arms.
    pub plans: Vec<Plan>,
    /// By arm: the real values of its params, but for those that differ from round to round.
    pub params: Value,
    pub shared: Shared,
}

/// `whole` is the folder of the run.
pub fn plan_of(
    loaded: &Loaded,
    options: &Options,
    whole: &Path,
    round: &RoundId,
    shared: &Shared,
) -> Result<Plan, Error> {
    let arm = loaded.protocol.rounds.as_ref().and_then(|rounds| rounds.arms.get(&round.arm));
    let id = round.campaign_id(&whole.file_name().unwrap_or_default().to_string_lossy());
    Plan::of_arm(loaded, options, arm, (&whole.join(round.folder()), &id), shared)
}

impl ArmPlans {
    pub fn new(
        loaded: &Loaded,
        rounds: &Rounds,
        options: &Options,
        whole: &Path,
        highest_marker: u64,
        models: ModelAccess,
    ) -> Result<ArmPlans, Error> {
        let is_set_by_every_arm = |name: &String| rounds.arms.values().all(|arm| arm.params.contains_key(name));
        if let Some((name, _)) = options.set.iter().find(|(name, _)| is_set_by_every_arm(name)) {
            return Err(Error::Usage(format!(
                "--set {name} would change nothing, since every arm sets it; edit `arms`"
            )));
        }
        let mut all = ArmPlans {
            plans: Vec::new(),
            params: Value::Null,
            shared: Shared::new(loaded, options, whole, highest_marker, models),
        };
        for (name, arm) in &rounds.arms {
            let plan = plan_of(loaded, options, whole, &RoundId { arm: name.clone(), round: 1 }, &all.shared);
            let plan = plan.map_err(|error| Error::Usage(format!("in the arm {name}, {error}")))?;
            if all.plans.is_empty() {
                // Each plan knows the secrets of all arms.
                plan.refuse_credentials(loaded, options)?;
            }
            all.params[name] = steady_params(loaded, arm, options, &plan.surroundings["params"]).into();

            all.plans.push(plan);
        }
        Ok(all)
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
