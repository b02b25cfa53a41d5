//! Whether the receipts come in the order that the protocol calls for.

use campaign_evidence::{Action, Outcome, Receipt};
use campaign_expr::{Expression, Shape};
use campaign_protocol::{CaseId, Protocol};
use campaign_score::Scorer;

use super::mismatch::{Checked, require};

/// How far a case has come.
#[derive(Clone, Copy, Default)]
struct Progress {
    attempts: u64,
    rung: usize,
    next_rung_is_due: bool,
}

pub struct Flow<'a> {
    protocol: &'a Protocol,
    progress: Vec<Progress>,
    last_in_foreground: CaseId,
    last_seq: u64,
}

impl<'a> Flow<'a> {
    pub fn new(protocol: &'a Protocol) -> Self {
        Flow { protocol, progress: vec![Progress::default(); protocol.cases.len()], last_in_foreground: 0, last_seq: 0 }
    }

    pub fn check_number(&mut self, receipt: &Receipt) -> Checked {
        let expected = std::mem::replace(&mut self.last_seq, receipt.seq).saturating_add(1);
        require(receipt.seq == expected, &format!("it is out of sequence: receipt {expected} is missing or doubled"))
    }

    /// Whether the protocol calls for this receipt at this point.
    pub fn check_turn(&mut self, id: CaseId, receipt: &Receipt, scorer: &Scorer<'_>) -> Checked {
        let spec = &self.protocol.cases[id].spec;
        let options = &spec.options;
        let before = self.progress[id];
        let next_rung_is_due = options
            .escalate
            .get(receipt.rung)
            .is_some_and(|rung| scorer.test(&rung.when, id, Some(receipt)) == Ok(true));
        self.progress[id] = Progress { attempts: before.attempts + 1, rung: receipt.rung, next_rung_is_due };
        if !spec.background {
            require(std::mem::replace(&mut self.last_in_foreground, id) <= id, "it is not in the protocol's order")?;
        }
        require(receipt.attempt == before.attempts + 1, "an attempt is missing or doubled")?;
        let is_poll = receipt.rung == before.rung && (before.attempts == 0 || options.until.is_some());
        require(
            is_poll || receipt.rung == before.rung + 1 && before.next_rung_is_due,
            "no `until` or `escalate` calls for this attempt",
        )?;
        require(
            receipt.mcp_result_is_error == receipt.outcome.is_error(),
            "mcp_result_is_error does not fit its outcome",
        )?;

        require(receipt.transport == receipt.action.transport(), "its transport is not that of its action")?;

        let when =
            options.when.as_ref().filter(|_| before.attempts == 0).map_or(Ok(true), |when| scorer.test(when, id, None));
        // A background case was sent before the receipts that come just before its own, and `cases` held less then.
        let reads_all_cases = |when: &Expression| when.reads().named("cases").is_some_and(Shape::is_open);
        let is_uncertain = spec.background && options.when.as_ref().is_some_and(reads_all_cases);
        let has_requirements = options.requires.is_some()
            || options.escalate.iter().take(receipt.rung).any(|rung| rung.requires.is_some());
        let lacks_input = spec.inputs().any(|input| scorer.unavailable_input(input).is_some());
        let needs_approval = || {
            receipt.request().is_some_and(|(method, params)| {
                method == "tools/call" && self.protocol.approvals.iter().any(|rule| params["name"] == rule.tool)
            })
        };
        match receipt.outcome {
            Outcome::NotSent => Ok(()),
            Outcome::Skipped => require(when == Ok(false), "it is skipped, but the case has no `when` that is false"),
            Outcome::Unsupported => {
                require(has_requirements || lacks_input, "it is unsupported, but the case requires nothing")
            }
            Outcome::Denied => require(
                receipt.action == Action::Ask || needs_approval(),
                "it is denied, but the case needs no approval",
            ),
            _ => {
                require(receipt.approval.is_some() || !needs_approval(), "it lacks its approval")?;
                require(when == Ok(true) || is_uncertain, "it was sent, but its `when` is not true")
            }
        }
    }

    pub fn cases_without_receipt(&self, scorer: &Scorer<'_>) -> Vec<String> {
        let missing = (0..self.protocol.cases.len())
            .filter(|case| scorer.selection().has(*case) && scorer.outcome(*case).is_none());
        missing.map(|case| format!("the case {} has no receipt", self.protocol.cases[case].name)).collect()
    }
}
