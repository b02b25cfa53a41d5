//! What the tasks of one connection share, and what is done with each line.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use campaign_wire::{Line, Message, Reply};
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedSender;

use crate::script::{Client, Script};
use crate::{Recorder, Traffic};

/// What looks like a broken reply may be a debug print, so the real reply gets this long to follow.
const BENEFIT_OF_DOUBT: Duration = Duration::from_millis(200);
/// A server that asks without reading the answers gets none once this many bytes wait for it.
const MAX_BACKLOG: usize = 8 << 20;
const STDERR_TAIL: usize = 64 << 10;

/// The end of a request, as one of the members `result`, `error` or `broken`.
pub type Delivery = (u64, Value);

#[derive(Default)]
pub struct State {
    pub to_stdin: Option<UnboundedSender<Vec<u8>>>,
    pub to_rmcp: Option<UnboundedSender<Delivery>>,
    /// One past the highest id that was written.
    pub next_id: u64,
    pub awaited: BTreeSet<u64>,
    /// Awaited, but about to end as a bad reply.
    doubted: BTreeSet<u64>,
    /// Given up on. The first late reply to each is still evidence.
    abandoned: BTreeSet<u64>,
    /// The scripts of the calls in flight, oldest first.
    pub scripts: BTreeMap<u64, Script>,
    pub stderr_tail: Vec<u8>,
}

pub struct Link {
    pub process: u64,
    pub recorder: Arc<dyn Recorder>,
    pub client: Client,
    pub backlog: AtomicUsize,
    pub tools_changed: AtomicBool,
    pub warned_of_noise: AtomicBool,
    pub state: Mutex<State>,
}

impl Link {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Records and queues a line. It never waits, so a server that does not read cannot hold up a timeout.
    pub fn write(&self, mut line: Vec<u8>, traffic: Traffic) {
        let Some(to_stdin) = self.state().to_stdin.clone() else { return };
        self.recorder.sent(self.process, &line, traffic);
        line.push(b'\n');
        self.backlog.fetch_add(line.len(), Ordering::Relaxed);
        let _ = to_stdin.send(line);
    }

    pub fn notify(&self, method: &str, params: Value) {
        self.write(
            json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string().into_bytes(),
            Traffic::Essential,
        );
    }

    /// Stops waiting for `id`. False if its reply is already on the way to the caller.
    pub fn abandon(&self, id: u64) -> bool {
        let mut state = self.state();
        state.awaited.remove(&id) && state.abandoned.insert(id)
    }

    pub fn on_stderr(&self, bytes: &[u8]) {
        self.recorder.stderr(bytes);
        let tail = &mut self.state().stderr_tail;
        tail.extend_from_slice(bytes);
        tail.drain(..tail.len().saturating_sub(STDERR_TAIL));
    }

    pub fn on_line(self: &Arc<Self>, bytes: &[u8], line: Line) {
        self.recorder.received(self.process, bytes, self.weigh(&line));
        if line.noisy && !self.warned_of_noise.swap(true, Ordering::Relaxed) {
            self.recorder.warn(
                "the server wrote something other than MCP messages to stdout; it is kept in transcript.jsonl".into(),
            );
        }
        for message in line.messages {
            match message {
                Message::Reply { id, reply } => {
                    self.state().abandoned.remove(&id);
                    self.deliver(id, reply.into_member());
                }
                Message::Broken { id, why } => self.doubt(id, why),
                Message::Request { id, method, params } => self.on_request(id, &method, params),
                Message::Notification { method, .. } => {
                    self.tools_changed.fetch_or(method == "notifications/tools/list_changed", Ordering::Relaxed);
                }
            }
        }
    }

    fn weigh(&self, line: &Line) -> Traffic {
        let mut state = self.state();
        let weigh = |message: &Message| match message {
            Message::Reply { id, .. } if state.awaited.contains(id) || state.abandoned.contains(id) => {
                Traffic::Essential
            }
            Message::Broken { id, .. } if state.suspect(*id).is_some() => Traffic::Essential,
            Message::Request { method, .. } if state.scripts.values_mut().any(|script| script.can_answer(method)) => {
                Traffic::Essential
            }
            Message::Request { .. } => Traffic::Unscripted,
            _ => Traffic::Chatter,
        };
        line.messages.iter().map(weigh).min_by_key(|traffic| *traffic as u8).unwrap_or(Traffic::Chatter)
    }

    fn deliver(&self, id: u64, member: (&str, Value)) {
        let mut state = self.state();
        state.doubted.remove(&id);
        if let (true, Some(to_rmcp)) = (state.awaited.remove(&id), &state.to_rmcp) {
            let _ = to_rmcp.send((id, [member].into_iter().collect()));
        }
    }

    fn doubt(self: &Arc<Self>, id: Option<u64>, why: String) {
        let Some(id) = self.state().suspect(id) else { return };
        self.state().doubted.insert(id);
        let link = self.clone();
        tokio::spawn(async move {
            tokio::time::sleep(BENEFIT_OF_DOUBT).await;
            link.deliver(id, ("broken", why.into()));
        });
    }

    fn on_request(&self, id: Value, method: &str, params: Value) {
        let (reply, traffic) = match self.client.routine_answer(method) {
            Some(answer) => (Reply::Result(answer), Traffic::Unscripted),
            None => self.answer_from_script(method, params),
        };
        if traffic == Traffic::Essential || self.backlog.load(Ordering::Relaxed) < MAX_BACKLOG {
            let message: Value = [("jsonrpc", "2.0".into()), ("id", id), reply.into_member()].into_iter().collect();
            self.write(message.to_string().into_bytes(), traffic);
        }
    }

    /// Before 2026-07-28 a server's request names no call, so it goes to the oldest one that can answer it.
    fn answer_from_script(&self, method: &str, params: Value) -> (Reply, Traffic) {
        let mut state = self.state();
        if let Some(script) = state.scripts.values_mut().find_map(|script| script.can_answer(method).then_some(script))
        {
            return (script.answer(method, params), Traffic::Essential);
        }
        let reply = state.scripts.values_mut().next_back().unwrap_or(&mut Script::default()).answer(method, params);
        drop(state);
        self.warn_of_unscripted(method);
        (reply, Traffic::Unscripted)
    }

    pub fn warn_of_unscripted(&self, method: &str) {
        let what = if ["elicitation/create", "sampling/createMessage"].contains(&method) {
            method
        } else {
            "an unknown method"
        };
        self.recorder.warn(format!("the server asked for {what}, which no `answers` scripts; it was declined"));
    }
}

impl State {
    /// The request that a broken reply ends. Without an id that is the newest one, as parse errors come at once.
    fn suspect(&self, id: Option<u64>) -> Option<u64> {
        id.or(self.awaited.last().copied()).filter(|id| self.awaited.contains(id) && !self.doubted.contains(id))
    }
}
