//! Serves on this process's stdin and stdout.

use std::io::{self, Read, Write};
use std::ops::ControlFlow;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::JoinHandle;
use std::time::Duration;

use campaign_course::recording::Message;
use campaign_evidence::Outcome;
use campaign_evidence::events::ServerSetup;
use campaign_wire::{Frame, LineReader};
use serde_json::{Value, json};

use crate::lookup::refusal;
use crate::messages::{garbled, read_messages, response};
use crate::playback::{Playback, Said};
use crate::script::Lack;

const WAITING_LINES: usize = 1024;
/// The end of piped input follows its last line within this.
const MOMENT: Duration = Duration::from_millis(5);

struct Server {
    playback: Playback,
    reader: JoinHandle<()>,
    /// The ids of the requests that are met with silence, and not cancelled.
    unanswered: Vec<Value>,
}

/// Until stdin ends, or the recorded server did. It returns the status to exit with.
pub fn serve_stdio(playback: Playback) -> io::Result<u8> {
    let (sender, lines) = sync_channel(WAITING_LINES);
    let reader = std::thread::Builder::new().spawn(move || read_lines(&sender))?;
    let mut server = Server { playback, reader, unanswered: Vec::new() };
    let ended = lines.iter().try_for_each(|line| server.respond(line.trim_ascii()));
    if ended.is_continue() {
        let _ = server.unanswered.iter().try_for_each(|id| write(&explanation(id, Lack::Silence)));
    }
    Ok(ended.break_value().unwrap_or(0))
}

fn read_lines(sender: &SyncSender<Vec<u8>>) {
    let mut lines = LineReader::new(ServerSetup::default().max_message_bytes);
    let mut buffer = vec![0; 64 << 10];
    while let Ok(read @ 1..) = io::stdin().read(&mut buffer) {
        lines.push(&buffer[..read], |(Frame::Line(line) | Frame::Oversize(line))| drop(sender.send(line)));
    }
    drop(sender.send(lines.take()));
}

impl Server {
    fn respond(&mut self, line: &[u8]) -> ControlFlow<u8> {
        let messages = match read_messages(line) {
            Ok(messages) => messages,
            Err(_) if line.is_empty() => Vec::new(),
            Err(refusal) => return write(&refusal),
        };
        let mut batch = Vec::new();
        for message in messages {
            if let Message::Notification { params, .. } = &message {
                self.unanswered.retain(|id| *id != params["requestId"]);
            }
            for output in self.playback.take(0, message) {
                match output.what {
                    Said::Last(response) if line.starts_with(b"[") => batch.push(response),
                    Said::Last(message) | Said::OnTheWay(message) => write(&message)?,
                    Said::NoReply(lack) => self.withhold(output.request, lack)?,
                }
            }
        }
        if batch.is_empty() { ControlFlow::Continue(()) } else { write(&batch.into()) }
    }

    /// A script that has piped its requests in can neither time out nor start the server again, so it is told.
    fn withhold(&mut self, id: Value, lack: Lack) -> ControlFlow<u8> {
        std::thread::sleep(MOMENT);
        match lack {
            _ if self.reader.is_finished() => write(&explanation(&id, lack))?,
            Lack::Garbled => write(&garbled(&id))?,
            Lack::Silence => self.unanswered.push(id),
            Lack::Exit(status) => {
                let _ = writeln!(io::stderr(), "in the run, the server went away at this request");
                return ControlFlow::Break(status);
            }
        }
        ControlFlow::Continue(())
    }
}

fn explanation(id: &Value, lack: Lack) -> Value {
    let outcome = match lack {
        Lack::Garbled => Outcome::BadReply,
        Lack::Silence => Outcome::Timeout,
        Lack::Exit(_) => Outcome::ServerExit,
    };
    response(
        id,
        refusal(format!("in the run, this request got no reply: it ended {outcome}"), json!({"outcome": outcome})),
    )
}

/// A client that has left is no fault of ours.
fn write(message: &Value) -> ControlFlow<u8> {
    if writeln!(io::stdout(), "{message}").is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(0) }
}
