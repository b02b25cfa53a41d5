//! Says why a condition is false, in terms of the actual values.

use std::borrow::Cow;

use campaign_json::{describe_differences, preview};
use cel::IdedExpr;
use cel::common::ast::{ComprehensionExpr, Expr, LiteralValue, operators};
use serde_json::Value;

use crate::evaluation::evaluate::{run, value_of};
use crate::evaluation::table::Tables;
use crate::messages::explain::{self, actual_values, follow, label};
use crate::rules::Rules;
use crate::scope::{Scope, ScopeWithRules};
use crate::syntax::path::{Step, binary, children, conjuncts, is_literal, path_of};
use crate::syntax::rewrite::{call, node};
use crate::syntax::shape::Shape;

/// Two values that are no longer than this together are shown side by side.
const SHORT_VALUES: usize = 80;

pub fn falsehood(tree: &IdedExpr, scope: ScopeWithRules<'_>) -> String {
    let parts = conjuncts(tree).into_iter().filter(|part| value_of(part, scope) == Some(Value::Bool(false)));
    let reasons: Vec<String> = parts.flat_map(|part| reasons_of(part, scope)).collect();
    if reasons.is_empty() { "the result is false".to_owned() } else { reasons.join("; ") }
}

/// How to name an operand: a path, or the size of one.
fn subject(expr: &IdedExpr, scope: ScopeWithRules<'_>) -> Option<String> {
    match (&expr.expr, children(expr).as_slice()) {
        (Expr::Call(call), [operand]) if call.func_name == "size" => {
            Some(format!("size({})", subject(operand, scope)?))
        }
        _ => path_of(expr).map(|path| label(&path, scope)),
    }
}

fn comparison(expr: &IdedExpr, scope: ScopeWithRules<'_>) -> Option<String> {
    if let Expr::Select(has) = &expr.expr
        && has.test
    {
        return follow(&[path_of(&has.operand)?, vec![Step::Key(&has.field)]].concat(), scope, |_| ())
            .err()
            .map(|missing| missing.0);
    }
    let (operator, mut left, mut right) = binary(expr)?;
    let wanted = match operator {
        operators::EQUALS => "",
        operators::NOT_EQUALS => "anything but ",
        operators::LESS => "less than ",
        operators::LESS_EQUALS => "at most ",
        operators::GREATER => "more than ",
        operators::GREATER_EQUALS => "at least ",
        operators::IN => "one of ",
        _ => return None,
    };
    if operator == operators::EQUALS && is_literal(left) {
        (left, right) = (right, left);
    }
    let name = subject(left, scope)?;
    let actual = value_of(left, scope)?;
    let expected = value_of(right, scope)?;
    let source = subject(right, scope).map(|name| format!(" ({name})")).unwrap_or_default();
    Some(format!("{name} is {}, expected {wanted}{}{source}", preview(&actual), preview(&expected)))
}

fn reasons_of(part: &IdedExpr, scope: ScopeWithRules<'_>) -> Vec<String> {
    let is_first_release = scope.rules == Rules::FirstRelease;
    let detailed = (!is_first_release)
        .then(|| first_offender(part, scope).or_else(|| inequality(part, scope)).or_else(|| distance(part, scope)));
    detailed
        .flatten()
        .or_else(|| comparison(part, scope))
        .map_or_else(|| actual_values(part, scope), |reason| vec![reason])
}

/// For `==` on large values, on computed ones, and on a text and a number.
fn inequality(expr: &IdedExpr, scope: ScopeWithRules<'_>) -> Option<String> {
    let (operators::EQUALS, mut left, mut right) = binary(expr)? else { return None };
    if is_literal(left) || matches!(left.expr, Expr::List(_) | Expr::Map(_)) {
        (left, right) = (right, left);
    }
    let name = subject(left, scope);
    let actual = value_of(left, scope)?;
    let expected = value_of(right, scope)?;
    let is_short = preview(&actual).len() + preview(&expected).len() <= SHORT_VALUES;
    let mixes_types = actual.is_string() && expected.is_number() || actual.is_number() && expected.is_string();
    if is_short && !mixes_types && name.is_some() {
        return None;
    }
    let mut lines = describe_differences(name.as_deref().unwrap_or("the value"), &actual, &expected);
    if lines.is_empty() {
        return None;
    }
    if mixes_types {
        lines.push("a text never equals a number; write `double(text)` or `string(number)`".to_owned());
    } else if is_short {
        lines.extend(actual_values(expr, scope));
    }
    Some(lines.join(if is_short { "; " } else { "\n" }))
}

fn distance(expr: &IdedExpr, scope: ScopeWithRules<'_>) -> Option<String> {
    let Expr::Call(near) = &expr.expr else { return None };
    let ("near", [actual, expected, tolerance]) = (near.func_name.as_str(), near.args.as_slice()) else { return None };
    let name = subject(actual, scope).unwrap_or_else(|| "the value".to_owned());
    let show = |operand| value_of(operand, scope).as_ref().map(preview);
    Some(format!("{name} is {}, expected {} ± {}", show(actual)?, show(expected)?, show(tolerance)?))
}

/// For `list.all(x, condition)`: why the condition is false of the first element of which it is.
fn first_offender(expr: &IdedExpr, scope: ScopeWithRules<'_>) -> Option<String> {
    let (all, condition) = as_all(expr)?;
    let position = position_of_first_false(all, condition, scope)?;
    describe_element(all, position, scope, |scope| Some(falsehood(condition, scope)))
}

/// For an expression that fails in an `all` among its top `&&`s: the first element that it fails on, and how.
pub fn first_broken_element(tree: &IdedExpr, scope: ScopeWithRules<'_>) -> Option<String> {
    conjuncts(tree).into_iter().find_map(|part| {
        let (all, condition) = as_all(part)?;
        let passed = number_of_elements_before_failure(all, condition, scope)?;
        describe_element(all, passed, scope, |scope| {
            let failure = run(condition, &Shape::of(condition), scope).err()?;
            Some(first_broken_element(condition, scope).unwrap_or_else(|| explain::error(&failure, condition, scope).0))
        })
    })
}

fn as_all(expr: &IdedExpr) -> Option<(&ComprehensionExpr, &IdedExpr)> {
    let Expr::Comprehension(all) = &expr.expr else { return None };
    let (operators::LOGICAL_AND, _, condition) = binary(&all.loop_step)? else { return None };
    Some((all, condition))
}

/// A search of a list's start either fails or does not, so halving finds where it first does.
fn number_of_elements_before_failure(
    all: &ComprehensionExpr,
    condition: &IdedExpr,
    scope: ScopeWithRules<'_>,
) -> Option<usize> {
    let fails_within = |count: i64| {
        let seen = || node(Expr::Ident(all.accu_var.clone()));
        let next = || apply(operators::SUBSTRACT, vec![seen(), int(-1)]);
        let search = ComprehensionExpr {
            accu_init: int(0),
            loop_cond: apply(operators::LESS, vec![seen(), int(count)]),
            loop_step: apply(operators::CONDITIONAL, vec![condition.clone(), next(), next()]),
            ..all.clone()
        };
        value_of(&node(Expr::Comprehension(Box::new(search))), scope).is_none()
    };
    let length = value_of(&apply("size", vec![all.iter_range.clone()]), scope)?.as_i64()?;
    let (mut sound, mut failing) = (0, Some(length).filter(|length| !fails_within(0) && fails_within(*length))?);
    while failing - sound > 1 {
        let middle = sound.midpoint(failing);
        *(if fails_within(middle) { &mut failing } else { &mut sound }) = middle;
    }
    usize::try_from(sound).ok()
}

fn int(number: i64) -> IdedExpr {
    node(Expr::Literal(LiteralValue::Int(number.into())))
}

fn apply(operator: &str, operands: Vec<IdedExpr>) -> IdedExpr {
    node(call(operator, operands))
}

/// `explain` gets a scope in which the loop's variable is the element at `position`.
fn describe_element(
    all: &ComprehensionExpr,
    position: usize,
    scope: ScopeWithRules<'_>,
    explain: impl FnOnce(ScopeWithRules<'_>) -> Option<String>,
) -> Option<String> {
    let range = subject(&all.iter_range, scope);
    let label = range.map(|range| format!("{range}[{position}]"));
    let (value, label) = match element_of(&all.iter_range, position, scope) {
        Some(element) => (element, label),
        None => (value_of(&all.iter_range, scope)?.as_object()?.keys().nth(position)?.as_str().into(), None),
    };
    let lead = match (&label, &value["case"]) {
        (Some(label), Value::String(case)) if label.starts_with("receipts") => format!("in the case {case}, "),
        (Some(label), _) if label.starts_with("rows") && value["name"].is_string() => {
            format!("in the row {}, ", value["name"].as_str().unwrap_or_default())
        }
        (Some(_), _) => String::new(),
        (None, _) if value.is_object() || value.is_array() => format!("at element {position}, "),
        (None, _) => format!("where {} is {}, ", all.iter_var, preview(&value)),
    };
    let bound = Bound { outer: scope.scope, name: &all.iter_var, value, label };
    let reason = explain(ScopeWithRules { scope: &bound, ..scope })?;
    Some(if reason.starts_with(&format!("{} is ", all.iter_var)) { reason } else { lead + &reason })
}

/// `None` unless `list` is one. A path is followed, so that a long list is not copied for one element.
fn element_of(list: &IdedExpr, position: usize, scope: ScopeWithRules<'_>) -> Option<Value> {
    match path_of(list) {
        Some(path) => follow(&[path, vec![Step::Index(position.try_into().ok()?)]].concat(), scope, Value::clone).ok(),
        None => Some(value_of(list, scope)?.get_mut(position)?.take()),
    }
}

/// One loop finds it, so that the search stays within one budget.
fn position_of_first_false(all: &ComprehensionExpr, condition: &IdedExpr, scope: ScopeWithRules<'_>) -> Option<usize> {
    let count = || node(Expr::Ident(all.accu_var.clone()));
    // The count goes up while the condition holds, and turns negative where it does not.
    let go_on = apply(operators::SUBSTRACT, vec![count(), int(-1)]);
    let stop = apply(operators::SUBSTRACT, vec![int(-1), count()]);
    let search = ComprehensionExpr {
        accu_init: int(0),
        loop_cond: apply(operators::GREATER_EQUALS, vec![count(), int(0)]),
        loop_step: apply(operators::CONDITIONAL, vec![condition.clone(), go_on, stop]),
        ..all.clone()
    };
    usize::try_from(-1 - value_of(&node(Expr::Comprehension(Box::new(search))), scope)?.as_i64()?).ok()
}

/// A scope with a loop's variable in it.
struct Bound<'s> {
    outer: &'s dyn Scope,
    name: &'s str,
    value: Value,
    label: Option<String>,
}

impl Scope for Bound<'_> {
    fn get(&self, name: &str) -> Option<Cow<'_, Value>> {
        if name == self.name { Some(Cow::Borrowed(&self.value)) } else { self.outer.get(name) }
    }

    fn tables(&self, name: &str) -> Option<&Tables> {
        self.outer.tables(name).filter(|_| name != self.name)
    }

    fn label(&self, name: &str) -> String {
        if name == self.name { self.label.clone().unwrap_or_else(|| name.to_owned()) } else { self.outer.label(name) }
    }
}
