//! Whether every value that fits one schema fits another. Where that cannot be shown, the answer is no.

use std::collections::HashSet;

use serde_json::Value;

use crate::nodes::{Keywords, Node, SchemaEquality, as_list, is_annotation, is_same_value};

const MAX_DEPTH: usize = 100;
/// The kinds of value. `number` stands for those that are not whole.
const KINDS: [&str; 7] = ["array", "boolean", "integer", "null", "number", "object", "string"];
/// Keywords that have a meaning only together.
const GROUPS: [&[&str]; 2] = [&["if", "then", "else"], &["contains", "minContains", "maxContains"]];

pub struct Subsets {
    assumed: HashSet<(*const Value, *const Value)>,
    steps_left: usize,
}

impl Default for Subsets {
    fn default() -> Self {
        Subsets { assumed: HashSet::new(), steps_left: 200_000 }
    }
}

fn kind_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) if value.as_f64().is_some_and(|number| number.fract() == 0.0) => "integer",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

fn allows_kind(types: &Value, kind: &str) -> bool {
    as_list(types).iter().any(|name| name == kind || name == "number" && kind == "integer")
}

/// Whether a keyword says anything about values of this kind.
fn applies(keyword: &str, kind: &str) -> bool {
    match keyword {
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" | "multipleOf" => {
            kind == "integer" || kind == "number"
        }
        "minLength" | "maxLength" | "pattern" => kind == "string",
        "required" | "properties" | "propertyNames" | "dependencies" | "dependentRequired" | "dependentSchemas" => {
            kind == "object"
        }
        _ if keyword.ends_with("Properties") => kind == "object",
        _ if keyword == "items" || keyword.ends_with("Items") || GROUPS[1].contains(&keyword) => kind == "array",
        _ => true,
    }
}

/// The values of one kind that fit some keywords.
#[derive(Clone, Copy)]
struct Part<'k, 's> {
    keywords: &'k Keywords<'s>,
    kind: &'static str,
}

impl<'s> Part<'_, 's> {
    fn get(self, keyword: &str) -> Option<Node<'s>> {
        self.keywords.get(keyword).copied()
    }

    fn number(self, keyword: &str) -> Option<f64> {
        self.get(keyword)?.schema.as_f64()
    }

    /// All of its values, if there are few.
    fn values(self) -> Option<Vec<Value>> {
        let listed = self
            .get("const")
            .map(|value| std::slice::from_ref(value.schema))
            .or(self.get("enum").map(|list| as_list(list.schema)));
        match (listed, self.kind) {
            (Some(listed), _) => Some(listed.iter().filter(|value| kind_of(value) == self.kind).cloned().collect()),
            (None, "null") => Some(vec![Value::Null]),
            (None, "boolean") => Some(vec![true.into(), false.into()]),
            _ => None,
        }
    }

    fn is_empty(self) -> bool {
        self.get("type").is_some_and(|types| !allows_kind(types.schema, self.kind))
            || self.values().is_some_and(|values| values.is_empty())
    }

    /// The least of its values times `sign`, and whether that itself is ruled out.
    fn bound(self, sign: f64) -> (f64, bool) {
        let (inclusive, exclusive) =
            if sign > 0.0 { ("minimum", "exclusiveMinimum") } else { ("maximum", "exclusiveMaximum") };
        let is_flagged = self.get(exclusive).is_some_and(|flag| *flag.schema == true);
        let listed = self
            .values()
            .and_then(|values| values.iter().filter_map(Value::as_f64).map(|value| value * sign).reduce(f64::min));
        let bounds = [
            (self.number(inclusive).map(|at| at * sign), is_flagged),
            (self.number(exclusive).map(|at| at * sign), true),
            (listed, false),
        ];
        let bounds = bounds.into_iter().filter_map(|(at, is_open)| Some((at?, is_open)));
        match bounds.fold((f64::NEG_INFINITY, false), |most, next| if next > most { next } else { most }) {
            (at, true) if self.kind == "integer" => (at.floor() + 1.0, false),
            (at, false) if self.kind == "integer" => (at.ceil(), false),
            bound => bound,
        }
    }

    /// The least and the most that its values have of `unit`, which is `Length`, `Items` or `Properties`.
    fn sizes(self, unit: &str) -> (f64, f64) {
        if let Some(values) = self.values().filter(|_| unit == "Length") {
            let lengths = || values.iter().filter_map(Value::as_str).map(|text| text.chars().count() as f64);
            return (lengths().fold(f64::INFINITY, f64::min), lengths().fold(0.0, f64::max));
        }
        let (leading, rest) = self.tuple();
        let closed_at = Some(leading.len() as f64).filter(|_| unit == "Items" && rest.keywords().is_none());
        let most = self.number(&format!("max{unit}")).into_iter().chain(closed_at).fold(f64::INFINITY, f64::min);
        (self.number(&format!("min{unit}")).unwrap_or(0.0), most)
    }

    /// The schemas of the first items, and that of the others.
    fn tuple(self) -> (Vec<Node<'s>>, Node<'s>) {
        match self.get("items") {
            Some(items) if items.schema.is_array() => {
                (items.items(), self.get("additionalItems").unwrap_or(Node::anything()))
            }
            items => (self.get("prefixItems").map(Node::items).unwrap_or_default(), items.unwrap_or(Node::anything())),
        }
    }

    fn properties(self) -> Keywords<'s> {
        self.get("properties").map(Node::members).unwrap_or_default()
    }

    fn requires(self, name: &Value) -> bool {
        self.get("required").is_some_and(|names| as_list(names.schema).contains(name))
    }
}

impl Subsets {
    pub fn is_subset(&mut self, narrow: Node<'_>, wide: Node<'_>) -> bool {
        self.fits(narrow, wide, None)
    }

    /// Whether `narrow` satisfies one keyword of `wide`.
    pub fn satisfies(&mut self, narrow: Node<'_>, wide: Node<'_>, keyword: &str) -> bool {
        self.fits(narrow, wide, Some(keyword))
    }

    fn fits(&mut self, narrow: Node<'_>, wide: Node<'_>, only: Option<&str>) -> bool {
        let pair = (narrow.address(), wide.address());
        if self.assumed.contains(&pair) || SchemaEquality::new(true).schemas(narrow, wide) {
            return true;
        }
        let Some(keywords) = narrow.keywords() else { return true };
        if self.assumed.len() == MAX_DEPTH {
            return false;
        }
        self.assumed.insert(pair);
        let fits = KINDS.into_iter().all(|kind| self.part_fits(Part { keywords: &keywords, kind }, wide, only, 0));
        self.assumed.remove(&pair);
        fits
    }

    fn part_fits(&mut self, part: Part<'_, '_>, wide: Node<'_>, only: Option<&str>, depth: usize) -> bool {
        if part.is_empty() {
            return true;
        }
        if self.steps_left == 0 || depth == MAX_DEPTH {
            return false;
        }
        self.steps_left -= 1;
        if let Some(keywords) = wide.keywords() {
            let wide = Part { keywords: &keywords, kind: part.kind };
            let mut wanted = keywords.keys().filter(|name| {
                only.is_none_or(|only| only == **name) && !is_annotation(name) && applies(name, part.kind)
            });
            if wanted.all(|name| self.implies(part, wide, name, depth)) {
                return true;
            }
        }
        // Its own alternatives may each fit, where its other keywords alone do not.
        ["anyOf", "oneOf", "allOf"].into_iter().any(|name| {
            let Some(branches) = part.get(name) else { return false };
            let mut fits = |branch: Node<'_>| {
                let Some(own) = branch.keywords() else { return true };
                let mut keywords: Keywords<'_> = part
                    .keywords
                    .iter()
                    .filter(|(other, _)| **other != name)
                    .map(|(name, node)| (*name, *node))
                    .collect();
                keywords.extend(own);
                self.part_fits(Part { keywords: &keywords, kind: part.kind }, wide, only, depth + 1)
            };
            if name == "allOf" {
                branches.items().into_iter().any(&mut fits)
            } else {
                branches.items().into_iter().all(&mut fits)
            }
        })
    }

    fn implies(&mut self, part: Part<'_, '_>, wide: Part<'_, '_>, keyword: &str, depth: usize) -> bool {
        let Some(rule) = wide.get(keyword) else { return true };
        let is_same = |name: &str| SchemaEquality::new(true).keyword(name, part.get(name), wide.get(name));
        let limit = rule.schema.as_f64();
        match keyword {
            "type" => allows_kind(rule.schema, part.kind),
            "const" | "enum" => {
                let allowed = wide.values().unwrap_or_default();
                part.values().is_some_and(|values| {
                    values.iter().all(|value| allowed.iter().any(|allowed| is_same_value(value, allowed)))
                })
            }
            "minimum" | "exclusiveMinimum" => part.bound(1.0) >= wide.bound(1.0),
            "maximum" | "exclusiveMaximum" => part.bound(-1.0) >= wide.bound(-1.0),
            "multipleOf" => {
                let step = part.number(keyword).or((part.kind == "integer").then_some(1.0));
                step.zip(limit).is_some_and(|(step, limit)| (step / limit).fract() == 0.0)
            }
            "minLength" | "minItems" | "minProperties" => Some(part.sizes(&keyword[3..]).0) >= limit,
            "maxLength" | "maxItems" | "maxProperties" => Some(part.sizes(&keyword[3..]).1) <= limit,
            "uniqueItems" => *rule.schema != true || is_same(keyword),
            "required" => as_list(rule.schema).iter().all(|name| part.requires(name)),
            "properties" => self.properties_fit(part, wide),
            "additionalProperties" => {
                let declared = wide.properties();
                let undeclared = part
                    .properties()
                    .into_iter()
                    .filter(|(name, _)| !declared.contains_key(name))
                    .map(|(_, node)| node);
                let mut others = undeclared.chain([part.get(keyword).unwrap_or(Node::anything())]);
                (is_same("patternProperties") || self.is_subset(Node::anything(), rule))
                    && others.all(|other| self.is_subset(other, rule))
            }
            "items" | "prefixItems" | "additionalItems" => self.items_fit(part, wide),
            "allOf" => rule.items().into_iter().all(|branch| self.part_fits(part, branch, None, depth + 1)),
            "anyOf" => rule.items().into_iter().any(|branch| self.part_fits(part, branch, None, depth + 1)),
            "oneOf" => is_same(keyword) || self.fits_exactly_one(part, &rule.items(), depth),
            // They depend on what every other keyword looks at.
            "unevaluatedProperties" | "unevaluatedItems" => {
                let looks_at = ["properties", "patternProperties", "prefixItems", "items", "allOf", "anyOf", "oneOf"];
                self.is_subset(Node::anything(), rule)
                    || is_same(keyword)
                        && looks_at.into_iter().all(|name| {
                            name == "properties"
                                && part.properties().keys().all(|name| wide.properties().contains_key(name))
                                || is_same(name)
                        })
            }
            _ => GROUPS
                .iter()
                .find(|group| group.contains(&keyword))
                .map_or(is_same(keyword), |group| group.iter().all(|name| is_same(name))),
        }
    }

    fn properties_fit(&mut self, part: Part<'_, '_>, wide: Part<'_, '_>) -> bool {
        let declared = part.properties();
        wide.properties().into_iter().all(|(name, rule)| {
            match declared.get(name).copied().or(part.get("additionalProperties")) {
                // Nobody sends what a schema merely did not forbid, so declaring a new property narrows nothing.
                Some(own) if declared.contains_key(name) || !self.is_subset(Node::anything(), own) => {
                    self.is_subset(own, rule)
                }
                _ => true,
            }
        })
    }

    fn items_fit(&mut self, part: Part<'_, '_>, wide: Part<'_, '_>) -> bool {
        let ((own, own_rest), (wanted, wanted_rest)) = (part.tuple(), wide.tuple());
        let most = part.sizes("Items").1;
        let mut positions = (0..=own.len().max(wanted.len())).take_while(|position| (*position as f64) < most);
        positions.all(|position| {
            self.is_subset(
                own.get(position).copied().unwrap_or(own_rest),
                wanted.get(position).copied().unwrap_or(wanted_rest),
            )
        })
    }

    fn fits_exactly_one(&mut self, part: Part<'_, '_>, branches: &[Node<'_>], depth: usize) -> bool {
        let possible: Vec<&Node<'_>> = branches.iter().filter(|branch| !excludes(part, **branch)).collect();
        matches!(possible[..], [only] if self.part_fits(part, *only, None, depth + 1))
    }
}

/// Whether no value of `part` fits `other`: by its type, its listed values, or a property that tells the two apart.
fn excludes(part: Part<'_, '_>, other: Node<'_>) -> bool {
    let Some(keywords) = other.keywords() else { return true };
    let other = Part { keywords: &keywords, kind: part.kind };
    let have_no_value_in_common = |a: Part<'_, '_>, b: Part<'_, '_>| {
        a.is_empty()
            || b.is_empty()
            || a.values().zip(b.values()).is_some_and(|(a, b)| !a.iter().any(|a| b.iter().any(|b| is_same_value(a, b))))
    };
    let tells_apart = |(name, own): (&str, Node<'_>)| {
        let keywords = own.keywords().zip(other.properties().get(name).and_then(|theirs| theirs.keywords()));
        (part.requires(&name.into()) || other.requires(&name.into()))
            && keywords.is_some_and(|(own, theirs)| {
                KINDS.into_iter().all(|kind| {
                    have_no_value_in_common(Part { keywords: &own, kind }, Part { keywords: &theirs, kind })
                })
            })
    };
    have_no_value_in_common(part, other) || part.kind == "object" && part.properties().into_iter().any(tells_apart)
}
