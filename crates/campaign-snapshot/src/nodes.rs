//! A JSON Schema, read by its meaning: references are followed, and some lists are sets.

use std::collections::{BTreeMap, HashSet};

use serde_json::Value;

const MAX_REFERENCES: usize = 32;
/// Keywords whose value is a schema, a list of schemas, or a map of them.
pub const HOLDS_SCHEMA: [&str; 11] = [
    "items",
    "additionalItems",
    "additionalProperties",
    "unevaluatedItems",
    "unevaluatedProperties",
    "contains",
    "propertyNames",
    "not",
    "if",
    "then",
    "else",
];
pub const ALTERNATIVES: [&str; 3] = ["anyOf", "oneOf", "allOf"];
pub const MAPS_TO_SCHEMAS: [&str; 3] = ["properties", "patternProperties", "dependentSchemas"];
const ANNOTATIONS: [&str; 18] = [
    "title",
    "description",
    "default",
    "examples",
    "example",
    "deprecated",
    "readOnly",
    "writeOnly",
    "$comment",
    "$schema",
    "$id",
    "$anchor",
    "contentMediaType",
    "contentEncoding",
    "discriminator",
    "enumNames",
    "markdownDescription",
    "nullable",
];

/// Whether a keyword leaves every value as valid as it was.
pub fn is_annotation(keyword: &str) -> bool {
    ANNOTATIONS.contains(&keyword) || keyword.starts_with("x-")
}

/// A subschema or the value of a keyword, in its place.
#[derive(Clone, Copy)]
pub struct Node<'s> {
    pub schema: &'s Value,
    place: campaign_schema::Node<'s>,
}

pub type Keywords<'s> = BTreeMap<&'s str, Node<'s>>;

impl<'s> Node<'s> {
    pub fn of(place: campaign_schema::Node<'s>) -> Self {
        Node { schema: place.schema, place }
    }

    /// The schema that any value fits.
    pub fn anything() -> Node<'static> {
        Node::of(campaign_schema::Node::anything())
    }

    pub fn at(self, schema: &'s Value) -> Self {
        Node::of(self.place.at(schema))
    }

    pub fn items(self) -> Vec<Node<'s>> {
        self.schema.as_array().into_iter().flatten().map(|item| self.at(item)).collect()
    }

    pub fn members(self) -> Keywords<'s> {
        self.schema.as_object().into_iter().flatten().map(|(name, member)| (name.as_str(), self.at(member))).collect()
    }

    pub fn address(self) -> *const Value {
        self.schema
    }

    /// Its keywords, with those behind a `$ref` or a sole `allOf` in their place. `None` for the schema `false`.
    pub fn keywords(self) -> Option<Keywords<'s>> {
        let mut keywords = self.members();
        let mut target = self;
        for _ in 0..MAX_REFERENCES {
            if *target.schema == false {
                return None;
            }
            let referred = keywords
                .get("$ref")
                .and_then(|reference| reference.place.follow(reference.schema.as_str()?).ok())
                .map(Node::of);
            let wrapped = keywords.get("allOf").map(|all| all.items()).filter(|all| all.len() == 1).map(|all| all[0]);
            let Some((way, inner)) = referred.map(|inner| ("$ref", inner)).or(wrapped.map(|inner| ("allOf", inner)))
            else {
                break;
            };
            let inner_keywords = inner.members();
            // Two constraints of one name cannot be merged. The reference then stays, as something not understood.
            if inner_keywords
                .keys()
                .any(|name| *name != way && keywords.contains_key(name) && !is_annotation(name) && !is_store(name))
            {
                break;
            }
            keywords.remove(way);
            for (name, node) in inner_keywords {
                keywords.entry(name).or_insert(node);
            }
            target = inner;
        }
        keywords.retain(|name, _| !is_store(name));
        Some(keywords)
    }
}

fn is_store(keyword: &str) -> bool {
    keyword == "$defs" || keyword == "definitions"
}

/// 1 equals 1.0, as in JSON Schema.
pub fn is_same_value(a: &Value, b: &Value) -> bool {
    a == b || (a.is_f64() || b.is_f64()) && a.as_f64().is_some() && a.as_f64() == b.as_f64()
}

/// A list, or a single value as a list of one.
pub fn as_list(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// Tells whether two schemas say the same. Schemas can refer to themselves, and can be made to take long.
pub struct SchemaEquality {
    ignores_annotations: bool,
    assumed: HashSet<(*const Value, *const Value)>,
    steps_left: usize,
}

impl SchemaEquality {
    pub fn new(ignores_annotations: bool) -> SchemaEquality {
        SchemaEquality { ignores_annotations, assumed: HashSet::new(), steps_left: 200_000 }
    }

    pub fn schemas(&mut self, a: Node<'_>, b: Node<'_>) -> bool {
        const MAX_DEPTH: usize = 200;
        let pair = (a.address(), b.address());
        if self.assumed.contains(&pair) {
            return true;
        }
        if self.steps_left == 0 || self.assumed.len() == MAX_DEPTH {
            return false;
        }
        self.steps_left -= 1;
        let (a, b) = match (a.keywords(), b.keywords()) {
            (Some(a), Some(b)) => (a, b),
            (a, b) => return a.is_none() && b.is_none(),
        };
        self.assumed.insert(pair);
        let ignores_annotations = self.ignores_annotations;
        let mut names = a
            .keys()
            .chain(b.keys().filter(|name| !a.contains_key(*name)))
            .filter(|name| !(ignores_annotations && is_annotation(name)));
        let is_same = names.all(|name| self.keyword(name, a.get(name).copied(), b.get(name).copied()));
        self.assumed.remove(&pair);
        is_same
    }

    pub fn keyword(&mut self, name: &str, a: Option<Node<'_>>, b: Option<Node<'_>>) -> bool {
        let (a, b) = match (a, b) {
            (Some(a), Some(b)) => (a, b),
            (Some(only), None) | (None, Some(only)) => {
                return name == "required" && only.schema.as_array().is_some_and(Vec::is_empty);
            }
            (None, None) => return true,
        };
        let covers = |a: &Value, b: &Value| as_list(a).iter().all(|a| as_list(b).iter().any(|b| is_same_value(a, b)));
        match name {
            "required" | "enum" | "type" => covers(a.schema, b.schema) && covers(b.schema, a.schema),
            _ if ALTERNATIVES.contains(&name) => {
                let mut unmatched = b.items();
                let mut finds_partner =
                    |a| unmatched.iter().position(|b| self.schemas(a, *b)).map(|at| unmatched.remove(at)).is_some();
                a.items().into_iter().all(&mut finds_partner) && unmatched.is_empty()
            }
            "prefixItems" | "items" if a.schema.is_array() || b.schema.is_array() => {
                let are_both_tuples = a.schema.is_array() && b.schema.is_array();
                let (a, b) = (a.items(), b.items());
                are_both_tuples && a.len() == b.len() && a.into_iter().zip(b).all(|(a, b)| self.schemas(a, b))
            }
            _ if HOLDS_SCHEMA.contains(&name) => self.schemas(a, b),
            _ if MAPS_TO_SCHEMAS.contains(&name) => {
                let (a, b) = (a.members(), b.members());
                a.keys().eq(b.keys()) && a.into_values().zip(b.into_values()).all(|(a, b)| self.schemas(a, b))
            }
            // It could not be followed, so whatever it leads to must be the same too.
            "$ref" | "$dynamicRef" if a.schema.as_str().is_some_and(|reference| reference.starts_with('#')) => {
                a.schema == b.schema && a.place.root_schema() == b.place.root_schema()
            }
            _ => is_same_value(a.schema, b.schema),
        }
    }
}
