//! Splits a byte stream into lines in bounded memory.

const KEPT_OF_OVERSIZE: usize = 64 << 10;

#[derive(Debug, PartialEq, Eq)]
pub enum Frame {
    /// A line without its `\n`.
    Line(Vec<u8>),
    /// The start of a line that passed the limit. The rest of it is dropped.
    Oversize(Vec<u8>),
}

pub struct LineReader {
    partial: Vec<u8>,
    limit: usize,
    discarding: bool,
}

impl LineReader {
    pub fn new(limit: usize) -> Self {
        LineReader { partial: Vec::new(), limit, discarding: false }
    }

    pub fn push(&mut self, mut bytes: &[u8], mut emit: impl FnMut(Frame)) {
        while !bytes.is_empty() {
            let newline = memchr::memchr(b'\n', bytes);
            let piece = &bytes[..newline.unwrap_or(bytes.len())];
            bytes = &bytes[newline.map_or(bytes.len(), |at| at + 1)..];
            if self.discarding {
                self.discarding = newline.is_none();
            } else if self.partial.len() + piece.len() > self.limit {
                // The start does not depend on the limit, so that a credential in it is whole enough to be found.
                let head = self.take().iter().chain(piece).take(KEPT_OF_OVERSIZE).copied().collect();
                self.discarding = newline.is_none();
                emit(Frame::Oversize(head));
            } else {
                self.partial.extend_from_slice(piece);
                if newline.is_some() {
                    emit(Frame::Line(self.take()));
                }
            }
        }
    }

    /// The line that has begun but not ended.
    pub fn partial(&self) -> &[u8] {
        &self.partial
    }

    /// Ends the current line early.
    pub fn take(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.partial)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
            #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(2), ..Default::default() })]

            #[test]
            fn lines_do_not_depend_on_how_reads_fall(
                lines in prop::collection::vec(prop::collection::vec(11u8.., 0..40), 0..10),
                read_size in 1usize..50,
                limit in 1usize..40,
            ) {
                let stream: Vec<u8> = lines.iter().flat_map(|line| line.iter().copied().chain([b'\n'])).collect();
    let mut reader = LineReader::new(limit);
    let mut frames = Vec::new();
                for read in stream.chunks(read_size) {
                    reader.push(read, |frame| frames.push(frame));
                    prop_assert!(reader.partial().len() <= limit);
                }
                prop_assert_eq!(frames.len(), lines.len());
                for (frame, line) in frames.iter().zip(&lines) {
                    match frame {
                        Frame::Line(whole) => prop_assert!(whole == line && line.len() <= limit),
                        Frame::Oversize(head) => prop_assert!(line.starts_with(head) && line.len() > limit),
                    }
                }
            }
        }
}
