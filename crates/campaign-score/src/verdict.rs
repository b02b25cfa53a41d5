//! From all gates to the summary.

use std::borrow::Cow;

use campaign_evidence::{ClauseDetail, GateDetail, Outcome, Result, RunRecord, Status, StoredRun, Summary, layout};
use campaign_expr::{Rules, Scope};
use campaign_snapshot::FullSnapshot;
use serde_json::Value;

use crate::facts;
use crate::scorer::{OLD_ARITHMETIC, Scorer};

struct GateScope<'s> {
    evidence: &'s dyn Scope,
    more: Vec<(&'static str, Value)>,
}

impl Scope for GateScope<'_> {
    fn get(&self, name: &str) -> Option<Cow<'_, Value>> {
        self.more
            .iter()
            .find(|(known, _)| *known == name)
            .map(|(_, value)| Cow::Borrowed(value))
            .or_else(|| self.evidence.get(name))
    }

    fn note_old_arithmetic(&self) {
        self.evidence.note_old_arithmetic();
    }
}

impl Scorer<'_> {
    /// Judges the run. `run` is read for `files`, artifacts and the snapshot. `generated_at` is left to the caller.
    pub fn finish(mut self, run: &StoredRun, record: &RunRecord) -> Result<Summary> {
        let protocol = self.protocol;
        let (artifacts, listed) = facts::artifacts(protocol, run, record);
        let receipts = Value::Array(std::mem::take(&mut self.receipts));
        let unmet_own_gates = std::mem::take(&mut self.unmet_own_gates);
        let evidence = self.scope(None, None);
        let mut more = vec![("receipts", receipts), ("artifacts", artifacts)];
        more.extend(facts::files(protocol, run, record)?);
        let scope = GateScope { evidence: &evidence, more };
        let mut summary = Summary {
            experiment: protocol.experiment.clone(),
            campaign_id: record.campaign_id.clone(),
            receipt_count: self.receipt_count(),
            format_version: record.format_version.max(1),
            partial: self.selection.is_partial(),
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
                None => self.judge_case(id, None),
                Some(_) => unmet.map_or_else(|| self.met_case(id), |detail| *detail),
            };
            is_anything_judged |= protocol.is_main_case(id) || protocol.rules == Rules::FirstRelease;
            summary.gate_details.insert(format!("case:{name}"), detail);
        }
        for (name, gate) in protocol.gates.iter().filter(|(_, gate)| self.selection.covers(protocol, gate)) {
            summary.gate_details.insert(name.clone(), self.judge_gate(gate, &scope));
            is_anything_judged = true;
        }
        summary.gate_details.extend(self.runner_gates(run, record, !is_anything_judged));
        for (key, expression) in &protocol.summary {
            let value = expression
                .evaluate(&scope)
                .map_err(|error| summary.warnings.push(format!("the summary key {key} is null: {error}")));
            summary.extra.insert(key.clone(), value.unwrap_or_default());
        }
        if self.take_met_old_arithmetic() && !summary.warnings.iter().any(|warning| warning == OLD_ARITHMETIC) {
            summary.warnings.push(OLD_ARITHMETIC.to_owned());
        }

        summary.gates =
            summary.gate_details.iter().map(|(name, gate)| (name.clone(), gate.status == Status::Passed)).collect();
        summary.blockers = summary.gates.iter().filter(|(_, met)| !**met).map(|(name, _)| name.clone()).collect();
        summary.status = summary.gate_details.values().map(|gate| gate.status).max().unwrap_or(Status::Failed);
        summary.official_complete = summary.status == Status::Passed && !summary.partial;
        Ok(summary)
    }

    /// The failed gates that the runner must add.
    fn runner_gates(
        &self,
        run: &StoredRun,
        record: &RunRecord,
        nothing_judged: bool,
    ) -> impl Iterator<Item = (String, GateDetail)> + use<> {
        let mut incomplete = record.incomplete.clone();
        incomplete.extend(
            nothing_judged.then(|| "nothing was judged: there is no gate, and every case was skipped".to_owned()),
        );
        let findings = record.credentials.findings.iter().filter(|_| !self.protocol.secrets.tolerate_findings);
        let findings = findings
            .map(|found| format!("{} in {}; if it is expected, declare it in `secrets`", found.rule, found.place));
        let tampered = record
            .tampered
            .iter()
            .map(|path| format!("something else changed {path}; what it left is in {}/", layout::TAMPERED));
        let replies = self
            .reply_flaws
            .iter()
            .map(|(flaw, receipt)| format!("{receipt}: {flaw}; \"lenient\": true in `server` lets that pass"));
        let gates = [
            ("run:complete", "the run reached its end", incomplete),
            ("run:credentials", "no undeclared credential turned up", findings.collect()),
            ("run:replies", "every reply fits its schemas", replies.collect()),
            ("run:snapshot", "the catalog matches the snapshot", self.drift(run).unwrap_or_else(|why| vec![why])),
            ("run:tampered", "only the runner wrote the runner's files", tampered.collect()),
        ];
        gates.into_iter().filter(|(.., reasons)| !reasons.is_empty()).map(|(name, check, reasons)| {
            let clause = |why| ClauseDetail { check: check.to_owned(), why: Some(why), ..ClauseDetail::default() };
            (
                name.to_owned(),
                GateDetail {
                    status: Status::Failed,
                    description: None,
                    clauses: reasons.into_iter().map(clause).collect(),
                },
            )
        })
    }

    fn drift(&self, run: &StoredRun) -> std::result::Result<Vec<String>, String> {
        if self.protocol.snapshot.is_none() {
            return Ok(Vec::new());
        }
        if self.catalog().is_null() {
            return Err("there is no catalog to compare".into());
        }
        let stored = run.json(layout::SNAPSHOT).map_err(|_| "the run holds no snapshot")?;
        let pinned = FullSnapshot::from_json(&stored).map_err(|error| error.to_string())?;
        let live = FullSnapshot::of_catalog(self.catalog()).map_err(|error| format!("the catalog: {error}"))?;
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
        Ok(drift)
    }
}
