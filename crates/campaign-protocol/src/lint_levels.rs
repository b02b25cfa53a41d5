//! `deny` and `allow`.

use campaign_evidence::LintName;
use campaign_json::did_you_mean;
use serde_json::Value;

use crate::settings::{self, Checked};

#[derive(Debug, Default)]
pub struct LintLevels {
    pub(crate) denies_all: bool,
    pub(crate) denied: Vec<LintName>,
    pub(crate) allowed: Vec<LintName>,
}

impl LintLevels {
    pub fn allows(&self, lint: LintName) -> bool {
        self.allowed.contains(&lint)
    }

    pub fn denies(&self, lint: LintName) -> bool {
        (self.denies_all || self.denied.contains(&lint)) && !self.allows(lint)
    }

    /// That takes two walks of the workspace for each call, so it must be asked for by name.
    pub fn watches_workspace(&self) -> bool {
        self.denied.contains(&LintName::ReadOnlyWrites) && !self.allows(LintName::ReadOnlyWrites)
    }
}

pub(crate) fn lint_names(value: &Value) -> Checked<Vec<LintName>> {
    let unknown =
        |name: &str| format!("has the unknown lint `{name}`; {}", did_you_mean(name, LintName::NAMES.iter().copied()));
    settings::names(value)?.iter().map(|name| name.parse().map_err(|_| unknown(name))).collect()
}
