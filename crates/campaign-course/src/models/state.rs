//! What all the agents of a run know of its models.

use std::collections::HashMap;

use campaign_evidence::models::{AgentSetup, Budget, ModelSetup};
use campaign_protocol::agents::ModelId;

#[derive(Default)]
pub struct Models {
    pub setups: Vec<ModelSetup>,
    pub budget: Budget,
    /// Replies come from an earlier run.
    pub is_replay: bool,
    /// Why no further request goes to any model.
    pub halt: Option<Halt>,
    /// By model and text.
    pub embeddings: HashMap<(ModelId, String), Vec<f64>>,
}

#[derive(Clone)]
pub enum Halt {
    /// Such as by a wrong key.
    ModelIsLost(String),
    OverBudget(String),
}

impl Halt {
    pub fn reason(&self) -> &str {
        let (Halt::ModelIsLost(why) | Halt::OverBudget(why)) = self;
        why
    }
}

impl Models {
    pub fn new(setup: Option<&AgentSetup>) -> Models {
        setup.map_or_else(Models::default, |setup| Models {
            setups: setup.models.clone(),
            budget: setup.budget,
            is_replay: setup.replayed_from.is_some(),
            ..Models::default()
        })
    }
}
