//! The record of one call.

use std::borrow::Cow;

use campaign_redact::{Pass, Redact};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::foreign::book;
use crate::records::take::take;

/// It does not compile unless the enum has `N` variants.
const fn names_of<E: strum::VariantNames, const N: usize>() -> [&'static str; N] {
    *E::VARIANTS.as_array().expect("the count is that of the variants")
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::IntoStaticStr,
    strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    Ok,
    ToolError,
    RpcError,
    Timeout,
    ServerExit,
    BadReply,
    #[default]
    NotSent,
    Skipped,
    Unsupported,
    Denied,
}

impl Outcome {
    pub const NAMES: [&str; 10] = names_of::<Outcome, _>();

    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn has_result(self) -> bool {
        matches!(self, Outcome::Ok | Outcome::ToolError)
    }

    pub fn was_answered(self) -> bool {
        self.has_result() || self == Outcome::RpcError
    }

    /// Whether the call went out, or the local action began.
    pub fn was_sent(self) -> bool {
        !matches!(self, Outcome::NotSent | Outcome::Skipped | Outcome::Unsupported | Outcome::Denied)
    }

    /// Whether the surroundings stood in the way, which blocks a gate rather than failing it.
    pub fn is_unavailable(self) -> bool {
        matches!(self, Outcome::Unsupported | Outcome::Denied)
    }

    /// The value of `mcp_result_is_error`.
    pub fn is_error(self) -> bool {
        !matches!(self, Outcome::Ok | Outcome::Skipped)
    }
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Action {
    #[default]
    Tool,
    Resource,
    Prompt,
    Method,
    Exec,
    Ask,
}

impl Action {
    /// The keys that name the actions in a protocol.
    pub const NAMES: [&str; 6] = names_of::<Action, _>();
    pub const ALL: [Action; 6] =
        [Action::Tool, Action::Resource, Action::Prompt, Action::Method, Action::Exec, Action::Ask];

    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn transport(self) -> &'static str {
        match self {
            Action::Exec => "exec",
            Action::Ask => "operator",
            _ => "mcp-stdio",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Approval {
    pub scope: String,
    pub by: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Receipt {
    pub case: String,
    pub tool: Option<String>,
    pub arguments: Value,
    pub transport: String,
    pub mcp_result_is_error: bool,
    pub payload: Value,
    pub latency_seconds: f64,
    pub seq: u64,
    pub outcome: Outcome,
    pub result: Value,
    pub error: Value,
    pub started_at: String,
    pub attempt: u64,
    pub server_generation: u64,
    pub action: Action,
    /// The URI, prompt, method, argv or question of an action that is not a tool.
    #[serde(skip_serializing_if = "Value::is_null")]
    pub target: Value,
    /// The JSON-RPC ids of the call, one more each time that it asked for input.
    pub request_ids: Vec<u64>,
    /// Which rung of `escalate` this is; 0 is the first call.
    pub rung: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<Approval>,
    /// What the server asked during the call, and what it was told.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub interactions: Vec<Value>,
}

impl Receipt {
    /// What an expression can read of a receipt.
    pub const FIELDS: [&str; 21] = [
        "case",
        "tool",
        "arguments",
        "transport",
        "mcp_result_is_error",
        "payload",
        "latency_seconds",
        "seq",
        "outcome",
        "result",
        "error",
        "started_at",
        "attempt",
        "server_generation",
        "action",
        "target",
        "request_ids",
        "rung",
        "approval",
        "interactions",
        "text",
    ];

    /// The `action` and the `transport` of a flow's receipt. [`Action`] has no variant for it, so `action` is then that
    /// of a tool call, and `tool` is `None`.
    pub const FLOW: &str = "steps";

    pub fn is_flow(&self) -> bool {
        self.transport == Receipt::FLOW
    }

    /// As [`Receipt::FLOW`], for the receipt of an agent.
    pub const AGENT: &str = "agent";
    /// The `transport` of a call of `discover_tools`, which the runner answers itself.
    pub const DISCOVER: &str = "discover";

    pub fn is_agent(&self) -> bool {
        self.transport == Receipt::AGENT
    }

    /// Whether it is of one call, and not of a flow or an agent, which hold others.
    pub fn is_call(&self) -> bool {
        !self.is_flow() && !self.is_agent()
    }

    /// Reads a stored receipt. `seq` is for one of another tool, which has none of its own.
    pub fn from_json(mut json: Value, seq: u64) -> Result<Receipt, String> {
        book::adapt_receipt(&mut json, seq);
        if json["case"].as_str().is_none() {
            return Err("it names no case".into());
        }
        if json.get("outcome").is_none() {
            return Err("it has neither `outcome` nor `mcp_result_is_error`".into());
        }
        if json["action"] == Receipt::FLOW || json["action"] == Receipt::AGENT {
            json["action"] = Action::Tool.name().into();
        }
        let [arguments, payload, result, error, target, interactions] =
            ["arguments", "payload", "result", "error", "target", "interactions"].map(|key| take(&mut json, key));
        let interactions = if let Value::Array(interactions) = interactions { interactions } else { Vec::new() };
        let rest: Receipt = serde_json::from_value(json).map_err(|error| error.to_string())?;
        Ok(Receipt { arguments, payload, result, error, target, interactions, ..rest })
    }

    pub fn path(&self) -> String {
        crate::layout::receipt(self.seq, &self.case)
    }

    /// The method and parameters of the MCP request that this receipt is of.
    pub fn request(&self) -> Option<(&str, Value)> {
        let object = |members: Vec<(&str, Value)>| members.into_iter().collect::<Value>();
        let named = |name: Value| object(vec![("name", name), ("arguments", self.arguments.clone())]);
        Some(match self.action {
            Action::Tool => ("tools/call", named(self.tool.clone()?.into())),
            Action::Prompt => ("prompts/get", named(self.target.clone())),
            Action::Resource => ("resources/read", object(vec![("uri", self.target.clone())])),
            Action::Method => (self.target.as_str()?, self.arguments.clone()),
            Action::Exec | Action::Ask => return None,
        })
    }

    /// One of [`Receipt::FIELDS`]. Without a result there is no payload, so that reading it is an error.
    pub fn field(&self, name: &str) -> Option<Cow<'_, Value>> {
        let owned: Value = match name {
            "payload" | "result" | "text" if !self.outcome.has_result() => return None,
            // Another tool may have kept no result, and a local action has no text blocks. Empty text could pass a test.
            "result" | "text" if self.action == Action::Tool && self.result.is_null() => return None,
            "text" if matches!(self.action, Action::Exec | Action::Ask) => return None,
            "text" => return Some(campaign_wire::joined_text(&self.result)),
            "payload" => return Some(Cow::Borrowed(&self.payload)),
            "result" => return Some(Cow::Borrowed(&self.result)),
            "arguments" => return Some(Cow::Borrowed(&self.arguments)),
            "error" => return Some(Cow::Borrowed(&self.error)),
            "target" => return Some(Cow::Borrowed(&self.target)),
            "case" => self.case.clone().into(),
            "tool" => self.tool.clone().into(),
            "transport" => self.transport.clone().into(),
            "mcp_result_is_error" => self.mcp_result_is_error.into(),
            "latency_seconds" => self.latency_seconds.into(),
            "seq" => self.seq.into(),
            "outcome" => self.outcome.name().into(),
            "started_at" => self.started_at.clone().into(),
            "attempt" => self.attempt.into(),
            "server_generation" => self.server_generation.into(),
            "action" if !self.is_call() => self.transport.clone().into(),
            "action" => self.action.name().into(),
            "request_ids" => self.request_ids.clone().into(),
            "rung" => self.rung.into(),
            "approval" => serde_json::to_value(self.approval.as_ref()?).ok()?,
            "interactions" => self.interactions.clone().into(),
            _ => return None,
        };
        Some(Cow::Owned(owned))
    }

    /// The tool or target, for a table.
    pub fn subject(&self) -> String {
        if !self.is_call() {
            return self.transport.clone();
        }
        let target = || self.target.as_str().map_or_else(|| campaign_json::preview(&self.target), str::to_owned);
        self.tool.clone().unwrap_or_else(|| format!("{} {}", self.action.name(), target()))
    }

    /// What went wrong, in a line.
    pub fn trouble(&self) -> Option<String> {
        let is_told_in_text = self.outcome == Outcome::ToolError && self.is_call();
        let text = self.field("text").filter(|text| is_told_in_text && **text != "");
        let message = text.as_deref().unwrap_or(&self.error["message"]).as_str()?;
        Some(campaign_json::shorten(message.trim(), 400).into_owned())
    }
}

impl Redact for Receipt {
    fn redact(&mut self, pass: Pass<'_>) {
        // Every field is named, so that a new one does not compile until someone has decided about it.
        let Receipt {
            tool,
            arguments,
            payload,
            result,
            error,
            target,
            approval,
            interactions,
            case: _,
            transport: _,
            mcp_result_is_error: _,
            latency_seconds: _,
            seq: _,
            outcome: _,
            started_at: _,
            attempt: _,
            server_generation: _,
            action: _,
            request_ids: _,
            rung: _,
        } = self;
        for value in [arguments, payload, result, error, target] {
            value.redact(pass);
        }
        tool.redact(pass);
        interactions.redact(pass);
        if let Some(Approval { scope, by: _ }) = approval {
            scope.redact(pass);
        }
    }
}
