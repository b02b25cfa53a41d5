//! `generate`: gets the arguments of one trial from the driver, which puts them on the record.

use campaign_evidence::Outcome;

use super::node::{Answer, Input, Layer, Next, Node, Report};
use super::settle::refuse;
use crate::context::Context;
use crate::order::{Drawing, Order};
use crate::place::Place;
use crate::receipt::Cutoff;
use crate::templates::render::Rendering;

enum State {
    New,
    Asking,
    Running,
}

pub struct Draw<'p> {
    place: Place<'p>,
    state: State,
}

impl<'p> Draw<'p> {
    pub fn new(place: Place<'p>) -> Self {
        Draw { place, state: State::New }
    }
}

pub fn ask_for<'p>(drawing: Drawing, place: &Place<'p>, run: &Context<'p>) -> Next<'p> {
    let Some(call) = Rendering::of(run.protocol, place.def(), 0, run.default_timeout) else {
        return Next::Done(Report::Nothing);
    };
    let path = place.path(run);
    Next::ask(path.clone(), Order::Draw { path, call, bindings: place.bindings.clone(), drawing })
}

impl<'p> Node<'p> for Draw<'p> {
    fn resume(&mut self, input: Input, stopped_by: Option<Cutoff>, run: &mut Context<'p>) -> Next<'p> {
        let place = &mut self.place;
        match (&self.state, input, stopped_by) {
            (State::Running, Input::ChildDone(_, report), _) => Next::Done(report),
            (State::Asking, Input::Answer(Answer::Drawn(arguments)), _) => {
                (self.state, place.drawn) = (State::Running, Some(arguments));
                Next::start(Layer::Escalate, place.clone(), 0)
            }
            (State::Asking, Input::Answer(Answer::Unusable(why)), _) => {
                let (outcome, why) = place.after_failure_of(place.def().inputs(), &why, run);
                Next::done(refuse(place, outcome, &why, run))
            }
            (State::New, _, Some(cutoff)) | (State::Asking, _, Some(cutoff @ Cutoff::Kill)) => {
                Next::done(refuse(place, Outcome::NotSent, &cutoff.reason(), run))
            }
            (State::New, ..) => {
                self.state = State::Asking;
                ask_for(Drawing::Trial(place.bindings.redacted.trial.unwrap_or(1)), place, run)
            }
            _ => Next::Wait,
        }
    }
}
