//! One case, row or step, from its `when` to its last receipt.

use campaign_evidence::Outcome;

use super::node::{Answer, Ended, Input, Layer, Next, Node, Report};
use super::settle::{end_case, refuse};
use crate::context::Context;
use crate::order::Order;
use crate::place::Place;
use crate::receipt::Cutoff;

pub const WHEN_IS_FALSE: &str = "its `when` is false";

enum State {
    New,
    /// Its `when` has failed, and the driver puts that on the record.
    Explaining,
    Running,
}

pub struct Case<'p> {
    place: Place<'p>,
    state: State,
}

/// Why a step of `finally` is skipped, if it reads a step that has no result.
pub fn lack_in_cleanup(place: &Place<'_>) -> Option<String> {
    let def = Some(place.def()).filter(|_| place.is_cleanup)?;
    let inputs = def.inputs().chain(def.rows_from_reply().into_iter().flat_map(|rows| rows.expressions()));
    // The checks of a flow read its own steps, which are yet to run.
    let mut read = inputs.chain(def.own_expressions().filter(|_| def.flow().is_none()));
    let step = read.find_map(|expression| place.bindings.redacted.step_without_result(expression))?;
    Some(format!("it reads the step {step}, which has no result"))
}

impl<'p> Case<'p> {
    pub fn new(place: Place<'p>) -> Self {
        Case { place, state: State::New }
    }

    fn begin(&mut self, run: &mut Context<'p>) -> Next<'p> {
        if let Some(why) = lack_in_cleanup(&self.place) {
            return self.refuse(Outcome::Skipped, &why, run);
        }
        let when = self.place.def().when.as_ref();
        match when.map_or(Ok(true), |when| when.test(&run.board.scope(&self.place.bindings.redacted))) {
            Ok(true) => {
                self.state = State::Running;
                let mut place = self.place.clone();
                // Its own `previous` hides that of a flow around it.
                if place.def().until.is_some() {
                    place.bindings.edit(|bindings| bindings.set_previous(None, run.protocol));
                }
                Next::start(Layer::Repeat, place, 0)
            }
            Ok(false) => self.refuse(Outcome::Skipped, WHEN_IS_FALSE, run),
            Err(error) => {
                self.state = State::Explaining;
                let path = self.place.path(run);
                let order = Order::Explain { path: path.clone(), why: format!("its `when` failed: {error}") };
                Next::ask(path, order)
            }
        }
    }

    fn refuse(&self, outcome: Outcome, why: &str, run: &mut Context<'p>) -> Next<'p> {
        let ended = refuse(&self.place, outcome, why, run);
        self.end(ended, run)
    }

    fn end(&self, ended: Ended, run: &mut Context<'p>) -> Next<'p> {
        end_case(&self.place, &ended, run);
        Next::done(ended)
    }
}

impl<'p> Node<'p> for Case<'p> {
    fn resume(&mut self, input: Input, stopped_by: Option<Cutoff>, run: &mut Context<'p>) -> Next<'p> {
        match (&self.state, input, stopped_by) {
            (State::Running, Input::ChildDone(_, Report::Case(ended)), _) => self.end(*ended, run),
            (State::Explaining, Input::Answer(Answer::Unusable(why)), _) => {
                let (outcome, why) = self.place.after_failure_of(self.place.def().inputs(), &why, run);
                self.refuse(outcome, &why, run)
            }
            (State::New, _, Some(cutoff)) | (State::Explaining, _, Some(cutoff @ Cutoff::Kill)) => {
                self.refuse(Outcome::NotSent, &cutoff.reason(), run)
            }
            (State::New, ..) => self.begin(run),
            _ => Next::Wait,
        }
    }
}
