//! One call.

use campaign_score::FlowTally;

use super::node::{Input, Next, Node, Report};
use super::settle::settle;
use crate::calls::Wanted;
use crate::context::Context;
use crate::place::Place;
use crate::receipt::Cutoff;
use crate::templates::render::Rendering;

pub struct Call<'p>(pub Place<'p>);

impl<'p> Node<'p> for Call<'p> {
    fn resume(&mut self, input: Input, _: Option<Cutoff>, run: &mut Context<'p>) -> Next<'p> {
        let Call(place) = self;
        match input {
            Input::Begin => match Rendering::of(run.protocol, place.def(), place.rung, run.default_timeout) {
                Some(rendering) => Next::Call(Box::new((place.clone(), Wanted::Written(rendering)))),
                None => Next::Done(Report::Nothing),
            },
            Input::Called(called) => Next::done(settle(place, called.draft, called.span, &FlowTally::default(), run)),
            _ => Next::Wait,
        }
    }
}
