//! Undoes one layer of escaping, so that a credential is found however it was wrapped.

use std::ops::Range;

#[derive(Clone, Copy)]
pub enum Escaping {
    Backslash,
    Percent,
    /// Colours and the like, which stand for nothing. `grep` puts them inside the word that it matches.
    Terminal,
}

impl Escaping {
    pub fn lead(self) -> u8 {
        match self {
            Escaping::Backslash => b'\\',
            Escaping::Percent => b'%',
            Escaping::Terminal => 0x1b,
        }
    }

    /// Whether the escape at the start of `text` can hide part of a token. The built-in rules read `\n` and `\"` as
    /// they stand, so those matter only when `any` is set.
    pub fn hides_something(self, text: &[u8], any: bool) -> bool {
        match self {
            Escaping::Backslash => any || matches!(text.get(1), Some(b'u' | b'U' | b'x' | b'/' | b'0'..=b'3')),
            Escaping::Percent => hex(text, 1..3).is_some(),
            Escaping::Terminal => text.get(1) == Some(&b'['),
        }
    }

    /// The length of the escape at the start of `text`, and the bytes that it stands for.
    fn unit<'b>(self, text: &[u8], buffer: &'b mut [u8; 4]) -> Option<(usize, &'b [u8])> {
        let (length, code) = match (self, *text.get(1)?) {
            (Escaping::Percent, _) => {
                buffer[0] = u8::try_from(hex(text, 1..3)?).ok()?;
                return Some((3, &buffer[..1]));
            }
            (Escaping::Terminal, b'[') => {
                let parameters = text[2..].iter().take(64).take_while(|byte| (0x20..0x40).contains(*byte)).count();
                return text
                    .get(2 + parameters)
                    .filter(|last| (0x40..0x7f).contains(*last))
                    .map(|_| (3 + parameters, &buffer[..0]));
            }
            (Escaping::Terminal, _) => return None,
            (_, b'U') => (10, hex(text, 2..10)?),
            (_, b'0'..=b'3') => (
                4,
                text.get(1..4)?.iter().try_fold(0, |code, digit| Some(code << 3 | char::from(*digit).to_digit(8)?))?,
            ),
            (_, b'u') => match (hex(text, 2..6)?, hex(text, 8..12)) {
                (high @ 0xD800..0xDC00, Some(low @ 0xDC00..0xE000)) => {
                    (12, 0x10000 + ((high - 0xD800) << 10) + low - 0xDC00)
                }
                (code, _) => (6, code),
            },
            (_, b'x') => (4, hex(text, 2..4)?),
            (_, b'n') => (2, 0x0a),
            (_, b'r') => (2, 0x0d),
            (_, b't') => (2, 0x09),
            (_, b'b') => (2, 0x08),
            (_, b'f') => (2, 0x0c),
            (_, same @ (b'\\' | b'"' | b'\'' | b'/')) => (2, u32::from(same)),
            _ => return None,
        };
        Some((length, char::from_u32(code)?.encode_utf8(buffer).as_bytes()))
    }

    /// Calls `visit` with each piece of `text`: where it is, what it decodes to, and whether it is an escape.
    fn walk(self, text: &[u8], mut visit: impl FnMut(Range<usize>, &[u8], bool)) {
        let mut done = 0;
        let mut buffer = [0; 4];
        for at in memchr::memchr_iter(self.lead(), text) {
            if let Some((length, decoded)) = self.unit(&text[at..], &mut buffer).filter(|_| at >= done) {
                visit(done..at, &text[done..at], false);
                visit(at..at + length, decoded, true);
                done = at + length;
            }
        }
        visit(done..text.len(), &text[done..], false);
    }

    pub fn decode(self, text: &[u8]) -> Vec<u8> {
        let mut decoded = Vec::with_capacity(text.len());
        self.walk(text, |_, piece, _| decoded.extend_from_slice(piece));
        decoded
    }

    /// Turns offsets into the decoded text into offsets into `text`.
    pub fn locate(self, text: &[u8], mut offsets: Vec<&mut usize>) {
        offsets.sort_unstable();
        let mut offsets = offsets.into_iter().peekable();
        let mut decoded_at = 0;
        self.walk(text, |source, piece, is_escape| {
            while let Some(offset) = offsets.next_if(|offset| **offset < decoded_at + piece.len()) {
                *offset = source.start + if is_escape { 0 } else { *offset - decoded_at };
            }
            decoded_at += piece.len();
        });
        offsets.for_each(|offset| *offset = text.len());
    }
}

fn hex(text: &[u8], digits: Range<usize>) -> Option<u32> {
    text.get(digits)?.iter().try_fold(0, |code, digit| Some(code << 4 | char::from(*digit).to_digit(16)?))
}
