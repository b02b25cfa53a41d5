//! Keeps a long sweep from being silent, or deaf to signals.

use std::sync::OnceLock;
use std::time::{Duration, Instant};

use campaign_evidence::Swept;

use crate::host::{Host, Progress};

/// After a signal the sweep goes on this long, which is enough for any ordinary workspace.
const GRACE: Duration = Duration::from_secs(1);
const MAX_NAMED: usize = 3;

pub struct SweepWatch<'a> {
    host: Option<&'a Host>,
    signal_seen_at: OnceLock<Instant>,
}

impl<'a> SweepWatch<'a> {
    pub fn new(host: Option<&'a Host>) -> SweepWatch<'a> {
        SweepWatch { host, signal_seen_at: OnceLock::new() }
    }

    pub fn goes_on(&self, bytes_read: u64, total_bytes: u64) -> bool {
        let Some(host) = self.host else { return true };
        host.listener.hear_progress(Progress::Sealing { bytes_read, total_bytes });
        host.interrupt.first_signal().is_none() || self.signal_seen_at.get_or_init(Instant::now).elapsed() < GRACE
    }
}

pub fn why_left_out(swept: &Swept, max_bytes: u64) -> Vec<String> {
    let causes = [
        (
            &swept.too_large,
            format!("the workspace is past its limit of {max_bytes} bytes, which `max_workspace_bytes` raises"),
        ),
        (&swept.too_late, "a signal came while the workspace was read".to_owned()),
    ];
    let describe = |(paths, cause): (&Vec<String>, String)| {
        let more =
            if paths.len() > MAX_NAMED { format!(" and {} more", paths.len() - MAX_NAMED) } else { String::new() };
        format!("{cause}; {}{more} went to the quarantine unread", paths[..paths.len().min(MAX_NAMED)].join(", "))
    };
    causes.into_iter().filter(|(paths, _)| !paths.is_empty()).map(describe).collect()
}
