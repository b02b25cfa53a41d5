//! An index of the transcript's requests and replies. It holds offsets only, so a large transcript stays on disk.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};

use campaign_course::render::Evidence;
use campaign_evidence::{Direction, Error, IoContext, Result, RunRecord, StoredRun, TranscriptLine, layout};
use campaign_json::Limits;
use campaign_protocol::Protocol;
use campaign_redact::{has_finding_marker, has_marker};
use campaign_wire::{Message, Reply, read_line};
use serde_json::{Value, json};

use super::interactions::{Question, Questions};

const MAX_LINE: u64 = 1 << 30;
/// How much was kept of a line that passed the limit.
const KEPT_OF_OVERSIZE: usize = 64 << 10;

/// A process and a request id.
pub type Key = (u64, u64);

#[derive(Clone, Copy)]
struct Place {
    offset: u64,
    seconds: f64,
}

pub struct Round {
    pub method: String,
    request: Place,
    /// The first that came before any cancellation.
    reply: Option<Place>,
    pub was_cancelled: bool,
    /// When something that looked like a broken reply to it came.
    pub doubted_at: Option<f64>,
}

impl Round {
    pub fn sent_at(&self) -> f64 {
        self.request.seconds
    }

    pub fn answered_at(&self) -> Option<f64> {
        self.reply.map(|reply| reply.seconds)
    }
}

pub struct StoredReply {
    pub reply: Reply,
    /// Whether its line was redacted as plain text, which can differ a little from how its receipt was.
    pub is_inexact: bool,
}

pub struct Transcript {
    reader: BufReader<File>,
    /// Whatever accounts for a round takes it out.
    pub rounds: BTreeMap<Key, Round>,
    unanswered: BTreeSet<Key>,
    pub questions: Questions,
    pub lines_with_finding_markers: u64,
    /// `None` if the evidence does not tell it.
    line_limit: Option<usize>,
}

impl Transcript {
    pub fn index(run: &StoredRun, protocol: &Protocol, record: &RunRecord) -> Result<Transcript> {
        let scope = json!({"params": record.params});
        let setup = campaign_course::setup::server(protocol, 0, &Evidence::new(&scope));
        let mut transcript = Transcript {
            reader: BufReader::new(run.dir().open_file(layout::TRANSCRIPT).to("read", layout::TRANSCRIPT)?),
            rounds: BTreeMap::new(),
            unanswered: BTreeSet::new(),
            questions: Questions::default(),
            lines_with_finding_markers: 0,
            line_limit: setup.ok().map(|setup| setup.max_message_bytes),
        };
        let mut offset = 0;
        for seq in 1u64.. {
            let wrong = |why: &str| Error::invalid(format!("{} line {seq}", layout::TRANSCRIPT), why);
            let text = transcript.next_row().to("read", layout::TRANSCRIPT)?;
            if text.is_empty() {
                break;
            }
            let row: TranscriptLine<'_> =
                serde_json::from_slice(&text).map_err(|_| wrong("it is not a transcript entry"))?;
            let bytes = row.bytes().ok_or_else(|| wrong("it holds no line"))?;
            if row.seq != seq {
                return Err(wrong(&format!("it is numbered {}, so lines are missing or out of order", row.seq)));
            }
            transcript.lines_with_finding_markers += u64::from(has_finding_marker(&bytes));
            let place = Place { offset, seconds: row.seconds };
            match row.direction {
                Direction::Received => transcript.note_received(row.process, &bytes, place),
                Direction::Sent if transcript.note_sent(row.process, parse_sent(&bytes), place) => {}
                Direction::Sent => return Err(wrong("its request id is used twice")),
            }
            offset += text.len() as u64;
        }
        Ok(transcript)
    }

    /// False if it uses an id again.
    fn note_sent(&mut self, process: u64, message: Value, request: Place) -> bool {
        match (message["method"].as_str(), message["id"].as_u64()) {
            (Some(method), Some(id)) => {
                self.unanswered.insert((process, id));
                let round =
                    Round { method: method.to_owned(), request, reply: None, was_cancelled: false, doubted_at: None };
                return self.rounds.insert((process, id), round).is_none();
            }
            (Some("notifications/cancelled"), None) => {
                let key = (process, message["params"]["requestId"].as_u64().unwrap_or(u64::MAX));
                self.unanswered.remove(&key);
                self.rounds.entry(key).and_modify(|round| round.was_cancelled = true);
            }
            (Some(_), None) => {}
            (None, _) => self.questions.note_answer(process, message),
        }
        true
    }

    fn note_received(&mut self, process: u64, bytes: &[u8], place: Place) {
        let messages = read_line(bytes).messages;
        if self.may_be_cut(bytes, &messages) {
            self.doubt(process, campaign_wire::salvage_id(bytes), place);
        }
        for message in messages {
            match message {
                Message::Reply { id, .. } if self.unanswered.remove(&(process, id)) => {
                    self.rounds.entry((process, id)).and_modify(|round| round.reply = Some(place));
                }
                Message::Broken { id, .. } => self.doubt(process, id, place),
                Message::Request { id, method, params } => {
                    let during =
                        self.unanswered.range((process, 0)..=(process, u64::MAX)).next_back().map(|(_, id)| *id);
                    self.questions.add(process, Question { id, method, params, answer: None, during });
                }
                Message::Reply { .. } | Message::Notification { .. } => {}
            }
        }
    }

    /// Format 1 does not mark a line of which only the start was kept. Redaction may have changed its length.
    fn may_be_cut(&self, bytes: &[u8], messages: &[Message]) -> bool {
        match self.line_limit {
            Some(limit) if limit < KEPT_OF_OVERSIZE => bytes.len() > limit || has_marker(bytes),
            Some(_) => messages.is_empty() && (bytes.len() == KEPT_OF_OVERSIZE || has_marker(bytes)),
            None => true,
        }
    }

    fn doubt(&mut self, process: u64, id: Option<u64>, place: Place) {
        const MAX_SUSPECTS: usize = 64;
        let suspects = id.map_or((process, 0)..=(process, u64::MAX), |id| (process, id)..=(process, id));
        for key in self.unanswered.range(suspects).rev().take(MAX_SUSPECTS) {
            self.rounds.entry(*key).and_modify(|round| round.doubted_at = round.doubted_at.or(Some(place.seconds)));
        }
    }

    fn next_row(&mut self) -> std::io::Result<Vec<u8>> {
        let mut text = Vec::new();
        (&mut self.reader).take(MAX_LINE).read_until(b'\n', &mut text)?;
        Ok(text)
    }

    fn line_at(&mut self, place: Place) -> Option<Vec<u8>> {
        self.reader.seek(SeekFrom::Start(place.offset)).ok()?;
        let row: TranscriptLine<'_> = serde_json::from_slice(&self.next_row().ok()?).ok()?;
        row.bytes().map(|bytes| bytes.into_owned())
    }

    pub fn params(&mut self, round: &Round) -> Value {
        let mut message = self.line_at(round.request).map(|line| parse_sent(&line)).unwrap_or_default();
        message.get_mut("params").map(Value::take).unwrap_or_default()
    }

    pub fn reply(&mut self, round: &Round, wanted: u64) -> Option<StoredReply> {
        let bytes = self.line_at(round.reply?)?;
        let line = read_line(&bytes);
        let has_surrogates = bytes.windows(3).any(|escape| escape.eq_ignore_ascii_case(b"\\ud"));
        let is_inexact = has_marker(&bytes) && (line.noisy || line.messages.len() > 1 || has_surrogates);
        line.messages.into_iter().find_map(|message| match message {
            Message::Reply { id, reply } if id == wanted => Some(StoredReply { reply, is_inexact }),
            _ => None,
        })
    }
}

/// What the runner wrote is one message, and may be larger than a server's may.
fn parse_sent(line: &[u8]) -> Value {
    campaign_json::parse(&String::from_utf8_lossy(line), Limits::STORED).unwrap_or_default()
}
