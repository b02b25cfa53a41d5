//! Syntax trees: their children, and the constant paths in them such as `cases.write.payload.rows[0]`.

use std::fmt::Write;

use cel::IdedExpr;
use cel::common::ast::{EntryExpr, Expr, LiteralValue, operators};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step<'e> {
    Key(&'e str),
    Index(i64),
}

/// The path that `expr` is, starting with the variable's name.
pub fn path_of(expr: &IdedExpr) -> Option<Vec<Step<'_>>> {
    let (base, step) = match &expr.expr {
        Expr::Ident(name) => return Some(vec![Step::Key(name)]),
        Expr::Select(select) if !select.test => (&*select.operand, Step::Key(&select.field)),
        _ => match binary(expr)? {
            (operators::INDEX | operators::OPT_INDEX | operators::OPT_SELECT, base, key) => match &key.expr {
                Expr::Literal(LiteralValue::String(key)) => (base, Step::Key(key.inner())),
                Expr::Literal(LiteralValue::Int(index)) => (base, Step::Index(*index.inner())),
                _ => return None,
            },
            _ => return None,
        },
    };
    let mut path = path_of(base)?;
    path.push(step);
    Some(path)
}

/// The operator and operands of a call with two arguments.
pub fn binary(expr: &IdedExpr) -> Option<(&str, &IdedExpr, &IdedExpr)> {
    match &expr.expr {
        Expr::Call(call) if call.target.is_none() => match call.args.as_slice() {
            [left, right] => Some((&call.func_name, left, right)),
            _ => None,
        },
        _ => None,
    }
}

/// Whether `expr` is a path with a `.?` or `[?` in it, and so an optional.
pub fn is_optional(expr: &IdedExpr) -> bool {
    match (&expr.expr, binary(expr)) {
        (Expr::Select(select), _) => !select.test && is_optional(&select.operand),
        (_, Some((operators::OPT_INDEX | operators::OPT_SELECT, ..))) => true,
        (_, Some((operators::INDEX, base, _))) => is_optional(base),
        _ => false,
    }
}

pub fn is_literal(expr: &IdedExpr) -> bool {
    matches!(expr.expr, Expr::Literal(_))
}

/// The operands of the `&&`s at the top of `expr`.
pub fn conjuncts(expr: &IdedExpr) -> Vec<&IdedExpr> {
    match binary(expr) {
        Some((operators::LOGICAL_AND, left, right)) => [conjuncts(left), conjuncts(right)].concat(),
        _ => vec![expr],
    }
}

pub fn children(expr: &IdedExpr) -> Vec<&IdedExpr> {
    match &expr.expr {
        Expr::Call(call) => call.target.as_deref().into_iter().chain(&call.args).collect(),
        Expr::Comprehension(each) => {
            vec![&each.iter_range, &each.accu_init, &each.loop_cond, &each.loop_step, &each.result]
        }
        Expr::List(list) => list.elements.iter().collect(),
        Expr::Select(select) => vec![&select.operand],
        Expr::Map(map) => (map.entries.iter())
            .flat_map(|entry| match &entry.expr {
                EntryExpr::MapEntry(entry) => vec![&entry.key, &entry.value],
                EntryExpr::StructField(field) => vec![&field.value],
            })
            .collect(),
        Expr::Ident(_) | Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => Vec::new(),
    }
}

pub fn children_mut(expr: &mut IdedExpr) -> Vec<&mut IdedExpr> {
    match &mut expr.expr {
        Expr::Call(call) => call.target.as_deref_mut().into_iter().chain(&mut call.args).collect(),
        Expr::Comprehension(each) => vec![&mut each.iter_range, &mut each.loop_step],
        Expr::List(list) => list.elements.iter_mut().collect(),
        Expr::Select(select) => vec![&mut select.operand],
        Expr::Map(map) => (map.entries.iter_mut())
            .flat_map(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(entry) => vec![&mut entry.key, &mut entry.value],
                EntryExpr::StructField(field) => vec![&mut field.value],
            })
            .collect(),
        Expr::Ident(_) | Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => Vec::new(),
    }
}

/// `path` as CEL.
pub fn spell(path: &[Step<'_>]) -> String {
    let is_identifier = |key: &str| {
        key.starts_with(|c: char| !c.is_ascii_digit()) && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    let mut text = String::new();
    for step in path {
        let _ = match step {
            Step::Key(root) if text.is_empty() => write!(text, "{root}"),
            Step::Key(key) if is_identifier(key) => write!(text, ".{key}"),
            Step::Key(key) => write!(text, "['{key}']"),
            Step::Index(index) => write!(text, "[{index}]"),
        };
    }
    text
}
