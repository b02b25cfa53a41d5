//! The variables that belong to one place in the tree of cases.

use std::borrow::Cow;
use std::sync::Arc;

use campaign_evidence::{FullReceipt, Outcome, ReceiptFields};
use campaign_expr::{Expression, Shape};
use campaign_protocol::Protocol;
use serde::Deserialize;
use serde_json::{Value, json};

use super::view::view;

/// A node gets a copy of its parent's, so nothing else that is in flight can change them. Of a receipt they keep only
/// what some expression reads.
#[derive(Clone, Debug, Default)]
pub struct Bindings {
    pub item: Option<Arc<Value>>,
    /// 0 during warm-up.
    pub trial: Option<u64>,
    steps: Option<Arc<Value>>,
    previous: Option<Arc<Value>>,
}

impl Bindings {
    pub fn get(&self, name: &str) -> Option<Cow<'_, Value>> {
        match name {
            "item" => self.item.as_deref().map(Cow::Borrowed),
            "trial" => self.trial.map(|trial| Cow::Owned(trial.into())),
            "steps" => Some(self.steps.as_deref().map_or_else(|| Cow::Owned(json!({})), Cow::Borrowed)),
            "previous" => Some(self.previous.as_deref().map_or(Cow::Owned(Value::Null), Cow::Borrowed)),
            _ => None,
        }
    }

    pub fn add_step(&mut self, step: &dyn ReceiptFields, protocol: &Protocol) {
        let name = &step.base().case;
        if let Some(shape) = protocol.reads.named("steps").and_then(|steps| steps.field(name)) {
            let mut seen = view(step, shape, protocol.rules);
            seen["outcome"] = step.base().outcome.name().into();
            if let Some(met) = step.get(FullReceipt::MET) {
                seen[FullReceipt::MET] = met.into_owned();
            }
            Arc::make_mut(self.steps.get_or_insert_with(|| Arc::new(json!({}))))[name] = seen;
        }
    }

    /// A step that `expression` needs a result of, and that has none or never ran.
    pub fn step_without_result<'e>(&self, expression: &'e Expression) -> Option<&'e str> {
        let lacks = |(name, read): &(&str, &Shape)| match self.step(name) {
            None => read.is_open() || read.names().next().is_some(),
            Some(step) => {
                let has_result = Outcome::deserialize(&step["outcome"]).is_ok_and(Outcome::has_result);
                !has_result && ["payload", "result", "text"].iter().any(|field| read.field(field).is_some())
            }
        };
        expression.reads().names_in("steps").find(lacks).map(|(name, _)| name)
    }

    /// An unmet step that `expression` names.
    pub fn unmet_step<'e>(&self, expression: &'e Expression) -> Option<&'e str> {
        let mut names = expression.reads().names_in("steps").map(|(name, _)| name);
        names.find(|name| self.step(name).is_some_and(|step| step[FullReceipt::MET] == false))
    }

    fn step(&self, name: &str) -> Option<&Value> {
        self.steps.as_deref()?.get(name)
    }

    pub fn set_previous(&mut self, attempt: Option<&dyn ReceiptFields>, protocol: &Protocol) {
        let read = attempt.zip(protocol.reads.named("previous"));
        self.previous = read.map(|(attempt, shape)| Arc::new(view(attempt, shape, protocol.rules)));
    }
}
