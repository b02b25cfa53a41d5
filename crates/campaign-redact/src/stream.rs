//! Cuts a stream into pieces that can be redacted one by one, because no credential spans two.

use memchr::memmem;

use crate::finder::Finder;
use crate::rules::MAX_MATCH;

/// A line is cut once it is longer than this.
const LONG_LINE: usize = 1 << 20;
/// The words before a secret that a rule may need, such as a header's name.
const CONTEXT: usize = 256;

#[derive(Default)]
pub struct Pieces {
    pending: Vec<u8>,
    handed_out: usize,
}

impl Pieces {
    /// Adds `bytes`, and returns what is ready, which may be nothing.
    pub fn push(&mut self, bytes: &[u8], finder: &Finder) -> &[u8] {
        self.pending.drain(..self.handed_out);
        self.pending.extend_from_slice(bytes);
        self.handed_out = safe_cut(&self.pending, finder);
        &self.pending[..self.handed_out]
    }

    /// What is held back, at the end of the stream.
    pub fn finish(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.pending).split_off(std::mem::take(&mut self.handed_out))
    }
}

fn safe_cut(text: &[u8], finder: &Finder) -> usize {
    // Written with `\u` escapes, a value is six times as long.
    let reach = MAX_MATCH.max(finder.longest_known * 6) + CONTEXT;
    let line_start = |at: usize| memchr::memrchr(b'\n', &text[..at]).map_or(0, |newline| newline + 1);
    let matches_around = |cut: usize| {
        let start = cut.saturating_sub(reach);
        let found = finder.find(&text[start..text.len().min(cut + reach)]);
        found.into_iter().map(move |found| start + found.range.start..start + found.range.end)
    };

    let mut cut = line_start(text.len().saturating_sub(if finder.multiline { finder.longest_known } else { 0 }));
    let recent = cut.saturating_sub(MAX_MATCH);
    if let Some(begin) = memmem::rfind(&text[recent..cut], b"-----BEGIN").map(|at| recent + at)
        && memmem::find(&text[begin..cut], b"-----END").is_none()
    {
        cut = line_start(begin);
    }
    if text.len() - cut > LONG_LINE + reach {
        // Whatever starts near this cut is complete, so the cut can move to its end.
        let cut = text.len() - 2 * reach.min(LONG_LINE / 2);
        return matches_around(cut)
            .find(|found| found.start < cut + CONTEXT && found.end > cut)
            .map_or(cut, |found| found.end);
    }
    while finder.multiline
        && let Some(spanning) = matches_around(cut).find(|found| found.start < cut && found.end > cut)
    {
        cut = line_start(spanning.start);
    }
    cut
}
