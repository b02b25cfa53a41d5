//! One run's redactor, and the records that pass through it.

use std::borrow::Cow;
use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::finder::{Finder, Match, Secrets};
use crate::ledger::{Ledger, Numbering, Numbers};
use crate::marker;
use crate::rewrite::{KeyedValues, Rewriter};
use crate::variables::credentials_in;

pub struct Redactor {
    finder: Finder,
    numbering: Mutex<Numbering>,
    keyed: KeyedValues,
}

/// Data that has been through a redactor.
#[derive(Clone, Debug)]
pub struct Redacted<T>(T);

impl<T> Redacted<T> {
    /// For a value that was computed from redacted data alone, as a receipt is from the transcript.
    #[doc(hidden)]
    pub fn derived(value: T) -> Redacted<T> {
        Redacted(value)
    }

    pub fn into_inner(self) -> T {
        self.0
    }
}

impl<T> Deref for Redacted<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// A record that can hand each of its outside texts to a redactor.
pub trait Redact {
    fn redact(&mut self, pass: Pass<'_>);
}

impl Redactor {
    pub fn new(secrets: Secrets) -> Redactor {
        Redactor::resuming(secrets, Ledger::default())
    }

    /// Carries on the numbering and the counts of an earlier redactor.
    pub fn resuming(secrets: Secrets, ledger: Ledger) -> Redactor {
        let numbers = Numbers::after(ledger.distinct_values);
        Redactor::with_numbers(secrets, ledger, numbers)
    }

    /// A redactor with a ledger of its own, whose markers equal those of this one exactly where the values do.
    #[doc(hidden)]
    pub fn sibling(&self, secrets: Secrets, ledger: Ledger) -> Redactor {
        let numbers = self.numbering().numbers.clone();
        Redactor::with_numbers(secrets, ledger, numbers)
    }

    fn with_numbers(secrets: Secrets, ledger: Ledger, numbers: Arc<Mutex<Numbers>>) -> Redactor {
        let redactor = Redactor {
            finder: Finder::new(secrets),
            numbering: Mutex::new(Numbering::resuming(ledger, numbers)),
            keyed: KeyedValues::default(),
        };
        for (name, value) in std::env::vars_os() {
            redactor.name_variable(&name.to_string_lossy(), &value.to_string_lossy());
        }
        redactor
    }

    /// Lets a finding say that it is the value of this variable. This process's own are known already.
    pub fn name_variable(&self, name: &str, value: &str) {
        for credential in credentials_in(name, value) {
            self.numbering().variables.entry(Sha256::digest(credential).into()).or_insert_with(|| name.to_owned());
        }
    }

    /// The variable whose value was found, if it is one's.
    pub fn variable_of(&self, found: &Match) -> Option<String> {
        self.numbering().variables.get(&found.identity).cloned()
    }

    pub fn finder(&self) -> &Finder {
        &self.finder
    }

    /// Redacts data bound for `place` in the evidence, and keeps account of it.
    pub fn at<'a>(&'a self, place: &'a str) -> Pass<'a> {
        Pass { redactor: self, place: Some(place) }
    }

    /// Redacts without keeping account, as for the terminal.
    pub fn quiet(&self) -> Pass<'_> {
        Pass { redactor: self, place: None }
    }

    /// Passes the text that this redactor's patterns came from, which must be stored unchanged or not at all. Those
    /// patterns may match their own definitions; any other match refuses it.
    pub fn vouch_for(&self, protocol: String) -> Option<Redacted<String>> {
        self.can_vouch_for(&protocol).then_some(Redacted(protocol))
    }

    pub fn can_vouch_for(&self, protocol: &str) -> bool {
        self.finder.find(protocol.as_bytes()).iter().all(|found| found.rule == marker::PATTERN)
    }

    pub fn ledger(&self) -> Ledger {
        self.numbering().ledger.clone()
    }

    pub fn distinct_values(&self) -> u64 {
        self.numbering().ledger.distinct_values
    }

    /// Whether a value or a finding has turned up since the last [`Redactor::news`].
    #[doc(hidden)]
    pub fn has_news(&self) -> bool {
        self.numbering().has_news()
    }

    /// What [`Ledger::update`] needs to catch up.
    #[doc(hidden)]
    pub fn news(&self) -> Ledger {
        self.numbering().take_news()
    }

    fn numbering(&self) -> MutexGuard<'_, Numbering> {
        self.numbering.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Clone, Copy)]
pub struct Pass<'a> {
    redactor: &'a Redactor,
    place: Option<&'a str>,
}

impl<'a> Pass<'a> {
    pub fn record<T: Redact>(self, mut record: T) -> Redacted<T> {
        record.redact(self);
        Redacted(record)
    }

    /// Redacts any bytes. JSON stays JSON, and what is borrowed had nothing to remove.
    pub fn bytes(self, bytes: &[u8]) -> Redacted<Cow<'_, [u8]>> {
        Redacted(self.rewrite(|rewriter| rewriter.text(bytes)).map_or(Cow::Borrowed(bytes), Cow::Owned))
    }

    /// Redacts a line of JSON-RPC. Messages among other text stay readable, and an id below `next_id` is kept.
    pub fn line(self, line: &[u8], next_id: u64) -> Redacted<Cow<'_, [u8]>> {
        let unambiguous = self.without_our_markers(line);
        let clean = self.rewrite(|rewriter| rewriter.line(unambiguous.as_deref().unwrap_or(line), next_id));
        Redacted(clean.or(unambiguous).map_or(Cow::Borrowed(line), Cow::Owned))
    }

    /// A marker that a server writes itself must not pass for the credential that ours stands for. It gets a marker too.
    fn without_our_markers(self, line: &[u8]) -> Option<Vec<u8>> {
        let mut replaced = Vec::new();
        let mut done = 0;
        for (range, _) in marker::markers(line) {
            let mut numbering = self.redactor.numbering();
            if !numbering.admits_quoted(marker::number_of(&line[range.clone()])) {
                let found = Match { range: range.clone(), rule: marker::DECLARED, identity: [0; 32] };
                replaced.extend_from_slice(&line[done..range.start]);
                replaced.extend_from_slice(numbering.marker_for(&found, &line[range.clone()], self.place).as_bytes());
                done = range.end;
            }
        }
        (done > 0).then(|| [&replaced, &line[done..]].concat())
    }

    pub fn text(self, text: &str) -> Cow<'_, str> {
        match self.bytes(text.as_bytes()).into_inner() {
            Cow::Borrowed(_) => text.into(),
            Cow::Owned(clean) => String::from_utf8_lossy(&clean).into_owned().into(),
        }
    }

    fn rewrite<T>(self, work: impl FnOnce(Rewriter<'_>) -> T) -> T {
        let marker_for = |found: &Match, text: &[u8]| self.redactor.numbering().marker_for(found, text, self.place);
        work(Rewriter::new(&self.redactor.finder, &self.redactor.keyed, &marker_for))
    }
}

impl Redact for String {
    fn redact(&mut self, pass: Pass<'_>) {
        if let Cow::Owned(clean) = pass.text(self) {
            *self = clean;
        }
    }
}

impl<T: Redact> Redact for Option<T> {
    fn redact(&mut self, pass: Pass<'_>) {
        self.iter_mut().for_each(|inner| inner.redact(pass));
    }
}

impl<T: Redact> Redact for Vec<T> {
    fn redact(&mut self, pass: Pass<'_>) {
        self.iter_mut().for_each(|item| item.redact(pass));
    }
}

impl Redact for serde_json::Map<String, Value> {
    fn redact(&mut self, pass: Pass<'_>) {
        for (key, value) in self.iter_mut() {
            match value {
                Value::String(text) => pass.rewrite(|rewriter| rewriter.member(key, text)),
                other => other.redact(pass),
            }
        }
        if self.keys().any(|key| !pass.redactor.finder.find(key.as_bytes()).is_empty()) {
            *self =
                std::mem::take(self).into_iter().map(|(key, value)| (pass.text(&key).into_owned(), value)).collect();
        }
    }
}

impl Redact for Value {
    fn redact(&mut self, pass: Pass<'_>) {
        match self {
            Value::Null | Value::Bool(_) => {}
            Value::Number(number) => {
                if let Cow::Owned(clean) = pass.text(number.as_str()) {
                    *self = Value::String(clean);
                }
            }
            Value::String(text) => text.redact(pass),
            Value::Array(items) => items.redact(pass),
            Value::Object(members) => members.redact(pass),
        }
    }
}
