//! Evaluates the plainest expressions, such as `text == 'a' + string(item)`, straight on the JSON.
//!
//! `cel` takes several times as long, since it first converts the variables. Whatever could be an error, or is in any
//! doubt, gives `None` here and is left to it. A property test holds the two to each other.

use std::borrow::Cow;

use cel::IdedExpr;
use cel::common::ast::{CallExpr, Expr, LiteralValue, operators};
use serde_json::Value;

use crate::evaluation::variables::Variables;
use crate::syntax::path::binary;

/// With texts up to this length, no expression comes near its budget.
const MAX_TEXT_BYTES: usize = 4096;

#[derive(PartialEq)]
pub enum Scalar<'v> {
    Bool(bool),
    Int(i64),
    Text(Cow<'v, str>),
}

impl From<Scalar<'_>> for Value {
    fn from(scalar: Scalar<'_>) -> Value {
        match scalar {
            Scalar::Bool(flag) => flag.into(),
            Scalar::Int(number) => number.into(),
            Scalar::Text(text) => text.into(),
        }
    }
}

/// The value at a path, whose keys may be computed, as in `cases[item.name].payload.ids[0]`.
pub fn find<'v>(expr: &IdedExpr, variables: &'v Variables<'_>) -> Option<&'v Value> {
    match &expr.expr {
        Expr::Ident(name) => variables.plain(name),
        Expr::Select(select) if !select.test => find(&select.operand, variables)?.get(&select.field),
        _ => {
            let (operators::INDEX, base, key) = binary(expr)? else { return None };
            let base = find(base, variables)?;
            match scalar(key, variables)? {
                Scalar::Text(key) => base.get(&*key),
                Scalar::Int(index) => base.get(usize::try_from(index).ok()?),
                Scalar::Bool(_) => None,
            }
        }
    }
}

pub fn scalar<'v>(expr: &'v IdedExpr, variables: &'v Variables<'_>) -> Option<Scalar<'v>> {
    let value = match &expr.expr {
        Expr::Literal(LiteralValue::Boolean(flag)) => Scalar::Bool(*flag.inner()),
        Expr::Literal(LiteralValue::Int(number)) => Scalar::Int(*number.inner()),
        Expr::Literal(LiteralValue::String(text)) => Scalar::Text(text.inner().into()),
        Expr::Call(call) if call.func_name != operators::INDEX => result_of(call, variables)?,
        _ => match find(expr, variables)? {
            Value::Bool(flag) => Scalar::Bool(*flag),
            Value::Number(number) => Scalar::Int(number.as_i64()?),
            Value::String(text) => Scalar::Text(text.into()),
            Value::Null | Value::Array(_) | Value::Object(_) => return None,
        },
    };
    let is_long = matches!(&value, Scalar::Text(text) if text.len() > MAX_TEXT_BYTES);
    (!is_long).then_some(value)
}

fn result_of<'v>(call: &'v CallExpr, variables: &'v Variables<'_>) -> Option<Scalar<'v>> {
    if call.target.is_some() {
        return None;
    }
    let flag = |operand| if let Scalar::Bool(flag) = scalar(operand, variables)? { Some(flag) } else { None };
    Some(match (call.func_name.as_str(), call.args.as_slice()) {
        (operators::LOGICAL_NOT, [operand]) => Scalar::Bool(!flag(operand)?),
        (operators::LOGICAL_AND, [left, right]) => Scalar::Bool(flag(left)? && flag(right)?),
        (operators::LOGICAL_OR, [left, right]) => Scalar::Bool(flag(left)? || flag(right)?),
        ("size", [operand]) => Scalar::Int(size_of(find(operand, variables)?)?),
        ("string", [operand]) => match scalar(operand, variables)? {
            Scalar::Int(number) => Scalar::Text(number.to_string().into()),
            text @ Scalar::Text(_) => text,
            Scalar::Bool(_) => return None,
        },
        (operator, [left, right]) if operator.starts_with('_') => {
            operate(operator, scalar(left, variables)?, scalar(right, variables)?)?
        }
        _ => return None,
    })
}

fn size_of(value: &Value) -> Option<i64> {
    let size = value.as_array().map(Vec::len).or_else(|| Some(value.as_object()?.len()))?;
    size.try_into().ok()
}

fn operate<'v>(operator: &str, left: Scalar<'v>, right: Scalar<'v>) -> Option<Scalar<'v>> {
    if std::mem::discriminant(&left) != std::mem::discriminant(&right) {
        return None;
    }
    Some(match (operator, left, right) {
        (operators::EQUALS, left, right) => Scalar::Bool(left == right),
        (operators::NOT_EQUALS, left, right) => Scalar::Bool(left != right),
        (operators::ADD, Scalar::Text(left), Scalar::Text(right)) => Scalar::Text([left, right].concat().into()),
        (_, Scalar::Int(left), Scalar::Int(right)) => match operator {
            operators::ADD => Scalar::Int(left.checked_add(right)?),
            operators::SUBSTRACT => Scalar::Int(left.checked_sub(right)?),
            operators::MULTIPLY => Scalar::Int(left.checked_mul(right)?),
            operators::MODULO => Scalar::Int(left.checked_rem(right)?),
            operators::LESS => Scalar::Bool(left < right),
            operators::LESS_EQUALS => Scalar::Bool(left <= right),
            operators::GREATER => Scalar::Bool(left > right),
            operators::GREATER_EQUALS => Scalar::Bool(left >= right),
            _ => return None,
        },
        _ => return None,
    })
}
