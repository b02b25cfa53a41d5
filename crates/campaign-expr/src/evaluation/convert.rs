//! Between JSON and `cel`'s values.

use std::any::Any;
use std::cmp::Ordering;
use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use cel::ExecutionError;
use cel::common::traits::Comparer;
use cel::common::types::{
    CelBool, CelDouble, CelDuration, CelInt, CelList, CelMap, CelMapKey, CelNull, CelOptional, CelString, CelTimestamp,
    CelUInt, Type,
};
use cel::common::value::{StaticVal, Val};
use serde_json::{Number, Value};

use crate::syntax::shape::Shape;

/// Converts the parts of `value` that `shape` reaches. Strings are borrowed.
pub fn to_cel<'v>(value: &'v Value, shape: &Shape) -> Box<dyn Val + 'v> {
    match value {
        Value::Null => Box::new(CelNull),
        Value::Bool(flag) => Box::new(CelBool::from(*flag)),
        Value::Number(number) => number_to_cel(number),
        Value::String(text) => Box::new(CelString::from(text.as_str())),
        Value::Array(items) => {
            let items = shape.element().into_iter().flat_map(|each| items.iter().map(move |item| to_cel(item, each)));
            Box::new(CelList::from(items.collect::<Vec<_>>()))
        }
        Value::Object(members) => {
            let convert = |(key, value): (&'v String, &'v Value)| {
                let read = if shape.is_whole() { Some(shape) } else { shape.named(key) };
                (CelMapKey::from(key.as_str()), read.map_or_else(|| Box::new(CelNull) as _, |read| to_cel(value, read)))
            };
            let members: HashMap<_, _> = if shape.is_open() {
                members.iter().map(convert).collect()
            } else {
                shape.names().filter_map(|(name, _)| members.get_key_value(name)).map(convert).collect()
            };
            Box::new(CelMap::from(members))
        }
    }
}

/// Converts a value that nothing else keeps.
pub fn into_cel<'v>(value: Value) -> Box<dyn Val + 'v> {
    match value {
        Value::Null => Box::new(CelNull),
        Value::Bool(flag) => Box::new(CelBool::from(flag)),
        Value::Number(number) => number_to_cel(&number),
        Value::String(text) => Box::new(CelString::from(text)),
        Value::Array(items) => Box::new(CelList::from(items.into_iter().map(into_cel).collect::<Vec<_>>())),
        Value::Object(members) => {
            let members = members.into_iter().map(|(key, value)| (CelMapKey::from(key), into_cel(value)));
            Box::new(CelMap::from(members.collect::<HashMap<_, _>>()))
        }
    }
}

fn number_to_cel(number: &Number) -> Box<dyn Val> {
    let is_integer = !number.as_str().contains(['.', 'e', 'E']);
    match (number.as_i64(), number.as_u64(), number.as_f64()) {
        (Some(int), ..) => Box::new(CelInt::from(int)),
        (_, Some(uint), _) => Box::new(CelUInt::from(uint)),
        (.., Some(double)) if !is_integer => Box::new(CelDouble::from(double)),
        _ => Box::new(HugeNumber(number.clone())),
    }
}

/// A number that no CEL type holds. As a double it would equal its neighbours.
#[derive(Clone, Debug)]
struct HugeNumber(Number);

impl StaticVal for HugeNumber {}

impl Val for HugeNumber {
    fn get_type(&self) -> &Type {
        Self::cel_type()
    }

    fn cel_type() -> &'static Type {
        static TYPE: LazyLock<Type> = LazyLock::new(|| Type::new_opaque_type("huge number"));
        &TYPE
    }

    fn as_comparer(&self) -> Option<&dyn Comparer> {
        Some(self)
    }

    fn equals(&self, other: &dyn Val) -> bool {
        other.downcast_ref::<HugeNumber>().is_some_and(|other| other.0 == self.0)
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v> {
        Box::new(self.clone())
    }

    fn as_any(&self) -> Option<&dyn Any> {
        Some(self)
    }
}

impl Comparer for HugeNumber {
    fn compare(&self, other: &dyn Val) -> Result<Ordering, ExecutionError> {
        let nearest = |number: &Number| number.as_str().parse::<f64>().ok();
        let theirs = to_json(other).ok().and_then(|other| nearest(other.as_number()?));
        let order = nearest(&self.0).zip(theirs).and_then(|(mine, theirs)| mine.partial_cmp(&theirs));
        order
            .filter(|order| order.is_ne())
            .ok_or_else(|| ExecutionError::function_error("compare", "the number is too large"))
    }
}

/// Names what JSON cannot hold.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NoJsonForm(String);

/// Maps come out with sorted keys.
pub fn to_json(value: &dyn Val) -> Result<Value, NoJsonForm> {
    let no_form = || NoJsonForm(value.get_type().name().to_owned());
    if let Some(flag) = value.downcast_ref::<CelBool>() {
        Ok((*flag.inner()).into())
    } else if let Some(text) = value.downcast_ref::<CelString>() {
        Ok(text.inner().into())
    } else if let Some(int) = value.downcast_ref::<CelInt>() {
        Ok((*int.inner()).into())
    } else if let Some(uint) = value.downcast_ref::<CelUInt>() {
        Ok((*uint.inner()).into())
    } else if let Some(double) = value.downcast_ref::<CelDouble>() {
        Number::from_f64(*double.inner()).map(Value::Number).ok_or_else(|| NoJsonForm("infinity or NaN".to_owned()))
    } else if let Some(HugeNumber(number)) = value.downcast_ref() {
        Ok(Value::Number(number.clone()))
    } else if let Some(time) = value.downcast_ref::<CelTimestamp>() {
        Ok(time.inner().to_rfc3339().replace("+00:00", "Z").into())
    } else if let Some(span) = value.downcast_ref::<CelDuration>() {
        Ok(format!("{}s", span.inner().as_seconds_f64()).into())
    } else if let Some(list) = value.downcast_ref::<CelList>() {
        list.inner().iter().map(|item| to_json(item.as_ref())).collect()
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        let member = |(key, value): (&CelMapKey<'_>, &dyn Val)| {
            let key = to_json(key.inner())?;
            Ok((key.as_str().map_or_else(|| key.to_string(), str::to_owned), to_json(value)?))
        };
        let sorted: BTreeMap<&CelMapKey<'_>, &dyn Val> =
            map.inner().iter().map(|(key, value)| (key, value.as_ref())).collect();
        sorted.into_iter().map(member).collect()
    } else if let Some(optional) = value.downcast_ref::<CelOptional>() {
        optional.inner().ok_or_else(no_form).and_then(to_json)
    } else {
        value.downcast_ref::<CelNull>().map(|_| Value::Null).ok_or_else(no_form)
    }
}
