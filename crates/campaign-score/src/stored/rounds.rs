//! From the summaries of its rounds to the summary of a run with arms.

use campaign_evidence::Lint;
use campaign_evidence::figures::{ArmFigures, RoundFigures};
use campaign_evidence::rounds::RoundId;
use campaign_evidence::{Result, RoundLog, RunRecord, StoredRun, Summary, layout};
use campaign_expr::{EvalError, Expression};
use campaign_protocol::{Protocol, Rounds};
use serde_json::{Value, json};

use crate::run::{Comparison, Round, RunFaults, TaskSummary, draw_verdict, why_absent};
use crate::values::lints::Lints;

const MAX_WARNINGS: usize = 100;
const MAX_REASONS: usize = 20;

/// The rounds of a run, each with its verdict.
pub struct ScoredRounds<'a> {
    protocol: &'a Protocol,
    plan: &'a Rounds,
    record: &'a RunRecord,
    round_log: RoundLog,
    rounds: Vec<Round>,
}

impl<'a> ScoredRounds<'a> {
    /// `summary_of` gives a round's verdict: the one that it has stored, or a new one.
    pub fn read(
        protocol: &'a Protocol,
        run: &StoredRun,
        record: &'a RunRecord,
        summary_of: impl Fn(&StoredRun) -> Result<Summary>,
    ) -> Result<ScoredRounds<'a>> {
        let no_arms =
            || run.invalid(layout::ARMS, "the protocol has no `arms` or `rounds`; score one round, or add them");
        let plan = protocol.rounds.as_ref().ok_or_else(no_arms)?;
        let round_log = RoundLog::read(run)?;
        let read = |id: &RoundId| Ok((id.clone(), summary_of(&run.round(&id.folder())?)?));
        let rounds = round_log.kept(&record.tampered).map(read).collect::<Result<_>>()?;
        Ok(ScoredRounds { protocol, plan, record, round_log, rounds })
    }

    fn comparison(&self) -> Comparison<'_> {
        Comparison::new(self.protocol, self.plan, &self.rounds, self.record)
    }

    /// In the scope of `compare`.
    pub fn evaluate(&self, expression: &Expression) -> std::result::Result<Value, EvalError> {
        let comparison = self.comparison();
        match comparison.gaps_in(expression.reads()).into_iter().next() {
            Some((why, _)) => Err(EvalError(why)),
            None => expression.evaluate(&comparison.scope),
        }
    }

    /// `generated_at` is left to the caller.
    pub fn summary(&self) -> Summary {
        let mut comparison = self.comparison();
        let mut summary = Summary {
            experiment: self.protocol.experiment.clone(),
            campaign_id: self.record.campaign_id.clone(),
            format_version: self.record.format_version,
            partial: !self.record.only.is_empty(),
            redactions: self.record.credentials.redactions.clone(),
            warnings: self.warnings(),
            ..Summary::default()
        };
        for (_, round) in &self.rounds {
            summary.receipt_count += round.receipt_count;
            for (rule, count) in &round.redactions {
                *summary.redactions.entry(rule.clone()).or_default() += count;
            }
        }
        // What `compare` reads may not have been run, so a partial run is judged by its arms alone.
        for arm in self.plan.arms.keys().filter(|arm| summary.partial || !comparison.is_judged_by_a_clause(arm)) {
            summary.gate_details.insert(format!("arm:{arm}"), comparison.gate_of_arm(arm));
        }
        if !summary.partial {
            let left_to_clauses = self.plan.arms.keys().filter(|arm| comparison.is_judged_by_a_clause(arm));
            let unread = left_to_clauses.flat_map(|arm| comparison.unread_failures(self.protocol, arm));
            summary.warnings.extend(unread.filter(|_| self.protocol.evidence_rules.warns_of_idle_checks()));
            summary.gate_details.extend(comparison.judge());
        }
        summary.gate_details.extend(self.faults(&comparison).into_gates());
        if let Value::Object(figures) = json!(self.figures(&comparison)) {
            summary.extra = figures;
        }
        if self.protocol.has_tasks() {
            TaskSummary::of_rounds(comparison.arms.values().flatten().copied()).add_to(&mut summary.extra);
        }
        let mut lints = Lints::default();
        self.rounds
            .iter()
            .flat_map(|(_, round)| Lint::of_summary(round))
            .for_each(|lint| _ = lints.add(&lint, self.protocol));
        lints.add_to(&mut summary, self.protocol);
        draw_verdict(&mut summary);
        summary
    }

    /// The run's own, and then each of the rounds' once.
    fn warnings(&self) -> Vec<String> {
        let mut warnings = self.record.warnings.clone();
        let mut seen = std::collections::HashSet::new();
        for (id, round) in &self.rounds {
            let new = round.warnings.iter().filter(|warning| seen.insert(*warning));
            warnings.extend(new.map(|warning| format!("{}: {warning}", id.folder())));
        }
        warnings.truncate(MAX_WARNINGS);
        warnings
    }

    /// A `run:` gate that fails in any round fails the whole.
    fn faults(&self, comparison: &Comparison<'_>) -> RunFaults {
        let mut faults = RunFaults::of(self.protocol, self.record);
        faults.incomplete.extend(self.plan.arms.keys().filter_map(|arm| comparison.lack_of_rounds(arm)));
        for (gate, _, reasons) in faults.by_gate() {
            let of_rounds = self.rounds.iter().flat_map(|(id, round)| {
                let whys = round.clauses_of(gate).iter().filter_map(|clause| clause.why.as_ref());
                whys.map(move |why| format!("in {}, {why}", id.folder()))
            });
            reasons.extend(of_rounds.take(MAX_REASONS));
        }
        faults
    }

    fn figures(&self, comparison: &Comparison<'_>) -> RoundFigures {
        let schedule = &self.round_log.schedule;
        let of_arm = |(arm, rounds): (&&str, &Vec<&Round>)| {
            ((*arm).to_owned(), ArmFigures { rows: comparison.rows[arm].clone(), ..self.figures_of_arm(arm, rounds) })
        };
        RoundFigures {
            rounds: self.plan.count,
            jobs: schedule.jobs,
            seed: schedule.seed,
            order: self.rounds.iter().map(|(id, _)| id.folder()).collect(),
            resumed: schedule.resumed.clone(),
            arms: comparison.arms.iter().map(of_arm).collect(),
        }
    }

    fn figures_of_arm(&self, arm: &str, rounds: &[&Round]) -> ArmFigures {
        let mut figures = ArmFigures { params: self.round_log.schedule.params.0[arm].clone(), ..ArmFigures::default() };
        for (id, summary) in rounds {
            figures.rounds.push(id.round);
            figures.status.push(summary.status);
            for name in self.protocol.measures.keys() {
                let value = summary.measures().and_then(|measures| measures.get(name)).cloned();
                let value = value.unwrap_or_else(|| json!({"error": why_absent(summary, name)}));
                figures.measures.entry(name.clone()).or_default().push(value);
            }
            let mut trials = summary.trial_figures();
            for name in self.protocol.repeated_cases().map(|case| &self.protocol.case(case).name) {
                figures.trials.entry(name.clone()).or_default().push(trials.swap_remove(name));
            }
        }
        figures
    }
}
