//! Which rounds a run with arms has begun and sealed, by its events.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::error::Result;
use crate::layout::EVENTS;
use crate::logs::event_log::{Item, RecordReader};
use crate::records::events::{Event, Opening, Schedule};
use crate::records::rounds::{RoundId, TakenOver};
use crate::stored::StoredRun;

pub struct RoundLog {
    pub opening: Opening,
    pub schedule: Schedule,
    /// In order, starting with those that were taken over.
    pub begun: Vec<RoundId>,
    /// The hash of each round's manifest.
    pub sealed: BTreeMap<RoundId, String>,
    /// All of them, each with its time.
    pub events: Vec<(Duration, Event)>,
}

impl RoundLog {
    pub fn new(opening: Opening, schedule: Schedule) -> RoundLog {
        let taken_over = || schedule.resumed.iter().flat_map(|resumed| &resumed.taken_over);
        let first = [Event::Opened(Box::new(opening.clone())), Event::Scheduled(Box::new(schedule.clone()))];
        RoundLog {
            begun: taken_over().map(|taken| taken.round.clone()).collect(),
            sealed: taken_over().map(|taken| (taken.round.clone(), taken.manifest_sha256.clone())).collect(),
            events: first.map(|event| (Duration::ZERO, event)).into(),
            opening,
            schedule,
        }
    }

    pub fn add(&mut self, time: Duration, event: Event) {
        match &event {
            Event::RoundBegan(round) => self.begun.push(round.clone()),
            Event::RoundSealed { round, manifest_sha256 } => {
                drop(self.sealed.insert(round.clone(), manifest_sha256.clone()))
            }
            _ => {}
        }
        self.events.push((time, event));
    }

    pub fn read(run: &StoredRun) -> Result<RoundLog> {
        let mut record = RecordReader::of_events(run.dir())?;
        let (Some(Item::Event(_, Event::Opened(opening))), Some(Item::Event(_, Event::Scheduled(schedule)))) =
            (record.read()?, record.read()?)
        else {
            return Err(run.invalid(EVENTS, "it does not begin with the schedule of a run with rounds"));
        };
        let mut round_log = RoundLog::new(*opening, *schedule);
        while let Some(Item::Event(time, event)) = record.read()? {
            round_log.add(time, event);
        }
        Ok(round_log)
    }

    /// How the round came into this run, if it is from an earlier one.
    pub fn taken_over(&self, round: &RoundId) -> Option<&TakenOver> {
        self.schedule.resumed.as_ref()?.taken_over.iter().find(|taken| taken.round == *round)
    }

    /// The `campaign_id` that the round has.
    pub fn campaign_id_of(&self, round: &RoundId) -> String {
        round.campaign_id(self.taken_over(round).map_or(&self.opening.campaign_id, |taken| &taken.made_by))
    }

    /// The rounds that are sealed and still in their place, in order. `tampered` is that of `run.json`.
    pub fn kept<'a>(&'a self, tampered: &'a [String]) -> impl Iterator<Item = &'a RoundId> {
        self.begun.iter().filter(|round| self.sealed.contains_key(round) && !tampered.contains(&round.folder()))
    }
}
