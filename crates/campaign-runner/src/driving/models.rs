//! The driver's link to the models of a run.

use campaign_course::models::ModelRequest;
use campaign_evidence::models::ModelEnding;
use tokio::time::timeout;

use crate::error::Error;
use crate::planning::models::{ModelAccess, ModelPlans, Spending};
use crate::planning::replies::RecordedReplies;

pub struct ModelLink<'a> {
    plans: &'a ModelPlans,
    pub spending: Spending,
    recorded: Option<RecordedReplies>,
}

impl<'a> ModelLink<'a> {
    /// `round` is the folder of a round in its run.
    pub fn new(
        plans: &'a ModelPlans,
        access: &ModelAccess,
        round: Option<&str>,
        spending: Spending,
    ) -> Result<Self, Error> {
        let recorded = if let ModelAccess::Replayed(source) = access { Some(source.read(round)?) } else { None };
        Ok(ModelLink { plans, spending, recorded })
    }

    /// The request on its way, or else how it has ended without going out.
    pub fn ask(
        &mut self,
        request: &ModelRequest,
    ) -> Result<impl Future<Output = ModelEnding> + Send + use<>, ModelEnding> {
        let setup = self.plans.setup.as_ref().ok_or(ModelEnding::Aborted)?;
        // The course knows only what its own round has used.
        if let Some(why) = setup.budget.why_spent(&self.spending.total()) {
            return Err(ModelEnding::OverBudget { why });
        }
        if let Some(recorded) = &mut self.recorded {
            return Err(recorded.reply_to(request));
        }
        let reply = self.plans.endpoints[request.model].ask_model(request.endpoint, request.body.to_string());
        let patience = setup.models[request.model].timeout;
        Ok(async move { timeout(patience, reply).await.unwrap_or(ModelEnding::TimedOut) })
    }
}
