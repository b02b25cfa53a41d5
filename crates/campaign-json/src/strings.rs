//! String literals and their escapes.

use crate::parse::{Dialect, Parser, Problem};

impl Parser<'_> {
    /// Reads the string whose opening quote is next.
    pub(crate) fn string(&mut self) -> Result<String, Problem> {
        let quote = self.rest().first().copied().unwrap_or(b'"');
        self.at += 1;
        let mut text = String::new();
        loop {
            let length = memchr::memchr2(quote, b'\\', self.rest()).ok_or(Problem::Expected("a closing quote"))?;
            let run = &self.text[self.at..self.at + length];
            // A fold has no early exit, so it is vectorised.
            if run.bytes().fold(false, |found, byte| found | (byte < b' ')) {
                return Err(Problem::Expected("an escape in place of a control character"));
            }
            text.push_str(run);
            let closed = self.rest()[length] == quote;
            self.at += length + 1;
            if closed {
                return Ok(text);
            }
            text.push(self.escape()?);
        }
    }

    fn escape(&mut self) -> Result<char, Problem> {
        let python = self.dialect == Dialect::Python;
        let letter = self.rest().first().copied();
        self.at += 1;
        Ok(match letter {
            Some(b'"') => '"',
            Some(b'\\') => '\\',
            Some(b'n') => '\n',
            Some(b'r') => '\r',
            Some(b't') => '\t',
            Some(b'b') => '\u{8}',
            Some(b'f') => '\u{c}',
            Some(b'u') => self.utf16()?,
            Some(b'/') if !python => '/',
            Some(b'\'') if python => '\'',
            Some(b'x') if python => scalar(self.hex(2)?),
            Some(b'U') if python => scalar(self.hex(8)?),
            _ => {
                self.at -= 1;
                // Python keeps the backslash of an escape that it does not know.
                return if python { Ok('\\') } else { Err(Problem::Expected("a valid escape")) };
            }
        })
    }

    fn utf16(&mut self) -> Result<char, Problem> {
        let high = self.hex(4)?;
        let after_high = self.at;
        if (0xD800..0xDC00).contains(&high) && self.rest().starts_with(b"\\u") {
            self.at += 2;
            match self.hex(4)? {
                low @ 0xDC00..0xE000 => return Ok(scalar(0x10000 + ((high - 0xD800) << 10) + (low - 0xDC00))),
                _ => self.at = after_high,
            }
        }
        Ok(scalar(high))
    }

    fn hex(&mut self, digits: usize) -> Result<u32, Problem> {
        let add_digit = |code: u32, digit: &u8| Some(code << 4 | char::from(*digit).to_digit(16)?);
        let code = self.rest().get(..digits).and_then(|digits| digits.iter().try_fold(0, add_digit));
        let code = code.ok_or(Problem::Expected("hexadecimal digits"))?;
        self.at += digits;
        Ok(code)
    }
}

fn scalar(code: u32) -> char {
    char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER)
}
