//! A receipt with the keys that format 2 adds.

use std::borrow::Cow;
use std::ops::Deref;

use campaign_redact::{Pass, Redact};
use serde::Serialize;
use serde_json::{Map, Value};

use crate::receipt::{Action, Receipt};

/// What a file in `receipts/` holds. [`Receipt`] is the part that every format has.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct FullReceipt {
    #[serde(flatten)]
    pub base: Receipt,
    /// Those of [`FullReceipt::ADDED_FIELDS`] that this receipt has.
    #[serde(flatten)]
    pub added: Map<String, Value>,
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
    /// Whether that trial is met.
    pub const MET: &str = "met";

    pub const ADDED_FIELDS: &[&str] = &[
        FullReceipt::META,
        FullReceipt::CALL_FLAW,
        FullReceipt::REPLY_FLAW,
        FullReceipt::STDERR,
        FullReceipt::NOTIFICATIONS,
        FullReceipt::TRIAL,
        FullReceipt::MET,
        FullReceipt::SERVER,
    ];

    /// What an expression can read of a receipt.
    pub fn fields() -> impl Iterator<Item = &'static str> + Clone {
        Receipt::FIELDS.into_iter().chain(FullReceipt::ADDED_FIELDS.iter().copied())
    }

    pub fn trial(&self) -> Option<u64> {
        self.added.get(FullReceipt::TRIAL)?.as_u64()
    }

    pub fn is_met_trial(&self) -> bool {
        self.added.get(FullReceipt::MET).is_some_and(|met| met == true)
    }

    /// As [`Receipt::from_json`].
    pub(crate) fn from_json(mut json: Value, seq: u64) -> Result<FullReceipt, String> {
        let take = |name: &&str| json.as_object_mut()?.shift_remove_entry(*name);
        let added = FullReceipt::ADDED_FIELDS.iter().filter_map(take).collect();
        Ok(FullReceipt { base: Receipt::from_json(json, seq)?, added })
    }
}

impl From<Receipt> for FullReceipt {
    fn from(base: Receipt) -> FullReceipt {
        FullReceipt { base, added: Map::new() }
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
        let FullReceipt { base, added } = self;
        base.redact(pass);
        added.redact(pass);
    }
}

/// A receipt of either kind, as expressions read it.
pub trait ReceiptFields {
    fn base(&self) -> &Receipt;

    /// One of [`FullReceipt::fields`].
    fn get(&self, name: &str) -> Option<Cow<'_, Value>> {
        self.base().field(name)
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
}
