//! What a check can find, and what it may cost.

use std::fmt;

use campaign_json::shorten;

const MAX_STEPS: usize = 20_000_000;

/// How a schema is read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Reading {
    #[default]
    Exact,
    /// It lets through what the official SDKs turn into a fitting value, or drop.
    Coercing,
    /// As runs of evidence format 2 did, so that they replay alike.
    Released,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Violation {
    /// A JSON Pointer into the value.
    pub path: String,
    pub problem: String,
}

impl Violation {
    pub fn here(problem: impl Into<String>) -> Violation {
        Violation { path: String::new(), problem: problem.into() }
    }

    pub fn below(self, step: &str) -> Violation {
        let step = shorten(step, 80).replace('~', "~0").replace('/', "~1");
        Violation { path: format!("/{step}{}", self.path), ..self }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.path.is_empty() { f.write_str(&self.problem) } else { write!(f, "{}: {}", self.path, self.problem) }
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Unusable {
    #[error("its reference {0:?} leads to nothing in the schema, and others are not fetched")]
    Reference(String),
    #[error("its pattern {0:?} is no regular expression")]
    Pattern(String),
    #[error("its `{0}` is not valid JSON Schema")]
    Keyword(String),
    #[error("its `$schema` {0:?} is no dialect from draft 4 to 2020-12")]
    Dialect(String),
    #[error("checking it takes more than the limit of 20,000,000 steps")]
    TooCostly,
    #[error("it nests deeper than the limit of 500 levels")]
    TooDeep,
}

#[derive(Default)]
pub struct Budget(usize);

impl Budget {
    pub fn spend(&mut self, steps: usize) -> Result<(), Unusable> {
        self.0 = self.0.saturating_add(steps);
        if self.0 > MAX_STEPS { Err(Unusable::TooCostly) } else { Ok(()) }
    }
}
