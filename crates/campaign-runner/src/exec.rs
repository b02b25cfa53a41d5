//! The `exec` action: a local program, without a shell.

use std::pin::pin;
use std::time::Duration;

use campaign_evidence::Outcome;
use campaign_mcp::{Launch, Process};
use serde_json::{Value, json};
use tokio::io::{AsyncRead, AsyncReadExt};

/// The outcome, with the payload or what went wrong.
pub async fn exec(
    launch: &Launch,
    limit: usize,
    give_up: impl Future<Output = ()>,
) -> Result<Value, (Outcome, String)> {
    let (process, stdin, stdout, stderr) =
        Process::spawn(launch).map_err(|why| (Outcome::NotSent, format!("cannot start the program: {why}")))?;
    drop(stdin);
    let (mut out, mut err) = (Vec::new(), Vec::new());
    let ended = {
        let mut reading =
            pin!(async { tokio::try_join!(read(stdout, &mut out, limit), read(stderr, &mut err, limit)) });
        let finished = async {
            tokio::select! {
                read = &mut reading => read.map(drop)?,
                _ = process.exited() => {
                    // What it left running may hold the pipes open.
                    process.kill().await;
                    tokio::time::timeout(Duration::from_millis(500), reading).await.map_or(Ok(()), |read| read.map(drop))?;
                }
            }
            Ok(process.exited().await)
        };
        tokio::select! {
            exit = finished => exit.map_err(|()| (Outcome::BadReply, format!("the output is longer than the limit of {limit} bytes (server.max_message_bytes)"))),
            () = give_up => Err((Outcome::Timeout, "the program did not end".to_owned())),
        }
    };
    process.kill().await;
    let exit = ended?;
    let exit_code = exit.code.or(exit.signal.map(|signal| 128 + signal));
    Ok(
        json!({"exit_code": exit_code, "stdout": String::from_utf8_lossy(&out), "stderr": String::from_utf8_lossy(&err)}),
    )
}

async fn read(pipe: impl AsyncRead + Unpin, into: &mut Vec<u8>, limit: usize) -> Result<(), ()> {
    let _ = pipe.take((limit as u64).saturating_add(1)).read_to_end(into).await;
    if into.len() > limit { Err(()) } else { Ok(()) }
}
