//! The three threads that move a recording's bytes.

use std::fs::File;
use std::io::{self, Read, Write};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, PoisonError};

use campaign_evidence::Direction;
use campaign_evidence::events::ServerSetup;
use campaign_redact::Pieces;
use campaign_wire::{Frame, LineReader};

use super::recorder::Recorder;

/// The recorder is gone once the run is being sealed.
#[derive(Clone)]
pub struct SharedRecorder(Arc<Mutex<Option<Recorder>>>);

impl SharedRecorder {
    pub fn new(recorder: Recorder) -> SharedRecorder {
        SharedRecorder(Arc::new(Mutex::new(Some(recorder))))
    }

    pub fn with<T>(&self, work: impl FnOnce(&mut Option<Recorder>) -> T) -> T {
        work(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn write(&self, write: impl FnOnce(&mut Recorder) -> campaign_evidence::Result<()>) {
        self.with(|recorder| recorder.as_mut().map(|recorder| recorder.attempt(write)));
    }
}

/// What can end a recording, or must before it is sealed.
#[derive(PartialEq)]
pub enum Milestone {
    ClientLeft,
    Signal,
    Exited,
    OutputEnded,
    LogEnded,
}

/// Takes the server's stdin, stdout and stderr.
pub fn start_pumps(
    recorder: &SharedRecorder,
    [mut input, output, log]: [File; 3],
    tell: &Sender<Milestone>,
) -> io::Result<()> {
    let start = |pump: Box<dyn FnOnce(SharedRecorder, Sender<Milestone>) + Send>| {
        let recorder = recorder.clone();
        let tell = tell.clone();
        std::thread::Builder::new().stack_size(8 << 20).spawn(move || pump(recorder, tell)).map(drop)
    };
    start(Box::new(move |recorder, tell| {
        pump(io::stdin(), &mut input, Direction::Sent, &recorder);
        // This comes before the server's input ends, so that its exit is not taken for its own doing.
        let _ = tell.send(Milestone::ClientLeft);
        drop(input);
    }))?;
    start(Box::new(move |recorder, tell| {
        pump(output, &mut io::stdout(), Direction::Received, &recorder);
        let _ = tell.send(Milestone::OutputEnded);
    }))?;
    start(Box::new(move |recorder, tell| {
        pump_log(log, &recorder);
        let _ = tell.send(Milestone::LogEnded);
    }))
}

/// Until `source` ends. A line is in the record before its last byte is passed on, so that a kill loses none that the
/// other side has seen. What cannot be passed on any more is still recorded.
fn pump(mut source: impl Read, target: &mut impl Write, direction: Direction, recorder: &SharedRecorder) {
    let mut lines = LineReader::new(ServerSetup::default().max_message_bytes);
    let mut buffer = vec![0; 64 << 10];
    let take = |frame| recorder.write(|recorder| recorder.take_line(direction, frame, recorder.clock.now()));
    while let Ok(read @ 1..) = source.read(&mut buffer) {
        lines.push(&buffer[..read], take);
        let _ = target.write_all(&buffer[..read]).and_then(|()| target.flush());
    }
    Some(lines.take()).filter(|rest| !rest.is_empty()).map(Frame::Line).into_iter().for_each(take);
}

/// The client gets the server's stderr as the log has it: redacted.
fn pump_log(mut log: File, recorder: &SharedRecorder) {
    let Some(redactor) = recorder.with(|recorder| recorder.as_ref().map(|recorder| recorder.journal.redactor.clone()))
    else {
        return;
    };
    let mut pieces = Pieces::default();
    let mut buffer = vec![0; 64 << 10];
    while let Ok(read @ 1..) = log.read(&mut buffer) {
        recorder.write(|recorder| recorder.stderr.append(&buffer[..read]));
        let _ = io::stderr().write_all(&redactor.quiet().bytes(pieces.push(&buffer[..read], redactor.finder())));
    }
    let _ = io::stderr().write_all(&redactor.quiet().bytes(&pieces.finish()));
}
