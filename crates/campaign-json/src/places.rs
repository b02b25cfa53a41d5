//! The places at which two values differ.

use std::ops::ControlFlow;

use serde_json::Value;

/// A place, and what each of the two values has there.
pub struct Place<'v> {
    /// Such as `rows[2].id`.
    pub path: String,
    pub a: Option<&'v Value>,
    pub b: Option<&'v Value>,
}

/// The first `limit` of them, but for those that `is_same` lets pass. The order of keys does not count. The paths start
/// with `name`.
pub fn differing_places<'v>(
    name: &str,
    [a, b]: [&'v Value; 2],
    limit: usize,
    is_same: impl Fn(&Value, &Value) -> bool,
) -> Vec<Place<'v>> {
    let mut places = Vec::new();
    let _ = walk(Place { path: name.to_owned(), a: Some(a), b: Some(b) }, &mut |place| {
        if places.len() == limit {
            return ControlFlow::Break(());
        }
        if !place.a.zip(place.b).is_some_and(|(a, b)| is_same(a, b)) {
            places.push(place);
        }
        ControlFlow::Continue(())
    });
    places
}

fn walk<'v>(place: Place<'v>, visit: &mut impl FnMut(Place<'v>) -> ControlFlow<()>) -> ControlFlow<()> {
    let path = &place.path;
    match (place.a, place.b) {
        (a, b) if a == b => ControlFlow::Continue(()),
        (Some(Value::Object(a)), Some(Value::Object(b))) => {
            let dot = if path.is_empty() { "" } else { "." };
            let mut keys = a.keys().chain(b.keys().filter(|key| !a.contains_key(*key)));
            keys.try_for_each(|key| {
                walk(Place { path: format!("{path}{dot}{key}"), a: a.get(key), b: b.get(key) }, visit)
            })
        }
        (Some(Value::Array(a)), Some(Value::Array(b))) => (0..a.len().max(b.len())).try_for_each(|index| {
            walk(Place { path: format!("{path}[{index}]"), a: a.get(index), b: b.get(index) }, visit)
        }),
        _ => visit(place),
    }
}
