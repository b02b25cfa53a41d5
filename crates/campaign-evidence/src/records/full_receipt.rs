//! A receipt with the keys that came after format 1, and with the receipts inside it.

use std::borrow::Cow;
use std::ops::Deref;
use std::sync::Arc;

use campaign_redact::{Pass, Redact};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Map, Value};

use crate::records::models::Message;
use crate::records::receipt::{Action, Outcome, Receipt};
use crate::records::take::take;

/// What a file in `receipts/` holds. [`Receipt`] is the part that every format has.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct FullReceipt {
    pub base: Receipt,
    /// Those of [`FullReceipt::ADDED_FIELDS`] that this receipt has.
    pub added: Map<String, Value>,
    #[doc(hidden)]
    pub parts: Parts,
}

/// The receipts inside a receipt. They have no file of their own.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Parts {
    /// Of a flow: by name, in the order in which they ended.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub steps: IndexMap<String, Arc<FullReceipt>>,
    /// Of a step or a trial: the polls and rungs before this last one.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub earlier: Vec<Arc<FullReceipt>>,
    /// Of a repeated step: all its trials.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub trials: Vec<Arc<FullReceipt>>,
    /// Of an agent: the calls that its model asked for.
    #[serde(rename = "calls", skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<Arc<FullReceipt>>,
    /// Of a case with `generate`: the calls that looked for smaller arguments, each with the `trial` that it began from.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shrinking: Vec<Arc<FullReceipt>>,
}

impl Parts {
    pub const STEPS: &str = "steps";
    pub const EARLIER: &str = "earlier";
    pub const TRIALS: &str = "trials";
    pub const CALLS: &str = "calls";
    pub const SHRINKING: &str = "shrinking";

    /// The step that gives a flow its `payload` and its `text`.
    pub fn last_step(&self) -> Option<&FullReceipt> {
        let counts = |step: &&Arc<FullReceipt>| step.outcome != Outcome::Skipped && !step.is_cleanup();
        self.steps.values().rfind(counts).map(Arc::as_ref)
    }

    /// Each call among them, once.
    pub fn calls(&self) -> Vec<&FullReceipt> {
        self.each_once().flat_map(FullReceipt::calls).collect()
    }

    fn each_once(&self) -> impl Iterator<Item = &FullReceipt> {
        // Beside its trials, the receipt of a repeated step is a copy of one of them.
        let others = self.earlier.iter().chain(self.steps.values()).chain(&self.tool_calls);
        self.trials.iter().chain(others.filter(|_| self.trials.is_empty())).chain(&self.shrinking).map(Arc::as_ref)
    }

    fn take_from(json: &mut Value) -> Result<Parts, String> {
        let read = |part| FullReceipt::from_json(part, 0).map(Arc::new);
        let list = |value| match value {
            Value::Array(parts) => parts.into_iter().map(read).collect(),
            _ => Ok(Vec::new()),
        };
        let steps = match take(json, Parts::STEPS) {
            Value::Object(steps) => steps.into_iter().map(|(name, step)| Ok((name, read(step)?))).collect(),
            _ => Ok::<_, String>(IndexMap::new()),
        };
        Ok(Parts {
            steps: steps?,
            earlier: list(take(json, Parts::EARLIER))?,
            trials: list(take(json, Parts::TRIALS))?,
            tool_calls: list(take(json, Parts::CALLS))?,
            shrinking: list(take(json, Parts::SHRINKING))?,
        })
    }
}

impl FullReceipt {
    /// The `_meta` of the request, as it went out.
    pub const META: &str = "_meta";
    /// How the call breaks the catalog.
    pub const CALL_FLAW: &str = "call_flaw";
    /// How the reply breaks a schema.
    pub const REPLY_FLAW: &str = "reply_flaw";
    /// The last lines that the server wrote to stderr during the call.
    pub const STDERR: &str = "stderr";
    /// The progress and log messages that came during the call.
    pub const NOTIFICATIONS: &str = "notifications";
    /// Which of the protocol's `servers` it went to.
    pub const SERVER: &str = "server";
    /// In a repeated case: which trial this is, from 1.
    pub const TRIAL: &str = "trial";
    /// Whether that trial, or this step, is met.
    pub const MET: &str = "met";
    /// Its row, if the rows came from a reply and the evidence alone does not give them.
    pub const ITEM: &str = "item";
    /// True in a step of `finally`.
    pub const FINALLY: &str = "finally";

    /// Of a trial at a fixed rate: how late it left.
    pub const WAIT_SECONDS: &str = "wait_seconds";
    /// Of an agent: which of the protocol's `models` it is.
    pub const MODEL: &str = "model";
    /// How often that model replied.
    pub const TURNS: &str = "turns";
    /// Why it came to its end, unless it could not be measured.
    pub const STOP: &str = "stop";
    pub const USAGE: &str = "usage";
    pub const COST: &str = "cost";
    /// What was said, in order.
    pub const CONVERSATION: &str = "conversation";
    /// Why requests were tried again.
    pub const RETRIES: &str = "retries";
    /// A hash over each of its requests and replies.
    pub const EXCHANGES_SHA256: &str = "exchanges_sha256";

    /// The faults that the server showed in this call.
    pub const LINTS: &str = "lints";
    /// The `id` and the `statuses` of the task that the call became.
    pub const TASK: &str = "task";
    pub const ADDED_FIELDS: &[&str] = &[
        FullReceipt::META,
        FullReceipt::CALL_FLAW,
        FullReceipt::REPLY_FLAW,
        FullReceipt::STDERR,
        FullReceipt::NOTIFICATIONS,
        FullReceipt::TRIAL,
        FullReceipt::MET,
        FullReceipt::SERVER,
        FullReceipt::ITEM,
        FullReceipt::FINALLY,
        FullReceipt::WAIT_SECONDS,
        FullReceipt::MODEL,
        FullReceipt::TURNS,
        FullReceipt::STOP,
        FullReceipt::USAGE,
        FullReceipt::COST,
        FullReceipt::CONVERSATION,
        FullReceipt::RETRIES,
        FullReceipt::EXCHANGES_SHA256,
        FullReceipt::LINTS,
        FullReceipt::TASK,
    ];

    /// What an expression can read of a receipt.
    pub fn fields() -> impl Iterator<Item = &'static str> + Clone {
        let parts = [Parts::STEPS, Parts::EARLIER, Parts::TRIALS, Parts::CALLS];
        Receipt::FIELDS.into_iter().chain(FullReceipt::ADDED_FIELDS.iter().copied()).chain(parts)
    }

    pub fn trial(&self) -> Option<u64> {
        self.added.get(FullReceipt::TRIAL)?.as_u64()
    }

    pub fn wait_seconds(&self) -> Option<f64> {
        self.added.get(FullReceipt::WAIT_SECONDS)?.as_f64()
    }

    pub fn is_met_trial(&self) -> bool {
        self.added.get(FullReceipt::MET).is_some_and(|met| met == true)
    }

    #[doc(hidden)]
    pub fn is_cleanup(&self) -> bool {
        self.added.contains_key(FullReceipt::FINALLY)
    }

    /// Each call that this receipt is of or holds, once.
    #[doc(hidden)]
    pub fn calls(&self) -> Vec<&FullReceipt> {
        let mut calls = self.parts.calls();
        let is_call = self.is_call() && self.transport != Receipt::DISCOVER;
        calls.extend((is_call && self.parts.trials.is_empty()).then_some(self));
        calls
    }

    /// Each agent that this receipt is of or holds, once.
    #[doc(hidden)]
    pub fn agents(&self) -> Vec<&FullReceipt> {
        let inside = self.parts.each_once().flat_map(FullReceipt::agents);
        inside.chain((self.is_agent() && self.parts.trials.is_empty()).then_some(self)).collect()
    }

    /// Empty unless it is of an agent.
    #[doc(hidden)]
    pub fn conversation(&self) -> Vec<Message> {
        self.added.get(FullReceipt::CONVERSATION).and_then(|all| Deserialize::deserialize(all).ok()).unwrap_or_default()
    }

    /// Its steps at every depth, each with its path from here, such as `setup.create`.
    #[doc(hidden)]
    pub fn all_steps(&self) -> Vec<(String, &FullReceipt)> {
        let mut all = Vec::new();
        for (name, step) in &self.parts.steps {
            all.push((name.clone(), step.as_ref()));
            all.extend(step.all_steps().into_iter().map(|(path, inner)| (format!("{name}.{path}"), inner)));
        }
        all
    }

    /// As [`Receipt::from_json`].
    #[doc(hidden)]
    pub fn from_json(mut json: Value, seq: u64) -> Result<FullReceipt, String> {
        // Another tool's receipt may have keys of the same names.
        let is_ours = json.get("outcome").is_some() && json.get("request_ids").is_some();
        let parts = if is_ours { Parts::take_from(&mut json)? } else { Parts::default() };
        let take = |name: &&str| json.as_object_mut()?.shift_remove_entry(*name);
        let added = FullReceipt::ADDED_FIELDS.iter().filter_map(take).collect();
        Ok(FullReceipt { base: Receipt::from_json(json, seq)?, added, parts })
    }
}

impl Serialize for FullReceipt {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Stored<'r, B> {
            #[serde(flatten)]
            base: B,
            #[serde(flatten)]
            added: &'r Map<String, Value>,
            #[serde(flatten)]
            parts: &'r Parts,
        }
        let FullReceipt { base, added, parts } = self;
        if base.is_call() {
            return Stored { base, added, parts }.serialize(serializer);
        }
        let mut base = serde_json::to_value(base).map_err(serde::ser::Error::custom)?;
        base["action"] = self.transport.as_str().into();
        if self.is_agent() {
            self.field("text").into_iter().for_each(|text| base["text"] = text.into_owned());
            if parts.tool_calls.is_empty() {
                base[Parts::CALLS] = Value::Array(Vec::new());
            }
        }
        Stored { base, added, parts }.serialize(serializer)
    }
}

impl From<Receipt> for FullReceipt {
    fn from(base: Receipt) -> FullReceipt {
        FullReceipt { base, ..FullReceipt::default() }
    }
}

impl Deref for FullReceipt {
    type Target = Receipt;

    fn deref(&self) -> &Receipt {
        &self.base
    }
}

impl Redact for FullReceipt {
    fn redact(&mut self, pass: Pass<'_>) {
        let FullReceipt { base, added, parts: Parts { steps, earlier, trials, tool_calls, shrinking } } = self;
        base.redact(pass);
        added.redact(pass);
        steps
            .values_mut()
            .chain(earlier)
            .chain(trials)
            .chain(tool_calls)
            .chain(shrinking)
            .for_each(|part| Arc::make_mut(part).redact(pass));
    }
}

/// A receipt of either kind, as expressions read it.
pub trait ReceiptFields {
    fn base(&self) -> &Receipt;

    /// One of [`FullReceipt::fields`].
    fn get(&self, name: &str) -> Option<Cow<'_, Value>> {
        self.base().field(name)
    }

    #[doc(hidden)]
    fn parts(&self) -> Option<&Parts> {
        None
    }

    /// What the program of an `exec`, or the server during this call, wrote to stderr.
    fn stderr(&self) -> Option<String> {
        let receipt = self.base();
        let during = self.get(FullReceipt::STDERR);
        let own = Some(&receipt.result["stderr"]).filter(|_| receipt.action == Action::Exec);
        let texts = own.into_iter().chain([&receipt.error["stderr"]]).chain(during.as_deref());
        texts.filter_map(Value::as_str).map(str::trim_end).find(|text| !text.is_empty()).map(str::to_owned)
    }
}

impl ReceiptFields for Receipt {
    fn base(&self) -> &Receipt {
        self
    }
}

impl ReceiptFields for FullReceipt {
    fn base(&self) -> &Receipt {
        &self.base
    }

    fn get(&self, name: &str) -> Option<Cow<'_, Value>> {
        self.added.get(name).map(Cow::Borrowed).or_else(|| self.base.field(name))
    }

    fn parts(&self) -> Option<&Parts> {
        Some(&self.parts)
    }
}
