//! Feeds a stored recording to a new observer.

use std::time::Duration;

use campaign_evidence::Result;
use campaign_evidence::event_log::{Item, RecordReader};
use campaign_evidence::events::{Event, Seal};
use campaign_redact::has_finding_marker;

use super::messages::messages_in;
use super::observer::Observer;
use crate::contradiction::Contradiction;
use crate::run::derived::Derived;

pub struct ReplayedRecording {
    pub observer: Observer,
    /// From the `Sealed` event, if the record ends with one.
    pub seal: Option<Seal>,
    pub lines_with_finding_markers: u64,
    /// The time of the last item.
    pub last_seen: Duration,
}

/// As [`crate::run::replay`], for a recording.
pub fn replay(mut record: RecordReader, mut take: impl FnMut(Derived) -> Result<()>) -> Result<ReplayedRecording> {
    let (Some(Item::Event(_, Event::Opened(opening))), Some(Item::Event(_, Event::Recording { protocol }))) =
        (record.read()?, record.read()?)
    else {
        return Err(record.invalid("the record does not begin with the opening of a recording"));
    };
    let observer = Observer::new(&opening, protocol.0).map_err(|why| record.invalid(why))?;
    let mut replayed =
        ReplayedRecording { observer, seal: None, lines_with_finding_markers: 0, last_seen: Duration::ZERO };
    let mut last_line = Duration::ZERO;
    while let Some(item) = record.read()? {
        replayed.seal = None;
        match item {
            Item::Line(..) if replayed.observer.has_ended => return Err(record.invalid(Contradiction::Unprompted)),
            Item::Line(info, _) if info.time < last_line => return Err(record.invalid(Contradiction::TooEarly)),
            Item::Line(info, bytes) => {
                last_line = info.time;
                replayed.last_seen = replayed.last_seen.max(info.time);
                replayed.lines_with_finding_markers += u64::from(has_finding_marker(&bytes));
                replayed.observer.on_messages(info.direction, messages_in(&bytes), info.time);
            }
            Item::Event(time, event) => {
                replayed.last_seen = replayed.last_seen.max(time);
                replayed.observer.on_event(&event, time).map_err(|why| record.invalid(why))?;
                if let Event::Sealed(seal) = event {
                    replayed.seal = Some(seal);
                }
            }
        }
        replayed.observer.take_derived().into_iter().try_for_each(&mut take)?;
    }
    Ok(replayed)
}
