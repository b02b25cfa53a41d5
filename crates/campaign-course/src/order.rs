//! What a course asks of the world.

use std::sync::Arc;
use std::time::Duration;

use campaign_evidence::models::Spent;
use campaign_evidence::{FullReceipt, Status};
use campaign_expr::Template;
use campaign_protocol::cases::CaseDef;
use campaign_protocol::{CaseId, ServerId, TrialPlan};
use campaign_score::{Bindings, Tally};
use serde_json::Value;

use crate::models::ModelRequest;
use crate::secrets::WithSecrets;
use crate::templates::prompts::Prompts;
use crate::templates::render::Rendering;

/// Each order names the event that answers it, if one does, and `path` is what that event calls the case. Lines for the
/// server are no orders: they wait in [`crate::Course::session`] until the server can take them.
pub enum Order<'p> {
    /// `Started` or `NotStarted`.
    Spawn { server: ServerId, process: u64 },
    /// `Stopped`. The process gets `patience` to leave once its input has ended.
    Stop { server: ServerId, patience: Duration },
    /// Close the HTTP stream of a request.
    Close { server: ServerId, request: u64 },
    /// `ServiceReady` or `ServiceFailed`. The latter can also come later.
    StartService(&'p str),
    /// `ServicesStopped`.
    StopServices,
    /// From now on, processes are killed without a grace period.
    SkipGrace,
    /// `Rendered` or `Unusable`. `root` is the protocol's case that it belongs to.
    Render { path: String, root: CaseId, call: Rendering<'p>, bindings: WithSecrets<Bindings> },
    /// `Rows` or `Unusable`.
    RenderRows { path: String, root: CaseId, rows: &'p Template, bindings: WithSecrets<Bindings> },
    /// `Drawn` or `Unusable`.
    Draw { path: String, call: Rendering<'p>, bindings: WithSecrets<Bindings>, drawing: Drawing },
    /// `Prompted` or `Unusable`.
    RenderPrompts { path: String, root: CaseId, prompts: Prompts<'p>, bindings: WithSecrets<Bindings> },
    /// `Replied`.
    AskModel(ModelRequest),
    /// A request to a model has used this.
    Spent(Spent),
    /// A row or a trial with an agent has ended.
    TaskEnded(Tally),
    /// `Unusable`. The reason goes into the record, so that a later version may word it otherwise.
    Explain { path: String, why: String },
    /// `Missing`.
    CheckRequirements { path: String, server: ServerId, variables: Vec<String>, programs: Vec<String> },
    /// `Decided`.
    RequestApproval(ApprovalNeeded),
    /// Hastens `Decided`.
    WithdrawApprovalRequest,
    /// `Began`, and later `Returned`.
    Exec { path: String, def: &'p CaseDef, argv: Vec<String> },
    /// `Began`, and later `Returned`.
    Ask { path: String, question: String },
    /// Hastens `Returned` or `Replied`.
    Abort { path: String },
    /// `Warning`, unless it has been given before.
    Warn(String),
    /// Store a server's catalog.
    Catalog(ServerId, WithSecrets<Value>),
    /// A case begins its warm-up and its trials.
    Repeat { case: String, plan: TrialPlan },
    /// Store a trial. The trials of a case end in any order, and its receipt follows them.
    Trial(WithSecrets<Arc<FullReceipt>>),
    /// Store a receipt.
    Receipt(WithSecrets<Arc<FullReceipt>>),
    /// That was the last receipt of its case. `gate` is the status of the case's own gate, if it has one.
    CaseEnded { receipt: Arc<FullReceipt>, gate: Option<Status> },
}

/// All of it is redacted.
pub struct ApprovalNeeded {
    pub case: String,
    pub scope: String,
    pub arguments: String,
    pub warning: Option<String>,
}

/// Which arguments a case with `generate` needs.
pub enum Drawing {
    Trial(u64),
    /// These are real values.
    Smaller {
        than: Value,
        tried: Vec<Value>,
    },
}
