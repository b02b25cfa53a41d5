//! Subschemas in their places, and where a `$ref` leads. Nothing outside the schema is ever fetched.

use std::collections::HashMap;
use std::sync::OnceLock;

use campaign_json::shorten;
use percent_encoding::percent_decode_str;
use serde_json::Value;
use url::Url;

use crate::dialect::{Dialect, HOLD_SCHEMAS, MAP_TO_SCHEMAS};
use crate::findings::Unusable;

/// Stands for the address of a schema that has no `$id`.
const NO_ADDRESS: &str = "https://schema.invalid/root";
/// Bounds the index, which holds a URL and a pointer for each name.
const MAX_INDEX_BYTES: usize = 16 << 20;

/// A whole schema.
pub struct Document<'s> {
    root: &'s Value,
    /// Made when a reference first needs it. A pointer such as `#/$defs/a` does not.
    index: OnceLock<Index>,
}

/// A resource is the root, or a subschema with an `$id`. It goes by its address in memory here.
#[derive(Default)]
struct Index {
    url_of_resource: HashMap<usize, Url>,
    /// JSON Pointers from the root.
    resource_at: HashMap<Url, String>,
    anchors: HashMap<(usize, String), String>,
}

/// A subschema, with what is needed to follow its references.
#[derive(Clone, Copy)]
pub struct Node<'s> {
    pub schema: &'s Value,
    pub(crate) dialect: Dialect,
    resource: &'s Value,
    document: &'s Document<'s>,
}

fn address(value: &Value) -> usize {
    std::ptr::from_ref(value).addr()
}

impl<'s> Document<'s> {
    pub const fn new(root: &'s Value) -> Self {
        Document { root, index: OnceLock::new() }
    }

    pub fn root(&self) -> Node<'_> {
        let dialect = self.root["$schema"].as_str().map_or(Dialect::Undeclared, Dialect::named);
        Node { schema: self.root, dialect, resource: self.root, document: self }
    }

    fn index(&self) -> &Index {
        self.index.get_or_init(|| {
            let mut index = Index::default();
            let mut pending = Vec::from_iter(Url::parse(NO_ADDRESS).map(|base| (self.root(), String::new(), base)));
            let mut bytes = 0;
            while let Some((node, pointer, mut base)) = pending.pop() {
                if node.is_resource() {
                    base = node.id().and_then(|id| base.join(id).ok()).unwrap_or(base);
                    base.set_fragment(None);
                    index.url_of_resource.insert(address(node.schema), base.clone());
                    index.resource_at.entry(base.clone()).or_insert_with(|| pointer.clone());
                }
                for anchor in node.anchors() {
                    index.anchors.insert((address(node.resource), anchor.to_owned()), pointer.clone());
                }
                for (step, inner) in node.subschemas() {
                    bytes += pointer.len() + step.len() + base.as_str().len();
                    pending
                        .extend((bytes < MAX_INDEX_BYTES).then(|| (inner, format!("{pointer}{step}"), base.clone())));
                }
            }
            index
        })
    }
}

impl<'s> Node<'s> {
    /// The schema that says nothing.
    pub fn anything() -> Node<'static> {
        static NOTHING: Value = Value::Null;
        static EMPTY: Document<'static> = Document::new(&NOTHING);
        EMPTY.root()
    }

    /// `inner` is a part of this schema.
    pub fn at(self, inner: &'s Value) -> Node<'s> {
        let node = Node { schema: inner, ..self };
        if node.id().is_none_or(|id| id.starts_with('#')) {
            return node;
        }
        Node { resource: inner, dialect: inner["$schema"].as_str().map_or(self.dialect, Dialect::named), ..node }
    }

    /// The value of a keyword, unless the dialect ignores it here.
    pub fn get(self, keyword: &str) -> Option<&'s Value> {
        self.schema.get(keyword).filter(|_| self.dialect.has(keyword) && (keyword == "$ref" || !self.is_only_a_ref()))
    }

    /// As [`Node::get`], for a keyword that holds a schema.
    pub fn inner(self, keyword: &str) -> Option<Node<'s>> {
        self.get(keyword).map(|inner| self.at(inner))
    }

    /// The schemas in the list of a keyword.
    pub fn each(self, keyword: &str) -> impl Iterator<Item = Node<'s>> + use<'s> {
        self.get(keyword).and_then(Value::as_array).into_iter().flatten().map(move |inner| self.at(inner))
    }

    /// The schemas of the first items of a list, and that of the others.
    pub fn tuple(self) -> (&'s [Value], Option<&'s Value>) {
        // Before 2020-12, a list under `items` did the job of `prefixItems`.
        match self.get("items") {
            Some(Value::Array(leading)) => (leading, self.get("additionalItems")),
            rest => (self.get("prefixItems").and_then(Value::as_array).map_or(&[], Vec::as_slice), rest),
        }
    }

    pub fn root_schema(self) -> &'s Value {
        self.document.root
    }

    /// Where its `$ref` leads, if it has one that leads anywhere.
    pub fn referred(self) -> Option<Node<'s>> {
        self.follow(self.get("$ref")?.as_str()?).ok()
    }

    pub(crate) fn is_only_a_ref(self) -> bool {
        self.dialect.ignores_siblings_of_ref() && self.schema.get("$ref").is_some()
    }

    pub(crate) fn resource(self) -> Node<'s> {
        Node { schema: self.resource, ..self }
    }

    pub(crate) fn unknown_dialect(self) -> Unusable {
        Unusable::Dialect(shorten(self.resource["$schema"].as_str().unwrap_or_default(), 120).into_owned())
    }

    pub(crate) fn is_same(self, other: Node<'_>) -> bool {
        std::ptr::eq(self.schema, other.schema)
    }

    fn is_resource(self) -> bool {
        self.is_same(self.resource())
    }

    fn id(self) -> Option<&'s str> {
        self.schema.get(self.dialect.id_keyword())?.as_str().filter(|_| !self.is_only_a_ref())
    }

    fn anchors(self) -> impl Iterator<Item = &'s str> {
        let in_id = self.id().and_then(|id| Some(id.split_once('#')?.1)).filter(|name| !name.is_empty());
        ["$anchor", "$dynamicAnchor"].into_iter().filter_map(move |keyword| self.schema[keyword].as_str()).chain(in_id)
    }

    /// The schemas directly inside it, each with the JSON Pointer from here.
    pub(crate) fn subschemas(self) -> Vec<(String, Node<'s>)> {
        let mut found = Vec::new();
        let keywords = self.schema.as_object().into_iter().flatten().filter(|(keyword, _)| self.dialect.has(keyword));
        for (keyword, value) in keywords {
            let below = |step: &str, inner| {
                (format!("/{keyword}/{}", step.replace('~', "~0").replace('/', "~1")), self.at(inner))
            };
            match value {
                Value::Object(named) if MAP_TO_SCHEMAS.contains(&keyword.as_str()) => {
                    // In `dependencies`, a list holds names.
                    let is_schema = |(_, inner): &(&String, &Value)| keyword != "dependencies" || !inner.is_array();
                    found.extend(named.iter().filter(is_schema).map(|(name, inner)| below(name, inner)));
                }
                _ if !HOLD_SCHEMAS.contains(&keyword.as_str()) => {}
                Value::Array(list) => {
                    found.extend(list.iter().enumerate().map(|(at, inner)| below(&at.to_string(), inner)))
                }
                _ => found.push((format!("/{keyword}"), self.at(value))),
            }
        }
        found
    }

    pub fn follow(self, reference: &str) -> Result<Node<'s>, Unusable> {
        let (uri, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let fragment = percent_decode_str(fragment).decode_utf8_lossy();
        let resource = if uri.is_empty() { Some(self.resource()) } else { self.resource_named(uri) };
        let is_pointer = fragment.is_empty() || fragment.starts_with('/');
        let found = resource
            .and_then(|resource| if is_pointer { resource.descend(&fragment) } else { resource.anchor(&fragment) });
        found.ok_or_else(|| Unusable::Reference(shorten(reference, 120).into_owned()))
    }

    fn resource_named(self, uri: &str) -> Option<Node<'s>> {
        let index = self.document.index();
        let url = index.url_of_resource.get(&address(self.resource))?.join(uri).ok()?;
        self.document.root().descend(index.resource_at.get(&url)?)
    }

    /// The schema of this name in the same resource.
    pub(crate) fn anchor(self, name: &str) -> Option<Node<'s>> {
        self.document.root().descend(self.document.index().anchors.get(&(address(self.resource), name.to_owned()))?)
    }

    /// Step by step, since each `$id` on the way changes where references start.
    fn descend(self, pointer: &str) -> Option<Node<'s>> {
        pointer.split('/').skip(1).try_fold(self, |node, step| {
            let inner = match node.schema {
                Value::Array(list) => list.get(step.parse::<usize>().ok()?),
                other if step.contains('~') => other.get(step.replace("~1", "/").replace("~0", "~")),
                other => other.get(step),
            };
            Some(node.at(inner?))
        })
    }
}
