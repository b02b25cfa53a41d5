//! How a lint is worded.

use campaign_evidence::{Lint, LintName};
use campaign_json::shorten;

const MAX_QUOTED_CHARS: usize = 300;

/// A lint that does not yet say who did it, or in which case.
#[derive(Clone, Debug)]
pub struct Fault {
    pub name: LintName,
    /// It completes "the tool …". Faults that differ here are different bugs.
    what: String,
    quoted: String,
}

impl Fault {
    pub fn new(name: LintName, what: impl Into<String>, quoted: &str) -> Fault {
        Fault { name, what: what.into(), quoted: shorten(quoted.trim(), MAX_QUOTED_CHARS).into_owned() }
    }

    pub fn by(self, culprit: &str, case: Option<String>) -> Lint {
        Lint { name: self.name, case, message: format!("{culprit} {}: {}", self.what, self.quoted) }
    }
}

/// How a lint names who answers a call.
pub fn culprit(tool: Option<&str>, method: &str) -> String {
    tool.map_or_else(|| format!("the method {}", shorten(method, 80)), |tool| format!("the tool {}", shorten(tool, 80)))
}
