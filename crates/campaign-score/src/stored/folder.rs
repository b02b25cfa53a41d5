//! Scoring a folder.

use std::collections::HashMap;

use campaign_evidence::Lint;
use campaign_evidence::event_log::events_of;
use campaign_evidence::events::Event;
use campaign_evidence::foreign::book;
use campaign_evidence::{FullReceipt, Result, RunRecord, StoredRun, Summary, TrialReader, layout, sha256_hex};
use campaign_protocol::{FileSource, Protocol, Selection};
use serde_json::json;

use super::compat::Scorer;
use super::rounds::ScoredRounds;
use crate::values::Verdict;

/// The run's record, with what it lacks for `protocol` taken from the protocol's own text. A run of another tool
/// has no record at all.
pub fn record_for_scoring(protocol: &Protocol, run: &StoredRun) -> Result<RunRecord> {
    let mut record = if run.has(layout::RUN) {
        run.record()?
    } else {
        let summary = run.json(layout::SUMMARY).unwrap_or_default();
        let campaign_id = summary["campaign_id"].as_str().unwrap_or_default().to_owned();
        let given = protocol.params.keys().filter_map(|name| Some((name, book::param_in(&summary, name)?.clone())));
        RunRecord { campaign_id, params: given.collect(), finished_at: Some(String::new()), ..RunRecord::default() }
    };
    if record.finished_at.is_none() {
        record.incomplete.push("the run was never sealed".to_owned());
    }
    if !record.params.is_object() {
        record.params = json!({});
    }
    for (name, param) in &protocol.params {
        if let (None, Some(default)) =
            (record.params.get(name), param.default.as_ref().and_then(|default| default.literal()))
        {
            record.params[name] = default.clone();
        }
    }
    for (path, source) in &protocol.files {
        let start = match source {
            FileSource::Text(text) => RunRecord::file_state("file", &sha256_hex(text.as_bytes())),
            FileSource::Link(target) => RunRecord::file_state("link", &sha256_hex(target.as_bytes())),
            FileSource::Copy(_) => continue,
        };
        record.files.entry(path.clone()).or_insert(start);
    }
    Ok(record)
}

impl<'p> Scorer<'p> {
    /// A scorer that has everything of a stored run but its receipts.
    pub fn for_stored(protocol: &'p Protocol, run: &StoredRun, record: &RunRecord) -> Result<Self> {
        let selection = Selection::new(protocol, &record.only)
            .map_err(|glob| run.invalid(layout::RUN, format!("its --only {glob} matches no case of the protocol")))?;
        let mut scorer = Scorer::new(protocol, selection, &record.campaign_id, record.params.clone());
        // A lint between calls is in no receipt. A recording has none, and a run that was tampered with is not believed.
        if run.has(layout::MANIFEST) && !run.is_recording() && record.tampered.is_empty() && record.format_version > 2 {
            run.summary().iter().flat_map(Lint::of_summary).for_each(|lint| _ = scorer.board.add_lint(&lint));
        }
        for (name, catalog) in run.named_catalogs()? {
            protocol.server_id(&name).into_iter().for_each(|server| scorer.set_catalog_of(server, catalog.clone()));
        }
        // Another protocol may list its servers in another order.
        if scorer.board.catalog_of(0).is_null() {
            scorer.set_catalog(run.catalog()?);
        }
        if (!protocol.golden_checks.is_empty() || !protocol.models.is_empty())
            && run.has(layout::EVENTS)
            && let Some(Ok(Event::Opened(opening))) = events_of(run.dir())?.next()
        {
            scorer.board.folders = opening.folders;
            scorer.board.replayed_from = opening.agents.and_then(|agents| agents.replayed_from);
        }
        Ok(scorer)
    }

    /// Adds the receipts of a run in their order. `take` hears of each trial and each receipt, with the path of the
    /// receipt. It gets no verdict for a skipped case, or for the receipt that stands for all the trials of one.
    #[doc(hidden)]
    pub fn add_stored(
        &mut self,
        run: &StoredRun,
        mut take: impl FnMut(&str, &FullReceipt, Option<&Verdict>),
    ) -> Result<()> {
        for (seq, path) in run.receipt_files()? {
            let receipt = run.full_receipt(seq, &path)?;
            let case = self.board.protocol.case_behind(&receipt.case);
            if let Some(case) = case.filter(|_| receipt.trial().is_some()) {
                for trial in TrialReader::open(run, &receipt.case)?.receipts() {
                    let mut trial = trial?;
                    let verdict = self.judge_trial(case, &mut trial);
                    take(&path, &trial, verdict.as_deref());
                }
            }
            self.add_fields(&receipt);
            let verdict = case.filter(|_| receipt.trial().is_none()).and_then(|case| self.verdict_of(case));
            take(&path, &receipt, verdict.as_deref());
        }
        Ok(())
    }
}

/// Scores the receipts, in their order. In a run with arms, each round is scored anew.
///
/// A trial or a step that reads all of `cases` sees those that had ended before its own case did.
pub fn score_stored(protocol: &Protocol, run: &StoredRun, record: &RunRecord) -> Result<Summary> {
    if !run.has_rounds() {
        return score_receipts(protocol, run, record);
    }
    let score_round = |round: &StoredRun| score_receipts(protocol, round, &record_for_scoring(protocol, round)?);
    Ok(ScoredRounds::read(protocol, run, record, score_round)?.summary())
}

fn score_receipts(protocol: &Protocol, run: &StoredRun, record: &RunRecord) -> Result<Summary> {
    let mut scorer = Scorer::for_stored(protocol, run, record)?;
    // Another tool may name a receipt's file otherwise than we would. By our name, the name that it has.
    let mut real_paths = HashMap::new();
    let is_foreign = run.is_foreign();
    scorer
        .add_stored(run, |path, receipt, _| real_paths.extend(is_foreign.then(|| (receipt.path(), path.to_owned()))))?;
    let mut summary = scorer.finish(run, record)?;
    let clauses = summary.gate_details.values_mut().flat_map(|gate| &mut gate.clauses);
    for path in clauses.flat_map(|clause| &mut clause.receipts) {
        if let Some(real) = real_paths.get(path) {
            path.clone_from(real);
        }
    }
    Ok(summary)
}
