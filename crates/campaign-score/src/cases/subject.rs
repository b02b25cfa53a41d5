//! The one that is being judged.

use campaign_evidence::{Outcome, ReceiptFields};
use campaign_protocol::CaseId;
use campaign_protocol::cases::NamedCase;

use crate::board::describe_ending;
use crate::values::Bindings;

/// One attempt at a case or a step.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub case: &'a NamedCase,
    /// `None` for a step.
    pub id: Option<CaseId>,
    /// The names of the flows around it, each with a dot after it.
    pub flows: &'a str,
    pub bindings: &'a Bindings,
    /// A stored run may lack it.
    pub reply: Option<&'a dyn ReceiptFields>,
}

impl Subject<'_> {
    /// Such as `lifecycle_a.read`.
    pub fn path(&self) -> String {
        format!("{}{}", self.flows, self.case.name)
    }

    pub fn outcome(&self) -> Option<Outcome> {
        self.reply.map(|reply| reply.base().outcome)
    }

    pub fn is_unavailable(&self) -> bool {
        self.outcome().is_some_and(Outcome::is_unavailable)
    }

    pub fn wanted_outcomes(&self) -> Result<Vec<Outcome>, String> {
        self.case.def.wanted_outcomes(self.bindings.item.as_deref())
    }

    pub fn ended_well(&self) -> bool {
        let is_wanted = |outcome| self.wanted_outcomes().is_ok_and(|wanted| wanted.contains(&outcome));
        self.outcome().is_some_and(|outcome| outcome == Outcome::Ok || is_wanted(outcome))
    }

    /// Whether it is an agent that neither answered nor missed, and was not meant to end so.
    pub fn is_unmeasured_agent(&self) -> bool {
        let is_failure =
            |outcome: Outcome| !outcome.has_result() && !outcome.is_unavailable() && outcome != Outcome::Skipped;
        self.case.def.agent().is_some() && self.outcome().is_none_or(is_failure) && !self.ended_well()
    }

    pub fn describe_ending(&self) -> String {
        let receipt = self.reply.map(ReceiptFields::base);
        let trouble = receipt.and_then(|receipt| receipt.trouble());
        let name = receipt.map_or(&self.case.name, |receipt| &receipt.case);
        let kind = if self.id.is_some() { "case" } else { "step" };
        describe_ending(kind, name, receipt.map(|receipt| (receipt.outcome, trouble.as_deref())))
    }

    /// A step has no file of its own.
    pub fn receipt_paths(&self) -> Vec<String> {
        self.reply.filter(|_| self.id.is_some()).map(|reply| reply.base().path()).into_iter().collect()
    }
}
