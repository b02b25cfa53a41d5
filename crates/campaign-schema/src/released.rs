//! How runs of evidence format 2 read a schema. It is wrong in places, and must stay so.

use std::collections::HashMap;

use campaign_expr::{WordBoundary, with_ascii_classes};
use campaign_json::shorten;
use percent_encoding::percent_decode_str;
use serde_json::Value;

use crate::dialect::Dialect;
use crate::findings::{Budget, Unusable};

pub struct References<'s> {
    root: &'s Value,
    /// Subschemas by their `$id`, or by `#` and their anchor. Made when it is first needed.
    named: Option<HashMap<String, &'s Value>>,
}

impl<'s> References<'s> {
    pub fn new(root: &'s Value) -> Self {
        References { root, named: None }
    }

    pub fn resolve(&mut self, reference: &str, budget: &mut Budget) -> Result<&'s Value, Unusable> {
        budget.spend(reference.len() / 16)?;
        let (document, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let fragment = percent_decode_str(fragment).decode_utf8_lossy();
        let found = match (document, fragment.is_empty() || fragment.starts_with('/')) {
            ("", true) => self.root.pointer(&fragment),
            (_, true) => self.by_name(last_segment(document), budget)?.and_then(|schema| schema.pointer(&fragment)),
            (_, false) => self.by_name(&format!("#{fragment}"), budget)?,
        };
        found.ok_or_else(|| Unusable::Reference(shorten(reference, 120).into_owned()))
    }

    fn by_name(&mut self, name: &str, budget: &mut Budget) -> Result<Option<&'s Value>, Unusable> {
        if self.named.is_none() {
            let mut named = HashMap::new();
            let mut pending = vec![self.root];
            while let Some(value) = pending.pop() {
                budget.spend(1)?;
                if let Some(id) = value["$id"].as_str() {
                    named.insert(last_segment(id.trim_end_matches('#')).to_owned(), value);
                }
                for anchor in ["$anchor", "$dynamicAnchor"].iter().filter_map(|key| value[key].as_str()) {
                    named.entry(format!("#{anchor}")).or_insert(value);
                }
                pending.extend(value.as_array().into_iter().flatten());
                pending.extend(value.as_object().into_iter().flat_map(|members| members.values()));
            }
            self.named = Some(named);
        }
        Ok(self.named.as_ref().and_then(|named| named.get(name).copied()))
    }
}

/// Enough of a URI to match a relative reference with the `$id` that it means.
fn last_segment(uri: &str) -> &str {
    uri.rsplit('/').next().unwrap_or(uri)
}

/// Every keyword of every draft counted. The dialect decided only whether those beside a `$ref` did.
pub fn ignores_siblings_of_ref(root: &Value) -> bool {
    root["$schema"].as_str().is_some_and(|uri| uri.contains("draft-0"))
}

pub const DIALECT: Dialect = Dialect::Undeclared;

pub fn regex_of(pattern: &str) -> String {
    with_ascii_classes(pattern, WordBoundary::Unchanged)
}

pub fn is_multiple(number: f64, divisor: f64) -> bool {
    let quotient = number / divisor;
    (quotient - quotient.round()).abs() <= 4.0 * f64::EPSILON * quotient.abs()
}

pub fn argument_names(schema: &Value) -> Vec<String> {
    schema["properties"].as_object().into_iter().flat_map(|properties| properties.keys().cloned()).collect()
}
