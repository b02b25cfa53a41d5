//! Judges one attempt: a call, or one pass through a flow.

use std::sync::Arc;

use campaign_evidence::Lint;
use campaign_evidence::{Action, ClauseDetail, FullReceipt, GateDetail, Outcome, Receipt, ReceiptFields, Status};
use campaign_expr::Rules;
use campaign_json::shorten;

use super::clause::{Judged, conclude};
use super::flow::FlowTally;
use super::subject::Subject;
use crate::board::Scoreboard;
use crate::values::{Series, Standing, Verdict, error_text, met, stderr_of, unmet};

impl Scoreboard<'_> {
    /// By the case's `outcome`, `until`, `expect` and `golden`, and by its `steps`. `earlier` is from the attempt before.
    pub fn judge(&self, subject: Subject<'_>, earlier: &Standing, steps: &FlowTally) -> Verdict {
        let def = &subject.case.def;
        let scope = self.scope_with(subject.bindings, subject.reply, subject.id.is_none());
        let standing = self.standing(subject, earlier);
        let mut clauses = steps.clauses(subject);
        // What a flow's own checks would say of steps that never ran is only noise.
        let are_steps_met = clauses.iter().all(|(clause, _)| clause.met);
        // So the trial is shrunk.
        let lints = subject.reply.filter(|_| def.generate.is_some()).map(Lint::of_receipt).unwrap_or_default();
        let denied = lints.into_iter().find(|lint| self.protocol.lints.denies(lint.name));
        clauses.extend(denied.map(|lint| (unmet(format!("there is no lint {}", lint.name), lint.message), false)));
        if are_steps_met {
            let own = def.until.iter().map(|until| &until.check).chain(&def.expect);
            clauses.extend(judge_outcome(subject));
            clauses.extend(own.map(|clause| self.judge_clause(clause, &scope, Some(subject), |_| false)));
            clauses.extend(self.judge_golden(subject, &scope));
        }
        clauses.extend(standing.default_clause.as_deref().map(|clause| (clause.clone(), false)));
        let is_unmeasured = subject.is_unmeasured_agent();
        if is_unmeasured && clauses.iter().all(|(clause, _)| clause.met) {
            let clause = unmet("the model is measured", subject.describe_ending());
            clauses.push((ClauseDetail { receipts: subject.receipt_paths(), ..clause }, false));
        }
        let mut gate = conclude(clauses, def.blocked_if.as_ref(), &scope, &def.description);
        if let Some(flaw) = &standing.call_flaw {
            let why = format!("{flaw}; if that is the point of the case, give it \"invalid\": true");
            gate.clauses.insert(
                0,
                ClauseDetail { receipts: subject.receipt_paths(), ..unmet("the call fits the catalog", why) },
            );
            gate.status = Status::Failed;
        }
        if let Some(reply) = subject.reply.filter(|_| self.protocol.rules > Rules::FirstRelease && are_steps_met) {
            add_circumstances(subject, reply, &mut gate);
        }

        let mut verdict = Verdict::of(gate);
        let is_unmet = !verdict.is_met();
        let was_lost =
            is_unmeasured || is_unmet && subject.outcome().is_none_or(|it| !it.was_sent() && !it.is_unavailable());
        let void = standing.call_flaw.as_deref().cloned().or_else(|| steps.void().filter(|_| is_unmet));
        verdict.void = void.or_else(|| was_lost.then(|| subject.describe_ending())).map(Into::into);
        verdict.is_unavailable = is_unmet && subject.is_unavailable();
        verdict.is_mistake = is_unmet && (is_unmeasured || steps.has_mistake() || self.is_mistake(subject, steps));
        verdict.tally.unmeasured = u64::from((verdict.void.is_some() || verdict.is_unavailable) && def.has_agent());
        verdict.standing = standing;
        verdict.golden_values = steps.golden_values.clone();
        verdict.golden_values.extend(self.new_golden_value(subject, &scope, !is_unmet));
        verdict
    }

    /// For a case with `repeat`. `series` is `None` if it never came to a trial.
    pub fn judge_trials(&self, subject: Subject<'_>, series: Option<&Series>) -> Verdict {
        let mut verdict = series.map_or_else(
            || {
                let why = format!("{}, and has no trials", subject.describe_ending());
                let clauses = vec![unmet(Series::EVERY_TRIAL_IS_RUN, why.clone())];
                let mut verdict = Verdict::of(GateDetail { status: Status::Failed, description: None, clauses });
                verdict.void = Some(why.into());
                verdict.golden_values.extend(self.new_golden_value(subject, &self.scope(subject.bindings), false));
                verdict
            },
            Series::verdict,
        );
        verdict.gate.description.clone_from(&subject.case.def.description);
        let smallest = subject
            .reply
            .map(ReceiptFields::base)
            .filter(|smallest| subject.case.def.generate.is_some() && smallest.outcome.was_sent());
        let last_reason = verdict.gate.clauses.iter_mut().rev().find_map(|clause| clause.why.as_mut());
        if let Some((why, smallest)) = last_reason.zip(smallest) {
            *why += &format!("\nsmallest arguments: {}", shorten(&smallest.arguments.to_string(), 400));
        }
        for clause in verdict.gate.clauses.iter_mut().filter(|clause| !clause.met) {
            clause.receipts = subject.receipt_paths();
        }
        verdict
    }

    /// For the one receipt of a case that was to get its rows from a reply, and got none.
    pub fn judge_without_rows(&self, subject: Subject<'_>) -> Verdict {
        if subject.case.def.repeat.is_some() {
            return self.judge_trials(subject, None);
        }
        let verdict = self.judge(subject, &Standing::default(), &FlowTally::default());
        if !verdict.is_met() {
            return verdict;
        }
        let mut gate = GateDetail { status: Status::Failed, ..verdict.gate };
        gate.clauses.push(ClauseDetail {
            receipts: subject.receipt_paths(),
            ..unmet("there are rows", subject.describe_ending())
        });
        Verdict::of(gate)
    }

    fn standing(&self, subject: Subject<'_>, earlier: &Standing) -> Standing {
        let mut standing = earlier.clone();
        if standing.call_flaw.is_none() && self.protocol.rules >= Rules::Format2 {
            standing.call_flaw = call_flaw(subject).map(Arc::new);
        }
        if standing.default_clause.is_none() && !self.protocol.default_expect.is_empty() {
            let of_agent = subject.reply.and_then(ReceiptFields::parts).into_iter().flat_map(|parts| &parts.tool_calls);
            let mut calls = subject.reply.into_iter().chain(of_agent.map(|call| &**call as &dyn ReceiptFields));
            standing.default_clause = calls.find_map(|call| self.unmet_default(subject, call)).map(Arc::new);
        }
        standing
    }

    /// The first clause of `defaults.expect` that `call`, which is the subject's own or its agent's, leaves unmet.
    fn unmet_default(&self, subject: Subject<'_>, call: &dyn ReceiptFields) -> Option<ClauseDetail> {
        let receipt = call.base();
        let is_of_a_tool = receipt.action == Action::Tool || receipt.target == "tools/call";
        if receipt.outcome != Outcome::Ok
            || !is_of_a_tool
            || !receipt.is_call()
            || receipt.transport == Receipt::DISCOVER
        {
            return None;
        }
        let scope = self.scope_with(subject.bindings, Some(call), subject.id.is_none());
        let judge =
            |clause| self.judge_clause(clause, &scope, Some(Subject { reply: Some(call), ..subject }), |_| false).0;
        self.protocol.default_expect.iter().map(judge).find(|clause| !clause.met)
    }

    /// Whether the call breaks the catalog, or was not sent though no unmet case held back what it needs.
    fn is_mistake(&self, subject: Subject<'_>, steps: &FlowTally) -> bool {
        let is_unmet =
            |id: usize| self.result(id.into()).and_then(|it| it.verdict.as_ref()).is_some_and(|it| !it.is_met());
        let def = &subject.case.def;
        let lacks_input = || {
            def.own_expressions()
                .any(|input| self.protocol.named_by(input.reads()).any(|id| Some(id) != subject.id && is_unmet(id)))
        };
        call_flaw(subject).is_some() || subject.outcome() == Some(Outcome::NotSent) && steps.is_met() && !lacks_input()
    }
}

fn call_flaw(subject: Subject<'_>) -> Option<String> {
    let flaw = subject.reply?.get(FullReceipt::CALL_FLAW).filter(|_| !subject.case.def.is_invalid)?;
    flaw.as_str().map(str::to_owned)
}

/// The demand on the outcome, where it is a clause of its own.
fn judge_outcome(subject: Subject<'_>) -> Option<Judged> {
    let def = &subject.case.def;
    let wanted = match subject.wanted_outcomes() {
        Err(why) => return Some((unmet("the row names an outcome", format!("`outcome` {why}")), false)),
        Ok(wanted) if !wanted.is_empty() => wanted,
        Ok(_) if def.expect.is_empty() && def.until.is_none() && def.flow().is_none() => vec![Outcome::Ok],
        Ok(_) => return None,
    };
    let names: Vec<&str> = wanted.iter().map(|outcome| outcome.name()).collect();
    let check = match names[..] {
        [one] => format!("outcome == '{one}'"),
        _ => format!("outcome in ['{}']", names.join("', '")),
    };
    if subject.outcome().is_some_and(|outcome| wanted.contains(&outcome)) {
        return Some((met(check), false));
    }
    let why = format!("{}, expected {}", subject.describe_ending(), names.join(" or "));
    Some((ClauseDetail { receipts: subject.receipt_paths(), ..unmet(check, why) }, subject.is_unavailable()))
}

/// Adds the row, what a step sent, the reply's error and stderr to the last unmet clause.
fn add_circumstances(subject: Subject<'_>, reply: &dyn ReceiptFields, gate: &mut GateDetail) {
    let Some(last) = gate.clauses.iter().rposition(|clause| !clause.met) else { return };
    let is_told =
        |text: &String| gate.clauses.iter().any(|clause| clause.why.as_ref().is_some_and(|why| why.contains(text)));
    let error = error_text(reply).filter(|text| !is_told(text)).map(|text| format!("\nreply: {text}"));
    let row = subject.bindings.item.as_ref().map(|item| format!("\nrow: {}", shorten(&item.to_string(), 400)));
    let receipt = reply.base();
    let shows_call = subject.id.is_none() && receipt.outcome.was_sent() && receipt.is_call();
    let sent =
        shows_call.then(|| format!("\nsent: {} {}", receipt.subject(), shorten(&receipt.arguments.to_string(), 400)));
    gate.clauses[last]
        .why
        .get_or_insert_default()
        .extend([row, sent, error, Some(stderr_of(reply))].into_iter().flatten());
}
