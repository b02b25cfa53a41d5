//! The gates of a run with rounds: one for each arm, and those of `compare`.

use std::collections::HashSet;

use campaign_evidence::rounds::RoundId;
use campaign_evidence::{ClauseDetail, GateDetail, RunRecord, Status, Summary};
use campaign_expr::{Expression, Shape};
use campaign_protocol::{Gate, Protocol, Rounds};
use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use super::arm_rows::{ArmRows, lack_of_rows, pass_rates, rows_of_arm};
use super::gates::EarlierGates;
use crate::cases::{Judged, conclude, why_unmet};
use crate::values::met;

const MAX_ROUNDS_EXPLAINED: usize = 5;
const MAX_UNREAD_GATES: usize = 10;

/// A round, and its summary.
pub type Round = (RoundId, Summary);

pub struct Comparison<'a> {
    plan: &'a Rounds,
    /// By arm, in the order of their numbers.
    pub arms: IndexMap<&'a str, Vec<&'a Round>>,
    pub rows: IndexMap<&'a str, ArmRows>,
    /// The cases with `for_each`.
    cases_with_rows: Vec<&'a str>,
    /// The names below an arm's `gates`, and those below its `measures`.
    members: [(&'static str, Vec<&'a str>); 2],
    /// What `compare` sees.
    pub scope: Value,
}

/// The value that a round gives to `arms.NAME.KIND.MEMBER`.
fn member_of(summary: &Summary, kind: &str, member: &str) -> Option<Value> {
    match kind {
        "gates" => summary.gates.get(member).map(|met| (*met).into()),
        _ => summary.measures()?.get(member).cloned(),
    }
}

/// Why a round has no value for a gate or a measure.
pub fn why_absent(summary: &Summary, member: &str) -> String {
    let lead = format!("the measure {member} failed: ");
    let failure = summary.warnings.iter().find_map(|warning| warning.strip_prefix(&lead));
    failure.unwrap_or("it was not judged").to_owned()
}

impl<'a> Comparison<'a> {
    pub fn new(protocol: &'a Protocol, plan: &'a Rounds, rounds: &'a [Round], record: &RunRecord) -> Comparison<'a> {
        let clauses = || plan.compare.values().flat_map(|gate| gate.check.iter().chain(&gate.blocked_if));
        let arms_read = clauses().flat_map(|clause| clause.reads().names_in("arms"));
        let gates_named = arms_read.flat_map(|(_, arm)| arm.names_in("gates")).map(|(gate, _)| gate);
        let gates = protocol.gates.keys().map(String::as_str).chain(gates_named).collect();
        let members = [("gates", gates), ("measures", Vec::from_iter(protocol.measures.keys().map(String::as_str)))];
        let mut scope = json!({"run": {"id": record.campaign_id}, "params": record.params, "gates": {}});
        let (mut arms, mut rows) = (IndexMap::new(), IndexMap::new());
        for name in plan.arms.keys() {
            let mut own: Vec<&Round> = rounds.iter().filter(|(id, _)| id.arm == *name).collect();
            own.sort_by_key(|(id, _)| id.round);
            scope["arms"][name]["status"] = own.iter().map(|(_, summary)| summary.status.to_string()).collect();
            for (kind, members) in &members {
                // A list that lacks a round's value is left out, since it would no longer be a fair sample.
                let list_of = |member: &&str| {
                    let values: Option<Value> =
                        own.iter().map(|(_, summary)| member_of(summary, kind, member)).collect();
                    Some(((*member).to_owned(), values?))
                };
                scope["arms"][name][kind] = members.iter().filter_map(list_of).collect::<Map<_, _>>().into();
            }
            let of_arm = rows_of_arm(&own);
            scope["arms"][name]["rows"] = pass_rates(&of_arm);
            rows.insert(name.as_str(), of_arm);
            arms.insert(name.as_str(), own);
        }
        Comparison { plan, arms, rows, cases_with_rows: protocol.cases_with_rows().collect(), members, scope }
    }

    /// Whether a clause of `compare` takes the arm's verdicts into its own hands.
    pub fn is_judged_by_a_clause(&self, arm: &str) -> bool {
        let clauses = self.plan.compare.values().flat_map(|gate| &gate.check);
        let mut reads = clauses.filter_map(|clause| clause.reads().named("arms")?.named(arm));
        reads.any(|reads| reads.named("status").is_some() || reads.named("gates").is_some())
    }

    /// A warning for each gate that failed in the arm, and that no clause looks at. Only a clause can fail such an arm.
    pub fn unread_failures(&self, protocol: &Protocol, arm: &str) -> Vec<String> {
        let mut reads = Shape::default();
        let clauses = self.plan.compare.values().flat_map(|gate| &gate.check);
        clauses.filter_map(|clause| clause.reads().named("arms")?.field(arm)).for_each(|of_arm| reads.merge(of_arm));
        if reads.named("status").is_some() {
            return Vec::new();
        }
        let mut read = HashSet::<String>::from_iter(reads.names_in("gates").map(|(gate, _)| gate.to_owned()));
        for gate in reads.names_in("gates").filter_map(|(gate, _)| protocol.gates.get(gate)) {
            read.extend(protocol.grounds_of(gate).names_in("gates").map(|(earlier, _)| earlier.to_owned()));
        }
        let mut failures: IndexMap<&str, usize> = IndexMap::new();
        for (_, summary) in &self.arms[arm] {
            let failed = summary.blockers.iter().filter(|gate| summary.status_of(gate) == Status::Failed);
            failed
                .filter(|gate| !read.contains(*gate) && !gate.starts_with("run:"))
                .for_each(|gate| *failures.entry(gate).or_default() += 1);
        }
        let warn = |(gate, count)| {
            let rounds = self.arms[arm].len();
            format!(
                "the gate {gate} failed in {count} of {rounds} rounds of the arm {arm}, and nothing in `compare` reads it; `arms.{arm}.status` covers all gates"
            )
        };
        failures.into_iter().take(MAX_UNREAD_GATES).map(warn).collect()
    }

    /// It has the status of the arm's worst round.
    pub fn gate_of_arm(&self, arm: &str) -> GateDetail {
        let rounds = &self.arms[arm];
        let check = format!("all {} rounds pass", self.plan.count);
        let unmet = |why, receipts| ClauseDetail { check: check.clone(), met: false, why: Some(why), receipts };
        let mut status = rounds.iter().map(|(_, summary)| summary.status).max().unwrap_or_default();
        let mut clauses = Vec::new();
        if let Some(why) = self.lack_of_rounds(arm) {
            clauses.push(unmet(why, Vec::new()));
            status = Status::Failed;
        }
        let mut not_passed: Vec<&&Round> =
            rounds.iter().filter(|(_, summary)| summary.status != Status::Passed).collect();
        not_passed.sort_by_key(|(_, summary)| std::cmp::Reverse(summary.status));
        for (id, summary) in not_passed.iter().take(MAX_ROUNDS_EXPLAINED) {
            let gate = summary.blockers.iter().find(|gate| summary.status_of(gate) == summary.status);
            let gate = gate.map_or("", String::as_str);
            let mut why = format!("round {} is {}, by its gate {gate}", id.round, summary.status);
            let mut receipts = Vec::new();
            for clause in summary.clauses_of(gate).iter().filter(|clause| !clause.met).take(3) {
                why += &format!("\n{}: {}", clause.check, clause.why.as_deref().unwrap_or_default());
                receipts.extend(clause.receipts.iter().map(|receipt| format!("{}/{receipt}", id.folder())));
            }
            receipts.dedup();
            clauses.push(unmet(why, receipts));
        }
        if let more @ 1.. = not_passed.len().saturating_sub(MAX_ROUNDS_EXPLAINED) {
            clauses.push(unmet(format!("{more} more rounds did not pass"), Vec::new()));
        }
        if clauses.is_empty() {
            clauses.push(met(check));
        }
        GateDetail { status, description: None, clauses }
    }

    pub fn lack_of_rounds(&self, arm: &str) -> Option<String> {
        let present = self.arms[arm].len() as u64;
        let planned = self.plan.count;
        (present != planned).then(|| format!("the arm {arm} has {present} of its {planned} rounds"))
    }

    pub fn judge(&mut self) -> Vec<(String, GateDetail)> {
        let mut earlier = EarlierGates::new();
        let mut gates = Vec::new();
        for (name, Gate { check, blocked_if, description, .. }) in &self.plan.compare {
            self.scope["gates"] = earlier.value.clone();
            let clauses = check.iter().map(|clause| self.judge_clause(clause, &earlier)).collect();
            let detail = conclude(clauses, blocked_if.as_ref(), &self.scope, description);
            earlier.add(name, detail.status);
            gates.push((name.clone(), detail));
        }
        gates
    }

    fn judge_clause(&self, clause: &Expression, earlier: &EarlierGates) -> Judged {
        let check = clause.source().to_owned();
        let gaps = self.gaps_in(clause.reads());
        let (why, is_blocked) = match gaps.first() {
            Some((why, _)) => (why.clone(), gaps.iter().all(|(_, status)| *status == Status::Blocked)),
            None => match why_unmet(clause, &self.scope) {
                None => return (met(check), false),
                Some(why) => {
                    let is_excused =
                        |part: &Shape| earlier.block(part) || self.worst_verdict_in(part) == Some(Status::Blocked);
                    let parts = clause.unmet_parts(&self.scope);
                    (why, !parts.is_empty() && parts.iter().all(is_excused))
                }
            },
        };
        (ClauseDetail { check, met: false, why: Some(why), receipts: Vec::new() }, is_blocked)
    }

    /// The arms that an expression of this shape can read, each with what it reads of it.
    fn arms_in<'s>(&'s self, reads: &'s Shape) -> impl Iterator<Item = (&'s str, &'s [&'a Round], &'s Shape)> {
        self.arms.iter().filter_map(|(arm, rounds)| Some((*arm, &rounds[..], reads.named("arms")?.field(arm)?)))
    }

    /// What is missing from the lists that an expression of this shape reads, each with the status of its round.
    pub fn gaps_in(&self, reads: &Shape) -> Vec<(String, Status)> {
        let mut gaps = Vec::new();
        for (arm, rounds, reads) in self.arms_in(reads) {
            gaps.extend(self.lack_of_rounds(arm).map(|why| (why, Status::Failed)));
            for (kind, members) in &self.members {
                let read =
                    members.iter().filter(|member| reads.field(kind).is_some_and(|all| all.field(member).is_some()));
                for member in read.filter(|member| self.scope["arms"][arm][kind].get(member).is_none()) {
                    for (id, summary) in rounds.iter().filter(|(_, summary)| member_of(summary, kind, member).is_none())
                    {
                        let why = format!("{} has no value for {member}: {}", id.folder(), why_absent(summary, member));
                        gaps.push((why, summary.status));
                    }
                }
            }
        }
        for case in &self.cases_with_rows {
            let reads_case = |reads: &Shape| reads.named("rows").is_some_and(|rows| rows.field(case).is_some());
            let arms =
                self.arms_in(reads).filter(|(.., reads)| reads_case(reads)).map(|(arm, ..)| (arm, &self.rows[arm]));
            gaps.extend(lack_of_rows(case, &Vec::from_iter(arms)).map(|why| (why, Status::Failed)));
        }
        gaps
    }

    /// The worst of the statuses and gates of rounds that an expression of this shape names.
    fn worst_verdict_in(&self, reads: &Shape) -> Option<Status> {
        let mut verdicts = Vec::new();
        for (_, rounds, reads) in self.arms_in(reads) {
            for (_, summary) in rounds {
                verdicts.extend(reads.named("status").map(|_| summary.status));
                verdicts.extend(reads.names_in("gates").map(|(gate, _)| summary.status_of(gate)));
            }
        }
        verdicts.into_iter().max()
    }
}
