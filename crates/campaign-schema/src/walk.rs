//! The keywords that apply subschemas.

use std::collections::HashMap;
use std::rc::Rc;

use campaign_json::shorten;
use campaign_redact::has_marker;
use serde_json::{Map, Value};

use crate::dialect::Dialect;
use crate::document::{Document, Node};
use crate::findings::{Budget, Reading, Unusable, Violation};
use crate::patterns::Patterns;
use crate::{coercion, released, scalars};

const MAX_VIOLATIONS: usize = 10;
const MAX_DEPTH: usize = 500;
/// Remembering a result costs memory, so it costs more than a step.
const STEPS_TO_REMEMBER: usize = 20;

/// The first few ways in which `value` breaks `schema`.
pub fn validate(
    schema: &Value,
    value: &Value,
    reading: Reading,
    patterns: &mut Patterns,
) -> Result<Vec<Violation>, Unusable> {
    validate_node(Document::new(schema).root(), value, reading, patterns)
}

/// As [`validate`], for a part of a schema.
pub fn validate_node(
    node: Node<'_>,
    value: &Value,
    reading: Reading,
    patterns: &mut Patterns,
) -> Result<Vec<Violation>, Unusable> {
    patterns.begin_check(reading);
    let mut walk = Walk {
        reading,
        released: (reading == Reading::Released).then(|| released::References::new(node.root_schema())),
        patterns,
        budget: Budget::default(),
        resources: Vec::new(),
        remembered: HashMap::new(),
        depth: 0,
    };
    walk.check(node, value).map(|result| result.violations)
}

/// What one schema says of one value.
#[derive(Clone, Default)]
struct Checked {
    violations: Vec<Violation>,
    /// The positions of the items or members that some subschema has looked at, for `unevaluatedProperties`.
    evaluated: Vec<usize>,
    /// Whether a redacted part was let through, which a `not` or a `oneOf` must not hold against the value.
    is_lenient: bool,
}

impl Checked {
    fn is_valid(&self) -> bool {
        self.violations.is_empty()
    }

    fn fail(&mut self, problem: impl Into<String>) {
        self.add([Violation::here(problem)]);
    }

    fn add(&mut self, violations: impl IntoIterator<Item = Violation>) {
        let room = MAX_VIOLATIONS - self.violations.len();
        self.violations.extend(violations.into_iter().take(room));
    }

    /// Takes in the result of another schema on the same value.
    fn merge(&mut self, other: Checked) {
        self.add(other.violations);
        self.evaluated.extend(other.evaluated);
        self.is_lenient |= other.is_lenient;
    }

    /// Takes in the result of a subschema on the item or member at `position`.
    fn merge_part(&mut self, position: usize, name: impl ToString, part: Checked) {
        self.add(part.violations.into_iter().map(|violation| violation.below(&name.to_string())));
        self.evaluated.push(position);
        self.is_lenient |= part.is_lenient;
    }
}

/// A schema, a value, and the resources that led there.
type Visit = (*const Value, *const Value, Vec<*const Value>);

struct Walk<'s, 'p> {
    reading: Reading,
    released: Option<released::References<'s>>,
    patterns: &'p mut Patterns,
    budget: Budget,
    /// Those that have been entered on the way here, the outermost first. A `$dynamicRef` looks through them.
    resources: Vec<Node<'s>>,
    /// What each reference gave for each value. Without this, a recursive `anyOf` takes exponential time.
    remembered: HashMap<Visit, Rc<Checked>>,
    depth: usize,
}

impl<'s> Walk<'s, '_> {
    fn check(&mut self, mut node: Node<'s>, value: &Value) -> Result<Checked, Unusable> {
        self.budget.spend(1 + value.as_str().map_or(0, |text| text.len() / 256))?;
        if self.released.is_some() {
            node.dialect = released::DIALECT;
        }
        let mut checked = Checked::default();
        match node.schema {
            Value::Bool(true) => {}
            Value::Bool(false) => checked.fail("no value is allowed here"),
            Value::Object(_) if node.dialect == Dialect::Unknown => return Err(node.unknown_dialect()),
            Value::Object(_) if value.as_str().is_some_and(|text| has_marker(text.as_bytes())) => {
                checked.is_lenient = true
            }
            Value::Object(_) if self.depth == MAX_DEPTH => return Err(Unusable::TooDeep),
            Value::Object(keywords) => {
                let outer = self.resources.len();
                let is_new =
                    self.released.is_none() && !self.resources.iter().any(|known| known.is_same(node.resource()));
                self.resources.extend(is_new.then(|| node.resource()));
                self.depth += 1;
                self.check_keywords(node, keywords, value, &mut checked)?;
                self.depth -= 1;
                self.resources.truncate(outer);
            }
            _ => return Err(Unusable::Keyword("subschema".into())),
        }
        self.budget.spend(checked.evaluated.len() / 8 + 4 * checked.violations.len())?;
        Ok(checked)
    }

    /// For an item or a member, which is where an SDK coerces.
    fn check_part(&mut self, node: Node<'s>, part: &Value) -> Result<Checked, Unusable> {
        let checked = self.check(node, part)?;
        if self.reading == Reading::Coercing && !checked.is_valid() {
            for taken_for in coercion::readings_of(part) {
                let fits = self.check(node, &taken_for)?.is_valid();
                // What is remembered goes by addresses, and those of `taken_for` end here.
                self.remembered.clear();
                if fits {
                    return Ok(Checked { is_lenient: true, ..Checked::default() });
                }
            }
        }
        Ok(checked)
    }

    fn check_keywords(
        &mut self,
        node: Node<'s>,
        keywords: &'s Map<String, Value>,
        value: &Value,
        checked: &mut Checked,
    ) -> Result<(), Unusable> {
        let only_ref = match self.released {
            Some(_) => keywords.contains_key("$ref") && released::ignores_siblings_of_ref(node.root_schema()),
            None => node.is_only_a_ref(),
        };
        self.budget.spend(keywords.len())?;
        let counts = |keyword: &str| if only_ref { keyword == "$ref" } else { node.dialect.has(keyword) };
        for (keyword, rule) in keywords.iter().filter(|(keyword, _)| counts(keyword)) {
            let invalid = || Unusable::Keyword(keyword.clone());
            match (keyword.as_str(), value) {
                ("$ref" | "$dynamicRef" | "$recursiveRef", _) => {
                    let target = self.target_of(node, keyword, rule.as_str().ok_or_else(invalid)?)?;
                    checked.merge(self.check_referred(target, value)?)
                }
                ("allOf" | "anyOf" | "oneOf", _) if !rule.is_array() => return Err(invalid()),
                ("allOf" | "anyOf" | "oneOf", _) => self.combine(keyword, node, value, checked)?,
                ("not" | "if", _) => self.check_condition(keyword, node, value, checked)?,
                ("pattern", Value::String(text)) => {
                    let pattern = rule.as_str().ok_or_else(invalid)?;
                    if !self.patterns.matches(pattern, text, &mut self.budget)? {
                        checked.fail(format!("the text does not match {:?}", shorten(pattern, 80)));
                    }
                }
                ("required", Value::Object(members)) => {
                    let mut names = Vec::from_iter(rule.as_array().ok_or_else(invalid)?);
                    let has_default = |name: &str| node.schema["properties"][name].get("default").is_some();
                    names.retain(|name| self.reading != Reading::Coercing || !name.as_str().is_some_and(has_default));
                    self.require(names, members, checked)?
                }
                ("dependencies" | "dependentRequired" | "dependentSchemas", Value::Object(_)) => {
                    self.check_dependencies(node, rule.as_object().ok_or_else(invalid)?, value, checked)?;
                }
                ("properties" | "patternProperties", _) if !rule.is_object() => return Err(invalid()),
                ("contains", Value::Array(items)) => self.check_contains(node, items, checked)?,
                // A set drops the second of two.
                ("uniqueItems", _) if self.reading == Reading::Coercing => {}
                _ => checked.add(
                    scalars::check(keyword, node.schema, value, self.reading, &mut self.budget)?.map(Violation::here),
                ),
            }
        }
        match value {
            _ if only_ref => Ok(()),
            Value::Object(members) => self.check_members(node, members, checked),
            Value::Array(items) => self.check_items(node, items, checked),
            _ => Ok(()),
        }
    }

    fn target_of(&mut self, node: Node<'s>, keyword: &str, reference: &str) -> Result<Node<'s>, Unusable> {
        if let Some(references) = &mut self.released {
            return Ok(node.at(references.resolve(reference, &mut self.budget)?));
        }
        self.budget.spend(reference.len() / 16 + self.resources.len())?;
        let target = node.follow(reference)?;
        let name = reference.split_once('#').map_or("", |(_, name)| name);
        let is_dynamic = |node: &Node<'_>| node.schema["$dynamicAnchor"] == name;
        let is_recursive = |node: &Node<'_>| node.schema["$recursiveAnchor"] == true;
        let mut resources = self.resources.iter().copied();
        let outermost = match keyword {
            "$dynamicRef" if is_dynamic(&target) => {
                resources.filter_map(|resource| resource.anchor(name)).find(is_dynamic)
            }
            "$recursiveRef" if is_recursive(&target) => resources.find(is_recursive),
            _ => None,
        };
        Ok(outermost.unwrap_or(target))
    }

    fn check_referred(&mut self, target: Node<'s>, value: &Value) -> Result<Checked, Unusable> {
        // Only parts of the value have an address that lasts, and only those can lead to much work.
        if !value.is_object() && !value.is_array() {
            return self.check(target, value);
        }
        let way = self.resources.iter().map(|resource| std::ptr::from_ref(resource.schema)).collect();
        let visit = (std::ptr::from_ref(target.schema), std::ptr::from_ref(value), way);
        if let Some(known) = self.remembered.get(&visit) {
            return Ok(Checked::clone(known));
        }
        let checked = self.check(target, value)?;
        self.budget.spend(STEPS_TO_REMEMBER * (1 + checked.violations.len()) + checked.evaluated.len())?;
        self.remembered.insert(visit, Rc::new(checked.clone()));
        Ok(checked)
    }

    fn combine(&mut self, keyword: &str, node: Node<'s>, value: &Value, checked: &mut Checked) -> Result<(), Unusable> {
        let mut fitting = Vec::new();
        let mut unfitting = Vec::new();
        for branch in node.each(keyword) {
            let result = self.check(branch, value)?;
            if result.is_valid() { fitting.push(result) } else { unfitting.push(result) }
        }
        if keyword == "allOf" {
            fitting.append(&mut unfitting);
        } else if fitting.is_empty() {
            // The alternative that goes wrong least, and furthest in, is most likely the one that was meant.
            let distance = |result: &Checked| (result.violations[0].path.is_empty(), result.violations.len());
            match unfitting.into_iter().min_by_key(distance).filter(|nearest| !nearest.violations[0].path.is_empty()) {
                Some(nearest) => checked.add(nearest.violations),
                None => checked.fail(format!("the value fits none of the alternatives of `{keyword}`")),
            }
        } else if keyword == "oneOf"
            && self.reading != Reading::Coercing
            && fitting.iter().filter(|result| !result.is_lenient).count() > 1
        {
            checked.fail("the value fits more than one alternative of `oneOf`");
        }
        fitting.into_iter().for_each(|result| checked.merge(result));
        Ok(())
    }

    fn check_condition(
        &mut self,
        keyword: &str,
        node: Node<'s>,
        value: &Value,
        checked: &mut Checked,
    ) -> Result<(), Unusable> {
        let condition = self.check(node.at(&node.schema[keyword]), value)?;
        let holds = condition.is_valid();
        if holds && condition.is_lenient {
            checked.is_lenient = true;
        } else if keyword == "not" {
            checked.add(holds.then(|| Violation::here("the value fits a schema that `not` rules out")));
        } else {
            if holds {
                checked.merge(condition);
            }
            if let Some(branch) = node.inner(if holds { "then" } else { "else" }) {
                checked.merge(self.check(branch, value)?);
            }
        }
        Ok(())
    }

    fn require(
        &mut self,
        names: impl IntoIterator<Item = &'s Value>,
        members: &Map<String, Value>,
        checked: &mut Checked,
    ) -> Result<(), Unusable> {
        for name in names {
            let name = name.as_str().ok_or_else(|| Unusable::Keyword("required".into()))?;
            self.budget.spend(1 + name.len() / 64)?;
            if !members.contains_key(name) {
                checked.fail(format!("{:?} is a required property", shorten(name, 80)));
            }
        }
        Ok(())
    }

    fn check_dependencies(
        &mut self,
        node: Node<'s>,
        rules: &'s Map<String, Value>,
        value: &Value,
        checked: &mut Checked,
    ) -> Result<(), Unusable> {
        self.budget.spend(rules.len())?;
        for (_, rule) in rules.iter().filter(|(name, _)| value.get(name).is_some()) {
            match (rule, value) {
                (Value::Array(names), Value::Object(members)) => self.require(names, members, checked)?,
                _ => checked.merge(self.check(node.at(rule), value)?),
            }
        }
        Ok(())
    }

    fn check_members(
        &mut self,
        node: Node<'s>,
        members: &Map<String, Value>,
        checked: &mut Checked,
    ) -> Result<(), Unusable> {
        let schema = node.schema;
        for (position, (name, member)) in members.iter().enumerate() {
            self.budget.spend(1 + name.len() / 64)?;
            let mut schemas = Vec::from_iter(schema["properties"].get(name));
            for (pattern, subschema) in schema["patternProperties"].as_object().into_iter().flatten() {
                if self.patterns.matches(pattern, name, &mut self.budget)? {
                    schemas.push(subschema);
                }
            }
            if schemas.is_empty() && !has_marker(name.as_bytes()) {
                schemas.extend(schema.get("additionalProperties"));
            }
            if self.reading == Reading::Coercing {
                // An SDK drops a member that it does not know, and takes null for one that is left out.
                let is_required =
                    || schema["required"].as_array().is_some_and(|names| names.iter().any(|other| other == name));
                schemas.retain(|subschema| **subschema != false && (!member.is_null() || is_required()));
            }
            for subschema in schemas {
                checked.merge_part(position, name, self.check_part(node.at(subschema), member)?);
            }
            if let Some(names) = node.inner("propertyNames") {
                let result = self.check(names, &name.as_str().into())?;
                checked.add(result.violations.into_iter().map(|violation| violation.below(name)));
            }
        }
        if let Some(rest) = node.inner("unevaluatedProperties").filter(|_| self.reading != Reading::Coercing) {
            self.check_unevaluated(rest, members.iter(), checked)?;
        }
        Ok(())
    }

    fn check_items(&mut self, node: Node<'s>, items: &[Value], checked: &mut Checked) -> Result<(), Unusable> {
        let (leading, rest) = node.tuple();
        for (position, item) in items.iter().enumerate() {
            let Some(subschema) = leading.get(position).or(rest) else { break };
            checked.merge_part(position, position, self.check_part(node.at(subschema), item)?);
        }
        if let Some(rest) = node.inner("unevaluatedItems") {
            self.check_unevaluated(rest, items.iter().enumerate(), checked)?;
        }
        Ok(())
    }

    fn check_unevaluated<'v>(
        &mut self,
        schema: Node<'s>,
        parts: impl Iterator<Item = (impl ToString, &'v Value)>,
        checked: &mut Checked,
    ) -> Result<(), Unusable> {
        let mut evaluated = checked.evaluated.clone();
        evaluated.sort_unstable();
        for (position, (name, part)) in parts.enumerate() {
            self.budget.spend(1)?;
            if evaluated.binary_search(&position).is_err() {
                checked.merge_part(position, name, self.check(schema, part)?);
            }
        }
        Ok(())
    }

    fn check_contains(&mut self, node: Node<'s>, items: &[Value], checked: &mut Checked) -> Result<(), Unusable> {
        let mut count = 0.0;
        for (position, item) in items.iter().enumerate() {
            if self.check(node.at(&node.schema["contains"]), item)?.is_valid() {
                count += 1.0;
                checked.evaluated.push(position);
            }
        }
        let bound = |keyword| node.get(keyword).and_then(Value::as_f64);
        let wanted = bound("minContains").unwrap_or(1.0)..=bound("maxContains").unwrap_or(f64::MAX);
        if !wanted.contains(&count) {
            checked.fail(format!("{count} items fit `contains`, which is too few or too many"));
        }
        Ok(())
    }
}
