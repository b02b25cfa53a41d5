//! Deadlines, counted from the start of the run. Nothing here waits: whoever holds the clock asks for the earliest.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use campaign_evidence::whole_microseconds;

pub struct Timers<K> {
    by_time: BTreeSet<(Duration, K)>,
    by_key: BTreeMap<K, Duration>,
}

impl<K> Default for Timers<K> {
    fn default() -> Self {
        Timers { by_time: BTreeSet::new(), by_key: BTreeMap::new() }
    }
}

impl<K: Copy + Ord> Timers<K> {
    /// Replaces an earlier deadline of `key`.
    pub fn set(&mut self, key: K, time: Duration) {
        self.cancel(key);
        self.by_time.insert((whole_microseconds(time), key));
        self.by_key.insert(key, whole_microseconds(time));
    }

    pub fn cancel(&mut self, key: K) {
        if let Some(time) = self.by_key.remove(&key) {
            self.by_time.remove(&(time, key));
        }
    }

    pub fn earliest(&self) -> Option<Duration> {
        self.by_time.first().map(|(time, _)| *time)
    }

    pub fn pop(&mut self) -> Option<K> {
        let (_, key) = self.by_time.pop_first()?;
        self.by_key.remove(&key);
        Some(key)
    }
}
