use std::borrow::Cow;

use serde_json::Value;

use crate::evaluation::table::Tables;
use crate::rules::Rules;

/// The variables that an expression sees.
pub trait Scope {
    fn get(&self, name: &str) -> Option<Cow<'_, Value>>;

    /// The variable `name`, if it is kept as tables. [`Scope::get`] is then not asked for it.
    #[doc(hidden)]
    fn tables(&self, _name: &str) -> Option<&Tables> {
        None
    }

    /// As [`Scope::get`], but it may leave out members that hold nothing redacted.
    #[doc(hidden)]
    fn redacted_part(&self, name: &str) -> Option<Cow<'_, Value>> {
        self.get(name)
    }

    /// How a message spells the variable `name`.
    fn label(&self, name: &str) -> String {
        name.to_owned()
    }

    /// Hears that an evaluation met arithmetic which protocol format 2 does otherwise.
    fn note_old_arithmetic(&self) {}
}

impl Scope for Value {
    fn get(&self, name: &str) -> Option<Cow<'_, Value>> {
        Value::get(self, name).map(Cow::Borrowed)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct EvalError(pub String);

/// A scope, and the rules under which it is read.
#[derive(Clone, Copy)]
pub struct ScopeWithRules<'s> {
    pub scope: &'s dyn Scope,
    pub rules: Rules,
}

impl<'s> std::ops::Deref for ScopeWithRules<'s> {
    type Target = dyn Scope + 's;

    fn deref(&self) -> &Self::Target {
        self.scope
    }
}
