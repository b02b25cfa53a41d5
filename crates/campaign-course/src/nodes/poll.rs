//! `until`: tries again until a condition holds.

use std::mem;

use campaign_evidence::{FullReceipt, Outcome};
use campaign_protocol::Until;

use super::attempts::Attempts;
use super::node::{Ended, Input, Layer, Next, Node, Report};
use crate::context::Context;
use crate::place::Place;
use crate::receipt::Cutoff;

#[derive(Default)]
enum State {
    #[default]
    Trying,
    /// If it is stopped now, this attempt stands.
    Resting(Box<Ended>),
}

pub struct Poll<'p> {
    until: &'p Until,
    attempts: Attempts<'p>,
    begun: u64,
    state: State,
}

impl<'p> Poll<'p> {
    pub fn new(place: Place<'p>, until: &'p Until) -> Self {
        Poll { until, attempts: Attempts::new(place), begun: 0, state: State::Trying }
    }

    fn try_once(&mut self) -> Next<'p> {
        self.begun += 1;
        Next::start(Layer::Work, self.attempts.place.clone(), 0)
    }

    fn is_worth_another(&self, ended: &Ended, run: &Context<'_>) -> bool {
        was_answered(&ended.receipt.redacted)
            && self.begun < self.until.attempts
            && !self.attempts.holds(&self.until.check, ended, run)
    }
}

/// A call that got no answer may still have had an effect, so it is not made again. An agent whose answer breaks its
/// schema has answered all the same.
fn was_answered(receipt: &FullReceipt) -> bool {
    let broke_its_schema =
        |agent: &&FullReceipt| agent.outcome == Outcome::BadReply && agent.added.contains_key(FullReceipt::STOP);
    receipt.outcome.was_answered()
        || receipt.outcome == Outcome::BadReply && receipt.agents().iter().any(broke_its_schema)
}

impl<'p> Node<'p> for Poll<'p> {
    fn resume(&mut self, input: Input, stopped_by: Option<Cutoff>, run: &mut Context<'p>) -> Next<'p> {
        match (mem::take(&mut self.state), input) {
            (State::Trying, Input::Begin) => self.try_once(),
            (State::Trying, Input::ChildDone(_, Report::Case(ended))) => {
                if !self.is_worth_another(&ended, run) || stopped_by.is_some() {
                    return Next::done(self.attempts.close(*ended));
                }
                self.state = State::Resting(ended);
                Next::WaitUntil(run.now + self.until.every)
            }
            (State::Resting(last), _) if stopped_by.is_some() => Next::done(self.attempts.close(*last)),
            (State::Resting(last), Input::TimeIsUp) => {
                self.attempts.go_past(*last, run);
                self.try_once()
            }
            (state, _) => {
                self.state = state;
                Next::Wait
            }
        }
    }
}
