//! Checks 3 and 4 for a run with arms: every round is there, in its turn, and holds; and the whole follows from them.

use std::collections::{BTreeSet, HashSet};

use campaign_course::run_json;
use campaign_evidence::events::{Event, ServerSetup};
use campaign_evidence::rounds::{RoundId, order_of_rounds};
use campaign_evidence::{Result, RoundLog, StoredRun, layout, list_entries, parallel_map, sha256_hex};
use campaign_protocol::{Param, Protocol, Rounds};
use campaign_score::ScoredRounds;

use crate::derived_files::{DerivedFiles, KnownHashes, compare_record};
use crate::enclosing::EnclosingRun;
use crate::replayed::{ONE_ROUND, record_stops_early};
use crate::report::{Check, DeepChecks, FullAudit};
use crate::rescore::summary_of_round;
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
    let Some((_, Event::Sealed(seal))) = round_log.events.last() else {
        return Err(record_stops_early(run));
    };
    let (record, ending) = run_json::of_rounds(protocol, &round_log);
    let mut problems = compare_record(run, &record, &[]);
    problems.extend(check_schedule(protocol, plan, &round_log).err().map(|why| format!("{}: {why}", layout::EVENTS)));
    if record.protocol_sha256 != sha256_hex(&run.read(layout::PROTOCOL)?) {
        problems.push("protocol.json is not the protocol that run.json names".to_owned());
    }
    let kept: Vec<&RoundId> = round_log.kept(&record.tampered).collect();
    problems.extend(strays(run, &kept)?);
    problems.extend(DerivedFiles::new(run, &KnownHashes::default()).into_problems(protocol)?);
    let streams = [layout::TRANSCRIPT, layout::STDERR].map(str::to_owned).into_iter().chain(protocol.logs());
    let written = streams.filter(|path| run.dir().size(path).is_ok_and(|bytes| bytes > 0));
    problems.extend(written.map(|path| format!("{path}: it is not empty, though only the rounds have servers")));
    let opening = &round_log.opening;
    let has_setup = opening.setups().ne([&ServerSetup::default()])
        || !opening.default_timeout.is_zero()
        || opening.agents.is_some();
    if has_setup
        || record.server.executable_sha256.is_some()
        || !record.files.is_empty()
        || !record.artifacts.is_empty()
    {
        problems.push("the record tells of a server or of files, which only the rounds have".to_owned());
    }

    let whole = EnclosingRun::new(run, &round_log, &record, ending);
    let audits = parallel_map(&kept, threads, |(): &mut (), id| whole.check_round(id, &audit));
    let mut notes = notes_on_resuming(&round_log);

    for (id, (found, audited)) in kept.iter().zip(audits) {
        problems.extend(found.into_iter().map(|problem| format!("{}: {problem}", id.folder())));
        // Each round says of itself that it is only one.
        let new: Vec<String> =
            audited.notes.into_iter().filter(|note| !notes.contains(note) && note != ONE_ROUND).collect();
        notes.extend(new.into_iter().take(MAX_NOTES.saturating_sub(notes.len())));
    }
    if !problems.is_empty() {
        let verdict = Check::not_checked("the rounds do not hold");
        return Ok(DeepChecks { receipts: Check::of(problems, ""), verdict, notes });
    }
    let summary = ScoredRounds::read(protocol, run, &record, summary_of_round)?.summary();
    let planned = plan.count * plan.arms.len() as u64;
    let detail = format!("{} of {planned} rounds are there, and each follows from its record", kept.len());
    let verdict = check_summary(run, &record, summary, seal, &mut notes)?;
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
    #[error("its params are not those that its arms share")]
    UnsharedParams,
    #[error("it holds an event that only a run with a server has")]
    OtherEvent,
}

fn check_schedule(protocol: &Protocol, plan: &Rounds, round_log: &RoundLog) -> std::result::Result<(), ScheduleError> {
    let schedule = &round_log.schedule;
    for (name, params) in schedule.params.0.as_object().into_iter().flatten() {
        if !plan.arms.contains_key(name)
            || params.as_object().is_none_or(|params| params.keys().any(|param| !protocol.params.contains_key(param)))
        {
            return Err(ScheduleError::OtherParams(name.clone()));
        }
    }
    for (name, arm) in &plan.arms {
        let is_as_written = |(param, declared): (&String, &Param)| {
            let scheduled = schedule.params.0[name].get(param);
            match arm.params.get(param) {
                Some(of_arm) => of_arm.literal().is_none_or(|value| scheduled == Some(value)),
                // Only a template can differ from round to round.
                None => {
                    scheduled.is_some() || declared.default.as_ref().is_some_and(|default| default.literal().is_none())
                }
            }
        };
        if !protocol.params.iter().all(is_as_written) {
            return Err(ScheduleError::OtherParams(name.clone()));
        }
    }
    if round_log.opening.params.0 != schedule.shared_params() {
        return Err(ScheduleError::UnsharedParams);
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
