//! What our own functions need of their arguments.

use cel::ExecutionError;
use cel::common::types::{CelDouble, CelInt, CelList, CelString, CelUInt};
use cel::common::value::{CowVal, Val};

pub type Outcome<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;

/// An error whose message is shown as it is. So it must not quote a value, which could be half a credential.
pub fn refuse(message: impl ToString) -> ExecutionError {
    ExecutionError::function_error("@own", message)
}

pub fn unexpected(value: &dyn Val, want: &str) -> ExecutionError {
    ExecutionError::UnexpectedType { got: value.get_type().name().to_owned(), want: want.to_owned() }
}

pub fn text<'a>(value: &'a (dyn Val + '_)) -> Result<&'a str, ExecutionError> {
    value.downcast_ref::<CelString>().map(CelString::inner).ok_or_else(|| unexpected(value, "string"))
}

pub fn items<'a, 'v>(value: &'a (dyn Val + 'v)) -> Result<&'a [Box<dyn Val + 'v>], ExecutionError> {
    value.downcast_ref::<CelList>().map(CelList::inner).ok_or_else(|| unexpected(value, "list"))
}

#[derive(Clone, Copy)]
pub enum Number {
    Whole(i128),
    Fraction(f64),
}

impl Number {
    pub fn of(value: &dyn Val) -> Option<Number> {
        let int = value.downcast_ref::<CelInt>().map(|int| i128::from(*int.inner()));
        let whole = int.or_else(|| value.downcast_ref::<CelUInt>().map(|uint| i128::from(*uint.inner())));
        whole
            .map(Number::Whole)
            .or_else(|| value.downcast_ref::<CelDouble>().map(|double| Number::Fraction(*double.inner())))
    }

    pub fn as_f64(self) -> f64 {
        match self {
            Number::Whole(whole) => whole as f64,
            Number::Fraction(fraction) => fraction,
        }
    }

    pub fn into_val<'b, 'v>(self) -> Outcome<'b, 'v> {
        match self {
            Number::Whole(whole) => match (i64::try_from(whole), u64::try_from(whole)) {
                (Ok(int), _) => Ok(CowVal::owned(CelInt::from(int))),
                (_, Ok(uint)) => Ok(CowVal::owned(CelUInt::from(uint))),
                _ => Err(refuse("an integer overflowed")),
            },
            Number::Fraction(fraction) if fraction.is_finite() => Ok(CowVal::owned(CelDouble::from(fraction))),
            Number::Fraction(_) => Err(refuse("the result is too large for a number")),
        }
    }
}
