//! The seams to the world outside: who listens, who answers, and signals.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use campaign_evidence::{Receipt, Status};
use campaign_redact::Redactor;
use tokio::sync::watch;

/// What the runner needs from the program around it.
#[derive(Clone)]
pub struct Host {
    pub listener: Arc<dyn Listener>,
    pub operator: Arc<dyn Operator>,
    pub interrupt: Interrupt,
}

impl Host {
    /// Turns to the operator on another thread, so that calls in flight go on.
    pub(crate) async fn consult<T: Send + 'static>(
        &self,
        patience: Duration,
        signals: usize,
        consult: impl FnOnce(&dyn Operator, &dyn Fn() -> bool) -> Option<T> + Send + 'static,
    ) -> Option<T> {
        let (host, deadline) = (self.clone(), Instant::now() + patience);
        let work =
            move || consult(&*host.operator, &|| Instant::now() >= deadline || host.interrupt.has_reached(signals));
        tokio::task::spawn_blocking(work).await.ok().flatten()
    }
}

/// Everything in an event is redacted.
pub enum Event<'a> {
    /// Comes first. Whatever else is printed about this run should go through this redactor.
    Secrets(&'a Arc<Redactor>),
    Started {
        folder: &'a Path,
        cases: usize,
    },
    /// With the content of `catalog.json`.
    ServerUp(&'a serde_json::Value),
    /// The last receipt of a case, with the status of the case's own gate.
    CaseFinished {
        receipt: &'a Receipt,
        gate: Option<Status>,
    },
    Warning(&'a str),
}

pub trait Listener: Send + Sync {
    fn hear(&self, event: Event<'_>);
}

pub struct ApprovalRequest {
    pub case: String,
    pub scope: String,
    pub arguments: String,
    pub warning: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    Once,
    Scope,
    Everything,
    Deny,
}

/// The person at the terminal. Both methods block, and must return soon after `give_up` says so.
pub trait Operator: Send + Sync {
    fn ask(&self, question: &str, give_up: &dyn Fn() -> bool) -> Option<String>;
    fn approve(&self, request: &ApprovalRequest, give_up: &dyn Fn() -> bool) -> Decision;
}

/// The signals that have asked the process to stop. The first ends the cases; the second also ends teardown and grace.
#[derive(Clone, Default)]
pub struct Interrupt(Arc<watch::Sender<Vec<i32>>>);

impl Interrupt {
    pub fn raise(&self, signal: i32) {
        self.0.send_modify(|signals| signals.push(signal));
    }

    pub fn first_signal(&self) -> Option<i32> {
        self.0.borrow().first().copied()
    }

    pub fn has_reached(&self, count: usize) -> bool {
        self.0.borrow().len() >= count
    }

    pub(crate) async fn reached(&self, count: usize) {
        let _ = self.0.subscribe().wait_for(|signals| signals.len() >= count).await;
    }
}
