//! The keywords that apply subschemas.

use std::collections::HashMap;
use std::rc::Rc;

use campaign_json::shorten;
use campaign_redact::has_marker;
use serde_json::{Map, Value};

use super::findings::{Budget, Unusable, Violation};
use super::patterns::Patterns;
use super::references::References;
use super::scalars;

const MAX_VIOLATIONS: usize = 10;
const MAX_DEPTH: usize = 500;
/// Remembering a result costs memory, so it costs more than a step.
const STEPS_TO_REMEMBER: usize = 20;

/// The first few ways in which `value` breaks `schema`.
pub fn validate(schema: &Value, value: &Value, patterns: &mut Patterns) -> Result<Vec<Violation>, Unusable> {
    patterns.begin_check();
    let dialect = schema["$schema"].as_str().unwrap_or_default();
    let mut walk = Walk {
        references: References::new(schema),
        ignores_siblings_of_ref: dialect.contains("draft-0"),
        patterns,
        budget: Budget::default(),
        remembered: HashMap::new(),
        depth: 0,
    };
    walk.check(schema, value).map(|result| result.violations)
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

struct Walk<'s, 'p> {
    references: References<'s>,
    ignores_siblings_of_ref: bool,
    patterns: &'p mut Patterns,
    budget: Budget,
    /// What each reference gave for each value. Without this, a recursive `anyOf` takes exponential time.
    remembered: HashMap<(*const Value, *const Value), Rc<Checked>>,
    depth: usize,
}

impl<'s> Walk<'s, '_> {
    fn check(&mut self, schema: &'s Value, value: &Value) -> Result<Checked, Unusable> {
        self.budget.spend(1 + value.as_str().map_or(0, |text| text.len() / 256))?;
        let mut checked = Checked::default();
        match schema {
            Value::Bool(true) => {}
            Value::Bool(false) => checked.fail("no value is allowed here"),
            Value::Object(_) if value.as_str().is_some_and(|text| has_marker(text.as_bytes())) => {
                checked.is_lenient = true
            }
            Value::Object(_) if self.depth == MAX_DEPTH => return Err(Unusable::TooDeep),
            Value::Object(keywords) => {
                self.depth += 1;
                self.check_keywords(schema, keywords, value, &mut checked)?;
                self.depth -= 1;
            }
            _ => return Err(Unusable::Keyword("subschema".into())),
        }
        self.budget.spend(checked.evaluated.len() / 8 + 4 * checked.violations.len())?;
        Ok(checked)
    }

    fn check_keywords(
        &mut self,
        schema: &'s Value,
        keywords: &'s Map<String, Value>,
        value: &Value,
        checked: &mut Checked,
    ) -> Result<(), Unusable> {
        let only_ref = self.ignores_siblings_of_ref && keywords.contains_key("$ref");
        self.budget.spend(keywords.len())?;
        for (keyword, rule) in keywords.iter().filter(|(keyword, _)| !only_ref || *keyword == "$ref") {
            let invalid = || Unusable::Keyword(keyword.clone());
            match (keyword.as_str(), value) {
                ("$ref" | "$dynamicRef" | "$recursiveRef", _) => {
                    checked.merge(self.follow(rule.as_str().ok_or_else(invalid)?, value)?)
                }
                ("allOf" | "anyOf" | "oneOf", _) => {
                    self.combine(keyword, rule.as_array().ok_or_else(invalid)?, value, checked)?
                }
                ("not" | "if", _) => self.check_condition(keyword, schema, value, checked)?,
                ("pattern", Value::String(text)) => {
                    let pattern = rule.as_str().ok_or_else(invalid)?;
                    if !self.patterns.matches(pattern, text, &mut self.budget)? {
                        checked.fail(format!("the text does not match {:?}", shorten(pattern, 80)));
                    }
                }
                ("required", Value::Object(members)) => {
                    self.require(rule.as_array().ok_or_else(invalid)?, members, checked)?
                }
                ("dependencies" | "dependentRequired" | "dependentSchemas", Value::Object(_)) => {
                    self.check_dependencies(rule.as_object().ok_or_else(invalid)?, value, checked)?;
                }
                ("properties" | "patternProperties", _) if !rule.is_object() => return Err(invalid()),
                ("contains", Value::Array(items)) => self.check_contains(schema, items, checked)?,
                _ => checked.add(scalars::check(keyword, schema, value, &mut self.budget)?.map(Violation::here)),
            }
        }
        match value {
            _ if only_ref => Ok(()),
            Value::Object(members) => self.check_members(schema, members, checked),
            Value::Array(items) => self.check_items(schema, items, checked),
            _ => Ok(()),
        }
    }

    fn follow(&mut self, reference: &str, value: &Value) -> Result<Checked, Unusable> {
        let target = self.references.resolve(reference, &mut self.budget)?;
        // Only parts of the value have an address that lasts, and only those can lead to much work.
        if !value.is_object() && !value.is_array() {
            return self.check(target, value);
        }
        let key = (std::ptr::from_ref(target), std::ptr::from_ref(value));
        if let Some(known) = self.remembered.get(&key) {
            return Ok(Checked::clone(known));
        }
        let checked = self.check(target, value)?;
        self.budget.spend(STEPS_TO_REMEMBER * (1 + checked.violations.len()) + checked.evaluated.len())?;
        self.remembered.insert(key, Rc::new(checked.clone()));
        Ok(checked)
    }

    fn combine(
        &mut self,
        keyword: &str,
        schemas: &'s [Value],
        value: &Value,
        checked: &mut Checked,
    ) -> Result<(), Unusable> {
        let mut fitting = Vec::new();
        let mut unfitting = Vec::new();
        for schema in schemas {
            let result = self.check(schema, value)?;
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
        } else if keyword == "oneOf" && fitting.iter().filter(|result| !result.is_lenient).count() > 1 {
            checked.fail("the value fits more than one alternative of `oneOf`");
        }
        fitting.into_iter().for_each(|result| checked.merge(result));
        Ok(())
    }

    fn check_condition(
        &mut self,
        keyword: &str,
        schema: &'s Value,
        value: &Value,
        checked: &mut Checked,
    ) -> Result<(), Unusable> {
        let condition = self.check(&schema[keyword], value)?;
        let holds = condition.is_valid();
        if holds && condition.is_lenient {
            checked.is_lenient = true;
        } else if keyword == "not" {
            checked.add(holds.then(|| Violation::here("the value fits a schema that `not` rules out")));
        } else {
            if holds {
                checked.merge(condition);
            }
            if let Some(branch) = schema.get(if holds { "then" } else { "else" }) {
                checked.merge(self.check(branch, value)?);
            }
        }
        Ok(())
    }

    fn require(
        &mut self,
        names: &[Value],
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
        rules: &'s Map<String, Value>,
        value: &Value,
        checked: &mut Checked,
    ) -> Result<(), Unusable> {
        self.budget.spend(rules.len())?;
        for (_, rule) in rules.iter().filter(|(name, _)| value.get(name).is_some()) {
            match (rule, value) {
                (Value::Array(names), Value::Object(members)) => self.require(names, members, checked)?,
                _ => checked.merge(self.check(rule, value)?),
            }
        }
        Ok(())
    }

    fn check_members(
        &mut self,
        schema: &'s Value,
        members: &Map<String, Value>,
        checked: &mut Checked,
    ) -> Result<(), Unusable> {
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
            for subschema in schemas {
                checked.merge_part(position, name, self.check(subschema, member)?);
            }
            if let Some(names) = schema.get("propertyNames") {
                let result = self.check(names, &name.as_str().into())?;
                checked.add(result.violations.into_iter().map(|violation| violation.below(name)));
            }
        }
        if let Some(rest) = schema.get("unevaluatedProperties") {
            self.check_unevaluated(rest, members.iter(), checked)?;
        }
        Ok(())
    }

    fn check_items(&mut self, schema: &'s Value, items: &[Value], checked: &mut Checked) -> Result<(), Unusable> {
        // Before 2020-12, a list under `items` did the job of `prefixItems`.
        let (leading, rest) = match &schema["items"] {
            Value::Array(leading) => (Some(leading), schema.get("additionalItems")),
            _ => (schema["prefixItems"].as_array(), schema.get("items")),
        };
        for (position, item) in items.iter().enumerate() {
            let Some(subschema) = leading.and_then(|leading| leading.get(position)).or(rest) else { break };
            checked.merge_part(position, position, self.check(subschema, item)?);
        }
        if let Some(rest) = schema.get("unevaluatedItems") {
            self.check_unevaluated(rest, items.iter().enumerate(), checked)?;
        }
        Ok(())
    }

    fn check_unevaluated<'v>(
        &mut self,
        schema: &'s Value,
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

    fn check_contains(&mut self, schema: &'s Value, items: &[Value], checked: &mut Checked) -> Result<(), Unusable> {
        let mut count = 0.0;
        for (position, item) in items.iter().enumerate() {
            if self.check(&schema["contains"], item)?.is_valid() {
                count += 1.0;
                checked.evaluated.push(position);
            }
        }
        let wanted = schema["minContains"].as_f64().unwrap_or(1.0)..=schema["maxContains"].as_f64().unwrap_or(f64::MAX);
        if !wanted.contains(&count) {
            checked.fail(format!("{count} items fit `contains`, which is too few or too many"));
        }
        Ok(())
    }
}
