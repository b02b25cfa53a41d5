//! What a conversation has come to so far, and the receipt that follows from it.

use std::sync::Arc;

use campaign_evidence::models::{Message, ModelEnding, Role, Spent, Stop};
use campaign_evidence::{Action, FullReceipt, Outcome, Receipt, sha256_hex};
use campaign_json::Limits;
use campaign_schema::{Patterns, Reading, validate};
use serde_json::{Value, json};

use crate::models::refusals::Failure;
use crate::receipt::{self, Cutoff, Draft};
use crate::secrets::WithSecrets;

/// How a conversation ends.
pub enum End {
    Stopped(Stop),
    /// It says nothing of the model.
    Failed(Failure),
}

impl From<Failure> for End {
    fn from(failure: Failure) -> End {
        End::Failed(failure)
    }
}

#[derive(Default)]
pub struct Log {
    pub messages: Vec<Message>,
    pub calls: WithSecrets<Vec<Arc<FullReceipt>>>,
    pub turns: u64,
    pub spent: Spent,
    pub retries: Vec<String>,
    exchanges_sha256: String,
}

impl Log {
    /// So the receipt depends on each reply as a whole, and not only on what was read of it.
    pub fn add_exchange(&mut self, request_sha256: &str, ending: &ModelEnding) {
        self.exchanges_sha256 =
            sha256_hex(json!([self.exchanges_sha256, request_sha256, ending]).to_string().as_bytes());
    }

    pub fn cut_by(&self, cutoff: Cutoff) -> Failure {
        Failure::new(if self.spent.requests == 0 { Outcome::NotSent } else { Outcome::Timeout }, cutoff.reason())
    }

    pub fn last_answer(&self) -> &str {
        self.messages.iter().rfind(|message| message.role == Role::Assistant).map_or("", |message| &message.text)
    }

    pub fn draft(&self, end: &End, model: &str, answer_schema: Option<&Value>) -> Draft {
        let mut own = receipt::asking(Action::Tool, Value::Null, json!({}));
        own.base.transport = Receipt::AGENT.to_owned();
        let stop = if let End::Stopped(stop) = end { Some(stop) } else { None };
        let fields = [
            (FullReceipt::MODEL, json!(model)),
            (FullReceipt::TURNS, json!(self.turns)),
            (FullReceipt::STOP, json!(stop)),
            (FullReceipt::USAGE, json!(Some(self.spent.usage).filter(|usage| !usage.is_unknown()))),
            (FullReceipt::COST, json!(self.spent.cost)),
            (FullReceipt::CONVERSATION, json!(self.messages)),
            (FullReceipt::RETRIES, json!(Some(&self.retries).filter(|retries| !retries.is_empty()))),
            (FullReceipt::EXCHANGES_SHA256, json!(Some(&self.exchanges_sha256).filter(|hash| !hash.is_empty()))),
        ];
        own.added.extend(
            fields.into_iter().filter(|(_, value)| !value.is_null()).map(|(key, value)| (key.to_owned(), value)),
        );
        let concluded = match end {
            End::Stopped(stop) => self.conclude(&mut own.base, *stop, answer_schema),
            End::Failed(failure) => Err(failure.clone()),
        };
        if let Err(Failure { outcome, message, http_status, .. }) = concluded {
            (own.base.outcome, own.base.error) = (outcome, json!({"message": message}));
            http_status.into_iter().for_each(|status| own.base.error["http_status"] = status.into());
        }
        let mut draft = Draft::from(own);
        draft.absorb(self.calls.clone(), |receipt, calls| receipt.parts.tool_calls = calls);
        draft
    }

    /// Gives the receipt its answer. The error is why that is not `ok`.
    fn conclude(&self, receipt: &mut Receipt, stop: Stop, answer_schema: Option<&Value>) -> Result<(), Failure> {
        let text = self.last_answer();
        let parsed = campaign_json::parse(without_fence(text), Limits::MESSAGE).ok();
        if let Some(schema) = answer_schema.filter(|_| stop == Stop::Answered) {
            check_answer(schema, text, parsed.as_ref())?;
        }
        receipt.outcome = Outcome::Ok;
        receipt.result = json!({"content": [{"type": "text", "text": text}]});
        receipt.payload = parsed.unwrap_or_else(|| text.into());
        let miss = match stop {
            Stop::Answered => return Ok(()),
            Stop::MaxTurns => format!("the model had not finished after {} turns (max_turns)", self.turns),
            Stop::Length => "the model's reply was cut at its limit of tokens; `options` can raise that".to_owned(),
            Stop::Refusal => format!("the model refused: {text}").trim_end_matches([':', ' ']).to_owned(),
        };
        Err(Failure::new(Outcome::ToolError, miss))
    }
}

fn check_answer(schema: &Value, text: &str, parsed: Option<&Value>) -> Result<(), Failure> {
    let why = match parsed.map(|answer| validate(schema, answer, Reading::Exact, &mut Patterns::default())) {
        Some(Ok(violations)) if violations.is_empty() => return Ok(()),
        Some(Ok(violations)) => {
            format!("breaks `answer_schema`: {}", Vec::from_iter(violations.iter().map(ToString::to_string)).join("; "))
        }
        Some(Err(why)) => format!("cannot be checked, since `answer_schema` cannot be used: {why}"),
        None => format!("is no JSON, as `answer_schema` demands: {}", campaign_json::preview(&text.into())),
    };
    Err(Failure::new(Outcome::BadReply, format!("the answer {why}")))
}

/// Many models put JSON into a Markdown code block, though asked not to.
fn without_fence(text: &str) -> &str {
    let inside = text.trim().strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
    inside.map_or(text, |inside| inside.strip_prefix("json").unwrap_or(inside))
}
