//! The tasks that move bytes through a server's three pipes.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use campaign_wire::{Frame, Line, LineReader, Message, read_line, salvage_id};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::sleep;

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

async fn drained(exited: impl Future<Output = Exit>) {
    exited.await;
    sleep(AFTER_EXIT).await;
}

pub async fn read_stderr(link: Arc<Link>, mut stderr: ChildStderr, exited: impl Future<Output = Exit>) {
    let (mut buffer, mut drained) = (vec![0; READ_SIZE], pin!(drained(exited)));
    let mut is_last = false;
    while !is_last {
        let read = tokio::select! {
            biased;
            () = &mut drained => {
                is_last = true;
                tokio::time::timeout(Duration::ZERO, stderr.read(&mut buffer)).await.unwrap_or(Ok(0))
            }
            read = stderr.read(&mut buffer) => read,
        };
        let Ok(read @ 1..) = read else { return };
        link.on_stderr(&buffer[..read]);
        tokio::task::yield_now().await;
    }
}

pub async fn read_stdout(link: Arc<Link>, mut stdout: ChildStdout, limit: usize, exited: impl Future<Output = Exit>) {
    let (mut buffer, mut drained) = (vec![0; READ_SIZE], pin!(drained(exited)));
    let (mut lines, mut looks_complete, mut is_last) = (LineReader::new(limit), false, false);
    while !is_last {
        let read = tokio::select! {
            biased;
            () = &mut drained => {
                // The runner may have been busy all this time, so what the pipe holds is still read.
                is_last = true;
                tokio::time::timeout(Duration::ZERO, stdout.read(&mut buffer)).await.unwrap_or(Ok(0))
            }
            read = stdout.read(&mut buffer) => read,
            () = async { sleep(MISSING_NEWLINE).await }, if looks_complete => {
                looks_complete = false;
                let line = read_line(lines.partial());
                if !line.messages.is_empty() && !line.messages.iter().any(|message| matches!(message, Message::Broken { .. })) {
                    link.on_line(&lines.take(), line);
                }
                continue;
            }
        };
        let Ok(read @ 1..) = read else { break };
        lines.push(&buffer[..read], |frame| match frame {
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
        if read > READ_SIZE / 16 {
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
