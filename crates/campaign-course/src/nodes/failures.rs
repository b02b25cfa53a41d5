//! The ways in which the trials of a case with `generate` fail.

use std::collections::VecDeque;

use campaign_evidence::{Lint, Outcome};
use campaign_protocol::Protocol;

use super::node::Ended;

const MAX_KINDS: usize = 8;
/// In the trials, and again in each search for smaller arguments. A hang costs its timeout, and a crash a new start.
const ALLOWANCE: u64 = 12;
const COST_OF_A_HANG: u64 = 6;
const COST_OF_A_CRASH: u64 = 2;

/// What tells one failure from another: its first denied lint, or else its outcome and its first unmet check.
/// `None` if it is met, or says nothing of the server.
pub fn kind_of(ended: &Ended, protocol: &Protocol) -> Option<String> {
    let receipt = &*ended.receipt.redacted;
    if ended.verdict.is_met() || ended.verdict.void.is_some() || !receipt.outcome.was_sent() {
        return None;
    }
    let denied = Lint::of_receipt(receipt).into_iter().find(|lint| protocol.lints.denies(lint.name));
    let check = ended.verdict.gate.clauses.iter().find(|clause| !clause.met)?;
    Some(denied.map_or_else(|| format!("{} {}", receipt.outcome, check.check), |lint| lint.kind().1.to_owned()))
}

/// What unmet calls have cost in hangs and crashes.
#[derive(Default)]
pub struct Damage(u64);

impl Damage {
    pub fn add(&mut self, ended: &Ended) {
        self.0 += match ended.receipt.redacted.outcome {
            _ if ended.verdict.is_met() => 0,
            Outcome::Timeout => COST_OF_A_HANG,
            Outcome::ServerExit => COST_OF_A_CRASH,
            _ => 0,
        };
    }

    pub fn is_enough(&self) -> bool {
        self.0 >= ALLOWANCE
    }
}

#[derive(Default)]
pub struct Failures {
    kinds: Vec<String>,
    /// The first trial of each kind, until it is shrunk.
    pub unshrunk: VecDeque<Ended>,
    pub damage: Damage,
}

impl Failures {
    pub fn add(&mut self, trial: &Ended, protocol: &Protocol) {
        self.damage.add(trial);
        if let Some(kind) =
            kind_of(trial, protocol).filter(|kind| self.kinds.len() < MAX_KINDS && !self.kinds.contains(kind))
        {
            self.kinds.push(kind);
            self.unshrunk.push_back(trial.clone());
        }
    }
}
