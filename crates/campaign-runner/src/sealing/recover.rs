//! Makes the derived files again from the record: after a kill, and after something else has changed one of them.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use campaign_course::run_json::{self, Ending};
use campaign_course::{Course, Derived, replay};
use campaign_evidence::event_log::{RecordReader, RecordWriter};
use campaign_evidence::events::Event;
use campaign_evidence::{
    Epoch, NamedServer, PointerUpdate, RunRecord, RunWriter, StoredRun, layout, whole_microseconds,
};
use campaign_protocol::Protocol;
use campaign_redact::Redacted;
use campaign_score::Scoreboard;

use crate::driving::mailbox::Clock;
use crate::error::Error;
use crate::planning::plan::Shared;
use crate::sealing::sealer::{SealOptions, Sealed, Sealer};

/// Puts derived files in place, unless they are there already.
pub struct Restorer<'w> {
    pub run: StoredRun,
    writer: &'w mut RunWriter,
    derived: HashSet<String>,
}

impl<'w> Restorer<'w> {
    pub fn new(writer: &'w mut RunWriter) -> campaign_evidence::Result<Self> {
        Ok(Restorer { run: StoredRun::folder(writer.path())?, writer, derived: HashSet::new() })
    }

    fn replay<'p>(&mut self, protocol: &'p Protocol) -> campaign_evidence::Result<Course<'p>> {
        let record = RecordReader::open(self.writer.dir())?;
        replay(protocol, record, |derived| self.restore(&derived)).map(|replayed| replayed.course)
    }

    pub fn restore(&mut self, derived: &Derived) -> campaign_evidence::Result<()> {
        let path = derived.path();
        self.derived.insert(path.clone());
        match derived {
            Derived::Trial(_) if self.writer.has(&path) => return Ok(()),
            Derived::Trial(trial) => return self.writer.write_trial(&Redacted::derived(trial)),
            Derived::Receipt(receipt) => self.writer.close_trials(&receipt.case)?,
            Derived::Document(..) => {}
        }
        // That of a recording has no cases until its end, and is then written anew.
        if self.run.has(&path) && path != layout::PROTOCOL {
            if self.writer.has(&path) && derived.is_stored_as(&self.run.read(&path)?) {
                return Ok(());
            }
            self.writer.set_aside(&path)?;
        }
        self.writer.write_json(&path, &Redacted::derived(derived))
    }

    /// Of the files that were adopted, those that neither the record nor the protocol gives.
    pub fn set_aside_the_rest(&mut self, protocol: &Protocol) -> campaign_evidence::Result<()> {
        self.derived.extend(protocol.copies().map(|copy| copy.path).chain(protocol.logs()));
        let is_stray = |path: &&str| !self.derived.contains(*path) && !layout::OF_EVERY_RUN.contains(path);
        let strays = Vec::from_iter(self.writer.settled_paths().filter(is_stray).map(str::to_owned));
        strays.iter().try_for_each(|path| self.writer.set_aside(path))
    }
}

/// Writes the receipts and the catalog that were moved aside as tampered with.
pub fn restore_derived(writer: &mut RunWriter) -> campaign_evidence::Result<()> {
    let mut restorer = Restorer::new(writer)?;
    // The stored protocol has its rows as they were redacted, which the live one has not.
    let protocol =
        campaign_protocol::load::stored(&restorer.run).map_err(|why| restorer.run.invalid(layout::PROTOCOL, why))?;
    restorer.replay(&protocol).map(drop)
}

/// A run whose runner is gone, in the hands of this process.
pub struct KilledRun {
    pub protocol: Protocol,
    /// As `run.json` has it.
    pub stored: RunRecord,
    pub writer: RunWriter,
    pub how_to_seal: SealOptions<'static>,
}

impl KilledRun {
    pub fn adopt(run: &StoredRun, shared: &Shared) -> Result<KilledRun, Error> {
        let refuse = |why: &dyn std::fmt::Display| Error::Usage(why.to_string());
        if !run.has(layout::RUN) {
            return Err(refuse(&format!("{} has no run.json, so it is not a run of campaign", run.path().display())));
        }
        let stored = run.record().map_err(|error| refuse(&error))?;
        let mut writer = RunWriter::adopt(run, &stored).map_err(|error| match error {
            campaign_evidence::Error::Io { .. } => error.into(),
            refused => refuse(&refused),
        })?;
        let protocol = campaign_protocol::load::stored(run).map_err(|error| refuse(&error))?;
        protocol.own_folders().for_each(|folder| writer.reserve(folder));
        let mut unknown_secrets = shared.secrets.lacking(&stored.campaign_id, &stored.declared_checks);
        // Older releases kept no checks for these.
        if stored.format_version < 3 && (run.has_rounds() || run.is_recording()) {
            unknown_secrets.push("the secrets of a run of an older release".to_owned());
        }
        let pointer = pointer_update(writer.path(), &stored);
        let how_to_seal = SealOptions { board: None, unknown_secrets, host: None, key: None, pointer };
        Ok(KilledRun { protocol, stored, writer, how_to_seal })
    }
}

/// A clock for the events that are added to a killed run, and how far into the run it starts.
pub fn clock_after(record: &RunRecord, last_seen: Duration) -> (Clock, Duration) {
    let since_start = Epoch::parse(&record.started_at).map_or(Duration::ZERO, Epoch::elapsed);
    (Clock::start(), whole_microseconds(since_start.max(last_seen)))
}

/// Seals what a killed run with one server left behind, as failed.
pub fn seal_orphan(run: &StoredRun, shared: &Shared) -> Result<Sealed, Error> {
    let KilledRun { protocol, stored, mut writer, how_to_seal } = KilledRun::adopt(run, shared)?;
    protocol.server_names().map(layout::catalog_of).chain(protocol.logs()).for_each(|path| writer.adopt_file(&path));
    let Recovered { record, ending, board, servers, events, last_seen } = recover(&protocol, stored, &mut writer)?;
    let redactor = shared.redactor_after(&record);
    let clock = clock_after(&record, last_seen);
    let how_to_seal = SealOptions { board, ..how_to_seal };
    let warnings_heard = record.warnings.len();
    let mut sealer =
        Sealer { protocol: &protocol, redactor: &redactor, writer, events, record, ending, servers, clock };
    for name in protocol.artifacts.keys() {
        sealer.record.artifacts.entry(name.clone()).or_default();
    }
    sealer.find_tampering()?;
    let mut sealed = sealer.seal(how_to_seal, warnings_heard)?;
    sealed.folder = run.path().to_owned();
    Ok(sealed)
}

#[derive(Default)]
struct Recovered<'p> {
    record: RunRecord,
    ending: Ending,
    /// `None` if there is no record to replay.
    board: Option<Scoreboard<'p>>,
    servers: Vec<NamedServer>,
    events: Option<RecordWriter>,
    last_seen: Duration,
}

/// Takes the run to its end, with a receipt for everything that it had received.
fn recover<'p>(
    protocol: &'p Protocol,
    mut stored: RunRecord,
    writer: &mut RunWriter,
) -> campaign_evidence::Result<Recovered<'p>> {
    let mut ending = Ending::default();
    run_json::note(&mut stored, &mut ending, &Event::Killed, Epoch::default(), Duration::ZERO);
    if stored.format_version == 1 {
        return Ok(Recovered { record: stored, ending, ..Recovered::default() });
    }
    let mut events = RecordWriter::open(writer.dir())?;
    // A file of trials lacks those that waited for an earlier one, so each is made anew.
    for (file, _) in writer.dir().open_dir(layout::TRIALS).and_then(|trials| trials.entries()).unwrap_or_default() {
        let file = file.to_string_lossy();
        let case = file.strip_suffix(".jsonl").and_then(|name| protocol.case_behind(name));
        if case.is_some_and(|case| protocol.case(case).def.repeat.is_some()) {
            let _ = writer.dir().remove(format!("{}/{file}", layout::TRIALS));
        }
    }
    let mut restorer = Restorer::new(writer)?;
    let mut course = match restorer.replay(protocol) {
        Ok(course) => course,
        Err(error @ campaign_evidence::Error::Io { .. }) => return Err(error),
        // The runner writes no such record, so something else has been at it.
        Err(_) => {
            writer.set_aside(layout::TRANSCRIPT)?;
            writer.set_aside(layout::EVENTS)?;
            return Ok(Recovered {
                record: stored,
                ending,
                events: Some(RecordWriter::open(writer.dir())?),
                ..Recovered::default()
            });
        }
    };
    let last_seen = course.now();
    events.event(last_seen, &Redacted::derived(&Event::Killed))?;
    course.on_event(Event::Killed.into(), last_seen).map_err(|why| restorer.run.invalid(layout::EVENTS, why))?;
    while let Some(order) = course.next_order() {
        Derived::of(order, protocol).iter().try_for_each(|derived| restorer.restore(derived))?;
    }
    restorer.set_aside_the_rest(protocol)?;
    let record = course.record();
    Ok(Recovered {
        servers: course.named_servers(&record.server.executable_sha256),
        record,
        ending: course.ending(),
        board: Some(course.into_board()),
        events: Some(events),
        last_seen,
    })
}

/// A killed run becomes the latest only if it is the newest, and is where it was made.
pub fn pointer_update(folder: &Path, record: &RunRecord) -> PointerUpdate {
    let newest = StoredRun::through_pointer(&folder.with_file_name(layout::POINTER));
    let newest = newest.and_then(|(newest, _)| newest.record());
    let is_newest = !newest.is_ok_and(|newest| newest.started_at > record.started_at);
    let deserves_it = is_newest && record.only.is_empty() && folder.ends_with(&record.campaign_id);
    if deserves_it { PointerUpdate::Move } else { PointerUpdate::Keep }
}
