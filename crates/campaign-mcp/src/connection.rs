//! Requests to one server process, for a program that runs no protocol.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use campaign_course::handshake::{Conclusion, Handshake};
use campaign_course::listing::Listing;
use campaign_course::session::{self, Session};
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use crate::endings::{Ending, Era, Greeting, SetupError};
use crate::process::{Exit, Launch};
use crate::recorder::Recorder;
use crate::script::{Client, Script};
use crate::shared::{PendingNews, Shared};
use crate::stdio::Stdio;
use crate::transport::{Arrival, Inbox};

/// How often a caller that waits looks at the session's timers.
const TICK: Duration = Duration::from_millis(10);

pub struct Request<'a> {
    pub method: &'a str,
    pub params: Value,
    pub script: Script,
    /// Called once the request is on its way.
    pub on_sent: &'a dyn Fn(),
}

pub struct Exchange {
    pub ending: Ending,
    pub ids: Vec<u64>,
    /// What is left of the script, with what was asked.
    pub script: Script,
}

pub struct Connection {
    shared: Arc<Mutex<Shared>>,
    changed: Arc<Notify>,
}

impl Connection {
    /// Starts the process. `number` tells it from the run's other processes.
    pub fn spawn(
        launch: &Launch,
        number: u64,
        max_message_bytes: usize,
        client: Client,
        recorder: Arc<dyn Recorder>,
    ) -> io::Result<Self> {
        let (sender, arrivals) = tokio::sync::mpsc::unbounded_channel();
        let inbox = Inbox::new(move |arrival| drop(sender.send(arrival)));
        let shared = Arc::new(Mutex::new(Shared {
            session: Session::new(client.for_session()),
            transport: Box::new(Stdio::spawn(launch, max_message_bytes, None, &Handle::current(), inbox)?),
            process: number,
            recorder,
            line_limit: max_message_bytes,
            started: Instant::now(),
            heard: PendingNews::default(),
        }));
        let changed = Arc::new(Notify::new());
        tokio::spawn(take_arrivals(arrivals, Arc::downgrade(&shared), changed.clone()));
        Ok(Connection { shared, changed })
    }

    fn shared(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits until `look` finds something.
    async fn until<T>(&self, mut look: impl FnMut(&mut Shared) -> Option<T>) -> T {
        loop {
            let changed = self.changed.notified();
            let found = {
                let shared = &mut *self.shared();
                shared.catch_up();
                let found = look(shared);
                shared.catch_up();
                found
            };
            match found {
                Some(found) => return found,
                None => drop(timeout(TICK, changed).await),
            }
        }
    }

    pub fn is_alive(&self) -> bool {
        self.shared().session.is_alive()
    }

    pub fn has_calls_in_flight(&self) -> bool {
        self.shared().session.has_calls()
    }

    pub fn next_request_id(&self) -> u64 {
        self.shared().session.next_id()
    }

    /// Whether the server has announced other tools since this was last asked.
    pub fn take_tools_changed(&self) -> bool {
        self.shared().session.take_tools_changed()
    }

    /// The last 64 KiB of stderr, not redacted.
    pub fn stderr_tail(&self) -> Vec<u8> {
        self.shared().heard.stderr_tail.clone()
    }

    fn begin(&self, request: session::Request) -> session::Ticket {
        let mut shared = self.shared();
        let now = shared.now();
        shared.session.call(request, now)
    }

    /// Makes a call, with all its `input_required` rounds, and cancels it once `give_up` completes.
    pub async fn call(&self, request: Request<'_>, give_up: impl Future<Output = ()>) -> Exchange {
        let Request { method, params, script, on_sent } = request;
        let ticket = self
            .begin(session::Request { script: Some(script.for_session()), ..session::Request::own(method, params) });
        let finished = || self.until(|shared| shared.take_exchange(ticket));
        let sent_and_finished = async {
            let is_over = |shared: &mut Shared| shared.heard.finished.contains_key(&ticket).then_some(false);
            if self.until(|shared| shared.heard.sent.remove(&ticket).then_some(true).or(is_over(shared))).await {
                on_sent();
            }
            finished().await
        };
        let exchange = tokio::select! {
            biased;
            exchange = sent_and_finished => exchange,
            () = give_up => {
                let now = self.shared().now();
                self.shared().session.give_up(ticket, session::ExchangeEnd::GivenUp, now);
                finished().await
            }
        };
        Exchange { ending: Ending::of(exchange.ending), ids: exchange.ids, script: Script::of(exchange.script) }
    }

    /// Finds out which revision the server speaks.
    pub async fn greet(&self, era: Era) -> Result<Greeting, SetupError> {
        let now = self.shared().now();
        let mut handshake = Handshake::begin(era.for_session(), &mut self.shared().session, now);
        let conclusion = self.until(|shared| {
            let now = shared.now();
            if shared.heard.is_listening {
                handshake.on_listening(now);
            }
            match shared.heard.finished.keys().copied().find(|ticket| handshake.awaits(*ticket)) {
                Some(ticket) => {
                    handshake.on_ending(ticket, shared.take_exchange(ticket)?.ending, &mut shared.session, now)
                }
                None if handshake.deadline()? <= now => handshake.on_timer(&mut shared.session, now),
                None => None,
            }
        });
        match conclusion.await {
            Conclusion::Greeted(greeting) => Ok(Greeting::of(greeting.redacted)),
            Conclusion::Failed(error) => Err(SetupError::of(error)),
            Conclusion::StartAgain { died: Some(end), .. } => {
                Err(SetupError::Exited(Exit { code: end.code, signal: end.signal }))
            }
            Conclusion::StartAgain { why, .. } => {
                Err(SetupError::Unusable(format!("{why}; start it again with `Era::Modern`")))
            }
        }
    }

    /// All pages of `tools`, `prompts` or `resources`.
    pub async fn list(&self, kind: &str) -> Result<Vec<Value>, SetupError> {
        let now = self.shared().now();
        let mut listing = Listing::begin(&format!("{kind}/list"), kind, &mut self.shared().session, now);
        let listed = self.until(|shared| {
            let ending = shared.take_exchange(listing.ticket)?.ending;
            let now = shared.now();
            listing.on_ending(ending, &mut shared.session, now).transpose()
        });
        listed.await.map(|items| items.redacted).map_err(SetupError::of)
    }

    /// Whether the server answers anything at all within `patience`, and is still there a moment later.
    pub async fn responds(&self, patience: Duration) -> bool {
        let method = self.shared().session.health_check();
        let ticket = self.begin(session::Request::own(method, json!({})));
        let exchange = timeout(patience, self.until(|shared| shared.take_exchange(ticket))).await;
        self.shared().session.forget(ticket);
        if !exchange.is_ok_and(|exchange| exchange.ending.is_answer()) {
            return false;
        }
        sleep(Duration::from_millis(100)).await;
        self.is_alive()
    }

    /// Closes stdin, and then stops the process group as [`crate::Process::stop`] does.
    pub async fn stop(&self, patience: Duration, hurry: impl Future<Output = ()>) -> Exit {
        self.shared().session.close_input();
        self.shared().transport.stop(patience);
        let stopped = || self.until(|shared| shared.heard.stopped);
        tokio::select! {
            exit = stopped() => exit,
            () = hurry => {
                self.shared().transport.hurry();
                stopped().await
            }
        }
    }
}

/// Runs until the connection is dropped, so that the server gets its answers between calls too.
async fn take_arrivals(
    mut arrivals: tokio::sync::mpsc::UnboundedReceiver<Arrival>,
    shared: Weak<Mutex<Shared>>,
    changed: Arc<Notify>,
) {
    while let Some(arrival) = arrivals.recv().await
        && let Some(shared) = shared.upgrade()
    {
        let mut shared = shared.lock().unwrap_or_else(PoisonError::into_inner);
        shared.take_in(arrival.news);
        shared.catch_up();
        changed.notify_waiters();
    }
}
