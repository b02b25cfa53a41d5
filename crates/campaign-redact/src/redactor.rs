//! One run's redactor, and its account of what it removed.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::ops::Deref;
use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::finder::{Finder, Match, Secrets};
use crate::marker::{self, DECLARED};

const MAX_FINDINGS: usize = 100;

/// Where a credential that nobody declared was first seen.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub rule: String,
    /// The `N` of its marker.
    pub number: u64,
    pub place: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ledger {
    pub distinct_values: u64,
    /// Replacements by rule.
    pub redactions: BTreeMap<String, u64>,
    pub findings: Vec<Finding>,
}

#[derive(Default)]
struct Books {
    ledger: Ledger,
    numbers: HashMap<[u8; 32], u64>,
}

pub struct Redactor {
    finder: Finder,
    books: Mutex<Books>,
}

/// Data that has been through a redactor.
#[derive(Clone, Debug)]
pub struct Redacted<T>(T);

impl<T> Redacted<T> {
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
        Redactor { finder: Finder::new(secrets), books: Mutex::new(Books { ledger, numbers: HashMap::new() }) }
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
        self.books().ledger.clone()
    }

    pub fn distinct_values(&self) -> u64 {
        self.books().ledger.distinct_values
    }

    fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().unwrap_or_else(PoisonError::into_inner)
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
        Redacted(self.rewrite(bytes).map_or(Cow::Borrowed(bytes), Cow::Owned))
    }

    pub fn text(self, text: &str) -> Cow<'_, str> {
        self.rewrite(text.as_bytes()).map_or(text.into(), |bytes| String::from_utf8_lossy(&bytes).into_owned().into())
    }

    pub(crate) fn finder(self) -> &'a Finder {
        &self.redactor.finder
    }

    pub(crate) fn marker_for(self, found: &Match) -> String {
        let Books { ledger, numbers } = &mut *self.redactor.books();
        let number = *numbers.entry(found.identity).or_insert_with(|| {
            ledger.distinct_values += 1;
            ledger.distinct_values
        });
        if let Some(place) = self.place {
            *ledger.redactions.entry(found.rule.to_owned()).or_default() += 1;
            let is_new =
                ledger.findings.len() < MAX_FINDINGS && ledger.findings.iter().all(|seen| seen.number != number);
            if found.rule != DECLARED && is_new {
                ledger.findings.push(Finding { rule: found.rule.to_owned(), number, place: place.to_owned() });
            }
        }
        marker::write(found.rule, number)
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
                Value::String(text) => pass.member(key, text),
                other => other.redact(pass),
            }
        }
        if self.keys().any(|key| !pass.finder().find(key.as_bytes()).is_empty()) {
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
