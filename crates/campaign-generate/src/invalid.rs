//! Values that break a schema in one place.

use campaign_schema::{Node, Shape};
use serde_json::{Value, json};

use crate::edges::{MAX_OPTIONAL_DEPTH, Maker, in_turns};
use crate::numbers::{bounds, number};
use crate::strings::{PLAIN, of_length, place_of};

impl Maker<'_> {
    /// `valid` fits `nodes`, and none of the results does.
    pub fn breakages(&mut self, nodes: &[Node<'_>], valid: &Value, name: &str, depth: usize) -> Vec<Value> {
        if depth > MAX_OPTIONAL_DEPTH || !self.take_step(depth) {
            return Vec::new();
        }
        let mut lists = Vec::new();
        for shape in Shape::alternatives(nodes) {
            // The arguments as a whole are always an object, or the request itself would be wrong.
            lists.extend((depth > 0).then(|| wrong_values(&shape, valid, name)));
            match valid {
                Value::Object(_) => lists.extend(self.broken_objects(&shape, valid, depth)),
                Value::Array(items) if !items.is_empty() => {
                    let broken = self.breakages(&shape.item(0), &items[0], name, depth + 1);
                    lists.push(broken.into_iter().map(|first| [&[first], &items[1..]].concat().into()).collect());
                }
                _ => {}
            }
        }
        let mut found = Vec::new();
        for value in in_turns(lists) {
            if !found.contains(&value) && !self.fits(nodes, &value) {
                found.push(value);
            }
        }
        found
    }

    fn broken_objects(&mut self, shape: &Shape<'_>, valid: &Value, depth: usize) -> Vec<Vec<Value>> {
        let with = |name: &str, member: Value| {
            let mut object = valid.clone();
            object[name] = member;
            object
        };
        let mut lists = Vec::new();
        for (name, nodes) in shape.properties() {
            let Some(member) =
                valid.get(name).cloned().or_else(|| self.edges(&nodes, name, depth + 1).into_iter().next())
            else {
                continue;
            };
            let mut without = valid.clone();
            without.as_object_mut().map(|members| members.shift_remove(name));
            let broken = self.breakages(&nodes, &member, name, depth + 1).into_iter().map(|member| with(name, member));
            lists.push([without].into_iter().chain(broken).collect());
        }
        lists.push(vec![with("no_such_argument", json!([]))]);
        lists
    }
}

/// Those just past a bound come first, and those of another type last.
fn wrong_values(shape: &Shape<'_>, valid: &Value, name: &str) -> Vec<Value> {
    // A server may take a text or a number for a path, so a place gets neither.
    if valid.is_string() && place_of(shape, name).is_some() {
        return vec![json!({}), json!([]), Value::Null];
    }
    let mut values = Vec::new();
    match valid {
        Value::Number(_) => {
            let (low, high) = bounds(shape);
            let past = low
                .into_iter()
                .flat_map(|low| [low - 1.0, low])
                .chain(high.into_iter().flat_map(|high| [high + 1.0, high]));
            values.extend(
                past.chain(valid.as_f64().into_iter().flat_map(|valid| [valid + 0.5, valid + 1.0])).map(number),
            );
        }
        Value::String(_) => {
            let lengths =
                [shape.bound("minLength").map(|least| least - 1.0), shape.bound("maxLength").map(|most| most + 1.0)];
            values.extend(lengths.into_iter().flatten().filter_map(of_length).map(Value::from));
            values.extend((shape.choices().is_some() || shape.get("pattern").is_some()).then(|| json!("Not A Choice")));
        }
        Value::Array(items) => {
            let too_many = shape.bound("maxItems").filter(|most| *most < 1000.0).map(|most| most as usize + 1);
            let lengths =
                [shape.bound("minItems").map(|least| (least - 1.0) as usize), too_many, Some(2 * items.len())];
            values.extend(
                lengths
                    .into_iter()
                    .flatten()
                    .map(|length| items.iter().cycle().take(length).cloned().collect::<Value>()),
            );
        }
        _ => {}
    }
    values.extend([json!(PLAIN), json!(7), Value::Null, json!([]), json!({})]);
    values
}
