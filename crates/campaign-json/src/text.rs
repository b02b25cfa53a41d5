//! Text files as editors save them.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

const MAX_BYTES: u64 = 64 << 20;

#[derive(Debug, thiserror::Error)]
pub enum TextError {
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("it is larger than the limit of 64 MiB; split it")]
    TooLarge,
    #[error("line {0} is not valid UTF-8; save the file as UTF-8")]
    NotUtf8(usize),
    #[error("it starts as UTF-16 but is not valid UTF-16; save the file as UTF-8")]
    NotUtf16,
}

/// Reads a file of up to 64 MiB by the rules of [`decode_text`].
pub fn read_text(path: &Path) -> Result<String, TextError> {
    let file = File::open(path)?;
    let length = file.metadata()?.len();
    if length > MAX_BYTES {
        return Err(TextError::TooLarge);
    }
    let mut bytes = Vec::with_capacity(usize::try_from(length).unwrap_or_default());
    if file.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
        return Err(TextError::TooLarge);
    }
    decode_text(bytes)
}

/// Decodes UTF-8 or UTF-16, and drops a byte order mark.
pub fn decode_text(bytes: Vec<u8>) -> Result<String, TextError> {
    let utf16 = |unit: fn([u8; 2]) -> u16| match bytes.as_chunks() {
        (pairs, []) => char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<String, _>>().ok(),
        _ => None,
    };
    let mut text = match bytes.as_slice() {
        [0xff, 0xfe, ..] | [1..0x80, 0, 1..=255, 0, ..] => utf16(u16::from_le_bytes).ok_or(TextError::NotUtf16)?,
        [0xfe, 0xff, ..] | [0, 1..0x80, 0, 1..=255, ..] => utf16(u16::from_be_bytes).ok_or(TextError::NotUtf16)?,
        _ => String::from_utf8(bytes).map_err(|error| {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            TextError::NotUtf8(memchr::memchr_iter(b'\n', valid).count() + 1)
        })?,
    };
    text.drain(..text.len() - text.trim_start_matches('\u{feff}').len());
    Ok(text)
}

/// The position of a byte offset, counted from 1, in lines and characters.
pub fn line_and_column(text: &str, offset: usize) -> (usize, usize) {
    let before = &text[..text.floor_char_boundary(offset)];
    let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
    (memchr::memchr_iter(b'\n', before.as_bytes()).count() + 1, before[line_start..].chars().count() + 1)
}
