//! Faults of a server that need no `expect`.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::records::full_receipt::{FullReceipt, ReceiptFields};
use crate::records::summary::Summary;

/// Where one call has several, the first of them here is most likely the cause of the others.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantArray,
    strum::VariantNames,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum LintName {
    Crash,
    Hang,
    Traceback,
    UnhandledException,
    ReplySchema,
    AcceptsInvalid,
    ReadOnlyWrites,
    StdoutNoise,
    StrayReply,
    BadSchema,
    Spec,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lint {
    pub name: LintName,
    /// `None` for what the server did before any case.
    pub case: Option<String>,
    /// Who did what, and after the first `: ` the offending text.
    pub message: String,
}

impl LintName {
    pub const ALL: &[LintName] = <LintName as strum::VariantArray>::VARIANTS;
    pub const NAMES: &[&str] = <LintName as strum::VariantNames>::VARIANTS;
}

impl Lint {
    /// Two lints of one kind are taken for the same bug.
    pub fn kind(&self) -> (LintName, &str) {
        (self.name, self.message.split_once(": ").map_or(&self.message, |(what, _)| what))
    }

    /// Those of the receipt's own call.
    pub fn of_receipt(receipt: &dyn ReceiptFields) -> Vec<Lint> {
        Lint::list(receipt.get(FullReceipt::LINTS).as_deref())
    }

    pub fn of_summary(summary: &Summary) -> Vec<Lint> {
        Lint::list(summary.extra.get(Summary::LINTS))
    }

    fn list(json: Option<&Value>) -> Vec<Lint> {
        json.and_then(|json| Deserialize::deserialize(json).ok()).unwrap_or_default()
    }
}

impl std::fmt::Display for Lint {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let place = self.case.as_ref().map(|case| format!("in the case {case}, ")).unwrap_or_default();
        write!(f, "[{}] {place}{}", self.name, self.message)
    }
}
