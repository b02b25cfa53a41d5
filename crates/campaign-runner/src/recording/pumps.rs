//! The three threads that move a recording's bytes.

use std::fs::File;
use std::io::{self, Read, Write};
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, PoisonError};

use campaign_evidence::Direction;
use campaign_evidence::events::ServerSetup;
use campaign_redact::Pieces;
use campaign_wire::{Frame, LineReader};

use super::desk::Desk;

/// The desk is gone once the run is being sealed.
#[derive(Clone)]
pub struct SharedDesk(Arc<Mutex<Option<Desk>>>);

impl SharedDesk {
    pub fn new(desk: Desk) -> SharedDesk {
        SharedDesk(Arc::new(Mutex::new(Some(desk))))
    }

    pub fn with<T>(&self, work: impl FnOnce(&mut Option<Desk>) -> T) -> T {
        work(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn write(&self, write: impl FnOnce(&mut Desk) -> campaign_evidence::Result<()>) {
        self.with(|desk| desk.as_mut().map(|desk| desk.attempt(write)));
    }
}

/// What can end a recording, or must before it is sealed.
#[derive(PartialEq)]
pub enum Turn {
    ClientLeft,
    Signal,
    Exited,
    OutputEnded,
    LogEnded,
}

/// Takes the server's stdin, stdout and stderr.
pub fn start_pumps(desk: &SharedDesk, [mut input, output, log]: [File; 3], tell: &Sender<Turn>) -> io::Result<()> {
    let start = |pump: Box<dyn FnOnce(SharedDesk, Sender<Turn>) + Send>| {
        let (desk, tell) = (desk.clone(), tell.clone());
        std::thread::Builder::new().stack_size(8 << 20).spawn(move || pump(desk, tell)).map(drop)
    };
    start(Box::new(move |desk, tell| {
        pump(io::stdin(), &mut input, Direction::Sent, &desk);
        // This comes before the server's input ends, so that its exit is not taken for its own doing.
        let _ = tell.send(Turn::ClientLeft);
        drop(input);
    }))?;
    start(Box::new(move |desk, tell| {
        pump(output, &mut io::stdout(), Direction::Received, &desk);
        let _ = tell.send(Turn::OutputEnded);
    }))?;
    start(Box::new(move |desk, tell| {
        pump_log(log, &desk);
        let _ = tell.send(Turn::LogEnded);
    }))
}

/// Until `source` ends. A line is in the record before its last byte is passed on, so that a kill loses none that the
/// other side has seen. What cannot be passed on any more is still recorded.
fn pump(mut source: impl Read, target: &mut impl Write, direction: Direction, desk: &SharedDesk) {
    let mut lines = LineReader::new(ServerSetup::default().max_message_bytes);
    let mut buffer = vec![0; 64 << 10];
    let take = |frame| desk.write(|desk| desk.take_line(direction, frame, desk.clock.now()));
    while let Ok(read @ 1..) = source.read(&mut buffer) {
        lines.push(&buffer[..read], take);
        let _ = target.write_all(&buffer[..read]).and_then(|()| target.flush());
    }
    Some(lines.take()).filter(|rest| !rest.is_empty()).map(Frame::Line).into_iter().for_each(take);
}

/// The client gets the server's stderr as the log has it: redacted.
fn pump_log(mut log: File, desk: &SharedDesk) {
    let Some(redactor) = desk.with(|desk| desk.as_ref().map(|desk| desk.journal.redactor.clone())) else { return };
    let mut pieces = Pieces::default();
    let mut buffer = vec![0; 64 << 10];
    while let Ok(read @ 1..) = log.read(&mut buffer) {
        desk.write(|desk| desk.stderr.append(&buffer[..read]));
        let _ = io::stderr().write_all(&redactor.quiet().bytes(pieces.push(&buffer[..read], redactor.finder())));
    }
    let _ = io::stderr().write_all(&redactor.quiet().bytes(&pieces.finish()));
}
