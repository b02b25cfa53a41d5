//! The `case:` gates.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use campaign_evidence::{GateDetail, Outcome, Status};
use campaign_protocol::CaseId;
use serde_json::Value;

use super::flow::FlowTally;
use super::known_failure::{allow_for_known_failure, status_of};
use super::rows::EVERY_ROW_IS_RUN;
use super::subject::Subject;
use crate::board::{Scoreboard, Slot};
use crate::values::{Bindings, Standing, Verdict, unmet};

/// What a case, with all its rows, adds to the summary.
#[derive(Default)]
pub struct OwnGates {
    /// By the name that follows `case:`.
    pub gates: Vec<(String, GateDetail)>,
    pub skipped: Vec<String>,
}

impl Scoreboard<'_> {
    /// The status that the slot's last receipt gives it. `None` if it is skipped, or is left to the protocol's gates.
    pub fn status(&self, slot: Slot) -> Option<Status> {
        let verdict = self.result(slot)?.verdict.as_ref()?;
        let def = &self.protocol.case(slot.case).def;
        if def.pools_rows() {
            return Some(verdict.gate.status);
        }
        let is_judged = !self.is_left_to_gates[slot.case] || !verdict.standing.is_empty();
        is_judged.then(|| status_of(def, self.protocol.evidence_rules, verdict))
    }

    /// The name of the first case of the setup that has ended and is unmet.
    pub fn unmet_setup(&self) -> Option<String> {
        let is_final = |slot: &Slot| self.result(*slot).is_some_and(|result| result.is_final);
        let mut setup = self.protocol.case_ids().take_while(|case| self.protocol.is_setup_case(*case));
        setup.find_map(|case| {
            let def = &self.protocol.case(case).def;
            let Some((name, rows)) = self.rows_with_one_gate(case) else {
                let is_unmet = |slot: &Slot| self.status(*slot).is_some_and(|status| status != Status::Passed);
                let mut ended =
                    self.slots_of(case).take_while(|slot| slot.row.is_none() || self.result(*slot).is_some());
                return ended.find(|slot| is_final(slot) && is_unmet(slot)).map(|slot| self.name_of(slot).into_owned());
            };
            let have_ended =
                case == rows.start && rows.clone().rev().all(|row| self.slots_of(row).all(|slot| is_final(&slot)));
            let verdict = have_ended.then(|| self.shared_verdict(rows)).flatten()?;
            (status_of(def, self.protocol.evidence_rules, &verdict) != Status::Passed).then(|| name.to_owned())
        })
    }

    /// Under `--update`: see [`Verdict::golden_values`].
    pub fn golden_values(&self) -> BTreeMap<String, Option<Value>> {
        let verdicts = self.results.iter().flatten().filter_map(|result| result.verdict.as_ref());
        verdicts.flat_map(|verdict| verdict.golden_values.clone()).collect()
    }

    fn rows_with_one_gate(&self, case: CaseId) -> Option<(&str, Range<CaseId>)> {
        let def = &self.protocol.case(case).def;
        let name = &def.for_each.as_ref().filter(|_| def.pools_rows())?.name;
        Some((name, self.protocol.rows_of(name)?))
    }

    fn shared_verdict(&self, rows: Range<CaseId>) -> Option<Verdict> {
        let slots = || rows.clone().flat_map(|case| self.slots_of(case));
        let verdict_of = |slot| self.result(slot)?.verdict.as_deref();
        let missing = slots().filter(|slot| self.result(*slot).is_none()).count();
        let judged = slots().filter_map(|slot| Some((self.name_of(slot), verdict_of(slot)?)));
        let mut verdict = self.pool(&self.protocol.case(rows.start).def, judged, missing)?;
        let first_unmet = slots().find(|slot| verdict_of(*slot).is_some_and(|verdict| !verdict.is_met()));
        for clause in verdict.gate.clauses.iter_mut().filter(|clause| !clause.met) {
            clause.receipts.extend(first_unmet.and_then(|slot| self.receipt_path(slot)));
        }
        Some(verdict)
    }

    /// Moves the details out of the scoreboard, so it comes last.
    pub(crate) fn take_own_gates(&mut self, case: CaseId) -> OwnGates {
        let (protocol, mut own) = (self.protocol, OwnGates::default());
        let def = &protocol.case(case).def;
        let gate_of = |mut verdict: Verdict, receipt: Option<String>| {
            allow_for_known_failure(def, protocol.evidence_rules, &mut verdict, Vec::from_iter(receipt));
            verdict.gate
        };
        let is_skipped = |slot: &Slot| self.outcome(*slot) == Some(Outcome::Skipped);
        own.skipped.extend(self.slots_of(case).filter(is_skipped).map(|slot| self.name_of(slot).into_owned()));
        if let Some((name, rows)) = self.rows_with_one_gate(case) {
            let verdict = (case == rows.start).then(|| self.shared_verdict(rows)).flatten();
            own.gates.extend(verdict.map(|verdict| (name.to_owned(), gate_of(verdict, None))));
            return own;
        }
        for slot in self.slots_of(case) {
            let verdict = match self.result(slot) {
                None if slot.row.is_none() && !self.is_left_to_gates[case] => Some(self.judge_absent(case)),
                Some(_) if self.status(slot).is_some() => {
                    self.result_mut(slot).and_then(|result| result.verdict.take()).map(Arc::unwrap_or_clone)
                }
                _ => None,
            };
            let name = self.name_of(slot).into_owned();
            own.gates.extend(verdict.map(|verdict| {
                (name, gate_of(verdict, def.known_failure.as_ref().and_then(|_| self.receipt_path(slot))))
            }));
        }
        if let Some(rows) = self.reply_rows.get(&case).filter(|rows| rows.results.len() < rows.count) {
            let why = format!("{} of {} rows have no receipt", rows.count - rows.results.len(), rows.count);
            let gate =
                GateDetail { status: Status::Failed, description: None, clauses: vec![unmet(EVERY_ROW_IS_RUN, why)] };
            own.gates.push((protocol.case(case).name.clone(), gate));
        }
        own
    }

    /// For a case that has no receipt.
    fn judge_absent(&self, id: CaseId) -> Verdict {
        let case = self.protocol.case(id);
        let mut bindings = Bindings::default();
        bindings.item = self.listed_item(case);
        let subject = Subject { case, id: Some(id), flows: "", bindings: &bindings, reply: None };
        match (&case.def.repeat, case.def.rows_from_reply()) {
            (_, Some(_)) => self.judge_without_rows(subject),
            (Some(_), None) => self.judge_trials(subject, None),
            (None, None) => self.judge(subject, &Standing::default(), &FlowTally::default()),
        }
    }
}
