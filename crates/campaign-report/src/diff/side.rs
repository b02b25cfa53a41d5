//! One of the two runs.

use campaign_evidence::{FullReceipt, Result, RoundLog, RunRecord, StoredRun, Summary};
use campaign_protocol::Protocol;
use campaign_redact::Pass;
use indexmap::IndexMap;
use serde_json::Value;

use super::own_folder::OwnFolder;
use super::rounds::InRounds;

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
    /// Those of the setup and the teardown do not count.
    pub has_sent_a_case: bool,
    pub round_log: Option<RoundLog>,
    pub in_rounds: InRounds,
    own_folder: OwnFolder,
    pass: Pass<'r>,
}

impl<'r> Side<'r> {
    pub fn read(name: &'static str, run: &'r StoredRun, pass: Pass<'r>) -> Result<Side<'r>> {
        let summary = pass.record(run.summary()?).into_inner();
        let record = run.record().ok();
        let mut side = Side {
            name,
            run,
            protocol: record.as_ref().and_then(|_| campaign_protocol::load::stored(run).ok()),
            record,
            last_receipts: IndexMap::new(),
            total_latency_seconds: 0.0,
            has_sent_a_case: false,
            round_log: run.has_rounds().then(|| RoundLog::read(run)).transpose()?,
            in_rounds: InRounds::default(),
            own_folder: OwnFolder::of(&summary),
            summary,
            pass,
        };
        side.last_receipts = side.take_in(run)?;
        let tampered = side.record.as_ref().map(|record| record.tampered.clone()).unwrap_or_default();
        for id in Vec::from_iter(side.round_log.iter().flat_map(|log| log.kept(&tampered)).cloned()) {
            let round = run.round(&id.folder())?;
            side.take_in(&round)?;
            let mut in_rounds = std::mem::take(&mut side.in_rounds);
            in_rounds.add(&id.arm, &round, |case| side.is_pooled(case))?;
            side.in_rounds = in_rounds;
        }
        Ok(side)
    }

    /// Counts the calls of the run, or of one of its rounds, and gives the last receipt of each case.
    fn take_in(&mut self, run: &StoredRun) -> Result<IndexMap<String, (u64, String)>> {
        let timings = run.summary()?.trial_figures().into_values().filter_map(|figures| figures.timing);
        self.total_latency_seconds += timings.map(|timing| timing.seconds).sum::<f64>();
        let mut last_receipts = IndexMap::new();
        for (seq, path) in run.receipt_files()? {
            let receipt = run.full_receipt(seq, &path)?;
            self.total_latency_seconds += if receipt.trial().is_some() { 0.0 } else { receipt.latency_seconds };
            let is_main = |protocol: &Protocol| {
                protocol.case_behind(&receipt.case).is_none_or(|case| protocol.is_main_case(case))
            };
            self.has_sent_a_case |= self.protocol.as_ref().is_none_or(is_main)
                && receipt.calls().iter().chain(&receipt.agents()).any(|call| call.outcome.was_sent());
            last_receipts.insert(receipt.base.case, (seq, path));
        }
        Ok(last_receipts)
    }

    /// Whether a receipt is of a row that counts only towards a pass rate.
    pub fn is_pooled(&self, case: &str) -> bool {
        self.protocol
            .as_ref()
            .is_some_and(|protocol| protocol.case_behind(case).is_some_and(|id| protocol.case(id).def.pools_rows()))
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
