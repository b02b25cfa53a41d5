//! What a course asks of the world.

use std::sync::Arc;
use std::time::Duration;

use campaign_evidence::{FullReceipt, Status};
use campaign_protocol::{CaseId, ServerId, TrialPlan};
use serde_json::Value;

use crate::call_id::CallId;
use crate::secrets::WithSecrets;

/// Each order names the event that answers it, if one does. Lines for the server are no orders: they wait in
/// [`crate::Course::session`] until the server can take them.
pub enum Order {
    /// `Started` or `NotStarted`.
    Spawn { server: ServerId, process: u64 },
    /// `Stopped`. The process gets `patience` to leave once its input has ended.
    Stop { server: ServerId, patience: Duration },
    /// Close the HTTP stream of a request.
    Close { server: ServerId, request: u64 },
    /// From now on, processes are killed without a grace period.
    Hurry,
    /// `Rendered` or `Unusable`.
    Render { call: CallId, rung: usize },
    /// `Unusable`. The reason goes into the record, so that a later version may word it otherwise.
    Explain { call: CallId, why: String },
    /// `Missing`.
    LookFor { call: CallId, variables: Vec<String>, programs: Vec<String> },
    /// `Decided`.
    Consult(Consultation),
    /// Hastens `Decided`.
    EndConsultation,
    /// `Began`, and later `Returned`.
    Exec { call: CallId, argv: Vec<String> },
    /// `Began`, and later `Returned`.
    Ask { call: CallId, question: String },
    /// Hastens `Returned`.
    Abort { call: CallId },
    /// `Warning`, unless it has been given before.
    Warn(String),
    /// Store a server's catalog.
    Catalog(ServerId, WithSecrets<Value>),
    /// A case begins its warm-up and its trials.
    Repeat { case: CaseId, plan: TrialPlan },
    /// Store a trial. The trials of a case end in any order, and its receipt follows them.
    Trial(Arc<FullReceipt>),
    /// Store a receipt. `gate` is the status of its case's own gate, if it has one.
    Receipt { receipt: Box<WithSecrets<FullReceipt>>, ends_case: bool, gate: Option<Status> },
}

/// A request for approval. All of it is redacted.
pub struct Consultation {
    pub case: String,
    pub scope: String,
    pub arguments: String,
    pub warning: Option<String>,
}
