//! Splits a stream of server-sent events, in bounded memory and without touching their bytes.

use std::time::Duration;

use crate::lines::{Frame, LineReader};

/// What `data: ` adds to a line.
const FIELD_BYTES: usize = 6;
const KEPT_OF_OVERSIZE: usize = 64 << 10;

#[derive(Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SseEvent {
    /// Empty if it has none, which means `message`.
    pub name: String,
    pub data: Vec<u8>,
    /// The data passed the limit, and this is only its start.
    pub is_cut: bool,
}

impl SseEvent {
    pub fn is_message(&self) -> bool {
        ["", "message"].contains(&self.name.as_str())
    }
}

pub struct SseReader {
    lines: LineReader,
    limit: usize,
    event: SseEvent,
    id: Option<Vec<u8>>,
    /// Whether the last byte was a carriage return, which a line feed may yet complete.
    is_after_return: bool,
    is_at_start: bool,
    /// The rest of an event that was cut is passed over.
    is_discarding: bool,
    /// That of the last whole event.
    pub last_id: Option<Vec<u8>>,
    /// How long the server wants a client to wait before it connects again.
    pub retry: Option<Duration>,
}

impl SseReader {
    pub fn new(limit: usize) -> SseReader {
        SseReader {
            lines: LineReader::new(limit.saturating_add(FIELD_BYTES)),
            limit,
            event: SseEvent::default(),
            id: None,
            is_after_return: false,
            is_at_start: true,
            is_discarding: false,
            last_id: None,
            retry: None,
        }
    }

    /// For the next connection of the same stream. Half an event is dropped.
    pub fn resumed(self) -> SseReader {
        SseReader { last_id: self.last_id, retry: self.retry, ..SseReader::new(self.limit) }
    }

    /// The events with data that `bytes` complete.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<SseEvent> {
        let mut frames = Vec::new();
        for piece in bytes.split_inclusive(|byte| *byte == b'\r') {
            let follows_return = std::mem::replace(&mut self.is_after_return, piece.ends_with(b"\r"));
            let piece = piece.strip_prefix(b"\n").filter(|_| follows_return).unwrap_or(piece);
            self.lines.push(piece.strip_suffix(b"\r").unwrap_or(piece), |frame| frames.push(frame));
            if self.is_after_return {
                self.lines.push(b"\n", |frame| frames.push(frame));
            }
        }
        frames.into_iter().filter_map(|frame| self.take(frame)).collect()
    }

    /// The event that the stream has ended in, before its blank line. Its id does not count.
    pub fn unfinished(&mut self) -> Option<SseEvent> {
        let last_line = Some(self.lines.take()).filter(|line| !line.is_empty());
        last_line.and_then(|line| self.take(Frame::Line(line))).or_else(|| self.finish())
    }

    fn take(&mut self, frame: Frame) -> Option<SseEvent> {
        let (line, is_oversize) = match &frame {
            Frame::Line(line) => (&line[..], false),
            Frame::Oversize(start) => (&start[..], true),
        };
        let is_first = std::mem::take(&mut self.is_at_start);
        let line = line.strip_prefix("\u{feff}".as_bytes()).filter(|_| is_first).unwrap_or(line);
        if line.is_empty() {
            self.is_discarding = false;
            self.last_id = self.id.take().or(self.last_id.take()).filter(|id| !id.is_empty());
            return self.finish();
        }
        let (field, value) = line.split_at(memchr::memchr(b':', line).unwrap_or(line.len()));
        let value = value.strip_prefix(b": ").or(value.strip_prefix(b":")).unwrap_or(value);
        match field {
            b"data" if !self.is_discarding => {
                self.event.data.extend_from_slice(value);
                self.event.data.push(b'\n');
                if is_oversize || self.event.data.len() - 1 > self.limit {
                    self.event.data.truncate(KEPT_OF_OVERSIZE);
                    self.event.is_cut = true;
                    self.is_discarding = true;
                    return self.finish();
                }
            }
            b"event" => self.event.name = String::from_utf8_lossy(value).into_owned(),
            b"id" if !value.contains(&0) => self.id = Some(value.to_vec()),
            b"retry" => {
                let milliseconds = str::from_utf8(value).ok().and_then(|digits| digits.parse().ok());
                self.retry = milliseconds.map(Duration::from_millis).or(self.retry);
            }
            _ => {}
        }
        None
    }

    fn finish(&mut self) -> Option<SseEvent> {
        let mut event = std::mem::take(&mut self.event);
        event.data.pop_if(|last| *last == b'\n');
        Some(event).filter(|event| !event.data.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_line_end_and_any_split_give_the_same_events() {
        for end in ["\n", "\r\n", "\r"] {
            let text = "\u{feff}id: 1\nretry: 5\ndata:\n\n: hello\nevent: endpoint\ndata: a\ndata:b\n\ndata: 123456789\ndata: x\n\nid: 2\ndata: half";
            let text = text.replace('\n', end);
            for size in 1..text.len() {
                let mut reader = SseReader::new(12);
                let events: Vec<SseEvent> = text.as_bytes().chunks(size).flat_map(|chunk| reader.push(chunk)).collect();
                let seen: Vec<_> = events.iter().map(|event| (event.name.as_str(), &event.data[..])).collect();
                assert_eq!(seen, [("endpoint", &b"a\nb"[..]), ("", b"123456789\nx")]);
                assert_eq!((reader.last_id, reader.retry), (Some(b"1".to_vec()), Some(Duration::from_millis(5))));
            }
        }
    }

    #[test]
    fn an_event_past_the_limit_is_cut_and_the_next_is_whole() {
        let events = SseReader::new(4).push(b"data: abc\ndata: def\ndata: g\n\ndata: ok\n\n");
        assert_eq!(events.iter().map(|event| event.is_cut).collect::<Vec<_>>(), [true, false]);
        assert_eq!(events[1].data, b"ok");
    }
}
