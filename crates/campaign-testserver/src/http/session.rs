//! A copy of the test server on stdio, whose messages go to the requests that wait.

use std::io::{self, BufRead, BufReader, Write};
use std::process::{ChildStdin, Command, Stdio};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::Value;

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The id of a request, and where its messages go.
type Waiter = (Value, Sender<Value>);

pub struct Session {
    input: Mutex<ChildStdin>,
    /// The last one gets whatever no other waits for.
    waiting: Arc<Mutex<Vec<Waiter>>>,
}

impl Session {
    pub fn start<'a>(args: impl Iterator<Item = &'a String>) -> io::Result<Session> {
        let mut child =
            Command::new(std::env::current_exe()?).args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        let session = Session { input: Mutex::new(input), waiting: Arc::default() };
        let waiting = session.waiting.clone();
        std::thread::spawn(move || {
            for line in BufReader::new(output).lines().map_while(Result::ok) {
                let Ok(message) = serde_json::from_str::<Value>(&line) else { continue };
                let mut waiting = lock(&waiting);
                let asker = waiting.iter().position(|(id, _)| *id == message["id"] && !id.is_null());
                let target = asker.map(|asker| waiting.remove(asker)).or_else(|| waiting.last().cloned());
                drop(target.map(|(_, target)| target.send(message)));
            }
            // A crash of the copy is a crash of the whole server.
            if let Some(code @ 1..) = child.wait().ok().and_then(|status| status.code()) {
                std::process::exit(code);
            }
        });
        Ok(session)
    }

    /// What comes until the reply to `id`. A null `id` gets everything.
    pub fn listen(&self, id: Value) -> Receiver<Value> {
        let (sender, receiver) = channel();
        lock(&self.waiting).push((id, sender));
        receiver
    }

    pub fn send(&self, message: &Value) -> io::Result<()> {
        lock(&self.input).write_all(format!("{message}\n").as_bytes())
    }
}
