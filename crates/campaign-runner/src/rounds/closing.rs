//! The record of a run with rounds as it grows, and its seal.

use std::time::Duration;

use campaign_course::run_json;
use campaign_evidence::event_log::RecordWriter;
use campaign_evidence::events::Event;
use campaign_evidence::rounds::RoundId;
use campaign_evidence::{Epoch, IoContext, Result, RoundLog, RunWriter, StoredRun, layout, sha256_hex};
use campaign_os::Kind;
use campaign_protocol::Protocol;
use campaign_redact::{Redacted, Redactor};

use crate::driving::mailbox::Clock;
use crate::error::Error;
use crate::inputs::InputSurvey;
use crate::planning::copies::Copies;
use crate::planning::plan::Shared;
use crate::sealing::recover::{self, KilledRun, Restorer};
use crate::sealing::sealer::{SealOptions, Sealed, Sealer};

/// A run with rounds that is not sealed yet.
pub struct OpenRun {
    pub writer: RunWriter,
    pub events: RecordWriter,
    pub round_log: RoundLog,
    /// A clock, and how far into the run it started.
    pub clock: (Clock, Duration),
}

pub fn write_events(round_log: &RoundLog, events: &mut RecordWriter) -> Result<()> {
    round_log.events.iter().try_for_each(|(time, event)| events.event(*time, &Redacted::derived(event)))
}

impl OpenRun {
    pub fn note(&mut self, event: Redacted<Event>) -> Result<()> {
        let (clock, head_start) = self.clock;
        let time = head_start + clock.now();
        self.events.event(time, &Redacted::derived(&*event))?;
        self.round_log.add(time, event.into_inner());
        Ok(())
    }

    /// What the rounds count their own starts from.
    pub fn start(&self) -> (Epoch, Clock) {
        (Epoch::parse(&self.round_log.opening.started_at).unwrap_or_default(), self.clock.0)
    }

    pub fn note_sealed(&mut self, round: RoundId, manifest_sha256: String, finished_at: &str) -> Result<()> {
        // A round that was sealed later went by the wall clock, which can be ahead of ours.
        let (epoch, clock) = self.start();
        let ended = epoch.until(Epoch::parse(finished_at).unwrap_or_default());
        self.clock.1 = self.clock.1.max(ended.saturating_sub(clock.now()));
        self.note(Redacted::derived(Event::RoundSealed { round, manifest_sha256 }))
    }

    /// Unless the run was killed, its copies are put back if they were tampered with, and its inputs are looked at again.
    pub fn seal(
        mut self,
        protocol: &Protocol,
        (shared, redactor): (&Shared, &Redactor),
        of_live_run: Option<(&Copies<'_>, &InputSurvey)>,
        how_to_seal: SealOptions<'_>,
    ) -> Result<Sealed> {
        protocol.own_folders().chain([layout::ARMS]).for_each(|folder| self.writer.reserve(folder));
        let unfinished = self.round_log.begun.iter().filter(|round| !self.round_log.sealed.contains_key(round));
        for round in Vec::from_iter(unfinished.cloned()) {
            self.seal_round(round, shared)?;
        }
        let OpenRun { mut writer, events, round_log, clock } = self;
        for (round, manifest_sha256) in &round_log.sealed {
            writer.settle_round(&round.folder(), manifest_sha256)?;
        }
        let (record, ending) = run_json::of_rounds(protocol, &round_log);
        let mut sealer =
            Sealer { protocol, redactor, writer, events: Some(events), record, ending, servers: Vec::new(), clock };
        sealer.find_tampering()?;
        if let Some(events) = sealer.events.as_mut().filter(|events| events.has_no_event()) {
            write_events(&round_log, events)?;
        }
        if let Some((copies, survey)) = of_live_run {
            copies.write_missing(&mut sealer.writer)?;
            sealer.report_changed_inputs(survey)?;
        }
        sealer.seal(how_to_seal, 0)
    }

    /// Closes a round that was left open. If that cannot be done, what is there counts as tampered with.
    fn seal_round(&mut self, round: RoundId, shared: &Shared) -> Result<()> {
        let whole = StoredRun::folder(self.writer.path())?;
        remove_half_made_rounds(&whole, &round.arm)?;
        let Ok(run) = whole.round(&round.folder()) else { return Ok(()) };
        if !run.has(layout::MANIFEST) {
            let _ = recover::seal_orphan(&run, shared);
        }
        match (run.read(layout::MANIFEST), run.record()) {
            (Ok(manifest), Ok(record)) => {
                self.note_sealed(round, sha256_hex(&manifest), &record.finished_at.unwrap_or_default())
            }
            _ => self.writer.set_aside(&round.folder()),
        }
    }
}

fn remove_half_made_rounds(whole: &StoredRun, arm: &str) -> Result<()> {
    let folder = format!("{}/{arm}", layout::ARMS);
    for (name, kind) in whole.dir().open_dir(&folder).and_then(|arm| arm.entries()).unwrap_or_default() {
        if kind == Kind::Dir && name.to_string_lossy().starts_with(layout::PARTIAL) {
            let path = whole.path().join(&folder).join(name);
            std::fs::remove_dir_all(&path).to("remove", &path)?;
        }
    }
    Ok(())
}

/// Seals what a killed run with rounds left behind, as failed.
pub fn seal_orphan(run: &StoredRun, shared: &Shared) -> std::result::Result<Sealed, Error> {
    let KilledRun { protocol, mut writer, how_to_seal, .. } = KilledRun::adopt(run, shared)?;
    let round_log = RoundLog::read(run).map_err(|error| Error::Usage(error.to_string()))?;
    let (record, _) = run_json::of_rounds(&protocol, &round_log);
    // It has no server of its own, so nothing is derived, and nothing was said.
    Restorer::new(&mut writer)?.set_aside_the_rest(&protocol)?;
    for stream in [layout::TRANSCRIPT, layout::STDERR] {
        if run.dir().size(stream).is_ok_and(|bytes| bytes > 0) {
            writer.set_aside(stream)?;
        }
    }
    let clock = recover::clock_after(&record, round_log.events.last().map_or(Duration::ZERO, |(time, _)| *time));
    let mut open = OpenRun { events: RecordWriter::open(writer.dir())?, writer, round_log, clock };
    open.note(Redacted::derived(Event::Killed))?;
    let redactor = shared.redactor_after(&record);
    let mut sealed = open.seal(&protocol, (shared, &redactor), None, how_to_seal)?;
    sealed.folder = run.path().to_owned();
    Ok(sealed)
}
