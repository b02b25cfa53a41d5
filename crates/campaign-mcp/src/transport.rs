//! What every way of reaching a server has in common.

use std::sync::Arc;
use std::time::{Duration, Instant};

use campaign_course::session::Routing;
use campaign_evidence::http::{Heads, HttpFailure};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::process::Exit;

/// How many bytes may wait for the runner. Past that the transport stops reading, and the server has to wait.
const MAX_WAITING_BYTES: u32 = 32 << 20;
/// What an arrival costs besides its bytes.
const OVERHEAD: usize = 256;

/// Moves lines to one server. None of its methods waits, and what comes back goes to an [`Inbox`].
pub trait Transport: Send {
    /// Begins to write `line`, and says when. `None` if not a byte of it could be written; then `Writable` or `Ended`
    /// will follow.
    fn try_send(&mut self, line: &[u8], routing: &Routing) -> Option<Instant>;

    /// Stops listening for the reply to a request, where each has a stream of its own.
    fn close(&mut self, _request: u64) {}

    /// Ends the server's input, and gives it `patience` to leave. `Stopped` is the last thing that follows.
    fn stop(&mut self, patience: Duration);

    /// Makes a stop, now or later, skip its grace periods.
    fn hurry(&mut self);
}

pub enum News {
    /// Without its line end. Of a line that is too long, this is the start.
    Line {
        bytes: Vec<u8>,
        is_cut: bool,
    },
    Stderr(Vec<u8>),
    /// The server has taken the first line.
    Listening,
    Writable,
    Heads(Box<Heads>),
    Failed {
        request: u64,
        failure: HttpFailure,
    },
    /// Bytes that are no message, with what they are.
    Unused {
        what: String,
        bytes: Vec<u8>,
    },
    Warning(String),
    FellBack,
    SessionLost,
    /// The server has gone, or closed a pipe, by itself.
    Ended(Exit),
    Stopped(Exit),
}

pub struct Arrival {
    pub time: Instant,
    pub news: News,
    _room: Option<OwnedSemaphorePermit>,
}

/// Takes arrivals to whoever drives the transport.
#[derive(Clone)]
pub struct Inbox {
    deliver: Arc<dyn Fn(Arrival) + Send + Sync>,
    room: Arc<Semaphore>,
}

impl Inbox {
    pub fn new(deliver: impl Fn(Arrival) + Send + Sync + 'static) -> Inbox {
        Inbox { deliver: Arc::new(deliver), room: Arc::new(Semaphore::new(MAX_WAITING_BYTES as usize)) }
    }

    /// Waits while too much is waiting. `time` is when the bytes were read.
    pub(crate) async fn put(&self, time: Instant, news: News) {
        let size = match &news {
            News::Line { bytes, .. } | News::Stderr(bytes) | News::Unused { bytes, .. } => bytes.len() + OVERHEAD,
            News::Heads(_) | News::Failed { .. } => OVERHEAD,
            _ => 0,
        };
        let size = u32::try_from(size).unwrap_or(u32::MAX).min(MAX_WAITING_BYTES / 2);
        let room = self.room.clone().acquire_many_owned(size).await.ok();
        (self.deliver)(Arrival { time, news, _room: room });
    }
}
