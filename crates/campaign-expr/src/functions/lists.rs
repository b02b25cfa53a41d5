//! Methods of lists. Each takes the list as its first argument.

use std::cmp::Ordering;

use cel::ExecutionError;
use cel::common::ast::operators;
use cel::common::types::{CelDouble, CelList};
use cel::common::value::{CowVal, Val};

use crate::evaluation::budget::{VALUE_BYTES, spend, weight};
use crate::functions::arithmetic::compute;
use crate::functions::numbers::number;
use crate::functions::operands::{Number, Outcome, items, refuse};

fn list_of<'a, 'b, 'v: 'a>(items: impl Iterator<Item = &'a (dyn Val + 'v)>) -> Outcome<'b, 'v> {
    let copy = |item: &(dyn Val + 'v)| spend(0, weight(item)).map(|()| item.clone_as_boxed());
    Ok(CowVal::owned(CelList::from(items.map(copy).collect::<Result<Vec<Box<dyn Val + 'v>>, _>>()?)))
}

pub fn sum<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let mut total = Number::Whole(0);
    for item in items(args[0].as_ref())? {
        total = compute(operators::ADD, total, number(item.as_ref())?)?;
    }
    total.into_val()
}

fn compare(a: &dyn Val, b: &dyn Val) -> Result<Ordering, ExecutionError> {
    spend(1 + weight(a).min(weight(b)) / (64 * VALUE_BYTES), 0)?;
    let is_nan = |value: &dyn Val| value.downcast_ref::<CelDouble>().is_some_and(|double| double.inner().is_nan());
    let order = a.as_comparer().filter(|_| !is_nan(a) && !is_nan(b)).and_then(|a| a.compare(b).ok());
    order.ok_or_else(|| {
        refuse(format!(
            "{} and {} have no order; use `sortBy` or `map` to pick a number or a text",
            a.get_type().name(),
            b.get_type().name()
        ))
    })
}

/// The positions of `keys` in ascending order. It is a merge sort of its own, because a comparison can fail.
fn order_of(keys: &[&dyn Val], positions: &[usize]) -> Result<Vec<usize>, ExecutionError> {
    if positions.len() < 2 {
        return Ok(positions.to_vec());
    }
    let (left, right) = positions.split_at(positions.len() / 2);
    let mut left = order_of(keys, left)?.into_iter().peekable();
    let mut merged = Vec::with_capacity(positions.len());
    for next in order_of(keys, right)? {
        while let Some(&earlier) = left.peek()
            && compare(keys[earlier], keys[next])?.is_le()
        {
            merged.extend(left.next());
        }
        merged.push(next);
    }
    merged.extend(left);
    Ok(merged)
}

fn ascending(keys: &[&dyn Val]) -> Result<Vec<usize>, ExecutionError> {
    order_of(keys, &Vec::from_iter(0..keys.len()))
}

pub fn sort<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let items = items(args[0].as_ref())?;
    let keys: Vec<&dyn Val> = items.iter().map(|item| item.as_ref() as _).collect();
    list_of(ascending(&keys)?.into_iter().map(|position| items[position].as_ref()))
}

/// Takes a list of `[key, item]`.
pub fn sort_by<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let pairs = items(args[0].as_ref())?.iter().map(|pair| items(pair.as_ref())).collect::<Result<Vec<_>, _>>()?;
    let keys: Vec<&dyn Val> = pairs.iter().map(|pair| pair[0].as_ref() as _).collect();
    list_of(ascending(&keys)?.into_iter().map(|position| pairs[position][1].as_ref()))
}

fn extreme<'b, 'v>(list: &(dyn Val + 'v), wanted: Ordering) -> Outcome<'b, 'v> {
    let (mut best, rest) = items(list)?.split_first().ok_or_else(|| refuse("an empty list has no `min` or `max`"))?;
    for item in rest {
        if compare(item.as_ref(), best.as_ref())? == wanted {
            best = item;
        }
    }
    Ok(CowVal::Owned(best.clone_as_boxed()))
}

pub fn min<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    extreme(args[0].as_ref(), Ordering::Less)
}

pub fn max<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    extreme(args[0].as_ref(), Ordering::Greater)
}

/// Keeps the first of equal items.
pub fn distinct<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let items = items(args[0].as_ref())?;
    let keys: Vec<&dyn Val> = items.iter().map(|item| item.as_ref() as _).collect();
    let mut kept: Vec<usize> = Vec::new();
    if let Ok(sorted) = ascending(&keys) {
        kept = sorted;
        kept.dedup_by(|later, earlier| keys[*later].equals(keys[*earlier]));
        kept.sort_unstable();
    } else {
        for (position, key) in keys.iter().enumerate() {
            spend(kept.len() * (weight(*key) / VALUE_BYTES), 0)?;
            if !kept.iter().any(|earlier| keys[*earlier].equals(*key)) {
                kept.push(position);
            }
        }
    }
    list_of(kept.into_iter().map(|position| items[position].as_ref()))
}

/// Opens one level of lists.
pub fn flatten<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
    let opened =
        items(args[0].as_ref())?.iter().flat_map(|item| items(item.as_ref()).unwrap_or(std::slice::from_ref(item)));
    list_of(opened.map(AsRef::as_ref))
}
