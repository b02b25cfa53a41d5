//! Puts markers in place of matches, without breaking JSON or a Python literal.

use std::ops::Range;
use std::sync::{PoisonError, RwLock};

use crate::finder::{Finder, Match};
use crate::literal::{self, Syntax, Token};
use crate::marker::has_marker;

/// Removing one credential can give its neighbour the boundary that it lacked.
const MAX_ROUNDS: usize = 8;
/// Data in a string in data, and so on. Deeper than this it is treated as plain text.
const MAX_NESTING: usize = 16;

const MAX_KEYED_VALUES: usize = 64;

/// Texts that only their key marked as credentials, each with what it became. Under another key it must become the same.
#[derive(Default)]
pub struct KeyedValues(RwLock<Vec<(String, String)>>);

impl KeyedValues {
    fn read<T>(&self, look: impl FnOnce(&[(String, String)]) -> T) -> T {
        look(&self.0.read().unwrap_or_else(PoisonError::into_inner))
    }

    fn add(&self, text: &str, clean: &str) {
        let mut known = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if known.len() < MAX_KEYED_VALUES {
            known.push((text.to_owned(), clean.to_owned()));
        }
    }
}

/// Its methods return `None` for text that holds no credential.
#[derive(Clone, Copy)]
pub struct Rewriter<'a> {
    finder: &'a Finder,
    keyed: &'a KeyedValues,
    marker_for: &'a dyn Fn(&Match, &[u8]) -> String,
    nesting: usize,
}

/// A copy of a text, made as parts of it are replaced from left to right.
struct Edits<'t> {
    original: &'t [u8],
    edited: Vec<u8>,
    done: usize,
}

impl<'t> Edits<'t> {
    fn of(original: &'t [u8]) -> Self {
        Edits { original, edited: Vec::new(), done: 0 }
    }

    fn replace(&mut self, range: Range<usize>, replacement: Option<Vec<u8>>) {
        if let Some(replacement) = replacement {
            self.edited.extend_from_slice(&self.original[self.done..range.start]);
            self.edited.extend_from_slice(&replacement);
            self.done = range.end;
        }
    }

    fn finish(mut self) -> Option<Vec<u8>> {
        (self.done > 0).then(|| {
            self.edited.extend_from_slice(&self.original[self.done..]);
            self.edited
        })
    }
}

impl<'a> Rewriter<'a> {
    pub fn new(finder: &'a Finder, keyed: &'a KeyedValues, marker_for: &'a dyn Fn(&Match, &[u8]) -> String) -> Self {
        Rewriter { finder, keyed, marker_for, nesting: 0 }
    }

    pub fn text(self, text: &[u8]) -> Option<Vec<u8>> {
        self.keeping_ids(text, 0)
    }

    /// Rewrites each message in a line as JSON, and what is between them as text.
    pub fn line(self, line: &[u8], next_id: u64) -> Option<Vec<u8>> {
        let known = self.keyed.read(<[_]>::len);
        let clean = self.messages(line, next_id)?;
        // A value that its key gave away may have stood under another key earlier in the line.
        let again = (self.keyed.read(<[_]>::len) > known).then(|| self.messages(&clean, next_id)).flatten();
        again.or(Some(clean))
    }

    fn messages(self, line: &[u8], next_id: u64) -> Option<Vec<u8>> {
        let found = self.find(line)?;
        let mut spans = literal::json_spans(line);
        // A credential that reaches into a span from outside could not be found in either part.
        let crosses = |span: &Range<usize>, edge: fn(&Range<usize>) -> usize| {
            let before = found.partition_point(|found| found.range.start < edge(span));
            before > 0 && found[before - 1].range.end > edge(span)
        };
        spans.retain(|span| !crosses(span, |span| span.start) && !crosses(span, |span| span.end));
        let mut edits = Edits::of(line);
        let mut done = 0;
        for span in spans {
            edits.replace(done..span.start, self.text(&line[done..span.start]));
            edits.replace(span.clone(), self.keeping_ids(&line[span.clone()], next_id));
            done = span.end;
        }
        edits.replace(done..line.len(), self.text(&line[done..]));
        edits.finish()
    }

    /// The matches in `text`, or `None` if there can be none at any depth.
    fn find(self, text: &[u8]) -> Option<Vec<Match>> {
        let found = self.finder.find(text);
        // A user's pattern may be anchored, and then matches a string's content but not the data around it.
        let has_keyed = || {
            self.keyed
                .read(|known| known.iter().any(|(value, _)| memchr::memmem::find(text, value.as_bytes()).is_some()))
        };
        (!found.is_empty() || self.finder.has_patterns() || has_keyed()).then_some(found)
    }

    fn keeping_ids(self, text: &[u8], next_id: u64) -> Option<Vec<u8>> {
        let found = self.find(text)?;
        if let Some(clean) = self
            .keyed
            .read(|known| known.iter().find(|(value, _)| value.as_bytes() == text).map(|(_, clean)| clean.clone()))
        {
            return Some(clean.into_bytes());
        }
        let Some(syntax) = Syntax::of(text).filter(|_| self.nesting < MAX_NESTING) else {
            return self.plain(text, found);
        };
        let inner = Rewriter { nesting: self.nesting + 1, ..self };
        let is_document = |found: &&Match| Syntax::of(&text[found.range.clone()]).is_some();
        let documents: Vec<Match> = found.iter().filter(is_document).cloned().collect();
        if documents.is_empty() {
            return inner.data(text, syntax, next_id);
        }
        // The credential is itself data, such as a service account's key file. Among other data it becomes a string.
        let quoted = self.splice(text, &documents, "\"");
        let stays_data = documents[0].range.len() < text.trim_ascii().len() && Syntax::of(&quoted).is_some();
        let replaced = if stays_data { quoted } else { self.splice(text, &documents, "") };
        inner.keeping_ids(&replaced, next_id).or(Some(replaced))
    }

    fn plain(self, text: &[u8], mut found: Vec<Match>) -> Option<Vec<u8>> {
        let mut clean: Option<Vec<u8>> = None;
        for _ in 0..MAX_ROUNDS {
            if found.is_empty() {
                break;
            }
            let next = self.splice(clean.as_deref().unwrap_or(text), &found, "");
            found = self.finder.find(&next);
            clean = Some(next);
        }
        clean
    }

    fn splice(self, text: &[u8], found: &[Match], quote: &str) -> Vec<u8> {
        let mut edits = Edits::of(text);
        for found in found {
            edits.replace(
                found.range.clone(),
                Some(format!("{quote}{}{quote}", (self.marker_for)(found, &text[found.range.clone()])).into()),
            );
        }
        edits.finish().unwrap_or_else(|| text.to_vec())
    }

    /// Redacts the value of an object's member, whose key may be what marks it as a credential.
    pub fn member(self, key: &str, value: &mut String) {
        if let Some(clean) = self.text(value.as_bytes()) {
            *value = String::from_utf8_lossy(&clean).into_owned();
        }
        let tail = |length: usize| &key.as_bytes()[key.len().saturating_sub(length)..];
        let ends_with = |suffix: &str| tail(suffix.len()).eq_ignore_ascii_case(suffix.as_bytes());
        if !self.finder.has_patterns() && !["authorization", "access_key", "AccessKey"].into_iter().any(ends_with) {
            return;
        }
        for colon in [":", ": "] {
            let context = format!("\"{key}\"{colon}\"{value}\"");
            let offset = context.len() - value.len() - 1;
            let within_value = |found: Match| {
                let range =
                    found.range.start.saturating_sub(offset)..found.range.end.saturating_sub(offset).min(value.len());
                let secret = value.as_bytes().get(range.clone())?;
                (!secret.is_empty() && !has_marker(secret)).then_some(Match { range, ..found })
            };
            let found: Vec<Match> = self.finder.find(context.as_bytes()).into_iter().filter_map(within_value).collect();
            if !found.is_empty() {
                let clean = String::from_utf8_lossy(&self.splice(value.as_bytes(), &found, "")).into_owned();
                self.keyed.add(value, &clean);
                *value = clean;
            }
        }
    }

    /// Rewrites the strings and numbers that hold a credential, and leaves every other byte as it is.
    fn data(self, data: &[u8], syntax: Syntax, next_id: u64) -> Option<Vec<u8>> {
        let mut edits = Edits::of(data);
        // The previous token, if that was a key.
        let mut last_key = String::new();
        literal::for_each_token(data, |token, range, depth| {
            let key = std::mem::take(&mut last_key);
            let written = &data[range.clone()];
            let replacement = match token {
                Token::Number if key == "id" && depth <= 2 && is_below(written, next_id) => None,
                Token::Number => self.text(written).map(|marked| [b"\"", &marked[..], b"\""].concat()),
                Token::String => self.string(written, syntax, &key),
                Token::Key => {
                    last_key = syntax.unquote(written).unwrap_or_default();
                    self.string(written, syntax, "")
                }
            };
            edits.replace(range, replacement);
        });
        edits.finish()
    }

    fn string(self, written: &[u8], syntax: Syntax, key: &str) -> Option<Vec<u8>> {
        let as_written = |written: &[u8]| self.plain(written, self.finder.find(written));
        let Some(original) = syntax.unquote(written) else { return as_written(written) };
        let mut content = original.clone();
        self.member(key, &mut content);
        (content != original).then(|| literal::quote(&content, written[0]))
    }
}

fn is_below(digits: &[u8], limit: u64) -> bool {
    str::from_utf8(digits).ok().and_then(|digits| digits.parse::<u64>().ok()).is_some_and(|number| number < limit)
}
