//! The seams to the world outside: who listens, who answers, and signals.

use std::path::Path;
use std::sync::Arc;

use campaign_evidence::{FullReceipt, Receipt, Status, Summary};
use campaign_protocol::TrialPlan;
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
    /// Nobody listens, no question gets an answer, and every approval is denied.
    pub fn unattended() -> Host {
        Host { listener: Arc::new(Unattended), operator: Arc::new(Unattended), interrupt: Interrupt::default() }
    }
}

struct Unattended;

impl Listener for Unattended {
    fn hear(&self, _event: Event<'_>) {}
}

impl Operator for Unattended {
    fn ask(&self, _question: &str, _give_up: &dyn Fn() -> bool) -> Option<String> {
        None
    }

    fn approve(&self, _request: &ApprovalRequest, _give_up: &dyn Fn() -> bool) -> Decision {
        Decision::Deny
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

/// All of it is redacted.
#[non_exhaustive]
pub enum Progress<'a> {
    TrialsBegan {
        case: &'a str,
        plan: TrialPlan,
    },
    TrialEnded {
        case: &'a str,
        is_met: bool,
    },
    TrialsEnded {
        case: &'a str,
    },
    /// It stands in the place of [`Event::Started`]. What goes on in a round is not reported, but for its trials.
    RoundsBegan {
        folder: &'a Path,
        total: usize,
        taken_over: usize,
        replaced: &'a [String],
    },
    /// `round` is its folder in the run.
    RoundEnded {
        round: &'a str,
        summary: &'a Summary,
        quarantine: Option<&'a Path>,
    },
    /// The files that the server left are being searched and hashed. It comes often, and from several threads.
    Sealing {
        bytes_read: u64,
        total_bytes: u64,
    },
    /// A row or a trial with an agent.
    TaskEnded {
        is_met: bool,
        is_measured: bool,
    },
    /// By all models, in all rounds so far. What is not known is absent.
    Spent {
        tokens: Option<u64>,
        cost: Option<f64>,
    },
    /// It follows [`Event::CaseFinished`] for a case with `steps`.
    #[doc(hidden)]
    FlowEnded {
        receipt: &'a FullReceipt,
    },
}

pub trait Listener: Send + Sync {
    fn hear(&self, event: Event<'_>);

    /// Hears of trials, rounds and the seal.
    fn hear_progress(&self, _progress: Progress<'_>) {}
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

    /// The signal that came after `seen` others.
    pub(crate) fn after(&self, seen: usize) -> Option<i32> {
        self.0.borrow().get(seen).copied()
    }

    /// Calls `wake` at each signal from now on.
    pub(crate) fn watch<F: Fn()>(&self, wake: F) -> impl Future<Output = ()> + use<F> {
        let mut signals = self.0.subscribe();
        async move {
            while signals.changed().await.is_ok() {
                wake();
            }
        }
    }
}
