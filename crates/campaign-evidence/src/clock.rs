//! Times, as the evidence writes them.

use std::time::Duration;

use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};

/// The current time, as the records write it.
pub fn now() -> String {
    write(Utc::now())
}

fn write(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Micros, false)
}

/// A duration in seconds, to the microsecond.
pub fn seconds(time: Duration) -> f64 {
    time.as_micros() as f64 / 1e6
}

/// `time` as the record keeps it. Whatever steers a run goes through this, so that a replay sees the same value.
pub fn whole_microseconds(time: Duration) -> Duration {
    Duration::new(time.as_secs(), time.subsec_micros() * 1000)
}

/// The inverse of [`seconds`]. It refuses what is negative, or too large to be exact.
pub fn duration(seconds: f64) -> Option<Duration> {
    (0.0..1e9).contains(&seconds).then(|| Duration::from_micros((seconds * 1e6).round() as u64))
}

/// When a run started. Every other time of the run is counted from it, so that a change of the clock moves none.
#[derive(Clone, Copy, Default)]
pub struct Epoch(DateTime<Utc>);

impl Epoch {
    pub fn parse(started_at: &str) -> Option<Epoch> {
        DateTime::parse_from_rfc3339(started_at).ok().map(|time| Epoch(time.to_utc()))
    }

    pub fn plus(self, time: Duration) -> String {
        let later = TimeDelta::from_std(time).ok().and_then(|delta| self.0.checked_add_signed(delta));
        write(later.unwrap_or(self.0))
    }

    /// How long before `later` it was, or zero.
    pub fn until(self, later: Epoch) -> Duration {
        (later.0 - self.0).to_std().unwrap_or_default()
    }

    pub fn elapsed(self) -> Duration {
        self.until(Epoch(Utc::now()))
    }
}
