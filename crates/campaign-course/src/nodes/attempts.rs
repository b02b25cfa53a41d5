//! What `until` and `escalate` share: one attempt follows another, and the last one stands for all.

use std::mem;
use std::sync::Arc;

use campaign_evidence::FullReceipt;
use campaign_expr::Expression;

use super::node::Ended;
use crate::context::Context;
use crate::place::{Departure, Place};
use crate::secrets::WithSecrets;

pub struct Attempts<'p> {
    /// That of the current attempt.
    pub place: Place<'p>,
    /// Kept only where attempts have no files of their own.
    earlier: WithSecrets<Vec<Arc<FullReceipt>>>,
}

impl<'p> Attempts<'p> {
    pub fn new(place: Place<'p>) -> Self {
        Attempts { place, earlier: WithSecrets::default() }
    }

    pub fn holds(&self, condition: &Expression, ended: &Ended, run: &Context<'_>) -> bool {
        let scope = run.board.scope_with(&ended.bindings, Some(&*ended.receipt.redacted), self.place.is_step());
        condition.test(&scope) == Ok(true)
    }

    /// Moves `place` on to the attempt that follows `ended`.
    pub fn go_past(&mut self, ended: Ended, run: &Context<'_>) {
        let place = &mut self.place;
        place.attempt = ended.receipt.redacted.attempt + 1;
        place.departure = ended.receipt.redacted.wait_seconds().map(Departure::Late);
        place.standing = ended.verdict.standing.clone();
        if place.def().until.is_some() {
            let previous = ended.receipt.clone();
            place.bindings.absorb(previous, |bindings, previous| bindings.set_previous(Some(&*previous), run.protocol));
        }
        if place.slot_with_own_file().is_none() {
            self.earlier.absorb(ended.receipt, |earlier, mut receipt| {
                earlier.append(&mut Arc::make_mut(&mut receipt).parts.earlier);
                earlier.push(receipt);
            });
        }
    }

    /// Puts the earlier attempts into the receipt of the last.
    pub fn close(&mut self, mut last: Ended) -> Ended {
        if !self.earlier.redacted.is_empty() {
            last.receipt.absorb(mem::take(&mut self.earlier), |receipt, earlier| {
                Arc::make_mut(receipt).parts.earlier.splice(..0, earlier);
            });
        }
        last
    }
}
