//! Whether a round belongs to the run around it.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;
use std::time::Duration;

use campaign_course::run_json::Ending;
use campaign_evidence::events::Event;
use campaign_evidence::rounds::RoundId;
use campaign_evidence::{Epoch, RoundLog, RunRecord, StoredRun};
use campaign_redact::same_but_for_redaction;

use crate::report::{Conclusion, FullAudit};

pub struct EnclosingRun<'a> {
    run: &'a StoredRun,
    round_log: &'a RoundLog,
    record: &'a RunRecord,
    /// By round: from the event that it began to the event that it was sealed.
    turns: BTreeMap<&'a RoundId, RangeInclusive<Duration>>,
    /// By path: the hashes of the inputs that are known to have stayed as they were.
    steady_inputs: HashMap<String, Vec<String>>,
}

impl<'a> EnclosingRun<'a> {
    pub fn new(run: &'a StoredRun, round_log: &'a RoundLog, record: &'a RunRecord, ending: Ending) -> Self {
        let mut turns = BTreeMap::new();
        for (time, event) in &round_log.events {
            if let Event::RoundBegan(round) | Event::RoundSealed { round, .. } = event {
                let turn = turns.entry(round).or_insert(*time..=*time);
                *turn = *turn.start()..=*time;
            }
        }
        let inputs = run.inputs().filter(|_| !ending.was_killed).unwrap_or_default();
        let mut steady_inputs: HashMap<String, Vec<String>> = HashMap::new();
        for file in inputs.files {
            steady_inputs.entry(file.path).or_default().push(file.sha256);
        }
        steady_inputs.retain(|path, _| !inputs.changed.contains(path));
        EnclosingRun { run, round_log, record, turns, steady_inputs }
    }

    /// The round's problems, and what `audit` found of it alone.
    pub fn check_round(&self, id: &RoundId, audit: impl Fn(&StoredRun) -> FullAudit) -> (Vec<String>, FullAudit) {
        let round = match self.run.round(&id.folder()) {
            Ok(round) if !round.has_rounds() => round,
            _ => {
                return (
                    vec!["the record says that this round was sealed, and it is missing".to_owned()],
                    FullAudit::default(),
                );
            }
        };
        let audited = audit(&round);
        let mut problems: Vec<String> = audited.checks().iter().flat_map(|(_, check)| check.problems.clone()).collect();
        if audited.conclusion != Conclusion::Intact && problems.is_empty() {
            problems.push(format!("it is {}", audited.conclusion));
        }
        let (own, whole) = (round.record().unwrap_or_default(), self.record);
        let mut params = self.round_log.schedule.params.0[&id.arm].as_object().into_iter().flatten();
        let is_taken_over = self.round_log.taken_over(id).is_some();
        let is_from_older_run = is_taken_over && (2..whole.format_version).contains(&own.format_version);
        let rules = [
            (
                audited.manifest_sha256.as_ref() == self.round_log.sealed.get(id),
                "its manifest is not the one that was sealed",
            ),
            (own.campaign_id == self.round_log.campaign_id_of(id), "it is another round, or one of another run"),
            (own.format_version == whole.format_version || is_from_older_run, "it has another format"),
            (own.protocol_sha256 == whole.protocol_sha256, "it ran another protocol"),
            (own.only == whole.only, "it ran another choice of cases"),
            (
                params.all(|(name, value)| same_but_for_redaction(value, &own.params[name])),
                "it ran with other params than its arm's",
            ),
            (round.has_the_inputs_of(self.run), "it ran with other rows, golden files or another snapshot"),
            (self.has_our_inputs(&round), "one of its inputs has another hash than the run around it recorded"),
            (self.ran_in_its_turn(id, &own), "it did not run between the events that it began and was sealed"),
            (
                is_taken_over
                    || (&own.runner, &own.evaluator, &own.platform)
                        == (&whole.runner, &whole.evaluator, &whole.platform),
                "another runner made it",
            ),
        ];
        problems.extend(rules.into_iter().filter(|(holds, _)| !holds).map(|(_, problem)| problem.to_owned()));
        (problems, audited)
    }

    fn has_our_inputs(&self, round: &StoredRun) -> bool {
        let files = round.inputs().unwrap_or_default().files;
        files.iter().all(|file| self.steady_inputs.get(&file.path).is_none_or(|hashes| hashes.contains(&file.sha256)))
    }

    /// A round that was taken over has no turn here.
    fn ran_in_its_turn(&self, id: &RoundId, round: &RunRecord) -> bool {
        let Some(turn) = self.turns.get(id).filter(|_| self.round_log.opening.rules().has_one_clock()) else {
            return true;
        };
        let epoch = Epoch::parse(&self.record.started_at).unwrap_or_default();
        let is_within = |time: &str| Epoch::parse(time).is_some_and(|time| turn.contains(&epoch.until(time)));
        is_within(&round.started_at) && round.finished_at.as_deref().is_some_and(is_within)
    }
}
