//! One of the two runs.

use campaign_evidence::{FullReceipt, Result, RunRecord, StoredRun, Summary};
use campaign_protocol::Protocol;
use campaign_redact::Pass;
use indexmap::IndexMap;
use serde_json::Value;

use super::own_folder::OwnFolder;

pub struct Side<'r> {
    /// `A` or `B`.
    pub name: &'static str,
    pub run: &'r StoredRun,
    pub summary: Summary,
    /// These two are `None` for a run of another tool.
    pub record: Option<RunRecord>,
    pub protocol: Option<Protocol>,
    /// By case: the number and the path of its last receipt. The polls before that one say nothing.
    last_receipts: IndexMap<String, (u64, String)>,
    pub total_latency_seconds: f64,
    own_folder: OwnFolder,
    pass: Pass<'r>,
}

impl<'r> Side<'r> {
    pub fn read(name: &'static str, run: &'r StoredRun, pass: Pass<'r>) -> Result<Side<'r>> {
        let summary = pass.record(run.summary()?).into_inner();
        let mut last_receipts = IndexMap::new();
        let mut total_latency_seconds = seconds_in_trials(&summary);
        for (seq, path) in run.receipt_files()? {
            let receipt = run.receipt(seq, &path)?;
            total_latency_seconds += receipt.latency_seconds;
            last_receipts.insert(receipt.case, (seq, path));
        }
        let record = run.record().ok();
        Ok(Side {
            name,
            run,
            protocol: record.as_ref().and_then(|_| campaign_protocol::load::stored(run).ok()),
            record,
            last_receipts,
            total_latency_seconds,
            own_folder: OwnFolder::of(&summary),
            summary,
            pass,
        })
    }

    pub fn cases(&self) -> impl Iterator<Item = &String> {
        self.last_receipts.keys()
    }

    /// It is redacted.
    pub fn last_receipt(&self, case: &str) -> Result<Option<FullReceipt>> {
        let Some((seq, path)) = self.last_receipts.get(case) else { return Ok(None) };
        Ok(Some(self.pass.record(self.run.full_receipt(*seq, path)?).into_inner()))
    }

    /// `value` without credentials, and without what belongs to this run alone.
    pub fn comparable(&self, value: Value) -> Value {
        self.own_folder.remove_from(self.pass.record(value).into_inner())
    }

    pub fn comparable_text(&self, text: &str) -> String {
        self.own_folder.remove_from_text(&self.pass.text(text))
    }

    /// The runs that had a server, each with its arm: the first round of every arm, or else the run itself, with none.
    pub fn served_runs(&self) -> Result<Vec<(String, StoredRun)>> {
        let Some(rounds) =
            self.protocol.as_ref().and_then(|protocol| protocol.rounds.as_ref()).filter(|_| self.run.has_rounds())
        else {
            return Ok(vec![(String::new(), StoredRun::folder(self.run.path())?)]);
        };
        let first_round = |arm: &String| Some((arm.clone(), self.run.round(&format!("arms/{arm}/1")).ok()?));
        Ok(rounds.arms.keys().filter_map(first_round).collect())
    }
}

fn seconds_in_trials(summary: &Summary) -> f64 {
    let arms = summary.round_figures().into_iter().flat_map(|figures| figures.arms.into_values());
    let of_rounds = arms.flat_map(|arm| arm.trials.into_values()).flatten().flatten();
    let timings = summary.trial_figures().into_values().chain(of_rounds).filter_map(|figures| figures.timing);
    timings.map(|timing| timing.seconds).sum()
}
