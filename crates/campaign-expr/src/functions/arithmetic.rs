//! `+`, `-`, `*`, `/` and `%`. Each function takes the two operands and the operator's name.

use std::cell::Cell;

use cel::ExecutionError;
use cel::common::ast::operators;
use cel::common::value::{CowVal, Val};

use crate::functions::operands::{Number, Outcome, refuse, text};

thread_local! {
    /// The functions that `cel` calls are plain pointers and can carry no state.
    static MET_OLD_RULE: Cell<bool> = const { Cell::new(false) };
}

/// Whether [`unmixed`] has done something that [`mixed`] does otherwise, since this was last asked.
pub fn take_met_old_rule() -> bool {
    MET_OLD_RULE.take()
}

/// Protocol format 2: whole and fractional numbers mix, and division is exact.
pub fn mixed<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let operator = text(args[2].as_ref())?;
    match (Number::of(args[0].as_ref()), Number::of(args[1].as_ref())) {
        (Some(left), Some(right)) => compute(operator, left, right)?.into_val(),
        _ => as_cel_does(operator, args[0].as_ref(), args[1].as_ref()),
    }
}

/// Protocol format 1, which is CEL's own arithmetic.
pub fn unmixed<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let operator = text(args[2].as_ref())?;
    match (Number::of(args[0].as_ref()), Number::of(args[1].as_ref())) {
        (Some(Number::Whole(left)), Some(Number::Whole(right)))
            if operator == operators::DIVIDE && right != 0 && left % right != 0 =>
        {
            MET_OLD_RULE.set(true);
        }
        (Some(Number::Whole(_)), Some(Number::Fraction(_))) | (Some(Number::Fraction(_)), Some(Number::Whole(_))) => {
            MET_OLD_RULE.set(true);
            return Err(refuse(
                "a whole number and a fraction do not mix in protocol format 1; write `double(x)`, or set \"format_version\": 2",
            ));
        }
        _ => {}
    }
    as_cel_does(operator, args[0].as_ref(), args[1].as_ref())
}

pub fn compute(operator: &str, left: Number, right: Number) -> Result<Number, ExecutionError> {
    if [operators::DIVIDE, operators::MODULO].contains(&operator) && right.as_f64() == 0.0 {
        return Err(refuse("division by zero"));
    }
    if let (Number::Whole(left), Number::Whole(right)) = (left, right)
        && (operator != operators::DIVIDE || left % right == 0)
    {
        let whole = match operator {
            operators::ADD => left.checked_add(right),
            operators::SUBSTRACT => left.checked_sub(right),
            operators::MULTIPLY => left.checked_mul(right),
            operators::DIVIDE => left.checked_div(right),
            _ => left.checked_rem(right),
        };
        return whole.map(Number::Whole).ok_or_else(|| refuse("an integer overflowed"));
    }
    let (left, right) = (left.as_f64(), right.as_f64());
    Ok(Number::Fraction(match operator {
        operators::ADD => left + right,
        operators::SUBSTRACT => left - right,
        operators::MULTIPLY => left * right,
        operators::DIVIDE => left / right,
        _ => left % right,
    }))
}

fn as_cel_does<'b, 'v>(operator: &str, left: &(dyn Val + 'v), right: &(dyn Val + 'v)) -> Outcome<'b, 'v> {
    let result = match operator {
        operators::ADD => left.as_adder().map(|left| left.add(right)),
        operators::SUBSTRACT => left.as_subtractor().map(|left| left.sub(right)),
        operators::MULTIPLY => left.as_multiplier().map(|left| left.mul(right)),
        operators::DIVIDE => left.as_divider().map(|left| left.div(right)),
        _ => left.as_modder().map(|left| left.modulo(right)),
    };
    match result {
        Some(Ok(value)) => Ok(CowVal::Owned(value.into_owned())),
        None | Some(Err(ExecutionError::UnsupportedBinaryOperator(..) | ExecutionError::NoSuchOverload(_))) => {
            Err(ExecutionError::no_such_overload(
                operator,
                vec![left.get_type().name().to_owned(), right.get_type().name().to_owned()],
            ))
        }
        Some(Err(error)) => Err(error),
    }
}
