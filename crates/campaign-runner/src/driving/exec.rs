//! The `exec` action: a local program, without a shell.

use std::io;
use std::pin::pin;
use std::time::Duration;

use campaign_evidence::events::LocalEnding;
use campaign_mcp::{Launch, Process};
use campaign_os::Dir;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::timeout;

/// How long the pipes are read once the program has gone. What it left running may hold them open.
const AFTER_EXIT: Duration = Duration::from_millis(500);

struct TooLong;

/// Starts the program. The future ends with it, or once `abort` completes, and leaves nothing of it running.
pub fn start<A: Future<Output = ()>>(
    launch: &Launch,
    locked: Option<&Dir>,
    limit: usize,
    abort: A,
) -> io::Result<impl Future<Output = LocalEnding> + use<A>> {
    let (process, stdin, stdout, stderr) = Process::spawn_holding(launch, locked)?;
    drop(stdin);
    Ok(async move {
        let ending = tokio::select! {
            ending = run(&process, stdout, stderr, limit) => ending.unwrap_or(LocalEnding::TooMuchOutput),
            () = abort => LocalEnding::Nothing,
        };
        process.kill().await;
        ending
    })
}

async fn run(
    process: &Process,
    stdout: impl AsyncRead + Unpin,
    stderr: impl AsyncRead + Unpin,
    limit: usize,
) -> Result<LocalEnding, TooLong> {
    let mut out = Vec::new();
    let mut err = Vec::new();
    {
        let mut reading =
            pin!(async { tokio::try_join!(read(stdout, &mut out, limit), read(stderr, &mut err, limit)) });
        tokio::select! {
            read = &mut reading => drop(read?),
            _ = process.exited() => {
                process.kill().await;
                timeout(AFTER_EXIT, reading).await.ok().transpose()?;
            }
        }
    }
    let exit = process.exited().await;
    Ok(LocalEnding::Exited {
        exit_code: exit.code.or(exit.signal.map(|signal| 128 + signal)),
        stdout: String::from_utf8_lossy(&out).into_owned(),
        stderr: String::from_utf8_lossy(&err).into_owned(),
    })
}

async fn read(pipe: impl AsyncRead + Unpin, into: &mut Vec<u8>, limit: usize) -> Result<(), TooLong> {
    let _ = pipe.take((limit as u64).saturating_add(1)).read_to_end(into).await;
    if into.len() > limit { Err(TooLong) } else { Ok(()) }
}
