//! Says why an expression failed. `cel`'s own messages can dump whole maps, and name no path.

use std::borrow::Cow;

use campaign_json::{did_you_mean, preview, shorten, type_name};
use cel::common::ast::Expr;
use cel::{ExecutionError, IdedExpr};
use serde_json::Value;

use crate::evaluation::evaluate::Failure;
use crate::evaluation::table::Table;
use crate::messages::advice::advice;
use crate::rules::Rules;
use crate::scope::{EvalError, ScopeWithRules};
use crate::syntax::path::{Step, children, is_optional, path_of, spell};
use crate::syntax::shape::Shape;

const MAX_VALUES_SHOWN: usize = 4;

pub fn label(path: &[Step<'_>], scope: ScopeWithRules<'_>) -> String {
    match path {
        [Step::Key(root), rest @ ..] => spell(&[&[Step::Key(&scope.label(root))], rest].concat()),
        _ => spell(path),
    }
}

/// The value at the start of `path`, and how many steps lead there. Of a table, no more is spelled out than needed.
fn start_of<'s>(path: &[Step<'_>], scope: ScopeWithRules<'s>) -> Option<(Cow<'s, Value>, usize)> {
    let [Step::Key(variable), rest @ ..] = path else { return None };
    let Some(tables) = scope.scope.tables(variable) else { return Some((scope.scope.get(variable)?, 1)) };
    let row = match (table_at(path.get(..2).unwrap_or_default(), scope), rest) {
        (Some(table), [_, Step::Index(row), ..]) => {
            usize::try_from(*row).ok().filter(|row| *row < table.rows()).map(|row| table.row(row))
        }
        _ => None,
    };
    let whole = || tables.iter().map(|(name, table)| (name.as_str(), table.to_json())).collect();
    Some(row.map_or_else(|| (Cow::Owned(whole()), 1), |row| (Cow::Owned(row), 3)))
}

fn table_at<'s>(path: &[Step<'_>], scope: ScopeWithRules<'s>) -> Option<&'s Table> {
    let [Step::Key(variable), Step::Key(name)] = path else { return None };
    Some(scope.scope.tables(variable)?.get(*name)?)
}

/// Passes the value at `path` to `read`, or says where the path ends.
pub fn follow<T>(path: &[Step<'_>], scope: ScopeWithRules<'_>, read: impl FnOnce(&Value) -> T) -> Result<T, EvalError> {
    let (root, steps_taken) =
        start_of(path, scope).ok_or_else(|| EvalError(format!("{} has no value", label(&path[..1], scope))))?;
    let mut value = &*root;
    for (depth, step) in path.iter().enumerate().skip(steps_taken) {
        let next = match step {
            Step::Key(key) => value.get(key),
            Step::Index(index) => usize::try_from(*index).ok().and_then(|index| value.get(index)),
        };
        value = next.ok_or_else(|| EvalError(why_missing(&path[..=depth], value, scope)))?;
    }
    Ok(read(value))
}

/// `value` is at all but the last step of `path`, and lacks that one.
fn why_missing(path: &[Step<'_>], value: &Value, scope: ScopeWithRules<'_>) -> String {
    let depth = path.len() - 1;
    let parent = label(&path[..depth], scope);
    let whole = label(path, scope);
    match (value, &path[depth]) {
        (Value::Object(_), Step::Key("payload" | "result" | "text")) if depth == 2 && path[0] == Step::Key("cases") => {
            format!("{whole} is missing: the case has no result")
        }
        (Value::Object(members), Step::Key(key)) if !members.is_empty() => {
            format!("{whole} is missing; {}", did_you_mean(key, members.keys().map(String::as_str)))
        }
        (Value::Array(items), Step::Index(_)) => {
            format!("{whole} is missing: the list has {} item(s)", items.len())
        }
        (Value::Array(_), _) => format!("{whole} is missing: {parent} is a list"),
        _ => format!("{whole} is missing: {parent} is {}", preview(value)),
    }
}

/// The value of `expr`, if it is a plain path.
pub fn look_up(expr: &IdedExpr, scope: ScopeWithRules<'_>) -> Option<Result<Value, EvalError>> {
    path_of(expr).filter(|_| !is_optional(expr)).map(|path| follow(&path, scope, Value::clone))
}

/// The paths in `expr` that start at a variable of the scope.
fn paths(expr: &IdedExpr) -> Vec<Vec<Step<'_>>> {
    fn collect<'e>(expr: &'e IdedExpr, found: &mut Vec<Vec<Step<'e>>>) {
        match (path_of(expr), &expr.expr) {
            (Some(path), _) => found.extend(Some(path).filter(|path| !found.contains(path) && !is_optional(expr))),
            (None, Expr::Select(has)) if has.test && path_of(&has.operand).is_some_and(|path| path.len() == 1) => {}
            (None, _) => children(expr).into_iter().for_each(|child| collect(child, found)),
        }
    }
    let reads = Shape::of(expr);
    let mut found = Vec::new();
    collect(expr, &mut found);
    found.retain(|path| matches!(path.first(), Some(Step::Key(root)) if reads.named(root).is_some()));
    found
}

/// Each path in `expr` with its value. Only parts of a collection may have been kept, so those are shown by size.
pub fn actual_values(expr: &IdedExpr, scope: ScopeWithRules<'_>) -> Vec<String> {
    let reads = Shape::of(expr);
    let show = |path: &Vec<Step<'_>>| {
        if let Some(table) = table_at(path, scope) {
            return format!("{} is a list of {}", label(path, scope), table.rows());
        }
        let shape = path.iter().try_fold(&reads, |shape, step| match step {
            Step::Key(key) => shape.field(key),
            Step::Index(_) => shape.element(),
        });
        let describe = |value: &Value| match value {
            Value::Array(items) if !shape.is_some_and(Shape::is_whole) => format!("a list of {}", items.len()),
            Value::Object(_) if !shape.is_some_and(Shape::is_whole) => type_name(value).to_owned(),
            _ => preview(value),
        };
        follow(path, scope, describe)
            .map_or_else(|missing| missing.0, |value| format!("{} is {value}", label(path, scope)))
    };
    paths(expr).iter().take(MAX_VALUES_SHOWN).map(show).collect()
}

pub fn error(failure: &Failure, tree: &IdedExpr, scope: ScopeWithRules<'_>) -> EvalError {
    let error = match failure {
        Failure::Cel(error) => error,
        Failure::Other(message) => return EvalError(message.clone()),
    };
    let missing = |path: &Vec<Step<'_>>| match table_at(path, scope) {
        Some(_) => None,
        None => follow(path, scope, |_| ()).err(),
    };
    let guarded =
        |path: &&Vec<Step<'_>>| matches!(error, ExecutionError::NoSuchKey(key) if !path.contains(&Step::Key(key)));
    if let Some(missing) = paths(tree).iter().filter(|path| !guarded(path)).find_map(missing) {
        return missing;
    }
    let cause = match error {
        ExecutionError::NoSuchKey(key) => format!("the key `{}` is missing", shorten(key, 80)),
        ExecutionError::UndeclaredReference(name) => format!("{} has no value", scope.label(name)),
        ExecutionError::UnexpectedType { got, want } => format!("expected {want}, found {got}"),
        ExecutionError::NoSuchOverload(call) => {
            format!(
                "`{}` does not apply to {}",
                call.function().replace(['_', '@'], ""),
                call.argument_types().join(" and ")
            )
        }
        ExecutionError::UnsupportedBinaryOperator(operator, left, right) => {
            format!("`{operator}` does not apply to {} and {}", left.type_of(), right.type_of())
        }
        ExecutionError::ValuesNotComparable(left, right) => {
            format!("{} cannot be compared with {}", left.type_of(), right.type_of())
        }
        ExecutionError::FunctionError { function, message } if function == "@own" => message.clone(),
        // The value is left out: cut short, it could be half a credential.
        ExecutionError::FunctionError { function, .. } => format!("`{function}` cannot take this value"),
        ExecutionError::DivisionByZero(_) | ExecutionError::RemainderByZero(_) => "division by zero".to_owned(),
        ExecutionError::Overflow(..) => "an integer overflowed".to_owned(),
        ExecutionError::IndexOutOfBounds(_) => "an index is out of bounds".to_owned(),
        _ => "an operand has the wrong type".to_owned(),
    };
    let advice = advice(&cause).filter(|_| scope.rules > Rules::FirstRelease).map(str::to_owned);
    EvalError([vec![cause], actual_values(tree, scope), Vec::from_iter(advice)].concat().join("; "))
}
