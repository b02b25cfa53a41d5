//! What a schema asks for, with its references, `allOf` and alternatives spelled out.

use indexmap::{IndexMap, IndexSet};
use serde_json::Value;

use crate::document::{Document, Node};
use crate::findings::Reading;
use crate::released;

const MAX_ALTERNATIVES: usize = 32;
/// Schemas can refer to themselves.
const MAX_STEPS: usize = 500;

/// One way to fit a schema: subschemas that all hold. A value that is made from it must still be validated, since `not`,
/// `if` and the like are left aside.
#[derive(Clone, Default)]
pub struct Shape<'s> {
    parts: Vec<Node<'s>>,
}

/// The names of the arguments in an `inputSchema`.
pub fn argument_names(schema: &Value, reading: Reading) -> Vec<String> {
    if reading == Reading::Released {
        return released::argument_names(schema);
    }
    let document = Document::new(schema);
    Arguments::of(&document).properties().into_keys().map(str::to_owned).collect()
}

impl<'s> Shape<'s> {
    /// The ways to fit all of `nodes`.
    pub fn alternatives(nodes: &[Node<'s>]) -> Vec<Shape<'s>> {
        let mut found = Vec::new();
        // Each with the schemas that are yet to be spelled out, the next one last.
        let mut pending = vec![(Shape::default(), Vec::from_iter(nodes.iter().rev().map(|node| vec![*node])))];
        for _ in 0..MAX_STEPS {
            let Some((shape, mut choices)) = pending.pop().filter(|_| found.len() < MAX_ALTERNATIVES) else { break };
            let Some(branches) = choices.pop() else {
                found.push(shape);
                continue;
            };
            for node in branches.into_iter().take(MAX_ALTERNATIVES).rev().filter(|node| *node.schema != false) {
                let (mut shape, mut choices) = (shape.clone(), choices.clone());
                if !shape.parts.iter().any(|part| part.is_same(node)) {
                    shape.parts.push(node);
                    choices.extend(
                        ["anyOf", "oneOf"]
                            .map(|key| Vec::from_iter(node.each(key)))
                            .into_iter()
                            .filter(|any| !any.is_empty()),
                    );
                    choices.extend(
                        node.each("allOf").take(MAX_ALTERNATIVES).chain(node.referred()).map(|part| vec![part]),
                    );
                }
                pending.push((shape, choices));
            }
        }
        found
    }

    /// The values of a keyword in all its parts.
    pub fn all(&self, keyword: &str) -> impl Iterator<Item = &'s Value> {
        self.parts.iter().filter_map(move |part| part.get(keyword))
    }

    pub fn get(&self, keyword: &str) -> Option<&'s Value> {
        self.all(keyword).next()
    }

    /// The tightest of the bounds that a keyword such as `minimum` or `maxLength` gives.
    pub fn bound(&self, keyword: &str) -> Option<f64> {
        let is_lower = keyword.starts_with("min") || keyword.ends_with("Minimum");
        self.all(keyword).filter_map(Value::as_f64).reduce(if is_lower { f64::max } else { f64::min })
    }

    /// Its `const` or its `enum`.
    pub fn choices(&self) -> Option<&'s [Value]> {
        self.get("const").map(std::slice::from_ref).or_else(|| Some(self.get("enum")?.as_array()?))
    }

    /// The names of the types that all its parts allow. `None` if none of them says.
    pub fn types(&self) -> Option<Vec<&'s str>> {
        let names = |rule: &'s Value| {
            Vec::from_iter(
                rule.as_array().map_or(std::slice::from_ref(rule), Vec::as_slice).iter().filter_map(Value::as_str),
            )
        };
        self.all("type").map(names).reduce(|own, other| {
            let in_both = |name| match name {
                _ if other.contains(&name) => Some(name),
                "number" | "integer" if other.contains(&"number") || other.contains(&"integer") => Some("integer"),
                _ => None,
            };
            own.into_iter().filter_map(in_both).collect()
        })
    }

    /// Each with all the schemas that it must fit. One that is only required is among them.
    pub fn properties(&self) -> IndexMap<&'s str, Vec<Node<'s>>> {
        let mut properties = IndexMap::<_, Vec<_>>::new();
        for part in &self.parts {
            for (name, schema) in part.get("properties").and_then(Value::as_object).into_iter().flatten() {
                properties.entry(name.as_str()).or_default().push(part.at(schema));
            }
        }
        for name in self.required() {
            properties.entry(name).or_insert_with(|| self.other_properties());
        }
        properties
    }

    pub fn other_properties(&self) -> Vec<Node<'s>> {
        self.parts.iter().filter_map(|part| part.inner("additionalProperties")).collect()
    }

    pub fn required(&self) -> IndexSet<&'s str> {
        self.all("required").filter_map(Value::as_array).flatten().filter_map(Value::as_str).collect()
    }

    /// The schemas that the item at `position` must fit.
    pub fn item(&self, position: usize) -> Vec<Node<'s>> {
        let of_part = |part: &Node<'s>| {
            let (leading, rest) = part.tuple();
            Some(part.at(leading.get(position).or(rest)?))
        };
        let contained = self.parts.iter().filter_map(|part| part.inner("contains")).filter(|_| position == 0);
        self.parts.iter().filter_map(of_part).chain(contained).collect()
    }

    /// How many of its first items have a schema of their own.
    pub fn tuple_length(&self) -> usize {
        self.parts.iter().map(|part| part.tuple().0.len()).max().unwrap_or(0)
    }
}

/// The arguments in all alternatives of an `inputSchema`.
pub struct Arguments<'s>(Vec<Shape<'s>>);

impl<'s> Arguments<'s> {
    pub fn of(schema: &'s Document<'s>) -> Self {
        Arguments(Shape::alternatives(&[schema.root()]))
    }

    /// Each with the ways to fit it.
    pub fn properties(&self) -> IndexMap<&'s str, Vec<Shape<'s>>> {
        let mut all = IndexMap::<_, Vec<_>>::new();
        for (name, nodes) in self.0.iter().flat_map(Shape::properties).filter(|(_, nodes)| !nodes.is_empty()) {
            all.entry(name).or_default().extend(Shape::alternatives(&nodes));
        }
        all
    }

    pub fn requires(&self, name: &str) -> bool {
        self.0.iter().all(|shape| shape.required().contains(name))
    }
}
