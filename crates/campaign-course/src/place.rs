//! Where in the tree of cases something runs.

use std::borrow::Cow;
use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use campaign_evidence::{Outcome, ReceiptFields};
use campaign_expr::Expression;
use campaign_protocol::cases::{CaseDef, NamedCase, row_name};
use campaign_protocol::{CaseId, MAX_RECEIPTS_IN_FLOW};
use campaign_score::{Bindings, Slot, Standing, Subject};
use serde_json::Value;

use crate::context::Context;
use crate::secrets::WithSecrets;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Iteration {
    /// The case itself, and none of its trials.
    Single,
    WarmUp(u64),
    Trial(u64),
}

#[derive(Clone, Copy)]
pub enum Departure {
    Due(Duration),
    /// By so many seconds. That is known once its first attempt has ended.
    Late(f64),
}

/// A node hands each child a copy, with what it has bound.
#[derive(Clone)]
pub struct Place<'p> {
    pub case: &'p NamedCase,
    /// The protocol's case that it is, or is a step of.
    pub root: CaseId,
    /// `None` unless it is a step.
    flow: Option<Rc<Flow>>,
    /// Which of the rows from a reply.
    pub row: Option<usize>,
    /// Its row is from an event, which the driver has redacted. A row made from harmless parts can still be a
    /// credential, so no other goes into a receipt.
    pub has_recorded_row: bool,
    pub iteration: Iteration,
    /// Counted from 1, over all polls and rungs.
    pub attempt: u64,
    pub rung: usize,
    pub bindings: WithSecrets<Bindings>,
    /// The arguments that were generated for this trial.
    pub drawn: Option<WithSecrets<Value>>,
    /// From the attempts before this one.
    pub standing: Standing,
    /// An earlier trial has met the case's `requires`.
    pub is_past_requirements: bool,
    /// Of a trial at a fixed rate.
    pub departure: Option<Departure>,
    /// It is in such a trial, at any depth.
    pub is_on_schedule: bool,
    /// It is in a `finally`, at any depth.
    pub is_cleanup: bool,
}

/// The pass through a flow that a step belongs to.
struct Flow {
    /// What the paths of its steps start with.
    path: String,
    /// The same without trials.
    names: String,
    /// How many receipts the outermost flow holds.
    receipts: Rc<Cell<u64>>,
}

impl<'p> Place<'p> {
    /// Of one of the protocol's own cases.
    pub fn of_case(case: &'p NamedCase, id: CaseId) -> Place<'p> {
        Place {
            case,
            root: id,
            flow: None,
            row: None,
            has_recorded_row: false,
            iteration: Iteration::Single,
            attempt: 1,
            rung: 0,
            bindings: WithSecrets::default(),
            drawn: None,
            standing: Standing::default(),
            is_past_requirements: false,
            is_cleanup: false,
            departure: None,
            is_on_schedule: false,
        }
    }

    /// Of the steps of this flow. Each gets a copy with its own `case`.
    pub fn inside(&self, run: &Context<'_>) -> Place<'p> {
        let flow = Flow {
            path: self.path(run) + "/",
            names: self.names() + ".",
            receipts: self.flow.as_ref().map(|outer| outer.receipts.clone()).unwrap_or_default(),
        };
        Place {
            flow: Some(Rc::new(flow)),
            bindings: self.bindings.clone(),
            is_cleanup: self.is_cleanup,
            is_on_schedule: self.is_on_schedule,
            ..Place::of_case(self.case, self.root)
        }
    }

    pub fn def(&self) -> &'p CaseDef {
        &self.case.def
    }

    pub fn is_step(&self) -> bool {
        self.flow.is_some()
    }

    /// `None` for a step.
    pub fn slot(&self) -> Option<Slot> {
        (!self.is_step()).then_some(Slot { case: self.root, row: self.row })
    }

    /// The receipts of steps and of trials are stored inside others.
    pub fn slot_with_own_file(&self) -> Option<Slot> {
        self.slot().filter(|_| self.iteration == Iteration::Single)
    }

    /// What its receipt is called.
    pub fn name(&self) -> Cow<'p, str> {
        self.row.map_or(self.case.name.as_str().into(), |row| row_name(&self.case.name, row).into())
    }

    /// What messages call it, such as `lifecycle_a.read`.
    pub fn names(&self) -> String {
        format!("{}{}", self.flow.as_ref().map_or("", |flow| &flow.names), self.case.name)
    }

    /// What events call it, such as `NAME`, `NAME#w1` or `lifecycle_a#3/read`. No two that run at once have the same.
    pub fn path(&self, run: &Context<'_>) -> String {
        let flows = self.flow.as_ref().map_or("", |flow| &flow.path);
        let name =
            if run.protocol.evidence_rules.records_rows() { self.name() } else { self.case.name.as_str().into() };
        match self.iteration {
            Iteration::Single => format!("{flows}{name}"),
            Iteration::WarmUp(number) => format!("{flows}{name}#w{number}"),
            Iteration::Trial(number) => format!("{flows}{name}#{number}"),
        }
    }

    pub fn subject<'a>(&'a self, reply: &'a dyn ReceiptFields) -> Subject<'a> {
        Subject {
            case: self.case,
            id: self.slot().map(|slot| slot.case),
            flows: self.flow.as_ref().map_or("", |flow| &flow.names),
            bindings: &self.bindings.redacted,
            reply: Some(reply),
        }
    }

    pub fn count_receipt(&self) {
        self.flow.iter().for_each(|flow| flow.receipts.set(flow.receipts.get() + 1));
    }

    /// Rows from a reply and polls cannot be counted ahead, so a flow can come to its limit while it runs.
    pub fn is_in_full_flow(&self) -> bool {
        self.flow.as_ref().is_some_and(|flow| flow.receipts.get() > MAX_RECEIPTS_IN_FLOW)
    }

    /// How it ends, and why, if one of `inputs` has failed.
    pub fn after_failure_of<'e>(
        &self,
        inputs: impl Iterator<Item = &'e Expression>,
        why: &str,
        run: &Context<'_>,
    ) -> (Outcome, String) {
        let inputs: Vec<_> = inputs.collect();
        if let Some(needed) = inputs.iter().find_map(|input| run.board.unavailable_input(input)) {
            let needed = &run.protocol.case(needed).name;
            return (Outcome::Unsupported, format!("it needs data from the case {needed}, which could not run"));
        }
        match inputs.iter().filter(|_| self.is_cleanup).find_map(|input| self.bindings.redacted.unmet_step(input)) {
            Some(step) => (Outcome::Skipped, format!("it needs data from the step {step}, which is unmet")),
            None => (Outcome::NotSent, why.to_owned()),
        }
    }
}
