//! Judges each trial of a repeated case as it ends, and the case by all of them.

use std::sync::Arc;

use campaign_evidence::{ClauseDetail, FullReceipt, GateDetail, Status, layout};
use campaign_protocol::{CaseId, TrialPlan};
use serde_json::Value;

use crate::case_store::view;
use crate::scorer::{Scorer, flaw_of};
use crate::series::Series;

impl Scorer<'_> {
    /// `None` if the case has no `repeat`, or none that these params make sense of.
    pub fn plan_of(&self, case: CaseId) -> Option<TrialPlan> {
        self.protocol.more_options(case).repeat.as_ref()?.plan(&self.params).ok()
    }

    /// Judges a receipt that has its `trial`, and gives it its `met`. The case's own receipt must follow its trials.
    pub fn add_trial(&mut self, case: CaseId, receipt: &mut FullReceipt) {
        let series = self.series.remove(&case).or_else(|| self.plan_of(case).map(Series::new));
        let Some((mut series, trial)) = series.zip(receipt.trial()) else { return };

        // For this moment the trial stands for the case.
        self.note_ending(case, receipt);
        let gate = self.judge_reply(case, Some(receipt));
        let is_met = gate.status == Status::Passed;
        let was_lost = !is_met && !receipt.outcome.was_sent() && !receipt.outcome.is_unavailable();
        if let Some(why) = self.call_flaws.remove(&case).or_else(|| was_lost.then(|| self.describe_ending(case))) {
            series.void.offer(trial, || why);
        }
        self.endings[case] = None;

        series.count(receipt);
        series.met += u64::from(is_met);
        series.failed += u64::from(gate.status == Status::Failed);
        if !is_met {
            series.is_unavailable |= receipt.outcome.is_unavailable();
            series.unmet.offer(trial, || gate);
        }
        if let Some(flaw) = flaw_of(receipt, FullReceipt::REPLY_FLAW) {
            series.reply_flaw.offer(trial, || flaw);
        }
        self.series.insert(case, series);
        receipt.added.insert(FullReceipt::MET.to_owned(), is_met.into());
        self.keep_for_gates(receipt, trial);
    }

    fn keep_for_gates(&mut self, receipt: &FullReceipt, trial: u64) {
        let Some(reads) = self.protocol.reads.named("trials").and_then(|all| all.field(&receipt.case)) else { return };
        let members = match reads.element().map(|each| view(receipt, each, self.protocol.rules)) {
            Some(Value::Object(members)) => members,
            _ => serde_json::Map::new(),
        };
        let table = self.trials.entry(receipt.case.clone()).or_default();
        Arc::make_mut(table).set_row(trial.saturating_sub(1) as usize, members);
    }

    /// Why the trials of a case are no sample that a gate or a measure can rest on, if they are not.
    pub(crate) fn lack_of_trials(&self, case: CaseId) -> Option<String> {
        match self.series.get(&case) {
            Some(series) if series.sent() == series.plan.count => None,
            Some(series) => Some(format!(
                "{} of the {} trials of the case {} were sent",
                series.sent(),
                series.plan.count,
                self.name_of(case)
            )),
            None => Some(format!("{}, and has no trials", self.describe_ending(case))),
        }
    }

    /// The first of the case's trials whose reply breaks a schema: how, and where it is stored.
    pub(crate) fn reply_flaw_of_trials(&self, case: CaseId) -> Option<(String, String)> {
        let (trial, flaw) = self.series.get(&case)?.reply_flaw.0.as_ref()?;
        Some((flaw.clone(), format!("{} line {trial}", layout::trials(&self.name_of(case)))))
    }

    pub(crate) fn judge_series(&self, case: CaseId) -> GateDetail {
        let description = self.protocol.cases[case].spec.options.description.clone();
        let receipts = self.receipt_paths([case]);
        let unmet = |check: &str, why: String| ClauseDetail {
            check: check.to_owned(),
            met: false,
            why: Some(why),
            receipts: receipts.clone(),
        };
        let Some(series) = self.series.get(&case) else {
            let clauses = vec![unmet(EVERY_TRIAL_IS_RUN, self.lack_of_trials(case).unwrap_or_default())];
            return GateDetail { status: Status::Failed, description, clauses };
        };
        let Series { plan, ran, met, .. } = *series;
        let mut clauses = Vec::new();
        let mut status = Status::Passed;
        if let Some((trial, why)) = &series.void.0 {
            clauses.push(unmet("every trial is sent, and fits the catalog", format!("in trial {trial}, {why}")));
            status = Status::Failed;
        }
        if ran != plan.count {
            clauses.push(unmet(EVERY_TRIAL_IS_RUN, format!("{ran} of {} trials have a receipt", plan.count)));
            status = status.max(if series.is_unavailable { Status::Blocked } else { Status::Failed });
        }
        let demand = describe_demand(plan);
        if series.is_enough(met) {
            clauses.push(ClauseDetail { check: demand, met: true, ..ClauseDetail::default() });
            return GateDetail { status, description, clauses };
        }
        clauses.push(unmet(&demand, format!("{met} of {} are", plan.count)));
        if let Some((trial, gate)) = &series.unmet.0 {
            let reasons = gate.clauses.iter().filter_map(|clause| Some((&clause.check, clause.why.as_ref()?)));
            clauses.extend(reasons.map(|(check, why)| unmet(check, format!("in trial {trial}, {why}"))));
        }
        let is_only_blocked = series.is_enough(plan.count.saturating_sub(series.failed));
        status = status.max(if is_only_blocked { Status::Blocked } else { Status::Failed });
        GateDetail { status, description, clauses }
    }
}

const EVERY_TRIAL_IS_RUN: &str = "every trial is run";

fn describe_demand(plan: TrialPlan) -> String {
    if plan.min_pass_rate == 1.0 {
        return format!("all {} trials are met", plan.count);
    }
    format!("a share of at least {} of the {} trials is met", plan.min_pass_rate, plan.count)
}
