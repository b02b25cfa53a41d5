//! The rules for one clause and one gate.

use campaign_evidence::{ClauseDetail, FullReceipt, GateDetail, Outcome, Receipt, ReceiptFields, Status, layout};
use campaign_expr::{Expression, Rules, Scope, Shape};
use campaign_json::shorten;
use campaign_protocol::{CaseId, CaseSpec, Gate};

use crate::circumstances::{error_text, stderr_of};
use crate::scorer::Scorer;

/// A clause's details, and whether it is unmet only because it reads an `unsupported` or `denied` case.
type Judged = (ClauseDetail, bool);

fn own_clauses(spec: &CaseSpec) -> impl Iterator<Item = &Expression> {
    spec.options.until.iter().map(|until| &until.check).chain(&spec.expect)
}

/// The demand on the outcome, where it is a clause of its own.
fn outcome_clause(spec: &CaseSpec) -> Option<Outcome> {
    spec.outcome.or(own_clauses(spec).next().is_none().then_some(Outcome::Ok))
}

fn met(check: String) -> ClauseDetail {
    ClauseDetail { check, met: true, ..ClauseDetail::default() }
}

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
        let breaks_a_schema = self.protocol.is_strict() && receipt.get(FullReceipt::REPLY_FLAW).is_some();
        let value = self.golden_value(golden, &self.scope_of(Some(id), Some(receipt)));
        match value {
            Ok(value) if status == Some(Status::Passed) && !breaks_a_schema => {
                drop(self.golden_values.insert(id, value))
            }
            _ => drop(self.golden_values.remove(&id)),
        }
    }

    pub(crate) fn judge_gate(&self, gate: &Gate, scope: &dyn Scope) -> GateDetail {
        let judge = |clause| {
            let (mut detail, is_blocked) = self.judge_clause(clause, scope, None);
            if let Some(why) = detail.why.as_mut().filter(|_| self.protocol.rules > Rules::FirstRelease) {
                *why += &self.circumstances_of_gate(clause, scope);
            }
            (detail, is_blocked)
        };
        conclude(gate.check.iter().map(judge).collect(), gate.blocked_if.as_ref(), scope, &gate.description)
    }

    /// The missing artifacts that a clause reads, and the stderr of the failed cases that it names.
    fn circumstances_of_gate(&self, clause: &Expression, scope: &dyn Scope) -> String {
        let is_missing =
            |name: &&str| scope.get("artifacts").is_some_and(|artifacts| artifacts[*name]["found"] == false);
        let missing = clause.reads().names_in("artifacts").map(|(name, _)| name).filter(is_missing);
        let missing = missing.filter_map(|name| {
            Some(format!("; the artifact {name} was not found at {}", self.protocol.artifact_sources.get(name)?))
        });
        let stderr = self
            .protocol
            .named_by(clause.reads())
            .filter_map(|id| Some(self.endings[id].as_ref()?.stderr.as_deref()?.to_owned()));
        missing.chain(stderr).collect()
    }

    /// Adds the row, the reply's error and stderr to the last unmet clause of a case's own gate.
    fn add_circumstances(&self, id: CaseId, reply: &dyn ReceiptFields, gate: &mut GateDetail) {
        let Some(last) = gate.clauses.iter().rposition(|clause| !clause.met) else { return };
        let is_told =
            |text: &String| gate.clauses.iter().any(|clause| clause.why.as_ref().is_some_and(|why| why.contains(text)));
        let error = error_text(reply).filter(|text| !is_told(text)).map(|text| format!("\nreply: {text}"));
        let row = self.item(id).map(|item| format!("\nrow: {}", shorten(&item.to_string(), 400)));
        gate.clauses[last].why.get_or_insert_default().extend(row.into_iter().chain(error).chain([stderr_of(reply)]));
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

    fn judge_golden(&self, id: CaseId, scope: &dyn Scope) -> Option<Judged> {
        let check = self.golden_check(id)?;
        let compared =
            if self.ended_well(id) { self.compare_with_golden_file(id, scope) } else { Err(self.describe_ending(id)) };
        Some(match compared {
            Ok(()) => (met(check), false),
            Err(why) => (
                ClauseDetail { check, met: false, why: Some(why), receipts: self.receipt_paths([id]) },
                self.is_unavailable(id),
            ),
        })
    }

    fn ended_well(&self, id: CaseId) -> bool {
        self.outcome(id)
            .is_some_and(|outcome| outcome == Outcome::Ok || Some(outcome) == self.protocol.cases[id].spec.outcome)
    }

    pub(crate) fn judge_case(&self, id: CaseId, reply: Option<&dyn ReceiptFields>) -> GateDetail {
        let (spec, scope) = (&self.protocol.cases[id].spec, self.scope_of(Some(id), reply));
        let demand = outcome_clause(spec).map(|wanted| {
            let clause = met(format!("outcome == '{wanted}'"));
            if self.outcome(id) == Some(wanted) {
                return (clause, false);
            }
            let why = Some(format!("{}, expected {wanted}", self.describe_ending(id)));
            (ClauseDetail { met: false, why, receipts: self.receipt_paths([id]), ..clause }, self.is_unavailable(id))
        });
        let clauses =
            demand.into_iter().chain(own_clauses(spec).map(|clause| self.judge_clause(clause, &scope, Some(id))));
        let mut gate = conclude(
            clauses.chain(self.judge_golden(id, &scope)).collect(),
            spec.options.blocked_if.as_ref(),
            &scope,
            &spec.options.description,
        );
        if let Some(flaw) = self.call_flaws.get(&id) {
            let why = Some(format!("{flaw}; if that is the point of the case, give it \"invalid\": true"));
            let check = "the call fits the catalog".to_owned();
            gate.clauses.insert(0, ClauseDetail { check, met: false, why, receipts: self.receipt_paths([id]) });
            gate.status = Status::Failed;
        }
        let has_no_rows = self.protocol.more_options(id).live_rows.is_some() && self.current_row(id).is_none();
        if has_no_rows && gate.status == Status::Passed {
            let (check, why) = ("there are rows".to_owned(), Some(self.describe_ending(id)));
            gate.clauses.push(ClauseDetail { check, met: false, why, receipts: self.receipt_paths([id]) });
            gate.status = Status::Failed;
        }
        if let Some(reply) = reply.filter(|_| self.protocol.rules > Rules::FirstRelease) {
            self.add_circumstances(id, reply, &mut gate);
        }
        self.allow_for_known_failure(id, &mut gate);
        gate
    }

    /// The details of a case's own gate that is known to be met.
    pub(crate) fn met_case(&self, id: CaseId) -> GateDetail {
        let spec = &self.protocol.cases[id].spec;
        let checks = outcome_clause(spec).map(|wanted| format!("outcome == '{wanted}'"));
        let mut clauses: Vec<_> = checks
            .into_iter()
            .chain(own_clauses(spec).map(|clause| clause.source().to_owned()))
            .chain(self.golden_check(id))
            .map(met)
            .collect();
        clauses.shrink_to_fit();
        GateDetail { status: Status::Passed, description: spec.options.description.clone(), clauses }
    }

    /// `own` is the case whose `expect` this is.
    fn judge_clause(&self, clause: &Expression, scope: &dyn Scope, own: Option<CaseId>) -> Judged {
        let reads = clause.reads();
        let named = |reads: &Shape| {
            own.into_iter().chain(self.protocol.named_by(reads).filter(|id| Some(*id) != own)).collect::<Vec<_>>()
        };
        let reads_outcome = |id: CaseId| {
            let case = reads.named("cases").and_then(|cases| cases.named(&self.protocol.cases[id].name));
            case.into_iter().chain((own == Some(id)).then_some(reads)).any(|reads| reads.named("outcome").is_some())
        };
        let cases = named(reads);
        let ended_badly: Vec<CaseId> =
            cases.iter().copied().filter(|&id| !self.ended_well(id) && !reads_outcome(id)).collect();

        let why = if ended_badly.is_empty() {
            match clause.test(scope) {
                Ok(true) => return (met(clause.source().to_owned()), false),
                Ok(false) => clause.why_false(scope),
                Err(error) => error.0,
            }
        } else {
            ended_badly.iter().map(|&id| self.describe_ending(id)).collect::<Vec<_>>().join("; ")
        };
        let excused = |part: &Shape| named(part).into_iter().any(|id| self.is_unavailable(id));
        let blocked = excused(reads)
            && ended_badly.iter().all(|&id| self.is_unavailable(id))
            && clause.unmet_parts(scope).iter().all(excused);
        (
            ClauseDetail {
                check: clause.source().to_owned(),
                met: false,
                why: Some(why),
                receipts: self.receipt_paths(cases),
            },
            blocked,
        )
    }

    fn describe_ending(&self, id: CaseId) -> String {
        let name = self.name_of(id);
        match &self.endings[id] {
            None => format!("the case {name} has no receipt"),
            Some(ending) => {
                let trouble = ending.trouble.as_ref().map(|trouble| format!(" ({trouble})")).unwrap_or_default();
                format!("the case {name} ended {}{trouble}", ending.outcome)
            }
        }
    }

    fn receipt_paths(&self, cases: impl IntoIterator<Item = CaseId>) -> Vec<String> {
        let path = |id: CaseId| Some(layout::receipt(self.endings[id].as_ref()?.seq, &self.name_of(id)));
        cases.into_iter().filter_map(path).collect()
    }
}

fn conclude(
    clauses: Vec<Judged>,
    blocked_if: Option<&Expression>,
    scope: &dyn Scope,
    description: &Option<String>,
) -> GateDetail {
    let status = if clauses.iter().all(|(clause, _)| clause.met) {
        Status::Passed
    } else if clauses.iter().all(|(clause, blocked)| clause.met || *blocked)
        || blocked_if.is_some_and(|condition| condition.test(scope) == Ok(true))
    {
        Status::Blocked
    } else {
        Status::Failed
    };
    GateDetail {
        status,
        description: description.clone(),
        clauses: clauses.into_iter().map(|(clause, _)| clause).collect(),
    }
}
