//! A case's `golden`: what is compared, with which file, and what may differ.

use campaign_expr::Expression;
use serde_json::Value;

use crate::ignored::IgnoredPaths;

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Golden {
    pub value: Expression,
    pub(crate) ignore: IgnoredPaths,
    /// It names no `value`, and so is about all of the reply.
    #[doc(hidden)]
    pub is_of_whole_reply: bool,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GoldenFile {
    /// From the protocol's folder.
    pub path: String,
    /// `None` if the file is missing or cannot be read.
    pub content: Option<Value>,
    /// Why a file that is there cannot be read.
    pub flaw: Option<String>,
}

/// One case or step with `golden`, and its file.
#[derive(Debug)]
pub struct GoldenCheck {
    pub golden: Golden,
    pub file: GoldenFile,
}

impl GoldenFile {
    /// The folder of an experiment's golden files, unless a case names another.
    pub fn default_folder(experiment: &str) -> String {
        let folder = campaign_evidence::layout::experiment_folder(experiment);
        let is_plain =
            experiment.chars().all(|c| c.is_alphanumeric() || "_-. ".contains(c)) && !experiment.starts_with('.');
        format!("golden/{}", if is_plain { experiment } else { folder.trim_start_matches("experiment_") })
    }
}

impl Golden {
    /// In a file that holds more than the payload, the key of the rest: images, resources and the like.
    #[doc(hidden)]
    pub const ATTACHMENTS: &str = "$attachments";

    /// The paths start at the payload, also where it has attachments beside it.
    pub fn without_ignored(&self, mut value: Value) -> Value {
        if value.get(Golden::ATTACHMENTS).is_some() && value.get("payload").is_some() {
            value["payload"] = self.ignore.remove_from(value["payload"].take());
            return value;
        }
        self.ignore.remove_from(value)
    }

    pub fn ignored(&self) -> &IgnoredPaths {
        &self.ignore
    }
}
