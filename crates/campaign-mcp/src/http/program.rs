//! The program behind a URL, where the runner starts it. Both of its outputs are its log.

use std::io;
use std::time::{Duration, Instant};

use campaign_os::Dir;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader};
use tokio::process::ChildStdin;
use tokio::sync::watch;
use tokio::time::timeout;

use crate::process::{Exit, Launch, Process};
use crate::transport::{Inbox, News};

const LONGEST_LINE: u64 = 64 << 10;
/// A program whose log nobody reads would stall, so it is held back no longer than this.
const HOLD_PATIENCE: Duration = Duration::from_secs(2);
/// How long its pipes are read after its exit. A grandchild may keep them open for ever.
const AFTER_EXIT: Duration = Duration::from_millis(200);

pub struct Program {
    pub process: Process,
    /// Some programs leave when their input ends.
    _input: ChildStdin,
    /// Each of the two readers holds a receiver.
    is_log_held: watch::Sender<bool>,
}

/// Dropping it lets the log go on.
pub struct HeldLog<'p>(&'p Program);

impl Drop for HeldLog<'_> {
    fn drop(&mut self) {
        self.0.is_log_held.send_replace(false);
    }
}

impl Program {
    pub fn spawn(launch: &Launch, locked: Option<&Dir>, inbox: &Inbox) -> io::Result<Program> {
        let (process, input, stdout, stderr) = Process::spawn_holding(launch, locked)?;
        let is_log_held = watch::Sender::new(false);
        tokio::spawn(read_log(stdout, is_log_held.subscribe(), inbox.clone()));
        tokio::spawn(read_log(stderr, is_log_held.subscribe(), inbox.clone()));
        Ok(Program { process, _input: input, is_log_held })
    }

    /// Servers log the id of a new session, and the redactor must learn it before it sees that line.
    pub fn hold_log(&self) -> HeldLog<'_> {
        self.is_log_held.send_replace(true);
        HeldLog(self)
    }

    /// Ends once the program has, and its last words have been passed on.
    pub async fn ended(&self) -> Exit {
        let exit = self.process.exited().await;
        self.drain_log().await;
        exit
    }

    pub async fn drain_log(&self) {
        let _ = timeout(AFTER_EXIT, self.is_log_held.closed()).await;
    }
}

/// By whole lines, so that the two outputs do not cut through each other's.
async fn read_log(pipe: impl AsyncRead + Unpin, mut is_held: watch::Receiver<bool>, inbox: Inbox) {
    let mut pipe = BufReader::with_capacity(LONGEST_LINE as usize, pipe);
    loop {
        let mut lines = Vec::new();
        if !(&mut pipe).take(LONGEST_LINE).read_until(b'\n', &mut lines).await.is_ok_and(|read| read > 0) {
            return;
        }
        let whole = pipe.buffer().iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1);
        lines.extend_from_slice(&pipe.buffer()[..whole]);
        pipe.consume(whole);
        let _ = timeout(HOLD_PATIENCE, async { drop(is_held.wait_for(|is_held| !is_held).await) }).await;
        inbox.put(Instant::now(), News::Stderr(lines)).await;
        tokio::task::yield_now().await;
    }
}
