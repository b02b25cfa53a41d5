//! Serves on this process's stdin and stdout.

use std::io::{self, Read, Write};
use std::ops::ControlFlow;

use campaign_evidence::events::ServerSetup;
use campaign_wire::{Frame, LineReader};
use serde_json::Value;

use crate::playback::{Playback, Said, read_messages};

/// Until stdin ends, or the recorded server did. It returns the status to exit with.
pub fn serve_stdio(mut playback: Playback) -> u8 {
    let mut lines = LineReader::new(ServerSetup::default().max_message_bytes);
    let mut buffer = vec![0; 64 << 10];
    let mut is_open = true;
    while is_open {
        let mut frames = Vec::new();
        match io::stdin().read(&mut buffer) {
            Ok(read @ 1..) => lines.push(&buffer[..read], |frame| frames.push(frame)),
            _ => {
                frames.push(Frame::Line(lines.take()));
                is_open = false;
            }
        }
        for Frame::Line(line) | Frame::Oversize(line) in frames {
            if let ControlFlow::Break(status) = respond(line.trim_ascii(), &mut playback) {
                return status;
            }
        }
    }
    0
}

fn respond(line: &[u8], playback: &mut Playback) -> ControlFlow<u8> {
    let messages = match read_messages(line) {
        Ok(messages) => messages,
        Err(_) if line.is_empty() => Vec::new(),
        Err(refusal) => return write(&refusal),
    };
    let mut batch = Vec::new();
    for output in messages.into_iter().flat_map(|message| playback.take(0, message)) {
        match output.what {
            Said::Last(response) if line.starts_with(b"[") => batch.push(response),
            Said::Last(message) | Said::OnTheWay(message) => write(&message)?,
            Said::Exit(status) => {
                let _ = writeln!(io::stderr(), "in the run, the server went away at this request");
                return ControlFlow::Break(status);
            }
        }
    }
    if batch.is_empty() { ControlFlow::Continue(()) } else { write(&batch.into()) }
}

/// A client that has left is no fault of ours.
fn write(message: &Value) -> ControlFlow<u8> {
    if writeln!(io::stdout(), "{message}").is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(0) }
}
