//! An index of the transcript's requests and replies. It holds offsets only, so a large transcript stays on disk.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};

use campaign_evidence::{Direction, StoredRun, TranscriptLine, layout};
use campaign_wire::{Message, Reply, read_line};
use serde_json::Value;

const MAX_LINE: u64 = 1 << 30;

pub struct Exchange {
    pub method: String,
    request_at: u64,
    /// Of the first reply that came before any cancellation.
    reply_at: Option<u64>,
    pub cancelled: bool,
}

pub struct Transcript {
    reader: BufReader<File>,
    /// By process and id. A receipt takes its own out.
    pub exchanges: BTreeMap<(u64, u64), Exchange>,
    pub has_finding: bool,
}

impl Transcript {
    pub fn index(run: &StoredRun) -> Result<Transcript, String> {
        let file =
            run.dir().open_file(layout::TRANSCRIPT).map_err(|error| format!("{}: {error}", layout::TRANSCRIPT))?;
        let mut transcript =
            Transcript { reader: BufReader::new(file), exchanges: BTreeMap::new(), has_finding: false };
        let mut at = 0;
        for seq in 1u64.. {
            let wrong = |why: String| format!("{} line {seq}: {why}", layout::TRANSCRIPT);
            let Some((length, line)) = transcript.next_line().map_err(wrong)? else { break };
            let bytes = line.bytes().ok_or_else(|| wrong("it holds no line".into()))?;
            if line.seq != seq {
                return Err(wrong(format!("it is numbered {}, so lines are missing or out of order", line.seq)));
            }
            transcript.has_finding |= campaign_redact::has_finding_marker(&bytes);
            read_line(&bytes)
                .messages
                .into_iter()
                .try_for_each(|message| transcript.note(&line, message, at))
                .map_err(wrong)?;
            at += length;
        }
        Ok(transcript)
    }

    fn note(&mut self, line: &TranscriptLine<'_>, message: Message, at: u64) -> Result<(), String> {
        let key = |id: &Value| (line.process, id.as_u64().unwrap_or(u64::MAX));
        match (line.direction, message) {
            (Direction::Sent, Message::Request { id, method, .. }) => {
                let earlier = self
                    .exchanges
                    .insert(key(&id), Exchange { method, request_at: at, reply_at: None, cancelled: false });
                return earlier.map_or(Ok(()), |_| Err(format!("the request id {id} is used twice")));
            }
            (Direction::Sent, Message::Notification { method, params }) if method == "notifications/cancelled" => {
                self.exchanges.entry(key(&params["requestId"])).and_modify(|exchange| exchange.cancelled = true);
            }
            (Direction::Received, Message::Reply { id, .. }) => {
                if let Some(exchange) =
                    self.exchanges.get_mut(&(line.process, id)).filter(|exchange| !exchange.cancelled)
                {
                    exchange.reply_at.get_or_insert(at);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn next_line(&mut self) -> Result<Option<(u64, TranscriptLine<'static>)>, String> {
        let mut text = Vec::new();
        match (&mut self.reader).take(MAX_LINE).read_until(b'\n', &mut text).map_err(|error| error.to_string())? {
            0 => Ok(None),
            length => serde_json::from_slice(&text)
                .map(|line| Some((length as u64, line)))
                .map_err(|_| "it is not a transcript entry".into()),
        }
    }

    fn messages_at(&mut self, at: u64) -> Option<Vec<Message>> {
        self.reader.seek(SeekFrom::Start(at)).ok()?;
        Some(read_line(&self.next_line().ok()??.1.bytes()?).messages)
    }

    pub fn params(&mut self, exchange: &Exchange) -> Option<Value> {
        self.messages_at(exchange.request_at)?
            .into_iter()
            .find_map(|message| if let Message::Request { params, .. } = message { Some(params) } else { None })
    }

    pub fn reply(&mut self, exchange: &Exchange, wanted: u64) -> Option<Reply> {
        self.messages_at(exchange.reply_at?)?.into_iter().find_map(|message| match message {
            Message::Reply { id, reply } if id == wanted => Some(reply),
            _ => None,
        })
    }
}
