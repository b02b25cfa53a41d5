//! Takes each receipt, and judges its case's own gate while the reply is at hand.

use campaign_evidence::{ClauseDetail, FullReceipt, GateDetail, Outcome, Receipt, ReceiptFields, Status};
use campaign_protocol::CaseId;

use crate::scorer::Scorer;

impl Scorer<'_> {
    /// Adds a redacted receipt. Returns the status of its case's own gate so far, if it has one.
    pub fn add(&mut self, receipt: &Receipt) -> Option<Status> {
        self.add_fields(receipt)
    }

    /// As [`Scorer::add`], for a receipt of either kind.
    pub fn add_fields(&mut self, receipt: &dyn ReceiptFields) -> Option<Status> {
        if let Some((case, row)) = self.protocol.live_row(&receipt.base().case)
            && self.open_rows(case).is_ok()
        {
            self.turn_to_row(case, row);
        }
        let id = self.remember(receipt)?;
        self.note_reply_flaw(Some(id), self.reply_flaw_of_trials(id));
        // What a case's conditions name has finished before it, so its gate can be judged while the reply is at hand.
        let is_judged = self.has_own_gate[id] && receipt.base().outcome != Outcome::Skipped;
        let gate = is_judged.then(|| self.judge_case(id, Some(receipt)));
        let status = gate.as_ref().map(|gate| gate.status);
        if let Some(rows) = self.live_rows.get_mut(&id) {
            rows.gates.insert(rows.current, gate.clone());
        }
        self.unmet_own_gates[id] = gate.filter(|gate| gate.status != Status::Passed).map(Box::new);
        self.keep_golden_value(id, receipt, status);
        status
    }

    fn keep_golden_value(&mut self, id: CaseId, receipt: &dyn ReceiptFields, status: Option<Status>) {
        let Some(golden) = self.protocol.more_options(id).golden.as_ref().filter(|_| self.updates_golden_file(id))
        else {
            return;
        };
        let breaks_a_schema = self.protocol.is_strict_in(id) && receipt.get(FullReceipt::REPLY_FLAW).is_some();
        let is_unmet_trial = receipt.get(FullReceipt::MET).is_some_and(|met| *met == false);
        let value = self.golden_value(golden, &self.scope_of(Some(id), Some(receipt)));
        match value {
            Ok(value) if status == Some(Status::Passed) && !breaks_a_schema && !is_unmet_trial => {
                drop(self.golden_values.insert(id, value))
            }
            _ => drop(self.golden_values.remove(&id)),
        }
    }

    pub(crate) fn judge_case(&self, id: CaseId, reply: Option<&dyn ReceiptFields>) -> GateDetail {
        let mut gate = match self.protocol.more_options(id).repeat {
            Some(_) => self.judge_series(id),
            None => self.judge_reply(id, reply),
        };
        self.allow_for_known_failure(id, &mut gate);
        gate
    }

    /// A known failure blocks while it is unmet, and fails once it is met.
    fn allow_for_known_failure(&self, id: CaseId, gate: &mut GateDetail) {
        let Some(reason) = &self.protocol.more_options(id).known_failure else { return };
        match gate.clauses.iter_mut().find_map(|clause| clause.why.as_mut()) {
            Some(why) => {
                *why += &format!("\nknown failure: {reason}");
                gate.status = Status::Blocked;
            }
            None => {
                let why = Some(format!("it is met now; remove its `known_failure` ({reason})"));
                let check = "the case still fails".to_owned();
                gate.clauses.push(ClauseDetail { check, met: false, why, receipts: self.receipt_paths([id]) });
                gate.status = Status::Failed;
            }
        }
    }
}
