use std::borrow::Cow;
use std::sync::Arc;

use cel::{Context, IdedExpr};
use serde_json::Value;

use crate::convert::{to_cel, to_json};
use crate::explain;
use crate::path::{children, conjuncts};
use crate::shape::Shape;
use crate::{budget, compile, functions};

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

/// An expression that is known to parse. It keeps no tree: parsing again takes a microsecond or two, and a tree for
/// each of 100,000 cases would take more memory than the rest of the run.
#[derive(Clone, Debug)]
pub struct Expression {
    source: Arc<str>,
    reads: Arc<Shape>,
}

impl Expression {
    pub(crate) fn new(source: &str, reads: Arc<Shape>) -> Expression {
        Expression { source: source.into(), reads }
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    /// What the expression reads, by variable.
    pub fn reads(&self) -> &Shape {
        &self.reads
    }

    fn tree(&self) -> Result<IdedExpr, EvalError> {
        compile::parse(&self.source).map_err(|mistake| EvalError(mistake.message))
    }

    pub fn evaluate(&self, scope: &dyn Scope) -> Result<Value, EvalError> {
        let tree = self.tree()?;
        // A plain path is looked up directly, which keeps the order of keys and the digits of numbers.
        match explain::look_up(&tree, scope) {
            Some(found) => found.map_err(EvalError),
            None => run(tree, &self.reads, scope).map_err(|error| match self.tree() {
                Ok(tree) => explain::error(&error, &tree, scope),
                Err(unparsed) => unparsed,
            }),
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
        self.tree().map_or_else(|error| error.0, |tree| explain::falsehood(&tree, scope))
    }

    /// What is read by each operand of the top `&&`s that is not true.
    pub fn unmet_parts(&self, scope: &dyn Scope) -> Vec<Shape> {
        let Ok(tree) = self.tree() else { return vec![Shape::default()] };
        conjuncts(&tree)
            .into_iter()
            .filter(|part| value_of(part, scope) != Some(Value::Bool(true)))
            .map(Shape::of)
            .collect()
    }
}

pub(crate) enum Failure {
    Cel(cel::ExecutionError),
    Other(String),
}

/// The value of a part of an expression.
pub(crate) fn value_of(part: &IdedExpr, scope: &dyn Scope) -> Option<Value> {
    run(part.clone(), &Shape::of(part), scope).ok()
}

fn depth(expr: &IdedExpr) -> usize {
    1 + children(expr).into_iter().map(depth).max().unwrap_or(0)
}

fn run(tree: IdedExpr, reads: &Shape, scope: &dyn Scope) -> Result<Value, Failure> {
    /// `cel` can use 100 KiB of stack for each level, so a deeper tree gets a stack of its own.
    const SHALLOW: usize = 12;
    let variables: Vec<_> = reads.names().filter_map(|(name, shape)| Some((name, shape, scope.get(name)?))).collect();
    if depth(&tree) <= SHALLOW {
        return resolve(tree, &variables);
    }
    std::thread::scope(|threads| {
        let thread =
            std::thread::Builder::new().stack_size(64 << 20).spawn_scoped(threads, || resolve(tree, &variables));
        let thread =
            thread.map_err(|error| Failure::Other(format!("there is no memory for the evaluation: {error}")))?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn resolve(mut tree: IdedExpr, variables: &[(&str, &Shape, Cow<'_, Value>)]) -> Result<Value, Failure> {
    let mut context = Context::with_env(functions::environment().map_err(|error| Failure::Other(error.to_string()))?);
    for (name, shape, value) in variables {
        context.add_variable_as_val(*name, to_cel(value, shape));
    }
    budget::meter(&mut tree);
    budget::reset();
    let result = cel::Value::resolve_val(&tree, &context);
    if let Some(limit) = budget::exceeded() {
        return Err(Failure::Other(limit.to_owned()));
    }
    to_json(result.map_err(Failure::Cel)?.as_ref())
        .map_err(|kind| Failure::Other(format!("the result, {kind}, has no JSON form")))
}
