//! Where the credentials are in a run of bytes.

use std::ops::Range;
use std::sync::{LazyLock, PoisonError, RwLock};

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use regex::bytes::Regex;
use sha2::{Digest, Sha256};

use crate::escapes::Escaping;
use crate::learned::Learned;
use crate::marker::{self, DECLARED, ENVIRONMENT, PATTERN};
use crate::rules::{self, RULES};
use crate::variables::credentials_in;

/// A declared value shorter than this cannot be told from other text.
pub const MIN_DECLARED_CHARS: usize = 6;
/// JSON in a string in JSON in a transcript line is three layers.
const MAX_LAYERS: usize = 4;

/// What to look for besides the built-in rules.
#[derive(Clone, Debug, Default)]
pub struct Secrets {
    /// Values that are expected to turn up.
    pub declared: Vec<String>,
    /// Values that are a finding if they turn up.
    pub ambient: Vec<String>,
    pub patterns: Vec<Regex>,
    /// A finding that one of these matches is harmless.
    pub allow: Vec<Regex>,
}

impl Secrets {
    /// The values of this process's variables that are named like credentials.
    pub fn from_environment() -> Secrets {
        let mut secrets = Secrets::default();
        for (name, value) in std::env::vars_os() {
            secrets.add_variable(&name.to_string_lossy(), &value.to_string_lossy());
        }
        secrets
    }

    pub fn add_variable(&mut self, name: &str, value: &str) {
        self.ambient.extend(credentials_in(name, value).into_iter().map(str::to_owned));
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Match {
    pub range: Range<usize>,
    pub rule: &'static str,
    /// The same for the same value, however it was encoded.
    pub(crate) identity: [u8; 32],
}

pub struct Finder {
    known: Option<AhoCorasick>,
    /// The rule and identity of each needle in `known`.
    needles: Vec<(&'static str, [u8; 32])>,
    patterns: Vec<Regex>,
    allow: Vec<Regex>,
    /// Whether plain escapes such as `\n` can hide what is sought.
    any_escape_matters: bool,
    /// The longest known value, and whether any spans lines.
    pub(crate) longest_known: usize,
    pub(crate) multiline: bool,
    /// Declared values that became known only during the run.
    learned: RwLock<Learned>,
}

impl Finder {
    pub fn new(secrets: Secrets) -> Finder {
        let allowed = |value: &&String| secrets.allow.iter().any(|allow| allow.is_match(value.as_bytes()));
        let ambient = secrets.ambient.iter().filter(|value| !secrets.declared.contains(value) && !allowed(value));
        let values: Vec<(&str, &String)> = (secrets.declared.iter().map(|value| (DECLARED, value)))
            .chain(ambient.map(|value| (ENVIRONMENT, value)))
            .filter(|(_, value)| !value.is_empty())
            .collect();
        let mut forms = Vec::new();
        let mut needles = Vec::new();
        for (rule, value) in &values {
            forms.extend(spellings(value));
            forms.extend(without_percent_escapes(value).iter().flat_map(|decoded| spellings(decoded)));
            needles.resize(forms.len(), (*rule, Sha256::digest(value).into()));
        }
        let escapable = |c: char| c.is_control() || matches!(c, '"' | '\'' | '\\');
        Finder {
            known: (!forms.is_empty()).then(|| searcher(&forms)).flatten(),
            needles,
            any_escape_matters: !secrets.patterns.is_empty()
                || values.iter().any(|(_, value)| {
                    value.contains(escapable) || without_percent_escapes(value).is_some_and(|it| it.contains(escapable))
                }),
            longest_known: forms.iter().map(String::len).max().unwrap_or(0),
            multiline: values.iter().any(|(_, value)| value.contains('\n')),
            learned: RwLock::default(),
            patterns: secrets.patterns,
            allow: secrets.allow,
        }
    }

    /// From now on, finds `value` as a declared one, as it is spelled. It is for what a server hands out, such as the id
    /// of a session. A short one is passed over, since it would match harmless text.
    #[doc(hidden)]
    pub fn learn(&self, value: &str) {
        if value.len() >= Learned::MIN_BYTES {
            let mut learned = self.learned.write().unwrap_or_else(PoisonError::into_inner);
            spellings(value).iter().for_each(|form| learned.add(form));
        }
    }

    pub(crate) fn has_patterns(&self) -> bool {
        !self.patterns.is_empty()
    }

    /// The credentials in `text`, in order and not overlapping.
    pub fn find(&self, text: &[u8]) -> Vec<Match> {
        let mut found = self.find_layers(text, MAX_LAYERS);
        found.sort_by_key(|found| (found.range.start, std::cmp::Reverse(found.range.end)));
        let mut merged: Vec<Match> = Vec::with_capacity(found.len());
        for next in found {
            match merged.last_mut().filter(|last| next.range.start < last.range.end) {
                Some(last) => {
                    last.range.end = last.range.end.max(next.range.end);
                    // A declared token also matches its kind's rule, and must not become a finding by that.
                    // Likewise, a variable's value has one rule wherever it stands.
                    if next.rule == DECLARED
                        || next.rule == ENVIRONMENT && next.range == last.range && last.rule == "url-password"
                    {
                        last.rule = next.rule;
                        last.identity = next.identity;
                    }
                }
                None => merged.push(next),
            }
        }
        merged
    }

    fn find_layers(&self, text: &[u8], layers: usize) -> Vec<Match> {
        let mut found = self.find_plain(text);
        if layers == 0 {
            return found;
        }
        for escaping in [Escaping::Backslash, Escaping::Percent, Escaping::Terminal] {
            let mut next = 0;
            while let Some(at) = memchr::memchr(escaping.lead(), &text[next..]).map(|at| next + at) {
                next = at + 1;
                if !escaping.hides_something(&text[at..], self.any_escape_matters) {
                    continue;
                }
                let start = memchr::memrchr(b'\n', &text[..at]).map_or(0, |newline| newline + 1);
                next = memchr::memchr(b'\n', &text[at..]).map_or(text.len(), |newline| at + newline);
                let line = &text[start..next];
                let mut inner = self.find_layers(&escaping.decode(line), layers - 1);
                if !inner.is_empty() {
                    escaping
                        .locate(line, inner.iter_mut().flat_map(|m| [&mut m.range.start, &mut m.range.end]).collect());
                    found.extend(
                        inner.into_iter().map(|m| Match { range: start + m.range.start..start + m.range.end, ..m }),
                    );
                }
            }
        }
        found
    }

    fn find_plain(&self, text: &[u8]) -> Vec<Match> {
        let mut found = Vec::new();
        let mut add = |rule: &'static str, range: Range<usize>| {
            let value = &text[range.clone()];
            if !value.is_empty() && !self.allow.iter().any(|allow| allow.is_match(value)) {
                found.push(Match { range, rule, identity: Sha256::digest(value).into() });
            }
        };
        find_by_rules(text, &mut add);
        for pattern in &self.patterns {
            pattern.find_iter(text).for_each(|hit| add(PATTERN, hit.range()));
        }
        let mut next = 0;
        while let Some(hit) = self.known.as_ref().and_then(|known| known.find(&text[next..])) {
            let (rule, identity) = self.needles[hit.pattern()];
            found.push(Match { range: next + hit.start()..next + hit.end(), rule, identity });
            next += hit.start() + 1;
        }
        for range in self.learned.read().unwrap_or_else(PoisonError::into_inner).find(text) {
            found.push(Match { identity: Sha256::digest(&text[range.clone()]).into(), range, rule: DECLARED });
        }
        if !found.is_empty() {
            let markers: Vec<_> = marker::markers(text).map(|(range, _)| range).collect();
            found.retain(|found| {
                let before = markers.partition_point(|marker| marker.start <= found.range.start);
                before == 0 || markers[before - 1].end < found.range.end
            });
        }
        found
    }
}

fn searcher<P: AsRef<[u8]>>(needles: &[P]) -> Option<AhoCorasick> {
    // The prefilter does the searching, so the automaton that is cheapest to build will do.
    AhoCorasick::builder()
        .kind(Some(AhoCorasickKind::NoncontiguousNFA))
        .match_kind(MatchKind::LeftmostLongest)
        .build(needles)
        .ok()
}

fn find_by_rules(text: &[u8], add: &mut impl FnMut(&'static str, Range<usize>)) {
    /// The search for every anchor, and the rules to try at each.
    static ANCHORS: LazyLock<(Option<AhoCorasick>, Vec<Vec<usize>>)> = LazyLock::new(|| {
        let mut anchors: Vec<&str> = RULES.iter().flat_map(|rule| rule.anchors).copied().collect();
        anchors.dedup();
        let rules_at = |anchor| (0..RULES.len()).filter(|&rule| RULES[rule].anchors.contains(anchor)).collect();
        (searcher(&anchors), anchors.iter().map(rules_at).collect())
    });
    const SHORTEST_MATCH: usize = 7;
    const LONG_RUN: usize = 256;
    if text.len() < SHORTEST_MATCH {
        return;
    }
    let mut resume = [0; RULES.len()];
    let mut attempt = |rule: usize, start: usize| {
        if start < resume[rule] {
            return false;
        }
        let Some(range) = rules::match_at(rule, text, start) else {
            // Trying again at each anchor of one long run of token characters would take quadratic time.
            let run = text[start..].iter().take_while(|byte| rules::is_token_byte(byte)).count();
            resume[rule] = start + run.saturating_sub(LONG_RUN);
            return false;
        };
        resume[rule] = range.end;
        add(RULES[rule].name, range);
        true
    };
    let (searcher, rules_at) = &*ANCHORS;
    for hit in searcher.iter().flat_map(|searcher| searcher.find_iter(text)) {
        let _ = rules_at[hit.pattern()].iter().any(|&rule| attempt(rule, hit.start()));
    }
    for (rule, start) in memchr::memchr2_iter(b'.', b':', text).filter_map(|at| rules::punctuated(text, at)) {
        attempt(rule, start);
    }
}

/// What a server makes of a value that reaches it in a URL, if that is something else.
fn without_percent_escapes(value: &str) -> Option<String> {
    let decoded = String::from_utf8(Escaping::Percent.decode(value.as_bytes())).ok()?;
    (decoded != value && decoded.chars().count() >= MIN_DECLARED_CHARS).then_some(decoded)
}

/// The ways in which a known value can be written without escapes.
fn spellings(value: &str) -> Vec<String> {
    let mut forms = vec![value.to_owned(), value.replace(' ', "+"), value.replace('+', " ")];
    // Its UTF-8 bytes, each taken for a character, as when the `\x` escapes of a bytes literal are read.
    forms.push(value.bytes().map(char::from).collect());
    // A value pasted with a newline is usually trimmed before it is used.
    forms.extend(Some(value.trim().to_owned()).filter(|trimmed| trimmed.len() >= MIN_DECLARED_CHARS));
    for engine in [STANDARD_NO_PAD, URL_SAFE_NO_PAD] {
        forms.push(engine.encode(value));
        // Inside longer base64 a value starts at one of three alignments, and shares its edges with its neighbours.
        for shift in 0..3usize {
            let encoded = engine.encode([&[0; 2][..shift], value.as_bytes()].concat());
            forms.extend(encoded.get((shift * 8).div_ceil(6)..(shift + value.len()) * 8 / 6).map(str::to_owned));
        }
    }
    forms.retain(|form| !form.is_empty());
    forms.sort_unstable();
    forms.dedup();
    forms
}
