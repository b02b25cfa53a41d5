//! Looks for the smallest arguments that fail as a generated trial did. The driver suggests them, one at a time.

use std::mem;
use std::sync::Arc;

use campaign_evidence::FullReceipt;
use serde_json::Value;

use super::draw::ask_for;
use super::failures::{Damage, kind_of};
use super::node::{Answer, Ended, Input, Layer, Next, Node, Report};
use crate::context::Context;
use crate::order::Drawing;
use crate::place::Place;
use crate::receipt::Cutoff;
use crate::secrets::WithSecrets;

const MAX_ATTEMPTS: usize = 300;

#[derive(PartialEq)]
enum State {
    New,
    Asking,
    Trying,
}

pub struct Shrink<'p> {
    place: Place<'p>,
    state: State,
    smallest: Ended,
    tried: Vec<Value>,
    attempts: WithSecrets<Vec<Arc<FullReceipt>>>,
    damage: Damage,
}

impl<'p> Shrink<'p> {
    pub fn new(place: Place<'p>, failed: Ended) -> Self {
        Shrink {
            place,
            state: State::New,
            smallest: failed,
            tried: Vec::new(),
            attempts: WithSecrets::default(),
            damage: Damage::default(),
        }
    }

    fn take(&mut self, mut attempt: Ended, run: &Context<'p>) {
        let is_met = attempt.verdict.is_met();
        attempt
            .receipt
            .edit(|receipt| drop(Arc::make_mut(receipt).added.insert(FullReceipt::MET.to_owned(), is_met.into())));
        self.attempts.absorb(attempt.receipt.clone(), Vec::push);
        self.damage.add(&attempt);
        if kind_of(&attempt, run.protocol) == kind_of(&self.smallest, run.protocol) {
            self.smallest = attempt;
        }
    }

    fn go_on(&mut self, stopped_by: Option<Cutoff>, run: &Context<'p>) -> Next<'p> {
        let was_refused = self.attempts.redacted.last().is_some_and(|last| !last.outcome.was_sent());
        let goes_on =
            stopped_by.is_none() && self.tried.len() < MAX_ATTEMPTS && !self.damage.is_enough() && !was_refused;
        let Some(than) = self.smallest.drawn.as_ref().filter(|_| goes_on) else { return self.end() };
        self.state = State::Asking;
        ask_for(Drawing::Smaller { than: than.real().clone(), tried: self.tried.clone() }, &self.place, run)
    }

    /// The receipt of the smallest holds those of all attempts.
    fn end(&mut self) -> Next<'p> {
        let mut smallest = self.smallest.clone();
        smallest.receipt.absorb(mem::take(&mut self.attempts), |receipt, attempts| {
            Arc::make_mut(receipt).parts.shrinking = attempts
        });
        Next::done(smallest)
    }
}

impl<'p> Node<'p> for Shrink<'p> {
    fn resume(&mut self, input: Input, stopped_by: Option<Cutoff>, run: &mut Context<'p>) -> Next<'p> {
        match input {
            Input::Begin => self.go_on(stopped_by, run),
            Input::Answer(Answer::Drawn(arguments)) if arguments.redacted.is_object() => {
                self.state = State::Trying;
                self.tried.push(arguments.real().clone());
                self.place.drawn = Some(arguments);
                Next::start(Layer::Escalate, self.place.clone(), 0)
            }
            Input::Answer(_) => self.end(),
            Input::ChildDone(_, Report::Case(attempt)) => {
                self.take(*attempt, run);
                self.go_on(stopped_by, run)
            }
            _ if self.state == State::Asking && stopped_by == Some(Cutoff::Kill) => self.end(),
            _ => Next::Wait,
        }
    }
}
