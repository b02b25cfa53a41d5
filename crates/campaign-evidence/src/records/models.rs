//! What a run records of its models: how they were set up, how each request ended, and what that cost.

use std::time::Duration;

use campaign_redact::{Pass, Redact};
use serde::{Deserialize, Serialize};

use crate::records::encodings::{Json, in_seconds};

/// The version of the rules by which requests follow from a protocol and from earlier replies. The record has only
/// the hash of each request, so a change in a single byte needs a new version beside this one.
pub const REQUEST_BUILDER: u64 = 1;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Api {
    #[default]
    OpenaiChat,
    OpenaiResponses,
    Anthropic,
}

/// `models` and `budget`, with their templates rendered. URLs, keys and headers are not recorded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AgentSetup {
    pub request_builder: u64,
    /// In the protocol's order.
    pub models: Vec<ModelSetup>,
    pub budget: Budget,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replayed_from: Option<ReplayedFrom>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelSetup {
    pub api: Api,
    pub model: String,
    pub options: Json,
    #[serde(with = "in_seconds")]
    pub timeout: Duration,
    pub retries: u64,
    pub price: Option<Price>,
}

/// The run whose replies stand in for the models.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReplayedFrom {
    pub campaign_id: String,
    pub manifest_sha256: String,
    /// Whether tool results could differ from the recorded ones.
    pub loosely: bool,
}

/// For a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    pub input: f64,
    pub cached_input: Option<f64>,
    pub output: Option<f64>,
}

impl Price {
    /// `None` if a count or a price that it needs is not known.
    pub fn of(&self, usage: Usage) -> Option<f64> {
        let (input, output) = usage.input.zip(usage.output)?;
        let cached = usage.cached_input.unwrap_or(0).min(input);
        let for_input = (input - cached) as f64 * self.input + cached as f64 * self.cached_input.unwrap_or(self.input);
        let for_output = if output == 0 { 0.0 } else { output as f64 * self.output? };
        Some(without_float_noise((for_input + for_output) / 1e6))
    }
}

fn without_float_noise(cost: f64) -> f64 {
    (cost * 1e12).round() / 1e12
}

/// Tokens. What the provider did not report is absent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    /// With the cached ones.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cached_input: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<u64>,
}

impl Usage {
    pub const FIELDS: [&str; 3] = ["input", "cached_input", "output"];

    pub fn is_unknown(&self) -> bool {
        *self == Usage::default()
    }

    pub fn tokens(&self) -> Option<u64> {
        Some(self.input?.saturating_add(self.output?))
    }
}

/// What some requests have used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spent {
    /// With those that failed.
    pub requests: u64,
    pub replies: u64,
    #[serde(default, skip_serializing_if = "Usage::is_unknown")]
    pub usage: Usage,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
}

impl Spent {
    /// A sum that lacks a part would pass for the whole, so it is absent too.
    pub fn plus(self, other: Spent) -> Spent {
        let (requests, replies) =
            (self.requests.saturating_add(other.requests), self.replies.saturating_add(other.replies));
        if self.replies == 0 || other.replies == 0 {
            return Spent { requests, ..if self.replies == 0 { other } else { self } };
        }
        let sum = |a: Option<u64>, b: Option<u64>| Some(a?.saturating_add(b?));
        let (a, b) = (self.usage, other.usage);
        // Some providers name cached tokens only where there are any.
        let cached_input = sum(a.cached_input, b.cached_input).or(a.cached_input).or(b.cached_input);
        Spent {
            requests,
            replies,
            usage: Usage { input: sum(a.input, b.input), cached_input, output: sum(a.output, b.output) },
            cost: self.cost.zip(other.cost).map(|(a, b)| without_float_noise(a + b)),
        }
    }

    pub fn total<'a>(parts: impl IntoIterator<Item = &'a Spent>) -> Spent {
        parts.into_iter().copied().fold(Spent::default(), Spent::plus)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Budget {
    pub tokens: Option<u64>,
    pub cost: Option<f64>,
}

impl Budget {
    /// Why no further request may go out, if none may.
    pub fn why_spent(&self, spent: &Spent) -> Option<String> {
        let check = |key: &str, limit: Option<f64>, used: Option<f64>| match (limit?, used) {
            (limit, Some(used)) if used >= limit => {
                Some(format!("the budget is spent: {used} of {limit} (budget.{key}); raise it, or run fewer cases"))
            }
            (_, None) if spent.replies > 0 => Some(format!(
                "the budget cannot be kept, since a reply has no usage or no price (budget.{key}); remove it, or give the whole `price`"
            )),
            _ => None,
        };
        let as_float = |count: Option<u64>| count.map(|count| count as f64);
        check("tokens", as_float(self.tokens), as_float(spent.usage.tokens()))
            .or_else(|| check("cost", self.cost, spent.cost))
    }
}

/// How one request to a model ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum ModelEnding {
    Response {
        status: u16,
        /// In seconds.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        retry_after: Option<f64>,
        body: String,
    },
    Unreached {
        why: String,
    },
    /// The connection broke before the reply was whole.
    Lost {
        why: String,
    },
    TimedOut,
    /// Past [`ModelEnding::MAX_BYTES`].
    TooLong,
    /// The runner stopped waiting.
    Aborted,
    /// It was not sent, because of what other rounds have used.
    OverBudget {
        why: String,
    },
    /// The run that stands in for the models has no reply to it.
    NotRecorded {
        why: String,
    },
}

impl ModelEnding {
    pub const MAX_BYTES: usize = 32 << 20;
}

/// One part of a receipt's `conversation`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub role: Role,
    pub text: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reasoning: String,
    /// Positions in the receipt's `calls`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<usize>,
    /// Which of the protocol's `models` wrote it, if one did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    #[serde(default, skip_serializing_if = "Usage::is_unknown")]
    pub usage: Usage,
}

impl Message {
    pub fn written(role: Role, text: String) -> Message {
        Message { role, text, reasoning: String::new(), calls: Vec::new(), model: None, usage: Usage::default() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    System,
    User,
    Assistant,
}

/// Why a model that could be measured came to its end.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::VariantNames)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Stop {
    Answered,
    MaxTurns,
    Length,
    Refusal,
}

impl Stop {
    pub const NAMES: &[&str] = <Stop as strum::VariantNames>::VARIANTS;
}

impl Redact for AgentSetup {
    fn redact(&mut self, pass: Pass<'_>) {
        let AgentSetup { models, replayed_from, request_builder: _, budget: _ } = self;
        for ModelSetup { model, options, api: _, timeout: _, retries: _, price: _ } in models {
            model.redact(pass);
            options.redact(pass);
        }
        replayed_from.iter_mut().for_each(|source| source.campaign_id.redact(pass));
    }
}

impl Redact for ModelEnding {
    fn redact(&mut self, pass: Pass<'_>) {
        match self {
            ModelEnding::Response { body: text, status: _, retry_after: _ }
            | ModelEnding::Unreached { why: text }
            | ModelEnding::Lost { why: text }
            | ModelEnding::OverBudget { why: text }
            | ModelEnding::NotRecorded { why: text } => text.redact(pass),
            ModelEnding::TimedOut | ModelEnding::TooLong | ModelEnding::Aborted => {}
        }
    }
}
