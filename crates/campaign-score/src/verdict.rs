//! From all gates to the summary.

use campaign_evidence::{GateDetail, Outcome, Result, RunRecord, StoredRun, Summary};
use campaign_expr::Rules;
use campaign_protocol::CaseId;
use campaign_snapshot::FullSnapshot;
use serde_json::{Value, json};

use crate::facts;
use crate::gates::Findings;
use crate::run_gates::{RunFaults, draw_verdict};
use crate::scorer::{OLD_ARITHMETIC, Scorer};
use crate::series::Series;

impl Scorer<'_> {
    /// Judges the run. `run` is read for `files`, artifacts and the snapshot. `generated_at` is left to the caller.
    pub fn finish(mut self, run: &StoredRun, record: &RunRecord) -> Result<Summary> {
        let protocol = self.protocol;
        let (artifacts, listed) = facts::artifacts(protocol, run, record);
        let receipts = Value::Array(std::mem::take(&mut self.receipts));
        let unmet_own_gates = std::mem::take(&mut self.unmet_own_gates);
        let figures_of = |(case, series): (&usize, &mut Series)| {
            Some((protocol.cases[*case].name.as_str(), json!(series.figures()?)))
        };
        let trial_figures: Value = self.series.iter_mut().filter_map(figures_of).collect();
        let evidence = self.scope(None, None);
        let mut more = vec![("receipts", receipts), ("artifacts", artifacts)];
        more.extend(facts::files(protocol, run, record)?);
        let mut findings = Findings::new(&evidence, &self.trials, more);
        self.take_measures(&mut findings);
        let mut summary = Summary {
            experiment: protocol.experiment.clone(),
            campaign_id: record.campaign_id.clone(),
            receipt_count: self.receipt_count(),
            format_version: record.format_version.max(1),
            // A round is not held to `compare`, so it must not pass for the whole.
            partial: self.selection.is_partial() || protocol.rounds.is_some(),
            redactions: record.credentials.redactions.clone(),
            warnings: record.warnings.clone(),
            artifacts: listed,
            ..Summary::default()
        };
        let unreadable = summary
            .artifacts
            .iter()
            .filter_map(|(name, facts)| Some(format!("the artifact {name}: {}", facts.error.as_ref()?)));
        summary.warnings.extend(unreadable);

        let is_foreign = run.is_foreign();
        let mut is_anything_judged = false;
        for (id, unmet) in unmet_own_gates.into_iter().enumerate().filter(|(id, _)| self.selection.has(*id)) {
            let name = &protocol.cases[id].name;
            if let Some(rows) = self.live_rows.get(&id) {
                is_anything_judged |= rows.report(name, &mut summary) && protocol.is_main_case(id);
                continue;
            }
            let detail = match self.outcome(id) {
                Some(Outcome::Skipped) => {
                    summary.skipped.push(name.clone());
                    continue;
                }
                _ if !self.has_own_gate[id] => continue,
                _ if is_foreign && self.is_our_own_means(id, unmet.is_none()) => continue,
                None => self.judge_case(id, None),
                Some(_) if protocol.more_options(id).repeat.is_some() => self.judge_case(id, None),
                Some(_) => unmet.map_or_else(|| self.met_case(id), |detail| *detail),
            };
            is_anything_judged |= protocol.is_main_case(id) || protocol.rules == Rules::FirstRelease;
            summary.gate_details.insert(format!("case:{name}"), detail);
        }
        summary.gate_details.extend(self.gates_of_failed_measures(&findings));
        for (name, gate) in protocol.gates.iter().filter(|(_, gate)| self.selection.covers(protocol, gate)) {
            let detail = self.judge_gate(gate, &findings);
            findings.gates.add(name, detail.status);
            summary.gate_details.insert(name.clone(), detail);
            is_anything_judged = true;
        }
        summary.gate_details.extend(self.runner_gates(run, record, !is_anything_judged));
        if protocol.has_trials() {
            summary.extra.insert(Summary::TRIALS.to_owned(), trial_figures);
        }
        if !protocol.measures.is_empty() {
            summary.extra.insert(Summary::MEASURES.to_owned(), findings.measures.clone());
        }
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
        Ok(summary)
    }

    /// Whether the case's gate only tells how we got somewhere that another tool got to by itself: a setup that it has
    /// no receipt of, or a poll that came to its end and whose result a gate of the protocol reads.
    fn is_our_own_means(&self, case: CaseId, is_met: bool) -> bool {
        let protocol = self.protocol;
        if self.outcome(case).is_none() {
            return protocol.is_setup_case(case);
        }
        let spec = &protocol.cases[case].spec;
        let is_read_by = |gate| protocol.named_by(&protocol.grounds_of(gate)).any(|named| named == case);
        is_met && spec.options.until.is_some() && spec.expect.is_empty() && protocol.gates.values().any(is_read_by)
    }

    /// The failed gates that the runner must add.
    fn runner_gates(&self, run: &StoredRun, record: &RunRecord, nothing_judged: bool) -> Vec<(String, GateDetail)> {
        let mut faults = RunFaults::of(self.protocol, record);
        faults.incomplete.extend(
            nothing_judged.then(|| "nothing was judged: there is no gate, and every case was skipped".to_owned()),
        );
        let describe = |(flaw, receipt): &(String, String)| {
            format!("{receipt}: {flaw}; \"lenient\": true in `server` lets that pass")
        };
        faults.replies = self.reply_flaws.iter().map(describe).collect();
        for (server, _, copy) in self.protocol.snapshots() {
            let lead = self.protocol.server_name(server).map(|name| format!("{name}: ")).unwrap_or_default();
            let drift = self.drift(self.catalog_of(server), run, &copy);
            faults.drift.extend(drift.iter().map(|change| format!("{lead}{change}")));
        }
        faults.into_gates()
    }

    /// How `catalog` differs from the snapshot that the run keeps at `copy`, or why they cannot be compared.
    fn drift(&self, catalog: &Value, run: &StoredRun, copy: &str) -> Vec<String> {
        if catalog.is_null() {
            return vec!["there is no catalog to compare".into()];
        }
        let Ok(stored) = run.json(copy) else { return vec!["the run holds no snapshot".into()] };
        let (pinned, live) = match (FullSnapshot::from_json(&stored), FullSnapshot::of_catalog(catalog)) {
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
