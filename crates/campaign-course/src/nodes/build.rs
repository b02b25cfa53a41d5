//! Which node does a task.

use campaign_protocol::cases::Work;

use super::agent::Agent;
use super::call::Call;
use super::case::Case;
use super::draw::Draw;
use super::escalate::Escalate;
use super::for_each::ForEach;
use super::node::{Layer, Node, Task};
use super::pause::Pause;
use super::poll::Poll;
use super::repeat::Repeat;
use super::restart::Restart;
use super::sequence::Sequence;
use super::shrink::Shrink;
use crate::context::Context;
use crate::place::Place;

pub fn build<'p>(task: Task<'p>, run: &Context<'p>) -> Box<dyn Node<'p> + 'p> {
    match task {
        Task::Cases { block, rows, place } if place.def().for_each.is_some() => {
            Box::new(ForEach::new(block, rows, place))
        }
        Task::Cases { place, .. } => outermost(Layer::Case, place, run),
        Task::From(layer, place) => outermost(layer, place, run),
        Task::Shrink(place, failed) => Box::new(Shrink::new(place, *failed)),
        Task::Sleep(time) => Box::new(Pause(time)),
        Task::Restart(server) => Box::new(Restart::new(server)),
    }
}

/// The first layer from `from` on that the case has.
fn outermost<'p>(from: Layer, place: Place<'p>, run: &Context<'p>) -> Box<dyn Node<'p> + 'p> {
    let def = place.def();
    if from == Layer::Case {
        Box::new(Case::new(place))
    } else if let Some(repeat) = def.repeat.as_ref().filter(|_| from <= Layer::Repeat) {
        Box::new(Repeat::new(place, repeat))
    } else if def.generate.is_some() && from <= Layer::Draw {
        Box::new(Draw::new(place))
    } else if !def.escalate.is_empty() && from <= Layer::Escalate {
        Box::new(Escalate::new(place))
    } else if let Some(until) = def.until.as_ref().filter(|_| from <= Layer::Poll) {
        Box::new(Poll::new(place, until))
    } else {
        match &def.work {
            Work::Call(_) => Box::new(Call(place)),
            Work::Agent(agent) => Box::new(Agent::new(place, agent)),
            Work::Flow(steps) => Box::new(Sequence::new(place, steps, run)),
        }
    }
}
