//! The templates of an agent. The driver renders them, since only it can redact what a model is about to see.

use campaign_expr::{Scope, Template};
use campaign_protocol::agents::Agent;
use campaign_redact::ANY;
use serde_json::Value;

use crate::templates::render::{Evidence, RenderError, Renderer, is_deeper_than};

const MAX_DEPTH: usize = 100;

pub enum Prompts<'p> {
    /// Those of its settings that are no literals.
    Settings(&'p Agent),
    /// What its scripted user says. It has been worked out from the evidence.
    Say(String),
}

impl<'p> Prompts<'p> {
    pub const SAY: &'static str = "user.say";

    /// `None` if there is nothing to render.
    pub fn of(agent: &'p Agent) -> Option<Prompts<'p>> {
        templates_of(agent).next().map(|_| Prompts::Settings(agent))
    }

    /// An object, by key.
    pub fn render(&self, renderer: &impl Renderer) -> Result<Value, RenderError> {
        let shallow = |value: &Value| match is_deeper_than(value, MAX_DEPTH) {
            true => Err(format!("is nested deeper than the limit of {MAX_DEPTH} levels")),
            false => Ok(value.clone()),
        };
        match self {
            Prompts::Settings(agent) => {
                templates_of(agent).map(|(key, template)| Ok((*key, renderer.read(key, template, shallow)?))).collect()
            }
            Prompts::Say(text) => Ok(Value::from_iter([(Prompts::SAY, text.as_str())])),
        }
    }

    /// As much as the evidence in `scope` tells, and whether that is all.
    pub fn expectation(&self, scope: &dyn Scope) -> (Value, bool) {
        let evidence = Evidence::new(scope);
        match self.render(&evidence) {
            Ok(values) => (values, !evidence.has_met_unknown()),
            Err(_) => (ANY.into(), false),
        }
    }
}

fn templates_of(agent: &Agent) -> impl Iterator<Item = &(&'static str, Template)> {
    agent.settings.iter().filter(|(_, template)| template.literal().is_none())
}
