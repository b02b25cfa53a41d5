use std::borrow::Cow;

use serde_json::Value;

/// The variables that an expression sees.
pub trait Scope {
    fn get(&self, name: &str) -> Option<Cow<'_, Value>>;

    /// How a message spells the variable `name`.
    fn label(&self, name: &str) -> String {
        name.to_owned()
    }
}

impl Scope for Value {
    fn get(&self, name: &str) -> Option<Cow<'_, Value>> {
        Value::get(self, name).map(Cow::Borrowed)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct EvalError(pub String);
