//! What can be refused once the params are known, since they can set counts and concurrency.

use serde_json::Value;

use crate::cases::{Block, CaseDef, Entry};
use crate::model::Protocol;
use crate::repeat::RepeatError;

/// A flow's receipt holds those of all its steps, so they are in memory together.
pub const MAX_RECEIPTS_IN_FLOW: u64 = 100_000;

#[derive(Debug, thiserror::Error)]
#[error("in the case {case}, {why}; {help}")]
pub struct PlanProblem {
    /// Its place in the protocol's text.
    pub at: usize,
    pub case: String,
    pub why: String,
    pub help: &'static str,
}

impl Protocol {
    /// Without `params`, a setting that reads them counts as 1.
    #[doc(hidden)]
    pub fn check_plans(&self, params: Option<&Value>) -> Result<(), PlanProblem> {
        Planner { params }.block(&self.block, None, false).map(drop)
    }
}

struct Planner<'v> {
    params: Option<&'v Value>,
}

impl Planner<'_> {
    /// Gives the number of receipts that one pass through the block makes, as far as it can be told ahead. `flow` is
    /// the name of the flow whose steps it holds.
    fn block(&self, block: &Block, flow: Option<&str>, is_concurrent: bool) -> Result<u64, PlanProblem> {
        let mut receipts = 0u64;
        for entry in block.entries() {
            match entry {
                Entry::Restart { at, .. } if is_concurrent => {
                    return Err(PlanProblem {
                        at: *at,
                        case: flow.unwrap_or_default().to_owned(),
                        why: "a `restart` cannot go with concurrency or `background`".to_owned(),
                        help: "it would end the calls of others; move it out of the flow, or run one at a time",
                    });
                }
                Entry::Cases(rows) if !rows.is_empty() => {
                    let case = &block.cases[rows.start];
                    let name = case.def.for_each.as_ref().map_or(&case.name, |rows| &rows.name);
                    let each = self.case(name, &case.def, is_concurrent)?;
                    receipts = receipts.saturating_add(each.saturating_mul(rows.len() as u64));
                }
                _ => {}
            }
        }
        Ok(receipts)
    }

    fn case(&self, name: &str, def: &CaseDef, is_concurrent: bool) -> Result<u64, PlanProblem> {
        let problem = |why, help| PlanProblem { at: def.at, case: name.to_owned(), why, help };
        let unfit = |error: RepeatError| problem(error.to_string(), "check the params that it reads");
        let trials = def.repeat.as_ref().map(|repeat| self.plan(|params| repeat.plan(params)));
        let trials = trials.transpose().map_err(unfit)?.flatten();
        def.generate.as_ref().map(|generate| self.plan(|params| generate.seed(params))).transpose().map_err(unfit)?;
        let rows = def.for_each.as_ref().map(|rows| self.plan(|params| rows.settings.plan(params)));
        let rows = rows.transpose().map_err(unfit)?.flatten();
        let is_concurrent = is_concurrent
            || def.background
            || trials.is_some_and(|plan| plan.concurrency > 1)
            || rows.is_some_and(|plan| plan.concurrency > 1);
        let inside = def.flow().map_or(Ok(0), |flow| self.block(flow, Some(name), is_concurrent))?;
        if inside > MAX_RECEIPTS_IN_FLOW {
            let why = format!("the steps make {inside} receipts, which is past the limit of 100,000 for one flow");
            return Err(problem(why, "put `repeat` or `for_each` on the flow, and not on its steps"));
        }
        Ok((inside + 1) * trials.map_or(1, |plan| plan.count + plan.warmup))
    }

    fn plan<T>(&self, plan: impl Fn(&Value) -> Result<T, RepeatError>) -> Result<Option<T>, RepeatError> {
        match self.params {
            Some(params) => plan(params).map(Some),
            None => Ok(plan(&Value::Null).ok()),
        }
    }
}
