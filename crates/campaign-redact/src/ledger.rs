//! A run's account of the credentials that were taken out of it.

use std::collections::{BTreeMap, HashMap, HashSet};

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::finder::Match;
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
    /// The highest number of a marker.
    pub distinct_values: u64,
    /// Replacements by rule.
    pub redactions: BTreeMap<String, u64>,
    pub findings: Vec<Finding>,
}

impl Ledger {
    /// Takes in what [`crate::Redactor::news`] gave: the current counts, and the findings since the last news.
    #[doc(hidden)]
    pub fn update(&mut self, news: Ledger) {
        self.distinct_values = news.distinct_values;
        self.redactions = news.redactions;
        self.findings.extend(news.findings);
    }

    /// Whether [`Ledger::update`] would change nothing.
    #[doc(hidden)]
    pub fn has(&self, news: &Ledger) -> bool {
        self.distinct_values == news.distinct_values && self.redactions == news.redactions && news.findings.is_empty()
    }
}

/// The number of each distinct text. All rounds of a run share them.
#[derive(Default)]
pub struct Numbers {
    by_hash: HashMap<[u8; 32], u64>,
    /// Numbers of markers that came from outside. Ours must differ from those.
    quoted: HashSet<u64>,
    highest: u64,
}

impl Numbers {
    /// It hands out none up to `highest`.
    pub fn after(highest: u64) -> Arc<Mutex<Numbers>> {
        Arc::new(Mutex::new(Numbers { highest, ..Numbers::default() }))
    }

    fn of(&mut self, text: &[u8]) -> u64 {
        *self.by_hash.entry(Sha256::digest(text).into()).or_insert_with(|| {
            self.highest = (self.highest + 1..).find(|number| !self.quoted.contains(number)).unwrap_or_default();
            self.highest
        })
    }
}

/// Gives each credential its marker, and keeps the ledger.
pub struct Numbering {
    pub ledger: Ledger,
    pub numbers: Arc<Mutex<Numbers>>,
    /// By the hash of a value: the variable that holds it.
    pub variables: HashMap<[u8; 32], String>,
    /// How many values and findings the last news covered.
    reported_values: u64,
    reported_findings: usize,
}

impl Numbering {
    pub fn resuming(ledger: Ledger, numbers: Arc<Mutex<Numbers>>) -> Numbering {
        Numbering {
            reported_values: ledger.distinct_values,
            reported_findings: ledger.findings.len(),
            numbers,
            variables: HashMap::new(),
            ledger,
        }
    }

    /// Whether a marker with this number, in text from outside, can be told from ours. If so, it always will.
    pub fn admits_quoted(&mut self, number: u64) -> bool {
        let mut numbers = self.numbers();
        if number > numbers.highest {
            numbers.quoted.insert(number);
        }
        number == 0 || numbers.quoted.contains(&number)
    }

    fn numbers(&self) -> MutexGuard<'_, Numbers> {
        self.numbers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The marker for `text`, which `found` matched. Equal texts get equal markers and different ones different markers,
    /// so that redaction changes no comparison. Without a `place`, it is not counted and is no finding.
    pub fn marker_for(&mut self, found: &Match, text: &[u8], place: Option<&str>) -> String {
        let number = self.numbers().of(text);
        let ledger = &mut self.ledger;
        ledger.distinct_values = ledger.distinct_values.max(number);
        if let Some(place) = place {
            *ledger.redactions.entry(found.rule.to_owned()).or_default() += 1;
            let is_new = ledger.findings.iter().all(|seen| seen.number != number);
            if found.rule != DECLARED && is_new && ledger.findings.len() < MAX_FINDINGS {
                let variable = self.variables.get(&found.identity);
                let place = variable.map_or(place.to_owned(), |name| format!("{place} (the value of {name})"));
                ledger.findings.push(Finding { rule: found.rule.to_owned(), number, place });
            }
        }
        marker::write(found.rule, number)
    }

    pub fn has_news(&self) -> bool {
        self.ledger.distinct_values > self.reported_values || self.ledger.findings.len() > self.reported_findings
    }

    pub fn take_news(&mut self) -> Ledger {
        let news = Ledger {
            distinct_values: self.ledger.distinct_values,
            redactions: self.ledger.redactions.clone(),
            findings: self.ledger.findings[self.reported_findings..].to_vec(),
        };
        self.reported_values = self.ledger.distinct_values;
        self.reported_findings = self.ledger.findings.len();
        news
    }
}
