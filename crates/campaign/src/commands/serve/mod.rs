//! `serve`: an MCP server that answers from a run.

mod playback;
mod replies;

use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::{Result, bail};
use campaign_course::recording::{Message, messages_in};
use campaign_evidence::StoredRun;
use campaign_evidence::events::ServerSetup;
use campaign_verify::{Conclusion, Target, Trust, audit};
use campaign_wire::{Frame, LineReader, Reply};
use serde_json::{Value, json};

use self::playback::Playback;
use crate::console::{Console, Style};
use crate::exit::Exit;
use crate::zips::Zips;

pub fn serve(path: &Path, zips: Zips<'_>, server: Option<&str>, console: &Console) -> Result<Exit> {
    let run = StoredRun::open(path)?;
    let audit = audit(&Target::folder(run.path()), &Trust::default(), None);
    if audit.conclusion != Conclusion::Intact {
        let why =
            format!("only an intact run is served, and this one is {}; `campaign verify` says why", audit.conclusion);
        console.complain(Style::Bad, "error:", &why);
        return Ok(super::verify::exit_of(&audit).max(Exit::Usage));
    }
    if run.has_rounds() {
        bail!("each round has its own replies; name one, as in {}/arms/ARM/1", run.path().display());
    }
    let mut playback = Playback::of(&run, server)?;
    // Clients end a server with a signal, which would leave an unpacked zip behind.
    drop(zips);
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
        for response in frames.into_iter().filter_map(|frame| respond(frame, &mut playback)) {
            // A client that has left is no fault of ours.
            is_open &= writeln!(io::stdout(), "{response}").is_ok();
        }
    }
    Ok(Exit::Success)
}

fn response(id: Value, reply: Reply) -> Value {
    [("jsonrpc", "2.0".into()), ("id", id), reply.into_member()].into_iter().collect()
}

/// The line that answers a line, if any does.
fn respond(frame: Frame, playback: &mut Playback) -> Option<Value> {
    let (Frame::Line(line) | Frame::Oversize(line)) = frame;
    let messages = messages_in(&line);
    if messages.iter().all(|message| matches!(message, Message::Unreadable)) && !line.trim_ascii().is_empty() {
        return Some(response(
            Value::Null,
            Reply::Error(json!({"code": -32700, "message": "this line is no JSON-RPC message"})),
        ));
    }
    let answer = |message| match message {
        Message::Request { id, method, params } => Some(response(id, playback.answer(&method, &params))),
        _ => None,
    };
    let mut responses: Vec<Value> = messages.into_iter().filter_map(answer).collect();
    let is_batch = line.trim_ascii_start().starts_with(b"[") && !responses.is_empty();
    if is_batch { Some(responses.into()) } else { responses.pop() }
}
