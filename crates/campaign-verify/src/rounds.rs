//! Checks 3 and 4 for a run with arms: every round is there, in its turn, and holds; and the whole follows from them.

use std::collections::{BTreeSet, HashSet};

use campaign_course::run_json;
use campaign_evidence::events::Event;
use campaign_evidence::rounds::{RoundId, order_of_rounds};
use campaign_evidence::{Result, RoundLog, RunRecord, StoredRun, layout, list_entries, parallel_map, sha256_hex};
use campaign_protocol::{Protocol, Rounds};
use campaign_redact::could_be_same;
use campaign_score::ScoredRounds;

use crate::derived_files::compare_record;
use crate::replayed::{ONE_ROUND, record_stops_early};
use crate::report::{Check, Conclusion, DeepChecks, FullAudit};
use crate::summary::check_summary;

const MAX_NOTES: usize = 10;

/// `audit` checks one round by itself.
pub fn check(
    run: &StoredRun,
    protocol: &Protocol,
    threads: Option<usize>,
    audit: impl Fn(&StoredRun) -> FullAudit + Sync,
) -> Result<DeepChecks> {
    let plan = protocol.rounds.as_ref().ok_or_else(|| run.invalid(layout::PROTOCOL, "it has no arms or rounds"))?;
    let round_log = RoundLog::read(run)?;
    let Some((_, Event::Sealed { wording_sha256 })) = round_log.events.last() else {
        return Err(record_stops_early(run));
    };
    let (record, _) = run_json::of_rounds(protocol, &round_log);
    let mut problems = compare_record(run, &record, &[]);
    problems.extend(check_schedule(plan, &round_log).err().map(|why| format!("{}: {why}", layout::EVENTS)));
    if record.protocol_sha256 != sha256_hex(&run.read(layout::PROTOCOL)?) {
        problems.push("protocol.json is not the protocol that run.json names".to_owned());
    }
    let kept: Vec<&RoundId> = round_log.kept(&record.tampered).collect();
    problems.extend(strays(run, &kept)?);

    let whole = EnclosingRun { run, round_log: &round_log, record: &record };
    let audits = parallel_map(&kept, threads, |(): &mut (), id| whole.check_round(id, &audit));
    let mut notes = notes_on_resuming(&round_log);
    for (id, (found, noted)) in kept.iter().zip(audits) {
        problems.extend(found.into_iter().map(|problem| format!("{}: {problem}", id.folder())));
        // Each round says of itself that it is only one.
        let new: Vec<String> = noted.into_iter().filter(|note| !notes.contains(note) && note != ONE_ROUND).collect();
        notes.extend(new.into_iter().take(MAX_NOTES.saturating_sub(notes.len())));
    }
    if !problems.is_empty() {
        let verdict = Check::not_checked("the rounds do not hold");
        return Ok(DeepChecks { receipts: Check::of(problems, ""), verdict, notes });
    }
    let summary = ScoredRounds::read(protocol, run, &record, StoredRun::summary)?.summary();
    let planned = plan.count * plan.arms.len() as u64;
    let detail = format!("{} of {planned} rounds are there, and each follows from its record", kept.len());
    let verdict = check_summary(run, &record, summary, wording_sha256, &mut notes)?;
    Ok(DeepChecks { receipts: Check::of(problems, detail), verdict, notes })
}

#[derive(Debug, thiserror::Error)]
enum ScheduleError {
    #[error("{0} is not the round that was next by the seed, so one is withheld or out of turn")]
    OutOfTurn(String),
    #[error("{0} is taken over twice, or is no round of the protocol")]
    Unplanned(String),
    #[error("{0} is sealed, though it is not under way")]
    NotUnderWay(String),
    #[error("more rounds are under way than its {0} jobs")]
    TooManyAtOnce(usize),
    #[error("the params of the arm {0} are not the protocol's")]
    OtherParams(String),
    #[error("it holds an event that only a run with a server has")]
    OtherEvent,
}

fn check_schedule(plan: &Rounds, round_log: &RoundLog) -> std::result::Result<(), ScheduleError> {
    let schedule = &round_log.schedule;
    for (name, arm) in &plan.arms {
        let mut literals = arm.params.iter().filter_map(|(param, value)| Some((param, value.literal()?)));
        if !literals.all(|(param, value)| could_be_same(value, &schedule.params.0[name][param])) {
            return Err(ScheduleError::OtherParams(name.clone()));
        }
    }
    let order = order_of_rounds(plan.arms.keys(), plan.count, schedule.seed);
    let mut left: BTreeSet<&RoundId> = order.iter().collect();
    for taken in schedule.resumed.iter().flat_map(|resumed| &resumed.taken_over) {
        if !left.remove(&taken.round) {
            return Err(ScheduleError::Unplanned(taken.round.folder()));
        }
    }
    let mut turns = order.iter().filter(|round| left.contains(round));
    let mut under_way = BTreeSet::new();
    for (_, event) in &round_log.events[2..] {
        match event {
            Event::RoundBegan(round) if turns.next() != Some(round) => {
                return Err(ScheduleError::OutOfTurn(round.folder()));
            }
            Event::RoundBegan(_) if under_way.len() >= schedule.jobs => {
                return Err(ScheduleError::TooManyAtOnce(schedule.jobs));
            }
            Event::RoundBegan(round) => drop(under_way.insert(round)),
            Event::RoundSealed { round, .. } if !under_way.remove(round) => {
                return Err(ScheduleError::NotUnderWay(round.folder()));
            }
            Event::RoundSealed { .. } | Event::Signal { .. } | Event::Killed | Event::Warning { .. } => {}
            Event::InputsChanged { .. } | Event::LeftOut { .. } => {}
            Event::Redacted(_) | Event::Finished(_) | Event::Sealed { .. } => {}
            _ => return Err(ScheduleError::OtherEvent),
        }
    }
    Ok(())
}

/// What lies in `arms/` and is in none of the rounds.
fn strays(run: &StoredRun, kept: &[&RoundId]) -> Result<BTreeSet<String>> {
    let Ok(arms) = run.dir().open_dir(layout::ARMS) else { return Ok(BTreeSet::new()) };
    let folders: HashSet<String> = kept.iter().map(|round| round.folder()).collect();
    let paths = list_entries(&arms, &format!("{}/", layout::ARMS))?.into_iter().map(|(path, _)| path);
    let places = paths
        .filter(|path| !layout::is_left_by_macos(path))
        .map(|path| Vec::from_iter(path.split('/').take(3)).join("/"));
    Ok(places
        .filter(|place| !folders.contains(place))
        .map(|place| format!("{place}: the record gives no such round"))
        .collect())
}

fn notes_on_resuming(round_log: &RoundLog) -> Vec<String> {
    let Some(resumed) = &round_log.schedule.resumed else { return Vec::new() };
    let mut notes = vec![format!("{} round(s) are taken over from {}", resumed.taken_over.len(), resumed.from)];
    if !resumed.replaced.is_empty() {
        notes.push(format!("these attempts were cut short and are not here: {}", resumed.replaced.join(", ")));
    }
    notes
}

/// What every round must fit.
struct EnclosingRun<'a> {
    run: &'a StoredRun,
    round_log: &'a RoundLog,
    record: &'a RunRecord,
}

impl EnclosingRun<'_> {
    /// The round's problems, and its notes.
    fn check_round(&self, id: &RoundId, audit: impl Fn(&StoredRun) -> FullAudit) -> (Vec<String>, Vec<String>) {
        let round = match self.run.round(&id.folder()) {
            Ok(round) if !round.has_rounds() => round,
            _ => return (vec!["the record says that this round was sealed, and it is missing".to_owned()], Vec::new()),
        };
        let audited = audit(&round);
        let mut problems: Vec<String> = audited.checks().iter().flat_map(|(_, check)| check.problems.clone()).collect();
        if audited.conclusion != Conclusion::Intact && problems.is_empty() {
            problems.push(format!("it is {}", audited.conclusion));
        }
        let record = round.record().unwrap_or_default();
        let mut params = self.round_log.schedule.params.0[&id.arm].as_object().into_iter().flatten();
        let is_from_older_run =
            self.round_log.taken_over(id).is_some() && (2..self.record.format_version).contains(&record.format_version);
        let rules = [
            (
                audited.manifest_sha256.as_ref() == self.round_log.sealed.get(id),
                "its manifest is not the one that was sealed",
            ),
            (record.campaign_id == self.round_log.campaign_id_of(id), "it is another round, or one of another run"),
            (record.format_version == self.record.format_version || is_from_older_run, "it has another format"),
            (record.protocol_sha256 == self.record.protocol_sha256, "it ran another protocol"),
            (record.only == self.record.only, "it ran another choice of cases"),
            (
                params.all(|(name, value)| could_be_same(value, &record.params[name])),
                "it ran with other params than its arm's",
            ),
            (round.has_the_inputs_of(self.run), "it ran with other rows, golden files or another snapshot"),
        ];
        problems.extend(rules.into_iter().filter(|(holds, _)| !holds).map(|(_, problem)| problem.to_owned()));
        (problems, audited.notes)
    }
}
