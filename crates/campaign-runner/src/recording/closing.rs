//! The seal of a recording, whether its session ended or its runner was killed.

use std::time::Duration;

use campaign_course::account;
use campaign_course::recording::{ReplayedRecording, replay};
use campaign_evidence::events::Event;
use campaign_evidence::record::{RecordReader, RecordWriter};
use campaign_evidence::{Distrust, PointerUpdate, Result, RunWriter, StoredRun, layout};
use campaign_protocol::Protocol;
use campaign_redact::{Redacted, Redactor};

use super::desk::Desk;
use crate::error::Error;
use crate::inputs::Survey;
use crate::recover::{self, Orphan, Restorer};
use crate::sealer::{Sealed, Sealer, Terms};

/// Puts every derived file in place that is not there as it should be.
fn restore(restorer: &mut Restorer<'_>) -> Result<ReplayedRecording> {
    replay(RecordReader::open(restorer.run.dir())?, |derived| restorer.restore(&derived))
}

fn stored_protocol(writer: &RunWriter) -> Result<Protocol> {
    let run = StoredRun::folder(writer.path())?;
    campaign_protocol::load_stored(&run).map_err(|why| run.invalid(layout::PROTOCOL, why))
}

/// `desk` has seen the end of the server.
pub fn seal(desk: Desk, executable_sha256: Option<String>, survey: &Survey) -> Result<Sealed> {
    let Desk { clock, mut journal, stderr, observer, writer, .. } = desk;
    let mut record = observer.record().clone();
    record.server.executable_sha256 = executable_sha256;
    record.dropped_lines = journal.dropped_lines;
    record.lines_quoting_markers = journal.lines_quoting_markers;
    let protocol = stored_protocol(&writer)?;
    let (redactor, events) = (&journal.redactor, journal.record.take());
    let mut sealer = Sealer {
        protocol: &protocol,
        redactor,
        writer,
        events,
        record,
        servers: Vec::new(),
        clock: (clock, Duration::ZERO),
    };
    sealer.close_log(stderr)?;
    sealer.find_tampering()?;
    if !sealer.record.tampered.is_empty() && !account::is_record_lost(&sealer.record) {
        restore(&mut Restorer::new(&mut sealer.writer)?)?;
    }
    sealer.report_changed_inputs(survey)?;
    // A signal is how many clients end a session, so it fails nothing.
    let terms = Terms {
        scorer: None,
        distrust: Distrust::FilesWithCredentials,
        host: None,
        key: None,
        pointer: PointerUpdate::Move,
    };
    sealer.seal(terms, 0)
}

/// Seals what a killed recording left behind, as failed.
pub fn seal_orphan(run: &StoredRun) -> std::result::Result<Sealed, Error> {
    let Orphan { protocol, stored, mut writer } = Orphan::adopt(run)?;
    let mut events = RecordWriter::open(writer.dir())?;
    let mut restorer = Restorer::new(&mut writer)?;
    let ReplayedRecording { mut observer, last_seen, .. } = restore(&mut restorer)?;
    events.event(last_seen, &Redacted::derived(&Event::Killed))?;
    observer.on_event(&Event::Killed, last_seen).map_err(|why| run.invalid(layout::EVENTS, why))?;
    observer.take_derived().iter().try_for_each(|derived| restorer.restore(derived))?;
    restorer.set_aside_the_rest()?;

    let record = observer.record().clone();
    let redactor = Redactor::resuming(protocol.secrets.in_environment(), record.credentials.clone());
    let pointer = recover::pointer_update(&writer, &stored);
    let terms = Terms { scorer: None, distrust: Distrust::Everything, host: None, key: None, pointer };
    let (protocol, clock) = (stored_protocol(&writer)?, recover::clock_after(&record, last_seen));
    let mut sealer = Sealer {
        protocol: &protocol,
        redactor: &redactor,
        writer,
        events: Some(events),
        record,
        servers: Vec::new(),
        clock,
    };
    sealer.find_tampering()?;
    let mut sealed = sealer.seal(terms, 0)?;
    sealed.folder = run.path().to_owned();
    Ok(sealed)
}
