//! `escalate`: tries the next rung while its condition holds of the last reply.

use super::attempts::Attempts;
use super::node::{Ended, Input, Layer, Next, Node, Report};
use crate::context::Context;
use crate::place::Place;
use crate::receipt::Cutoff;

/// Its state is the rung that its place is on.
pub struct Escalate<'p>(Attempts<'p>);

impl<'p> Escalate<'p> {
    pub fn new(place: Place<'p>) -> Self {
        Escalate(Attempts::new(place))
    }

    fn is_next_rung_due(&self, ended: &Ended, run: &Context<'_>) -> bool {
        let Escalate(attempts) = self;
        let receipt = &ended.receipt.redacted;
        let was_sent = !receipt.request_ids.is_empty() && receipt.outcome.was_sent();
        let next = attempts.place.def().escalate.get(attempts.place.rung);
        was_sent && next.is_some_and(|rung| attempts.holds(&rung.when, ended, run))
    }
}

impl<'p> Node<'p> for Escalate<'p> {
    fn resume(&mut self, input: Input, stopped_by: Option<Cutoff>, run: &mut Context<'p>) -> Next<'p> {
        match input {
            Input::Begin => {}
            Input::ChildDone(_, Report::Case(ended)) => {
                if !self.is_next_rung_due(&ended, run) || stopped_by.is_some() {
                    return Next::done(self.0.close(*ended));
                }
                self.0.go_past(*ended, run);
                self.0.place.rung += 1;
            }
            _ => return Next::Wait,
        }
        Next::start(Layer::Poll, self.0.place.clone(), 0)
    }
}
