//! The node itself. It has the settings rendered, and leaves the rest to the conversation.

use campaign_evidence::Outcome;
use campaign_protocol::agents::{self, AgentPlan};
use serde_json::Value;

use super::talk::Talk;
use crate::context::Context;
use crate::nodes::node::{Answer, Input, Next, Node};
use crate::nodes::settle::refuse;
use crate::order::Order;
use crate::place::Place;
use crate::receipt::Cutoff;
use crate::templates::prompts::Prompts;

pub enum Agent<'p> {
    Rendering(Box<Place<'p>>, &'p agents::Agent),
    Talking(Box<Talk<'p>>),
}

impl<'p> Agent<'p> {
    pub fn new(place: Place<'p>, agent: &'p agents::Agent) -> Self {
        Agent::Rendering(Box::new(place), agent)
    }
}

impl<'p> Node<'p> for Agent<'p> {
    fn resume(&mut self, input: Input, stopped_by: Option<Cutoff>, run: &mut Context<'p>) -> Next<'p> {
        let (place, agent) = match self {
            Agent::Talking(talk) => return talk.resume(input, stopped_by, run),
            Agent::Rendering(place, agent) => (&**place, *agent),
        };
        let rendered = match (input, stopped_by) {
            (Input::Begin, Some(cutoff)) | (_, Some(cutoff @ Cutoff::Kill)) => {
                return Next::done(refuse(place, Outcome::NotSent, &cutoff.reason(), run));
            }
            (Input::Begin, None) => match Prompts::of(agent) {
                None => Value::Null,
                Some(prompts) => {
                    let (path, bindings) = (place.path(run), place.bindings.clone());
                    return Next::ask(path.clone(), Order::RenderPrompts { path, root: place.root, prompts, bindings });
                }
            },
            (Input::Answer(Answer::Prompts(values)), _) => values,
            (Input::Answer(Answer::Unusable(why)), _) => {
                let (outcome, why) = place.after_failure_of(place.def().inputs(), &why, run);
                return Next::done(refuse(place, outcome, &why, run));
            }
            _ => return Next::Wait,
        };
        match AgentPlan::read(agent, &rendered, &run.protocol.models) {
            Err(why) => Next::done(refuse(place, Outcome::NotSent, &why, run)),
            Ok(plan) => {
                *self = Agent::Talking(Box::new(Talk::new(place.clone(), agent, plan, run)));
                self.resume(Input::Continue, stopped_by, run)
            }
        }
    }
}
