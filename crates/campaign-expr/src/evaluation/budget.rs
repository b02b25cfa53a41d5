//! The budget of one evaluation. `cel` has no cost limit, so the tree is rewritten to pay for each loop and copy first.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;

use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators};
use cel::common::types::{CelBytes, CelInt, CelList, CelMap, CelOptional, CelString, DYN_TYPE, INT_TYPE};
use cel::common::value::{CowVal, Val};
use cel::{DeclarationError, Env, ExecutionError, IdedExpr};

use crate::functions::operands::Outcome;
use crate::syntax::names::METERED;
use crate::syntax::path::{children, is_literal};

const MAX_STEPS: usize = 10_000_000;
const MAX_BYTES: usize = 128 << 20;
/// Roughly what a value costs in memory, and how many bytes are read in the time of one step.
pub const VALUE_BYTES: usize = 64;

thread_local! {
    /// Steps and bytes. The functions that `cel` calls are plain pointers and can carry no state.
    static SPENT: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
    static PATTERNS: RefCell<HashSet<String>> = RefCell::default();
}

pub fn reset() {
    SPENT.set((0, 0));
    PATTERNS.with_borrow_mut(HashSet::clear);
}

/// Whether this evaluation would compile `pattern`, had it started with an empty cache of that size.
pub fn must_compile(pattern: &str, cache_size: usize) -> bool {
    PATTERNS
        .with_borrow_mut(|seen| seen.len() > cache_size || !seen.contains(pattern) && seen.insert(pattern.to_owned()))
}

/// The limit that was passed. It is read after the evaluation, because `|| true` swallows errors.
pub fn exceeded() -> Option<&'static str> {
    match SPENT.get() {
        (_, bytes) if bytes > MAX_BYTES => Some("the expression passed its memory budget of 128 MiB"),
        (steps, _) if steps > MAX_STEPS => Some("the expression passed its budget of 10,000,000 steps"),
        _ => None,
    }
}

pub fn spend(steps: usize, bytes: usize) -> Result<(), ExecutionError> {
    let spent = SPENT.get();
    SPENT.set((spent.0.saturating_add(steps), spent.1.saturating_add(bytes)));
    exceeded().map_or(Ok(()), |limit| Err(ExecutionError::function_error("budget", limit)))
}

/// The memory that a copy of `value` takes.
pub fn weight(value: &dyn Val) -> usize {
    let inner = if let Some(text) = value.downcast_ref::<CelString>() {
        text.inner().len()
    } else if let Some(list) = value.downcast_ref::<CelList>() {
        list.inner().iter().map(|item| weight(item.as_ref())).sum()
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        map.inner().iter().map(|(key, value)| weight(key.inner()) + weight(value.as_ref())).sum()
    } else if let Some(bytes) = value.downcast_ref::<CelBytes>() {
        bytes.inner().len()
    } else {
        value.downcast_ref::<CelOptional>().and_then(CelOptional::inner).map_or(0, weight)
    };
    VALUE_BYTES + inner
}

pub fn install(env: &mut Env) -> Result<(), DeclarationError> {
    env.add_overload("@copy", "@copy", vec![DYN_TYPE], pay_for_copy)?;
    env.add_overload("@read", "@read", vec![DYN_TYPE], pay_for_reading)?;
    env.add_overload("@text", "@text", vec![DYN_TYPE], pay_for_text)?;
    env.add_overload("@loop", "@loop", vec![DYN_TYPE, INT_TYPE], pay_for_loop)
}

fn pay_for_copy<'b, 'v>(mut args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    spend(0, 0)?;
    spend(0, weight(args[0].as_ref()))?;
    Ok(args.swap_remove(0))
}

fn pay_for_reading<'b, 'v>(mut args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    spend(0, 0)?;
    spend(weight(args[0].as_ref()) / VALUE_BYTES, 0)?;
    Ok(args.swap_remove(0))
}

fn pay_for_text<'b, 'v>(mut args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    spend(args[0].downcast_ref::<CelString>().map_or(0, |text| text.inner().len() / VALUE_BYTES), 0)?;
    Ok(args.swap_remove(0))
}

/// Pays for every round of a loop ahead. A map becomes its sorted keys, since its own order is random.
fn pay_for_loop<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let body = args[1].downcast_ref::<CelInt>().and_then(|size| usize::try_from(*size.inner()).ok()).unwrap_or(1);
    let range = pay_for_reading(args)?;
    if let Some(map) = range.downcast_ref::<CelMap>() {
        spend(map.inner().len().saturating_mul(body), 0)?;
        let mut keys: Vec<_> = map.inner().keys().collect();
        keys.sort_unstable();
        let keys: Vec<Box<dyn Val + 'v>> = keys.into_iter().map(|key| key.inner().clone_as_boxed()).collect();
        return Ok(CowVal::owned(CelList::from(keys)));
    }
    spend(range.downcast_ref::<CelList>().map_or(0, |list| list.inner().len()).saturating_mul(body), 0)?;
    Ok(range)
}

fn node_count(expr: &IdedExpr) -> i64 {
    1 + children(expr).into_iter().map(node_count).sum::<i64>()
}

fn wrap(expr: &mut IdedExpr, function: &str, extra: Option<i64>) {
    let extra = extra.map(|number| IdedExpr { id: 0, expr: Expr::Literal(LiteralValue::Int(number.into())) });
    let args = [std::mem::take(expr)].into_iter().chain(extra).collect();
    expr.expr = Expr::Call(CallExpr { func_name: function.to_owned(), target: None, args });
}

fn meter_and_wrap(expr: &mut IdedExpr, function: &str) {
    meter(expr);
    wrap(expr, function, None);
}

/// Rewrites `expr` so that it spends from the budget.
pub fn meter(expr: &mut IdedExpr) {
    match &mut expr.expr {
        Expr::Select(select) => meter(&mut select.operand),
        Expr::List(list) => list.elements.iter_mut().for_each(|element| meter_and_wrap(element, "@copy")),
        Expr::Map(map) => {
            for entry in &mut map.entries {
                if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                    meter_and_wrap(&mut entry.key, "@copy");
                    meter_and_wrap(&mut entry.value, "@copy");
                }
            }
        }
        Expr::Comprehension(each) => {
            meter(&mut each.iter_range);
            meter(&mut each.loop_step);
            wrap(&mut each.iter_range, "@loop", Some(node_count(&each.loop_step)));
        }
        Expr::Call(call) => meter_call(call),
        Expr::Ident(_) | Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => {}
    }
}

fn meter_call(call: &mut CallExpr) {
    if METERED.contains(&call.func_name.as_str()) {
        call.args.splice(0..0, call.target.take().map(|target| *target));
        call.func_name.insert(0, '@');
    }
    let is_named = |expr: &IdedExpr, prefix: &str| matches!(&expr.expr, Expr::Ident(name) if name.starts_with(prefix));
    let payment = match call.func_name.as_str() {
        // `cel` appends to a loop's accumulator in place, but only if it finds this form unchanged.
        operators::ADD if call.args.first().is_some_and(|left| is_named(left, "@")) => None,
        operators::ADD | "@mixed" | "@unmixed" => Some("@copy"),
        operators::EQUALS | operators::NOT_EQUALS if call.args.iter().any(is_literal) => None,
        operators::INDEX | operators::CONDITIONAL | operators::LOGICAL_AND | operators::LOGICAL_OR | "@container" => {
            None
        }
        "size" => Some("@text"),
        _ => Some("@read"),
    };
    for operand in call.target.as_deref_mut().into_iter().chain(&mut call.args) {
        match payment {
            Some(function) if !is_named(operand, "optional") => meter_and_wrap(operand, function),
            _ => meter(operand),
        }
    }
}
