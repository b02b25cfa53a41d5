//! From all gates to the summary.

use campaign_evidence::{GateDetail, RunRecord, Status, Summary};
use campaign_expr::Rules;
use campaign_protocol::CaseId;
use campaign_snapshot::FullSnapshot;
use serde_json::{Value, json};

use super::facts::Facts;
use super::gates::Findings;
use super::run_gates::{RunFaults, draw_verdict};
use crate::board::{OLD_ARITHMETIC, Scoreboard, Slot};
use crate::values::{Bindings, Series};

impl Scoreboard<'_> {
    /// Judges the run. `generated_at` is left to the caller.
    pub fn finish(mut self, mut facts: Facts, record: &RunRecord) -> Summary {
        let protocol = self.protocol;
        let mut series = std::mem::take(&mut self.series);
        let figures_of = |(slot, series): (&Slot, &mut Series)| Some((self.name_of(*slot), json!(series.figures()?)));
        let trial_figures: Value = series.iter_mut().filter_map(figures_of).collect();
        self.series = series;
        let mut more = vec![("receipts", Value::Array(std::mem::take(&mut self.receipts))), ("rows", self.take_rows())];
        more.append(&mut facts.variables);
        let mut summary = Summary {
            experiment: protocol.experiment.clone(),
            campaign_id: record.campaign_id.clone(),
            receipt_count: self.receipt_count(),
            format_version: record.format_version.max(1),
            // A round is not held to `compare`, so it must not pass for the whole.
            partial: self.selection.is_partial() || protocol.rounds.is_some(),
            redactions: record.credentials.redactions.clone(),
            warnings: record.warnings.clone(),
            artifacts: std::mem::take(&mut facts.artifacts),
            ..Summary::default()
        };
        let unreadable = summary
            .artifacts
            .iter()
            .filter_map(|(name, facts)| Some(format!("the artifact {name}: {}", facts.error.as_ref()?)));
        summary.warnings.extend(unreadable);

        self.task_summary().into_iter().for_each(|figures| figures.add_to(&mut summary.extra));
        if protocol.rounds.is_some() && protocol.evidence_rules.has_figures_for_comparing() {
            let rows = Some(self.row_figures()).filter(|rows| !rows.is_empty());
            summary.extra.extend(rows.map(|rows| (Summary::ROW_FIGURES.to_owned(), json!(rows))));
        }
        let mut is_anything_judged = self.add_own_gates(&mut summary, facts.is_foreign);
        summary.warnings.extend(self.take_idle_checks());
        let evidence = self.scope(&Bindings::default());
        let mut findings = Findings::new(&evidence, &self.trials, more);
        self.take_measures(&mut findings);
        summary.gate_details.extend(self.gates_of_failed_measures(&findings));
        for (name, gate) in protocol.gates.iter().filter(|(_, gate)| self.selection.covers(protocol, gate)) {
            let detail = self.judge_gate(gate, &findings);
            findings.gates.add(name, detail.status);
            summary.gate_details.insert(name.clone(), detail);
            is_anything_judged = true;
        }
        summary.gate_details.extend(self.runner_gates(&facts, record, !is_anything_judged));
        if protocol.has_trials() {
            summary.extra.insert(Summary::TRIALS.to_owned(), trial_figures);
        }
        if !protocol.measures.is_empty() {
            summary.extra.insert(Summary::MEASURES.to_owned(), findings.measures.clone());
        }
        self.lints.add_to(&mut summary, protocol);
        let failed_measures = findings.failed_measures.iter();
        summary
            .warnings
            .extend(failed_measures.map(|(name, failure)| format!("the measure {name} failed: {}", failure.why)));
        for (key, expression) in &protocol.summary {
            let value = expression
                .evaluate(&findings)
                .map_err(|error| summary.warnings.push(format!("the summary key {key} is null: {error}")));
            summary.extra.insert(key.clone(), value.unwrap_or_default());
        }
        if self.take_met_old_arithmetic() && !summary.warnings.iter().any(|warning| warning == OLD_ARITHMETIC) {
            summary.warnings.push(OLD_ARITHMETIC.to_owned());
        }

        draw_verdict(&mut summary);
        summary
    }

    /// Says whether one of them judges more than the setup or the teardown.
    fn add_own_gates(&mut self, summary: &mut Summary, is_foreign: bool) -> bool {
        let protocol = self.protocol;
        let mut is_anything_judged = false;
        for id in protocol.case_ids() {
            if !self.selection.has(id) || is_foreign && self.is_helper_case(id) {
                continue;
            }
            let own = self.take_own_gates(id);
            is_anything_judged |=
                !own.gates.is_empty() && (protocol.is_main_case(id) || protocol.rules == Rules::FirstRelease);
            summary.gate_details.extend(own.gates.into_iter().map(|(name, gate)| (format!("case:{name}"), gate)));
            summary.skipped.extend(own.skipped);
        }
        is_anything_judged
    }

    /// Whether the case's gate only tells how we got somewhere that another tool got to by itself: a setup that it has
    /// no receipt of, or a poll that came to its end and whose result a gate of the protocol reads.
    fn is_helper_case(&self, case: CaseId) -> bool {
        let protocol = self.protocol;
        if self.outcome(case).is_none() {
            return protocol.is_setup_case(case) && !self.reply_rows.contains_key(&case);
        }
        let def = &protocol.case(case).def;
        let is_met = self.status(case.into()) == Some(Status::Passed);
        let is_read_by = |gate| protocol.named_by(&protocol.grounds_of(gate)).any(|named| named == case);
        is_met && def.until.is_some() && def.expect.is_empty() && protocol.gates.values().any(is_read_by)
    }

    /// The failed gates that the runner must add.
    fn runner_gates(&self, facts: &Facts, record: &RunRecord, nothing_judged: bool) -> Vec<(String, GateDetail)> {
        let mut faults = RunFaults::of(self.protocol, record);
        faults.incomplete.extend(
            nothing_judged.then(|| "nothing was judged: there is no gate, and every case was skipped".to_owned()),
        );
        let describe = |(flaw, receipt): &(String, String)| {
            format!("{receipt}: {flaw}; \"lenient\": true in `server` lets that pass")
        };
        faults.lints = self.lints.denied(self.protocol);
        faults.replies = self.reply_flaws.iter().map(describe).collect();
        for (server, _, copy) in self.protocol.snapshots() {
            let lead = self.protocol.server_name(server).map(|name| format!("{name}: ")).unwrap_or_default();
            let drift = self.drift(self.catalog_of(server), facts.snapshots.get(&copy));
            faults.drift.extend(drift.iter().map(|change| format!("{lead}{change}")));
            if let Some(last) = faults.drift.last_mut().filter(|_| {
                !drift.is_empty() && self.protocol.rules > Rules::FirstRelease && !self.catalog_of(server).is_null()
            }) {
                *last += "\nif the change is meant, `campaign snapshot save PROTOCOL` accepts it";
            }
        }
        faults.into_gates()
    }

    /// How `catalog` differs from the snapshot that the run keeps, or why they cannot be compared.
    fn drift(&self, catalog: &Value, stored: Option<&Value>) -> Vec<String> {
        if catalog.is_null() {
            return vec!["there is no catalog to compare".into()];
        }
        let Some(stored) = stored else { return vec!["the run holds no snapshot".into()] };
        let (pinned, live) = match (FullSnapshot::from_json(stored), FullSnapshot::of_catalog(catalog)) {
            (Ok(pinned), Ok(live)) => (pinned, live),
            (Err(error), _) => return vec![error.to_string()],
            (_, Err(error)) => return vec![format!("the catalog: {error}")],
        };
        let describe = |change: &campaign_snapshot::Change| {
            std::iter::once(change.to_string())
                .chain(change.details.iter().map(|detail| detail.what.clone()))
                .collect::<Vec<_>>()
                .join("; ")
        };
        let mut drift: Vec<String> = pinned.diff(&live).iter().map(describe).collect();
        if drift.is_empty() && self.protocol.rules == Rules::FirstRelease && pinned.base != live.base {
            drift.push("a definition is spelled otherwise".to_owned());
        }
        drift
    }
}
