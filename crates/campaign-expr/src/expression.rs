use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use cel::IdedExpr;
use serde_json::Value;

use crate::evaluation::budget;
use crate::evaluation::evaluate::{run, value_of};
use crate::messages::explain;
use crate::messages::falsehood::{falsehood, first_broken_element};
use crate::rules::Rules;
use crate::scope::{EvalError, Scope, ScopeWithRules};
use crate::syntax::parse::parse;
use crate::syntax::path::conjuncts;
use crate::syntax::shape::Shape;

const RECENT_TREES: usize = 16;

thread_local! {
    /// Rows and trials evaluate the same few expressions again and again. The newest is first.
    static RECENT: RefCell<VecDeque<(Arc<str>, Rc<IdedExpr>)>> = RefCell::default();
}

/// An expression that is known to parse. It keeps no tree, since one for each of 100,000 cases would take more memory
/// than the rest of the run.
#[derive(Clone, Debug)]
pub struct Expression {
    source: Arc<str>,
    reads: Arc<Shape>,
    rules: Rules,
}

impl Expression {
    pub(crate) fn new(source: &str, reads: Arc<Shape>, rules: Rules) -> Expression {
        Expression { source: source.into(), reads, rules }
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    /// What the expression reads, by variable.
    pub fn reads(&self) -> &Shape {
        &self.reads
    }

    fn tree(&self) -> Result<Rc<IdedExpr>, EvalError> {
        RECENT.with_borrow_mut(|recent| {
            if let Some((_, tree)) = recent.iter().find(|(source, _)| Arc::ptr_eq(source, &self.source)) {
                return Ok(tree.clone());
            }
            let tree = Rc::new(parse(&self.source).map_err(|mistake| EvalError(mistake.message))?);
            recent.truncate(RECENT_TREES - 1);
            recent.push_front((self.source.clone(), tree.clone()));
            Ok(tree)
        })
    }

    pub fn evaluate(&self, scope: &dyn Scope) -> Result<Value, EvalError> {
        let tree = self.tree()?;
        let scope = ScopeWithRules { scope, rules: self.rules };
        // A plain path is looked up directly, which keeps the order of keys and the digits of numbers.
        match explain::look_up(&tree, scope) {
            Some(found) => found,
            None => run(&tree, &self.reads, scope).map_err(|error| explain::error(&error, &tree, scope)),
        }
    }

    /// Evaluates a condition. Anything but a boolean is an error.
    pub fn test(&self, scope: &dyn Scope) -> Result<bool, EvalError> {
        let value = self.evaluate(scope)?;
        let not_boolean = || format!("the result is {}, not true or false", campaign_json::preview(&value));
        value.as_bool().ok_or_else(|| EvalError(not_boolean()))
    }

    /// Why a condition is false, in terms of the actual values.
    pub fn why_false(&self, scope: &dyn Scope) -> String {
        self.tree().map_or_else(|error| error.0, |tree| falsehood(&tree, ScopeWithRules { scope, rules: self.rules }))
    }

    /// For a condition that failed with `error`: the same, with the element of an `all` that it failed on.
    #[doc(hidden)]
    pub fn why_failed(&self, error: EvalError, scope: &dyn Scope) -> String {
        // A search would only pass the budget again, and again.
        let tree = self.tree().ok().filter(|_| self.rules > Rules::FirstRelease && budget::exceeded().is_none());
        tree.and_then(|tree| first_broken_element(&tree, ScopeWithRules { scope, rules: self.rules }))
            .unwrap_or(error.0)
    }

    /// What is read by each operand of the top `&&`s that is not true.
    pub fn unmet_parts(&self, scope: &dyn Scope) -> Vec<Shape> {
        let Ok(tree) = self.tree() else { return vec![Shape::default()] };
        conjuncts(&tree)
            .into_iter()
            .filter(|part| value_of(part, ScopeWithRules { scope, rules: self.rules }) != Some(Value::Bool(true)))
            .map(Shape::of)
            .collect()
    }
}
