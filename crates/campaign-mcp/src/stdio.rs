//! The stdio transport: a child process and its three pipes.
//!
//! Lines are written by the caller's thread, so it knows at once whether one went out. All reading is done by tasks on
//! the runtime. If that has a thread of its own, an arrival is stamped on time however busy the caller is.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use campaign_course::session::Routing;
use campaign_os::Dir;
use tokio::io::AsyncWriteExt;
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::runtime::Handle;
use tokio::sync::{Notify, oneshot};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use crate::process::{Launch, Process};
use crate::reader::{read_stderr, read_stdout};
use crate::transport::{Inbox, News, Transport};

/// How often a pipe is looked at, where nothing can be waited for.
const TICK: Duration = Duration::from_millis(10);
/// How long after a pipe has closed the exit may follow.
const EXIT_PATIENCE: Duration = Duration::from_millis(500);
const READ_PATIENCE: Duration = Duration::from_secs(2);

enum Input {
    Idle(ChildStdin),
    /// A task has the pipe, and will give it back.
    Busy,
    Closed,
}

struct Shared {
    input: Mutex<Input>,
    pipe_closed: Notify,
    hurry: Notify,
    inbox: Inbox,
}

impl Shared {
    fn input(&self) -> MutexGuard<'_, Input> {
        self.input.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Dropping it kills the server.
pub struct Stdio {
    shared: Arc<Shared>,
    runtime: Handle,
    stop: Option<oneshot::Sender<Duration>>,
    has_written: bool,
}

impl Stdio {
    /// See [`Process::spawn_holding`] for `locked`.
    pub fn spawn(
        launch: &Launch,
        line_limit: usize,
        locked: Option<&Dir>,
        runtime: &Handle,
        inbox: Inbox,
    ) -> io::Result<Stdio> {
        let _entered = runtime.enter();
        let (process, stdin, stdout, stderr) = Process::spawn_holding(launch, locked)?;
        let shared = Arc::new(Shared {
            input: Mutex::new(Input::Idle(stdin)),
            pipe_closed: Notify::new(),
            hurry: Notify::new(),
            inbox,
        });
        let (stop, stop_order) = oneshot::channel();
        let readers = start_reading(&shared, &process, stdout, stderr, line_limit);
        runtime.spawn(supervise(shared.clone(), process, readers, stop_order));
        Ok(Stdio { shared, runtime: runtime.clone(), stop: Some(stop), has_written: false })
    }
}

impl Transport for Stdio {
    fn try_send(&mut self, line: &[u8], _: &Routing) -> Option<Instant> {
        let mut input = self.shared.input();
        let Input::Idle(stdin) = &*input else { return None };
        let mut bytes = [line, b"\n"].concat();
        let began = Instant::now();
        let written = match campaign_os::write_now(stdin, &bytes) {
            Ok(written) => written,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => 0,
            Err(_) => {
                *input = Input::Closed;
                self.shared.pipe_closed.notify_one();
                return None;
            }
        };
        if written < bytes.len()
            && let Input::Idle(stdin) = std::mem::replace(&mut *input, Input::Busy)
        {
            // A line that has been begun cannot be taken back, and one that has not must not be begun unseen.
            let rest = (written > 0).then(|| bytes.split_off(written));
            self.runtime.spawn(wait_for_room(self.shared.clone(), stdin, rest));
        }
        if !std::mem::replace(&mut self.has_written, true) {
            self.runtime.spawn(watch_for_first_read(self.shared.clone()));
        }
        (written > 0).then_some(began)
    }

    fn stop(&mut self, patience: Duration) {
        // The order goes first, so that the exit which follows is not taken for the server's own doing.
        if let Some(stop) = self.stop.take() {
            let _ = stop.send(patience);
        }
        *self.shared.input() = Input::Closed;
    }

    fn hurry(&mut self) {
        self.shared.hurry.notify_one();
    }
}

async fn wait_for_room(shared: Arc<Shared>, mut stdin: ChildStdin, rest: Option<Vec<u8>>) {
    match rest {
        Some(rest) if stdin.write_all(&rest).await.is_err() => return shared.pipe_closed.notify_one(),
        Some(_) => {}
        None => sleep(TICK).await,
    }
    if let input @ Input::Busy = &mut *shared.input() {
        *input = Input::Idle(stdin);
    }
    shared.inbox.put(Instant::now(), News::Writable).await;
}

async fn watch_for_first_read(shared: Arc<Shared>) {
    loop {
        sleep(TICK).await;
        match &*shared.input() {
            Input::Closed => return,
            Input::Idle(stdin) if campaign_os::unread_bytes(stdin).unwrap_or(0) == 0 => break,
            Input::Idle(_) | Input::Busy => {}
        }
    }
    shared.inbox.put(Instant::now(), News::Listening).await;
}

fn start_reading(
    shared: &Arc<Shared>,
    process: &Process,
    stdout: ChildStdout,
    stderr: ChildStderr,
    limit: usize,
) -> JoinSet<()> {
    let mut readers = JoinSet::new();
    readers.spawn(read_stderr(shared.inbox.clone(), stderr, process.exited()));
    let reading = read_stdout(shared.inbox.clone(), stdout, limit, process.exited());
    let shared = shared.clone();
    readers.spawn(async move {
        reading.await;
        shared.pipe_closed.notify_one();
    });
    readers
}

async fn supervise(
    shared: Arc<Shared>,
    process: Process,
    mut readers: JoinSet<()>,
    stop_order: oneshot::Receiver<Duration>,
) {
    let report_end = async {
        shared.pipe_closed.notified().await;
        let time = Instant::now();
        let exit = timeout(EXIT_PATIENCE, process.exited()).await;
        if exit.is_ok() {
            finish_reading(&mut readers).await;
        }
        shared.inbox.put(time, News::Ended(exit.unwrap_or_default())).await;
        std::future::pending().await
    };
    let patience = tokio::select! {
        biased;
        patience = stop_order => patience,
        never = report_end => never,
    };
    let Ok(patience) = patience else {
        *shared.input() = Input::Closed;
        return;
    };
    let exit = process.stop(patience, shared.hurry.notified()).await;
    finish_reading(&mut readers).await;
    readers.shutdown().await;
    drop(process);
    shared.inbox.put(Instant::now(), News::Stopped(exit)).await;
}

async fn finish_reading(readers: &mut JoinSet<()>) {
    let _ = timeout(READ_PATIENCE, async { while readers.join_next().await.is_some() {} }).await;
}
