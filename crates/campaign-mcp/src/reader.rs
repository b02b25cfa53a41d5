//! The tasks that move bytes through a server's three pipes.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use campaign_wire::{Frame, Line, LineReader, Message, read_line, salvage_id};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{sleep, timeout};

use crate::link::Link;
use crate::process::Exit;

const READ_SIZE: usize = 64 << 10;
/// How long a line that looks complete may go without its newline.
const MISSING_NEWLINE: Duration = Duration::from_millis(30);
/// How long a pipe is read after the server's exit. A grandchild may keep it open for ever.
const AFTER_EXIT: Duration = Duration::from_millis(100);

pub async fn write_stdin(link: Arc<Link>, mut stdin: ChildStdin, mut lines: UnboundedReceiver<Vec<u8>>) {
    while let Some(line) = lines.recv().await {
        // If the server is gone, the reader will say so.
        let _ = stdin.write_all(&line).await;
        link.backlog.fetch_sub(line.len(), Ordering::Relaxed);
    }
}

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
                // The runner may have been busy all this time, so what the pipe holds is still read.
                self.drained = None;
                timeout(Duration::ZERO, self.pipe.read(&mut self.buffer)).await.ok()?
            }
            read = self.pipe.read(&mut self.buffer) => read,
        };
        read.ok().filter(|read| *read > 0).map(|read| &self.buffer[..read])
    }
}

pub async fn read_stderr(link: Arc<Link>, stderr: ChildStderr, exited: impl Future<Output = Exit> + Send + 'static) {
    let mut stderr = Output::new(stderr, exited);
    while let Some(bytes) = stderr.next().await {
        link.on_stderr(bytes);
        tokio::task::yield_now().await;
    }
}

pub async fn read_stdout(
    link: Arc<Link>,
    stdout: ChildStdout,
    limit: usize,
    exited: impl Future<Output = Exit> + Send + 'static,
) {
    let (mut stdout, mut lines, mut looks_complete) = (Output::new(stdout, exited), LineReader::new(limit), false);
    loop {
        let bytes = tokio::select! {
            biased;
            bytes = stdout.next() => bytes,
            () = async { sleep(MISSING_NEWLINE).await }, if looks_complete => {
                looks_complete = false;
                let line = read_line(lines.partial());
                if !line.messages.is_empty() && !line.messages.iter().any(|message| matches!(message, Message::Broken { .. })) {
                    link.on_line(&lines.take(), line);
                }
                continue;
            }
        };
        let Some(bytes) = bytes else { break };
        lines.push(bytes, |frame| match frame {
            Frame::Line(bytes) => link.on_line(&bytes, read_line(&bytes)),
            Frame::Oversize(head) => {
                let why = format!("a line is longer than the limit of {limit} bytes (server.max_message_bytes)");
                link.recorder.warn(format!("{why}; only its start is kept"));
                link.on_line(
                    &head,
                    Line { messages: vec![Message::Broken { id: salvage_id(&head), why }], noisy: false },
                );
            }
        });
        looks_complete = matches!(lines.partial().trim_ascii_end().last(), Some(b'}' | b']'));
        if bytes.len() > READ_SIZE / 16 {
            // Under a flood the pipe is always ready, and timers must still get their turn.
            tokio::task::yield_now().await;
        }
    }
    let rest = lines.take();
    if !rest.is_empty() {
        link.on_line(&rest, read_line(&rest));
    }
    link.state().to_rmcp = None;
}
