//! What conditions see: evidence only.

use std::borrow::Cow;
use std::sync::atomic::Ordering;

use campaign_evidence::{FullReceipt, ReceiptFields};
use campaign_expr::Scope;
use serde_json::Value;

use super::input_schemas::INPUT_SCHEMAS;
use super::scoreboard::Scoreboard;
use crate::values::{Bindings, field, view_of_calls, view_of_steps};

impl<'p> Scoreboard<'p> {
    /// Before there is a reply.
    pub fn scope<'s>(&'s self, bindings: &Bindings) -> impl Scope + use<'s, 'p> {
        self.scope_with(bindings, None, false)
    }

    /// `is_step` tells how messages name the fields of the reply.
    pub fn scope_with<'s>(
        &'s self,
        bindings: &Bindings,
        reply: Option<&'s dyn ReceiptFields>,
        is_step: bool,
    ) -> impl Scope + use<'s, 'p> {
        Evidence { board: self, bindings: bindings.clone(), reply, is_step }
    }
}

struct Evidence<'s, 'p> {
    board: &'s Scoreboard<'p>,
    bindings: Bindings,
    reply: Option<&'s dyn ReceiptFields>,
    is_step: bool,
}

impl Evidence<'_, '_> {
    /// A flow's own checks see its steps, and those of the flows around it.
    fn steps(&self) -> Option<Cow<'_, Value>> {
        let protocol = self.board.protocol;
        let mut steps = self.bindings.get("steps")?;
        let read = self.reply.zip(protocol.reads.named("steps"));
        if let Some(own) = read.and_then(|(flow, shape)| view_of_steps(flow, shape, protocol.rules)) {
            steps.to_mut().as_object_mut()?.extend(own);
        }
        Some(steps)
    }
}

impl Scope for Evidence<'_, '_> {
    fn get(&self, name: &str) -> Option<Cow<'_, Value>> {
        let board = self.board;
        Some(Cow::Borrowed(match name {
            "cases" => board.cases.value(),
            "params" => &board.params,
            "catalog" => Some(&board.catalog).filter(|catalog| !catalog.is_null())?,
            "catalogs" => &board.catalogs,
            INPUT_SCHEMAS => &board.input_schemas,
            "run" => &board.run,
            "steps" => return self.steps(),
            "calls" => {
                let read = board.protocol.reads.named(name)?;
                return view_of_calls(self.reply?, read, board.protocol.rules).map(Cow::Owned);
            }
            "item" | "trial" | "previous" => return self.bindings.get(name),
            _ => return field(self.reply?, name, board.protocol.rules),
        }))
    }

    fn redacted_part(&self, name: &str) -> Option<Cow<'_, Value>> {
        if name == "cases" { Some(Cow::Borrowed(self.board.cases.redacted_part())) } else { self.get(name) }
    }

    fn note_old_arithmetic(&self) {
        self.board.met_old_arithmetic.store(true, Ordering::Relaxed);
    }

    fn label(&self, name: &str) -> String {
        let is_of_reply =
            FullReceipt::fields().any(|field| field == name) && !matches!(name, "item" | "trial" | "steps");
        let owner = if self.is_step { "steps" } else { "cases" };
        match self.reply.map(ReceiptFields::base).filter(|_| is_of_reply) {
            Some(_) if self.bindings.trial.is_some() && !self.is_step => name.to_owned(),
            Some(reply) if reply.case.contains('-') => format!("{owner}['{}'].{name}", reply.case),
            Some(reply) => format!("{owner}.{}.{name}", reply.case),
            None => name.to_owned(),
        }
    }
}
