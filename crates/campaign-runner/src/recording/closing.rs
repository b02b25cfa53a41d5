//! The seal of a recording, whether its session ended or its runner was killed.

use std::time::Duration;

use campaign_course::recording::{ReplayedRecording, replay};
use campaign_course::run_json;
use campaign_evidence::event_log::{RecordReader, RecordWriter};
use campaign_evidence::events::Event;
use campaign_evidence::{PointerUpdate, Result, RunWriter, StoredRun, layout};
use campaign_protocol::Protocol;
use campaign_redact::Redacted;

use super::recorder::Recorder;
use crate::error::Error;
use crate::inputs::InputSurvey;
use crate::planning::plan::Shared;
use crate::sealing::recover::{self, KilledRun, Restorer};
use crate::sealing::sealer::{SealOptions, Sealed, Sealer};

/// Puts every derived file in place that is not there as it should be.
fn restore(restorer: &mut Restorer<'_>) -> Result<ReplayedRecording> {
    replay(RecordReader::open(restorer.run.dir())?, |derived| restorer.restore(&derived))
}

fn stored_protocol(writer: &RunWriter) -> Result<Protocol> {
    let run = StoredRun::folder(writer.path())?;
    campaign_protocol::load::stored(&run).map_err(|why| run.invalid(layout::PROTOCOL, why))
}

/// `recorder` has seen the end of the server.
pub fn seal(recorder: Recorder, executable_sha256: Option<String>, survey: &InputSurvey) -> Result<Sealed> {
    let Recorder { clock, mut journal, stderr, observer, writer, .. } = recorder;
    let mut record = observer.record().clone();
    record.server.executable_sha256 = executable_sha256;
    record.dropped_lines = journal.dropped_lines;
    record.lines_quoting_markers = journal.lines_quoting_markers;
    let protocol = stored_protocol(&writer)?;
    let redactor = &journal.redactor;
    let events = journal.record.take();
    let mut sealer = Sealer {
        protocol: &protocol,
        redactor,
        writer,
        events,
        record,
        ending: observer.ending(),
        servers: Vec::new(),
        clock: (clock, Duration::ZERO),
    };
    sealer.close_log(stderr)?;
    sealer.find_tampering()?;
    if !sealer.record.tampered.is_empty() && !run_json::is_record_lost(&sealer.record) {
        restore(&mut Restorer::new(&mut sealer.writer)?)?;
    }
    sealer.report_changed_inputs(survey)?;
    // A signal is how many clients end a session, so it fails nothing.
    let how_to_seal =
        SealOptions { board: None, unknown_secrets: Vec::new(), host: None, key: None, pointer: PointerUpdate::Move };
    sealer.seal(how_to_seal, 0)
}

/// Seals what a killed recording left behind, as failed.
pub fn seal_orphan(run: &StoredRun, shared: &Shared) -> std::result::Result<Sealed, Error> {
    let KilledRun { protocol, mut writer, how_to_seal, .. } = KilledRun::adopt(run, shared)?;
    let mut events = RecordWriter::open(writer.dir())?;
    let mut restorer = Restorer::new(&mut writer)?;
    let ReplayedRecording { mut observer, last_seen, .. } = restore(&mut restorer)?;
    events.event(last_seen, &Redacted::derived(&Event::Killed))?;
    observer.on_event(&Event::Killed, last_seen).map_err(|why| run.invalid(layout::EVENTS, why))?;
    observer.take_derived().iter().try_for_each(|derived| restorer.restore(derived))?;
    restorer.set_aside_the_rest(&protocol)?;

    let record = observer.record().clone();
    let redactor = shared.redactor_after(&record);
    let protocol = stored_protocol(&writer)?;
    let clock = recover::clock_after(&record, last_seen);
    let mut sealer = Sealer {
        protocol: &protocol,
        redactor: &redactor,
        writer,
        events: Some(events),
        record,
        ending: observer.ending(),
        servers: Vec::new(),
        clock,
    };
    sealer.find_tampering()?;
    let mut sealed = sealer.seal(how_to_seal, 0)?;
    sealed.folder = run.path().to_owned();
    Ok(sealed)
}
