//! What differs between two JSON Schemas, and whether it breaks callers.

use std::collections::{BTreeSet, HashSet};

use campaign_schema::Document;
use serde_json::Value;

use crate::detail::{Detail, from_to};
use crate::nodes::{ALTERNATIVES, Keywords, Node, SchemaEquality, as_list, is_annotation};
use crate::subset::Subsets;

const MAX_DEPTH: usize = 100;

/// Which way the values go.
#[derive(Clone, Copy, PartialEq)]
pub enum Flow {
    /// A change breaks callers if arguments that were valid may no longer be.
    In,
    /// A change breaks callers if they may now get what the old schema ruled out.
    Out,
}

pub fn compare_schemas(old: &Value, new: &Value, flow: Flow) -> Vec<Detail> {
    let mut comparison = Comparison { flow, details: Vec::new(), lost_property: Vec::new(), visited: HashSet::new() };
    let documents = [old, new].map(Document::new);
    let [old, new] = documents.each_ref().map(|document| Node::of(document.root()));
    comparison.compare("", old, new, 0);
    // One keyword can make up for another, or break only together with it. So the whole has the last word.
    let is_safe = comparison.is_safe(old, new, None);
    let Comparison { mut details, lost_property, .. } = comparison;
    if is_safe {
        details.iter_mut().enumerate().for_each(|(index, detail)| detail.breaking = lost_property.contains(&index));
    } else if !details.iter().any(|detail| detail.breaking) {
        details.push(Detail { what: "the changes together may refuse what was valid".into(), breaking: true });
    }
    details
}

struct Comparison {
    flow: Flow,
    details: Vec<Detail>,
    /// The details that tell of a removed property. That breaks callers even where the schema still lets it through.
    lost_property: Vec<usize>,
    visited: HashSet<(*const Value, *const Value)>,
}

impl Comparison {
    fn noun(&self) -> &'static str {
        if self.flow == Flow::In { "argument" } else { "output field" }
    }

    fn is_safe(&self, old: Node<'_>, new: Node<'_>, keyword: Option<&str>) -> bool {
        let (narrow, wide) = if self.flow == Flow::In { (old, new) } else { (new, old) };
        match keyword {
            Some(keyword) => Subsets::default().satisfies(narrow, wide, keyword),
            None => Subsets::default().is_subset(narrow, wide),
        }
    }

    fn note(&mut self, path: &str, what: String, breaking: bool) {
        let what = match (path, self.flow) {
            ("", Flow::In) => what,
            ("", Flow::Out) => format!("output: {what}"),
            _ => format!("{} {path}: {what}", self.noun()),
        };
        self.details.push(Detail { what, breaking });
    }

    fn compare(&mut self, path: &str, old: Node<'_>, new: Node<'_>, depth: usize) {
        if !self.visited.insert((old.address(), new.address())) || SchemaEquality::new(false).schemas(old, new) {
            return;
        }
        let Some((before, after)) = old.keywords().zip(new.keywords()).filter(|_| depth < MAX_DEPTH) else {
            let what = format!(
                "changed from {} to {}",
                campaign_json::preview(old.schema),
                campaign_json::preview(new.schema)
            );
            return self.note(path, what, !self.is_safe(old, new, None));
        };
        // Where one side has alternatives and the other has not, the like parts are a level apart.
        match (sole_branch_beside_null(&before), sole_branch_beside_null(&after)) {
            (None, Some(branch)) if !before.contains_key("anyOf") && !before.contains_key("oneOf") => {
                self.note(path, "may now be null".into(), self.flow == Flow::Out);
                return self.compare(path, old, branch, depth + 1);
            }
            (Some(branch), None) if !after.contains_key("anyOf") && !after.contains_key("oneOf") => {
                self.note(path, "is no longer an alternative to null".into(), !self.is_safe(old, new, None));
                return self.compare(path, branch, new, depth + 1);
            }
            _ => {}
        }
        for name in before.keys().chain(after.keys()).copied().collect::<BTreeSet<_>>() {
            let (was, is) = (before.get(name).copied(), after.get(name).copied());
            if SchemaEquality::new(false).keyword(name, was, is) {
                continue;
            }
            match (name, was, is) {
                ("required", ..) => self.compare_required(path, &before, &after),
                ("properties", ..) => self.compare_properties(path, &before, &after, depth),
                ("items" | "additionalProperties", Some(was), Some(is))
                    if was.schema.is_object() && is.schema.is_object() =>
                {
                    self.compare(&format!("{path}[]"), was, is, depth + 1);
                }
                (_, Some(was), Some(is)) if holds_schemas_in_turn(name, was, is) => {
                    for (position, (was, is)) in was.items().into_iter().zip(is.items()).enumerate() {
                        let path =
                            if ALTERNATIVES.contains(&name) { path.to_owned() } else { format!("{path}[{position}]") };
                        self.compare(&path, was, is, depth + 1);
                    }
                }
                _ => {
                    let alone =
                        |node: Option<Node<'_>>| node.map(|node| (name, node.schema.clone())).into_iter().collect();
                    let breaking = !is_annotation(name) && !self.is_safe(old, new, Some(name));
                    self.note(path, from_to(name, &alone(was), &alone(is)), breaking);
                }
            }
        }
    }

    fn compare_required(&mut self, path: &str, before: &Keywords<'_>, after: &Keywords<'_>) {
        let was = required(before);
        let is = required(after);
        let noun = self.noun();
        for name in is.difference(&was) {
            let what = format!("new required {noun} {}", below(path, name));
            self.details.push(Detail { what, breaking: self.flow == Flow::In });
        }
        for name in was.difference(&is) {
            let what = format!("{noun} {} is no longer required", below(path, name));
            self.details.push(Detail { what, breaking: self.flow == Flow::Out });
        }
    }

    fn compare_properties(&mut self, path: &str, before: &Keywords<'_>, after: &Keywords<'_>, depth: usize) {
        let [was, is] =
            [before, after].map(|keywords| keywords.get("properties").map(|node| node.members()).unwrap_or_default());
        for name in was.keys().chain(is.keys()).copied().collect::<BTreeSet<_>>() {
            let noun = self.noun();
            let path = below(path, name);
            match (was.get(name), is.get(name)) {
                (Some(was), Some(is)) => self.compare(&path, *was, *is, depth + 1),
                (Some(_), None) => {
                    self.lost_property.push(self.details.len());
                    self.details.push(Detail { what: format!("removed {noun} {path}"), breaking: true });
                }
                _ if required(after).contains(name) && !required(before).contains(name) => {}
                _ => self.details.push(Detail { what: format!("added {noun} {path}"), breaking: false }),
            }
        }
    }
}

/// The model in `anyOf: [MODEL, null]`, if the schema says nothing else.
fn sole_branch_beside_null<'s>(keywords: &Keywords<'s>) -> Option<Node<'s>> {
    let mut constraints = keywords.iter().filter(|(name, _)| !is_annotation(name));
    let (_, branches) =
        constraints.next().filter(|(name, _)| ["anyOf", "oneOf"].contains(*name) && constraints.next().is_none())?;
    let (nulls, others): (Vec<_>, Vec<_>) =
        branches.items().into_iter().partition(|branch| branch.schema["type"] == "null");
    let is_model = |branch: &Node<'_>| {
        branch.keywords().is_some_and(|own| own.contains_key("properties") || own.contains_key("items"))
    };
    others.first().copied().filter(|branch| nulls.len() == 1 && others.len() == 1 && is_model(branch))
}

/// Whether both are lists of schemas that can be compared one by one.
fn holds_schemas_in_turn(keyword: &str, was: Node<'_>, is: Node<'_>) -> bool {
    let length = |node: Node<'_>| node.schema.as_array().map(Vec::len);
    let types = |node: Node<'_>| -> Vec<Option<Value>> {
        node.items().into_iter().map(|item| Some(item.keywords()?.get("type")?.schema.clone())).collect()
    };
    let is_in_turn =
        ["items", "prefixItems"].contains(&keyword) || ALTERNATIVES.contains(&keyword) && types(was) == types(is);
    is_in_turn && length(was).is_some() && length(was) == length(is)
}

fn required<'s>(keywords: &Keywords<'s>) -> BTreeSet<&'s str> {
    keywords.get("required").into_iter().flat_map(|names| as_list(names.schema)).filter_map(Value::as_str).collect()
}

fn below(path: &str, name: &str) -> String {
    if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn breaks(old: &Value, new: &Value) -> bool {
        let details = compare_schemas(old, new, Flow::In);
        assert!(!details.is_empty());
        details.iter().any(|detail| detail.breaking)
    }

    #[test]
    fn adding_a_constraint_breaks_callers_and_dropping_it_does_not() {
        for constrained in [
            json!({"uniqueItems": true}),
            json!({"format": "uri"}),
            json!({"pattern": "^a"}),
            json!({"maxLength": 3}),
            json!({"dependentRequired": {"a": ["b"]}}),
            json!({"prefixItems": [{"type": "string"}]}),
            json!({"unevaluatedProperties": false}),
        ] {
            assert!(breaks(&json!({}), &constrained), "{constrained}");
            assert!(!breaks(&constrained, &json!({})), "{constrained}");
        }
        for harmless in [json!({"uniqueItems": false}), json!({"additionalProperties": {}}), json!({"title": "A"})] {
            assert!(!breaks(&json!({}), &harmless), "{harmless}");
        }
    }

    #[test]
    fn a_change_is_judged_by_its_meaning() {
        let tagged =
            |tag: &str| json!({"type": "object", "required": ["kind"], "properties": {"kind": {"const": tag}}});
        let tree = |kind: &str| json!({"properties": {"n": {"type": kind}, "next": {"anyOf": [{"$ref": "#"}, {"type": "null"}]}}});
        let defined = |name: &str, most: u8| json!({"properties": {"x": {"$ref": format!("#/$defs/{name}")}}, "$defs": {name: {"maximum": most}}});
        for (narrow, wide) in [
            (json!({"const": "a"}), json!({"enum": ["a", "b"]})),
            (json!({"enum": ["a", "bc"]}), json!({"type": "string", "maxLength": 2})),
            (json!({"type": "integer", "exclusiveMinimum": 0}), json!({"type": "integer", "minimum": 0})),
            (json!({"type": "string"}), json!({"anyOf": [{"type": "string"}, {"type": "null"}]})),
            (json!({"anyOf": [{"type": "integer"}, {"type": "null"}]}), json!({"type": ["number", "null"]})),
            (
                json!({"oneOf": [{"type": "integer"}, {"type": "number"}]}),
                json!({"anyOf": [{"type": "integer"}, {"type": "number"}]}),
            ),
            (json!({"oneOf": [tagged("a"), tagged("b")]}), json!({"oneOf": [tagged("a"), tagged("b"), tagged("c")]})),
            (json!({"additionalProperties": {"type": "integer"}}), json!({"additionalProperties": {"type": "number"}})),
            (
                json!({"items": [{"type": "integer"}], "additionalItems": false}),
                json!({"prefixItems": [{"type": "number"}], "items": false}),
            ),
            (json!({"properties": {"x": false}}), json!({"properties": {"x": true}})),
            (json!({"multipleOf": 4}), json!({"multipleOf": 2})),
            (json!({"someNewRule": 1}), json!({})),
            (tree("integer"), tree("number")),
            (defined("A", 1), defined("B", 2)),
        ] {
            assert!(!breaks(&narrow, &wide) && breaks(&wide, &narrow), "{narrow} {wide}");
            let breaks_readers = |old, new| compare_schemas(old, new, Flow::Out).iter().any(|detail| detail.breaking);
            assert!(breaks_readers(&narrow, &wide) && !breaks_readers(&wide, &narrow), "{narrow} {wide}");
        }
        for (a, b) in [
            (json!({"required": ["a", "b"], "enum": [1, 2]}), json!({"required": ["b", "a"], "enum": [2.0, 1]})),
            (defined("A", 1), json!({"properties": {"x": {"maximum": 1}}, "required": []})),
            (json!({"anyOf": [tagged("a"), tagged("b")]}), json!({"anyOf": [tagged("b"), tagged("a")]})),
        ] {
            assert_eq!(compare_schemas(&a, &b, Flow::In), []);
        }
    }
}
