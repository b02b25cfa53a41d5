//! The valid values of a schema that are most likely to break a tool. Each differs from the plainest in one place.

use std::collections::HashSet;

use campaign_schema::{Node, Patterns, Reading, Shape, validate_node};
use serde_json::{Map, Value, json};

use crate::names::is_duration_name;
use crate::{numbers, strings};

/// Below this, only what is required is filled in.
pub const MAX_OPTIONAL_DEPTH: usize = 4;
const MAX_DEPTH: usize = 12;
const MAX_EDGES: usize = 400;
const MAX_ITEMS: usize = 1000;
const MANY_ITEMS: f64 = 50.0;
/// Schemas can refer to themselves, and in many ways.
const MAX_STEPS: usize = 3000;

/// Makes values for the parts of one schema.
pub struct Maker<'a> {
    pub workspace: &'a str,
    pub patterns: &'a mut Patterns,
    steps_left: usize,
}

/// The types to make values of. Null is the last, so that it is the plainest only where nothing else fits.
pub fn types_of<'s>(shape: &Shape<'s>) -> Vec<&'s str> {
    let has = |keywords: &[&str]| keywords.iter().any(|keyword| shape.get(keyword).is_some());
    let mut types = shape.types().unwrap_or_else(|| match () {
        () if has(&["properties", "required", "additionalProperties"]) => vec!["object"],
        () if has(&["items", "prefixItems", "minItems", "contains"]) => vec!["array"],
        () if has(&["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"]) => vec!["number"],
        () => vec!["string", "number", "boolean", "array", "object", "null"],
    });
    types.sort_by_key(|name| *name == "null");
    types
}

/// Those that every call has. How long something takes is always said, since the default may be long.
pub fn is_always_sent(shape: &Shape<'_>, name: &str) -> bool {
    shape.required().contains(name) || is_duration_name(name)
}

/// The first of each list, then the second of each, and so on.
pub fn in_turns<T>(lists: Vec<Vec<T>>) -> Vec<T> {
    let mut numbered = Vec::from_iter(lists.into_iter().flat_map(|list| list.into_iter().enumerate()));
    numbered.sort_by_key(|(turn, _)| *turn);
    numbered.into_iter().map(|(_, item)| item).take(MAX_EDGES).collect()
}

impl<'a> Maker<'a> {
    pub fn new(workspace: &'a str, patterns: &'a mut Patterns) -> Self {
        Maker { workspace, patterns, steps_left: MAX_STEPS }
    }

    /// False once the work is past its bound, or `depth` is.
    pub fn take_step(&mut self, depth: usize) -> bool {
        self.steps_left = self.steps_left.saturating_sub(1);
        self.steps_left > 0 && depth <= MAX_DEPTH
    }

    pub fn fits(&mut self, nodes: &[Node<'_>], value: &Value) -> bool {
        nodes
            .iter()
            .all(|node| validate_node(*node, value, Reading::Exact, self.patterns).is_ok_and(|found| found.is_empty()))
    }

    /// The plainest comes first. `name` is that of the nearest property.
    pub fn edges(&mut self, nodes: &[Node<'_>], name: &str, depth: usize) -> Vec<Value> {
        if !self.take_step(depth) {
            return Vec::new();
        }
        let mut lists = Vec::new();
        for shape in Shape::alternatives(nodes) {
            let mut seen = HashSet::new();
            let mut values = self.candidates(&shape, name, depth, nodes.is_empty());
            values.retain(|value| seen.insert(value.to_string()) && self.fits(nodes, value));
            lists.push(values);
        }
        lists.sort_by_key(|values| values.first().is_some_and(Value::is_null));
        in_turns(lists)
    }

    fn candidates(&mut self, shape: &Shape<'_>, name: &str, depth: usize, is_free: bool) -> Vec<Value> {
        if let Some(choices) = shape.choices() {
            return choices.iter().take(MAX_EDGES).cloned().collect();
        }
        let mut lists = Vec::new();
        for kind in types_of(shape) {
            lists.push(match kind {
                "null" => vec![Value::Null],
                "boolean" => vec![json!(false), json!(true)],
                "integer" | "number" => numbers::edges(shape, name, kind == "integer"),
                "string" => strings::edges(shape, name, self.workspace).into_iter().map(Value::from).collect(),
                "array" if is_free => vec![json!([])],
                "array" => self.lists(shape, name, depth),
                _ if is_free => vec![json!({})],
                _ => self.objects(shape, depth),
            });
        }
        let mut all = in_turns(lists);
        // What the author suggests is the most likely to reach the tool's real work.
        let examples = shape.get("examples").and_then(Value::as_array).into_iter().flatten().take(3);
        let suggested = shape.get("default").into_iter().chain(examples).filter(|value| match value {
            Value::String(text) => strings::place_of(shape, name).is_none() && !strings::names_a_place(text),
            other => (other.is_number() || other.is_boolean()) && !is_duration_name(name),
        });
        all.splice(..0, suggested.cloned());
        all
    }

    fn lists(&mut self, shape: &Shape<'_>, name: &str, depth: usize) -> Vec<Value> {
        let least = (shape.bound("minItems").unwrap_or(0.0) as usize).max(usize::from(shape.get("contains").is_some()));
        if least > MAX_ITEMS || least == 0 && depth > MAX_OPTIONAL_DEPTH {
            return vec![json!([])];
        }
        // The last of these is for all further items.
        let own = shape.tuple_length().max(usize::from(shape.get("contains").is_some())).min(MAX_ITEMS);
        let by_position = Vec::from_iter((0..=own).map(|position| self.edges(&shape.item(position), name, depth + 1)));
        let must_differ = shape.get("uniqueItems").is_some_and(|unique| unique == true);
        let list_of = |length: usize, varies: bool| -> Vec<Value> {
            let item = |position: usize| {
                let edges = &by_position[position.min(own)];
                edges.get(if varies || must_differ { position % edges.len().max(1) } else { 0 }).cloned()
            };
            (0..length).map_while(item).collect()
        };
        let plain = list_of(least.max(own).max(1), false);
        let most = shape.bound("maxItems").unwrap_or(MANY_ITEMS).min(MAX_ITEMS as f64) as usize;
        let mut lists = vec![plain.clone(), Vec::new(), list_of(least, false), list_of(2, false), list_of(3, true)];
        lists.extend((depth <= 2).then(|| list_of(most, false)));
        for (position, edges) in by_position.iter().enumerate().take(plain.len()) {
            lists.extend(
                edges
                    .iter()
                    .skip(1)
                    .map(|edge| [&plain[..position], std::slice::from_ref(edge), &plain[position + 1..]].concat()),
            );
        }
        lists.into_iter().map(Value::from).collect()
    }

    fn objects(&mut self, shape: &Shape<'_>, depth: usize) -> Vec<Value> {
        let mut properties = Vec::from_iter(shape.properties());
        if properties.is_empty() && depth > 0 || shape.get("minProperties").is_some() {
            properties.push((strings::PLAIN, shape.other_properties()));
        }
        properties.retain(|(name, _)| depth < MAX_OPTIONAL_DEPTH || is_always_sent(shape, name));
        // The required ones come first, so that the bound on the work cannot leave them out.
        properties.sort_by_key(|(name, _)| !is_always_sent(shape, name));
        let mut by_name = Vec::new();
        for (position, (name, nodes)) in properties.iter().enumerate() {
            // No property may use up what the later ones need.
            let for_the_rest = self.steps_left - self.steps_left.div_ceil((properties.len() - position).min(4));
            self.steps_left -= for_the_rest;
            by_name.push((*name, self.edges(nodes, name, depth + 1)));
            self.steps_left += for_the_rest;
        }
        let full: Map<_, _> =
            by_name.iter().filter_map(|(name, edges)| Some(((*name).to_owned(), edges.first()?.clone()))).collect();
        let mut minimal = full.clone();
        minimal.retain(|name, _| is_always_sent(shape, name));
        let changes = by_name.into_iter().map(|(name, edges)| {
            let with = |edge| Map::from_iter(minimal.clone().into_iter().chain([(name.to_owned(), edge)]));
            let mut objects = Vec::from_iter(edges.into_iter().map(with));
            if !minimal.contains_key(name) && !objects.is_empty() {
                objects.insert(1, full.clone());
                objects[1].shift_remove(name);
            }
            objects
        });
        let changed = in_turns(changes.collect());
        [minimal, full].into_iter().chain(changed).map(Value::from).collect()
    }
}
