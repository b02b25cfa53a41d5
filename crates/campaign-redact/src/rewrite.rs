//! Puts markers in place of matches, without breaking JSON.

use crate::finder::Match;
use crate::marker::has_marker;
use crate::redactor::{Pass, Redact};

/// Removing one credential can give its neighbour the boundary that it lacked.
const MAX_ROUNDS: usize = 8;

impl Pass<'_> {
    /// `text` without its credentials, or `None` if it has none.
    pub(crate) fn rewrite(self, text: &[u8]) -> Option<Vec<u8>> {
        let mut found = self.finder().find(text);
        // A user's pattern may be anchored, and then matches a string's content but not the JSON around it.
        if found.is_empty() && !self.finder().has_patterns() {
            return None;
        }
        let is_document = |found: &Match| is_json_container(&text[found.range.clone()]);
        if is_json_container(text) && !found.iter().any(is_document) {
            return self.rewrite_json(text);
        }
        let mut clean: Option<Vec<u8>> = None;
        for _ in 0..MAX_ROUNDS {
            if found.is_empty() {
                break;
            }
            let next = self.splice(clean.as_deref().unwrap_or(text), &found);
            found = self.finder().find(&next);
            clean = Some(next);
        }
        clean
    }

    fn splice(self, text: &[u8], found: &[Match]) -> Vec<u8> {
        let (mut clean, mut done) = (Vec::with_capacity(text.len()), 0);
        for found in found {
            clean.extend_from_slice(&text[done..found.range.start]);
            clean.extend_from_slice(self.marker_for(found).as_bytes());
            done = found.range.end;
        }
        clean.extend_from_slice(&text[done..]);
        clean
    }

    /// Redacts the value of an object's member, whose key may be what marks it as a credential.
    pub(crate) fn member(self, key: &str, value: &mut String) {
        value.redact(self);
        let tail = |length: usize| &key.as_bytes()[key.len().saturating_sub(length)..];
        let ends_with = |suffix: &str| tail(suffix.len()).eq_ignore_ascii_case(suffix.as_bytes());
        if !self.finder().has_patterns() && !["authorization", "access_key", "AccessKey"].into_iter().any(ends_with) {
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
            let found: Vec<Match> =
                self.finder().find(context.as_bytes()).into_iter().filter_map(within_value).collect();
            *value = String::from_utf8_lossy(&self.splice(value.as_bytes(), &found)).into_owned();
        }
    }

    /// Rewrites the strings and numbers that hold a credential, and leaves every other byte as it is.
    fn rewrite_json(self, json: &[u8]) -> Option<Vec<u8>> {
        let (mut clean, mut done, mut at) = (Vec::new(), 0, 0);
        let mut key = String::new();
        while let Some(&first) = json.get(at) {
            let start = at;
            at += 1;
            let replacement = match first {
                b'"' => {
                    while json[at] != b'"' {
                        at += if json[at] == b'\\' { 2 } else { 1 };
                    }
                    at += 1;
                    let is_key = json[at..].trim_ascii_start().starts_with(b":");
                    self.rewrite_string(&json[start..at], is_key, &mut key)
                }
                b'-' | b'0'..=b'9' => {
                    at += json[at..].iter().take_while(|byte| byte.is_ascii_digit() || b".eE+-".contains(byte)).count();
                    self.rewrite(&json[start..at]).map(|marked| [b"\"", &marked[..], b"\""].concat())
                }
                _ => None,
            };
            if let Some(replacement) = replacement {
                clean.extend_from_slice(&json[done..start]);
                clean.extend_from_slice(&replacement);
                done = at;
            }
        }
        (done > 0).then(|| [&clean, &json[done..]].concat())
    }

    /// `key` holds the previous string if that was a key.
    fn rewrite_string(self, literal: &[u8], is_key: bool, key: &mut String) -> Option<Vec<u8>> {
        let Ok(original) = serde_json::from_slice::<String>(literal) else {
            return self.rewrite(literal);
        };
        let mut text = original.clone();
        self.member(&std::mem::take(key), &mut text);
        let replacement = if text == original { None } else { serde_json::to_vec(&text).ok() };
        if is_key {
            *key = text;
        }
        replacement
    }
}

fn is_json_container(text: &[u8]) -> bool {
    matches!(text.trim_ascii_start().first(), Some(b'{' | b'['))
        && serde_json::from_slice::<serde::de::IgnoredAny>(text).is_ok()
}
