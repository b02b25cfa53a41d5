//! The tasks that read a server's two output pipes.

use std::pin::Pin;
use std::time::{Duration, Instant};

use campaign_wire::{Frame, LineReader, Message, read_line};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{ChildStderr, ChildStdout};
use tokio::time::{sleep, timeout};

use crate::process::Exit;
use crate::transport::{Inbox, News};

const READ_SIZE: usize = 64 << 10;
/// How long a line that looks complete may go without its newline.
const MISSING_NEWLINE: Duration = Duration::from_millis(30);
/// How long a pipe is read after the server's exit. A grandchild may keep it open for ever.
const AFTER_EXIT: Duration = Duration::from_millis(100);

/// An output pipe of the server, which ends soon after the server does.
struct Output<R> {
    pipe: R,
    buffer: Vec<u8>,
    /// `None` once it has completed.
    drained: Option<Pin<Box<dyn Future<Output = ()> + Send>>>,
}

impl<R: AsyncRead + Unpin> Output<R> {
    fn new(pipe: R, exited: impl Future<Output = Exit> + Send + 'static) -> Self {
        let drained = async {
            exited.await;
            sleep(AFTER_EXIT).await;
        };
        Output { pipe, buffer: vec![0; READ_SIZE], drained: Some(Box::pin(drained)) }
    }

    /// Cancelling it loses no bytes.
    async fn next(&mut self) -> Option<&[u8]> {
        let read = tokio::select! {
            biased;
            () = self.drained.as_mut()? => {
                // The inbox may have been full all this time, so what the pipe holds is still read.
                self.drained = None;
                timeout(Duration::ZERO, self.pipe.read(&mut self.buffer)).await.ok()?
            }
            read = self.pipe.read(&mut self.buffer) => read,
        };
        read.ok().filter(|read| *read > 0).map(|read| &self.buffer[..read])
    }
}

pub async fn read_stderr(inbox: Inbox, stderr: ChildStderr, exited: impl Future<Output = Exit> + Send + 'static) {
    let mut stderr = Output::new(stderr, exited);
    while let Some(bytes) = stderr.next().await {
        inbox.put(Instant::now(), News::Stderr(bytes.to_vec())).await;
        tokio::task::yield_now().await;
    }
}

pub async fn read_stdout(
    inbox: Inbox,
    stdout: ChildStdout,
    limit: usize,
    exited: impl Future<Output = Exit> + Send + 'static,
) {
    let mut stdout = Output::new(stdout, exited);
    let mut lines = LineReader::new(limit);
    let mut frames = Vec::new();
    let mut may_be_complete = false;
    let mut read_at = Instant::now();
    loop {
        let bytes = tokio::select! {
            biased;
            bytes = stdout.next() => bytes,
            () = async { sleep(MISSING_NEWLINE).await }, if may_be_complete => {
                may_be_complete = false;
                if holds_whole_messages(lines.partial()) {
                    inbox.put(read_at, News::Line { bytes: lines.take(), is_cut: false }).await;
                }
                continue;
            }
        };
        let Some(bytes) = bytes else { break };
        read_at = Instant::now();
        let is_flood = bytes.len() > READ_SIZE / 16;
        lines.push(bytes, |frame| frames.push(frame));
        for frame in frames.drain(..) {
            let news = match frame {
                Frame::Line(bytes) => News::Line { bytes, is_cut: false },
                Frame::Oversize(bytes) => News::Line { bytes, is_cut: true },
            };
            inbox.put(read_at, news).await;
        }
        may_be_complete = matches!(lines.partial().trim_ascii_end().last(), Some(b'}' | b']'));
        if is_flood {
            // The pipe is then always ready, and the other tasks must still get their turn.
            tokio::task::yield_now().await;
        }
    }
    let rest = lines.take();
    if !rest.is_empty() {
        inbox.put(read_at, News::Line { bytes: rest, is_cut: false }).await;
    }
}

fn holds_whole_messages(line: &[u8]) -> bool {
    let messages = read_line(line).messages;
    !messages.is_empty() && !messages.iter().any(|message| matches!(message, Message::Broken { .. }))
}
