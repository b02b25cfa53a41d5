//! JSON that is indented for people to read, as far as that keeps it near its own size.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::ser::Formatter;

/// Up to this depth every value has a line of its own.
const ALWAYS_INDENTED: usize = 5;
/// What the indentation of deeper values may take in one document. A million numbers at depth 90 would take 180 MB.
const DEEP_INDENTATION_BYTES: usize = 1 << 20;
const SPACES: [u8; 64] = [b' '; 64];

/// Writes `value` indented by two. Once deep values have used up their share of spaces, further ones get none.
pub fn write_indented(output: impl Write, value: &impl Serialize) -> io::Result<()> {
    let formatter = Indenter { depth: 0, has_value: false, deep_bytes_left: DEEP_INDENTATION_BYTES };
    Ok(value.serialize(&mut serde_json::Serializer::with_formatter(output, formatter))?)
}

/// As [`write_indented`].
pub fn indented(value: &impl Serialize) -> String {
    let mut text = Vec::new();
    let _ = write_indented(&mut text, value);
    String::from_utf8(text).unwrap_or_default()
}

struct Indenter {
    depth: usize,
    has_value: bool,
    deep_bytes_left: usize,
}

impl Indenter {
    /// `level` is the depth of the list or the object that the line belongs to.
    fn new_line<W: ?Sized + Write>(&mut self, output: &mut W, level: usize) -> io::Result<()> {
        let mut spaces = 2 * self.depth;
        if level > ALWAYS_INDENTED {
            self.deep_bytes_left = self.deep_bytes_left.saturating_sub(spaces);
            if self.deep_bytes_left == 0 {
                return Ok(());
            }
        }
        output.write_all(b"\n")?;
        while spaces > 0 {
            let some = spaces.min(SPACES.len());
            output.write_all(&SPACES[..some])?;
            spaces -= some;
        }
        Ok(())
    }

    fn open<W: ?Sized + Write>(&mut self, output: &mut W, bracket: &[u8]) -> io::Result<()> {
        self.depth += 1;
        self.has_value = false;
        output.write_all(bracket)
    }

    fn close<W: ?Sized + Write>(&mut self, output: &mut W, bracket: &[u8]) -> io::Result<()> {
        self.depth -= 1;
        if self.has_value {
            self.new_line(output, self.depth + 1)?;
        }
        output.write_all(bracket)
    }
}

impl Formatter for Indenter {
    fn begin_array<W: ?Sized + Write>(&mut self, output: &mut W) -> io::Result<()> {
        self.open(output, b"[")
    }

    fn end_array<W: ?Sized + Write>(&mut self, output: &mut W) -> io::Result<()> {
        self.close(output, b"]")
    }

    fn begin_array_value<W: ?Sized + Write>(&mut self, output: &mut W, first: bool) -> io::Result<()> {
        if !first {
            output.write_all(b",")?;
        }
        self.new_line(output, self.depth)
    }

    fn end_array_value<W: ?Sized + Write>(&mut self, _: &mut W) -> io::Result<()> {
        self.has_value = true;
        Ok(())
    }

    fn begin_object<W: ?Sized + Write>(&mut self, output: &mut W) -> io::Result<()> {
        self.open(output, b"{")
    }

    fn end_object<W: ?Sized + Write>(&mut self, output: &mut W) -> io::Result<()> {
        self.close(output, b"}")
    }

    fn begin_object_key<W: ?Sized + Write>(&mut self, output: &mut W, first: bool) -> io::Result<()> {
        self.begin_array_value(output, first)
    }

    fn begin_object_value<W: ?Sized + Write>(&mut self, output: &mut W) -> io::Result<()> {
        output.write_all(b": ")
    }

    fn end_object_value<W: ?Sized + Write>(&mut self, output: &mut W) -> io::Result<()> {
        self.end_array_value(output)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn nested(depth: usize, inner: Value) -> Value {
        (0..depth).fold(inner, |inner, _| json!({"a": [inner], "b": {}}))
    }

    #[test]
    fn an_ordinary_value_is_laid_out_as_by_serde() {
        let value = nested(40, json!([1, "x", [], null]));
        assert_eq!(indented(&value), format!("{value:#}"));
    }

    #[test]
    fn a_deep_one_stays_near_its_size() {
        let value = nested(45, vec![0; 100_000].into());
        let text = indented(&value);
        assert!(text.len() < value.to_string().len() + DEEP_INDENTATION_BYTES + 20_000);
        assert_eq!(serde_json::from_str::<Value>(&text).unwrap(), value);
    }
}
