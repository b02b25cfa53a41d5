//! Runs a syntax tree, within the budget.

use std::borrow::Cow;

use cel::{Context, IdedExpr};
use serde_json::Value;

use crate::convert::{to_cel, to_json};
use crate::path::children;
use crate::rewrite::{LISTED_FILES, rewrite};
use crate::scope::Ruled;
use crate::shape::Shape;
use crate::table::{self, Tables};
use crate::{arithmetic, budget, functions};

pub enum Failure {
    Cel(cel::ExecutionError),
    Other(String),
}

enum Variable<'s> {
    Json(Cow<'s, Value>),
    Tables(&'s Tables),
}

/// The value of a part of an expression.
pub fn value_of(part: &IdedExpr, scope: Ruled<'_>) -> Option<Value> {
    run(part.clone(), &Shape::of(part), scope).ok()
}

fn depth(expr: &IdedExpr) -> usize {
    1 + children(expr).into_iter().map(depth).max().unwrap_or(0)
}

pub fn run(mut tree: IdedExpr, reads: &Shape, scope: Ruled<'_>) -> Result<Value, Failure> {
    /// `cel` can use 100 KiB of stack for each level, so a deeper tree gets a stack of its own.
    const SHALLOW: usize = 12;
    let find =
        |name| scope.scope.tables(name).map(Variable::Tables).or_else(|| scope.scope.get(name).map(Variable::Json));
    let mut variables: Vec<_> = reads.names().filter_map(|(name, shape)| Some((name, shape, find(name)?))).collect();
    if reads.named("files").is_some_and(Shape::is_open) {
        let listed = scope.get(LISTED_FILES).or_else(|| scope.get("files"));
        variables.extend(listed.map(|listed| (LISTED_FILES, Shape::whole(), Variable::Json(listed))));
    }
    rewrite(&mut tree, scope.rules);
    let is_shallow = depth(&tree) <= SHALLOW;
    let work = || (resolve(tree, &variables), arithmetic::take_met_old_rule());
    let (value, met_old_rule) = if is_shallow {
        work()
    } else {
        std::thread::scope(|threads| {
            let thread = std::thread::Builder::new().stack_size(64 << 20).spawn_scoped(threads, work);
            let thread =
                thread.map_err(|error| Failure::Other(format!("there is no memory for the evaluation: {error}")))?;
            Ok(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        })?
    };
    if met_old_rule {
        scope.note_old_arithmetic();
    }
    value
}

fn resolve(mut tree: IdedExpr, variables: &[(&str, &Shape, Variable<'_>)]) -> Result<Value, Failure> {
    let mut context = Context::with_env(functions::environment().map_err(|error| Failure::Other(error.to_string()))?);
    for (name, shape, variable) in variables {
        let value = match variable {
            Variable::Json(value) => to_cel(value, shape),
            Variable::Tables(tables) => table::to_cel(tables, shape),
        };
        context.add_variable_as_val(*name, value);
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
