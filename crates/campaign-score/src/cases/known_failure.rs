//! A known failure blocks while it is unmet, and fails once it is met.

use campaign_evidence::{ClauseDetail, EvidenceRules, Status};
use campaign_protocol::cases::CaseDef;

use crate::values::{Verdict, unmet};

/// The status of the gate that `verdict` gives a case.
pub fn status_of(def: &CaseDef, rules: EvidenceRules, verdict: &Verdict) -> Status {
    let is_mistake = verdict.is_mistake && rules.known_failure_needs_a_sound_call();
    match def.known_failure {
        None => verdict.gate.status,
        Some(_) if verdict.is_met() || is_mistake => Status::Failed,
        Some(_) => Status::Blocked,
    }
}

/// `receipts` are those of the case.
pub fn allow_for_known_failure(def: &CaseDef, rules: EvidenceRules, verdict: &mut Verdict, receipts: Vec<String>) {
    let Some(reason) = &def.known_failure else { return };
    verdict.gate.status = status_of(def, rules, verdict);
    let gate = &mut verdict.gate;
    match gate.clauses.iter_mut().find_map(|clause| clause.why.as_mut()) {
        Some(why) if gate.status == Status::Blocked => *why += &format!("\nknown failure: {reason}"),
        Some(why) => {
            *why += &format!(
                "\n`known_failure` ({reason}) does not cover a call that is not sent, or does not fit the catalog"
            );
        }
        None => {
            let why = format!("it is met now; remove its `known_failure` ({reason})");
            gate.clauses.push(ClauseDetail { receipts, ..unmet("the case still fails", why) });
        }
    }
}
