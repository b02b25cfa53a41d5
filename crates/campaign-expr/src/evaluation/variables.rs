//! The variables of one evaluation.

use std::borrow::Cow;

use serde_json::Value;

use crate::evaluation::table::Tables;
use crate::scope::ScopeWithRules;
use crate::syntax::rewrite::LISTED_FILES;
use crate::syntax::shape::Shape;

pub enum Variable<'s> {
    Json(Cow<'s, Value>),
    Tables(&'s Tables),
}

pub struct Variables<'s>(Vec<(&'s str, Variable<'s>)>);

impl<'s> Variables<'s> {
    /// Those that `reads` names and the scope has.
    pub fn of(reads: &'s Shape, scope: ScopeWithRules<'s>) -> Variables<'s> {
        let scope = scope.scope;
        let find = |name| scope.tables(name).map(Variable::Tables).or_else(|| scope.get(name).map(Variable::Json));
        let mut variables: Vec<_> = reads.names().filter_map(|(name, _)| Some((name, find(name)?))).collect();
        if reads.named("files").is_some_and(Shape::is_open) {
            let listed = scope.get(LISTED_FILES).or_else(|| scope.get("files"));
            variables.extend(listed.map(|listed| (LISTED_FILES, Variable::Json(listed))));
        }
        Variables(variables)
    }

    pub fn iter(&self) -> impl Iterator<Item = &(&'s str, Variable<'s>)> {
        self.0.iter()
    }

    /// A variable that is nothing but its JSON. `files` is more: it has an entry for any path.
    pub fn plain(&self, name: &str) -> Option<&Value> {
        match self.0.iter().find(|(known, _)| *known == name && name != "files")? {
            (_, Variable::Json(value)) => Some(value),
            (_, Variable::Tables(_)) => None,
        }
    }
}
