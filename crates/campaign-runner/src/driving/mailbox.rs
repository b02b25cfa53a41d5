//! The driver's clock, and the one queue through which everything from outside reaches it.

use std::sync::LazyLock;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use campaign_evidence::events::Event;
use campaign_evidence::whole_microseconds;
use campaign_mcp::Arrival;
use campaign_mcp::http::ServiceNews;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use crate::error::Error;

/// If the last wait was this short, the next one polls for as long. Waking a sleeping core costs as much as such a call.
const QUICK: Duration = Duration::from_micros(200);
pub static HAS_SPARE_CORE: LazyLock<bool> =
    LazyLock::new(|| std::thread::available_parallelism().is_ok_and(|cores| cores.get() > 1));

/// Counts from the start of a run.
#[derive(Clone, Copy)]
pub struct Clock(Instant);

impl Clock {
    pub fn start() -> Clock {
        Clock(Instant::now())
    }

    pub fn at(self, instant: Instant) -> Duration {
        whole_microseconds(instant.saturating_duration_since(self.0))
    }

    pub fn now(self) -> Duration {
        self.at(Instant::now())
    }
}

pub enum Mail {
    Server {
        server: usize,
        process: u64,
        arrival: Arrival,
    },
    ServiceLog {
        service: usize,
        arrival: Arrival,
    },
    Service {
        service: usize,
        time: Instant,
        news: ServiceNews,
    },
    /// From an `exec`, a model or the operator.
    Event(Instant, Event),
    /// Only a wake-up: the signal itself is in the `Interrupt`.
    Signal,
}

pub struct Mailbox {
    pub clock: Clock,
    pub sender: Sender<Mail>,
    /// Has a thread of its own, so that mail is stamped as it comes, whatever the driver is doing.
    pub runtime: Handle,
    receiver: Receiver<Mail>,
    /// Mail that has been received and not handed on, such as one that came after a deadline.
    held: Option<Mail>,
    was_quick: bool,
    /// Dropping it ends the runtime, and with it every process.
    keep_running: Option<oneshot::Sender<()>>,
    thread: Option<std::thread::JoinHandle<()>>,
}

impl Mailbox {
    pub fn open(clock: Clock) -> Result<Mailbox, Error> {
        let unable = |error| Error::Unable(format!("cannot start the event loop: {error}"));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(unable)?;
        let handle = runtime.handle().clone();
        let (keep_running, dropped) = oneshot::channel::<()>();
        let thread = std::thread::Builder::new().spawn(move || drop(runtime.block_on(dropped))).map_err(unable)?;
        let (sender, receiver) = channel();
        Ok(Mailbox {
            clock,
            sender,
            runtime: handle,
            receiver,
            held: None,
            was_quick: false,
            keep_running: Some(keep_running),
            thread: Some(thread),
        })
    }

    /// The next mail that came by `deadline`. `None` once that has passed.
    pub fn next(&mut self, deadline: Option<Duration>) -> Option<Mail> {
        let mail = self.held.take().or_else(|| self.wait(deadline))?;
        let time = match &mail {
            Mail::Server { arrival: Arrival { time, .. }, .. }
            | Mail::ServiceLog { arrival: Arrival { time, .. }, .. }
            | Mail::Service { time, .. }
            | Mail::Event(time, _) => self.clock.at(*time),
            Mail::Signal => Duration::ZERO,
        };
        if deadline.is_some_and(|deadline| time > deadline) {
            self.held = Some(mail);
            return None;
        }
        Some(mail)
    }

    /// Polls for a moment, if the last wait was short.
    pub fn has_mail_soon(&mut self) -> bool {
        let began = Instant::now();
        while self.held.is_none() && self.was_quick && *HAS_SPARE_CORE && began.elapsed() < QUICK {
            match self.receiver.try_recv() {
                Ok(mail) => self.held = Some(mail),
                Err(_) => std::thread::yield_now(),
            }
        }
        self.held.is_some()
    }

    fn wait(&mut self, deadline: Option<Duration>) -> Option<Mail> {
        let began = Instant::now();
        let mail = match deadline {
            Some(deadline) => self.receiver.recv_timeout(deadline.saturating_sub(self.clock.now())).ok(),
            None => self.receiver.recv().ok(),
        };
        self.was_quick = began.elapsed() < QUICK;
        mail
    }
}

impl Drop for Mailbox {
    fn drop(&mut self) {
        drop(self.keep_running.take());
        let _ = self.thread.take().map(std::thread::JoinHandle::join);
    }
}
