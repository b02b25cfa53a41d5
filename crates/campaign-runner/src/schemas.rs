//! Checks values against the JSON Schemas in a catalog.

use std::collections::HashMap;
use std::rc::Rc;

use campaign_evidence::{Outcome, Receipt};
use jsonschema::Validator;
use serde_json::Value;

/// Where and how `value` breaks a schema. The value itself is not quoted, since it is not redacted yet.
pub fn violations(validator: &Validator, value: &Value) -> Vec<String> {
    let describe = |error: jsonschema::ValidationError<'_>| match error.instance_path().as_str() {
        "" => error.masked().to_string(),
        path => format!("{path}: {}", error.masked()),
    };
    validator.iter_errors(value).take(10).map(describe).collect()
}

/// The `outputSchema` of each tool, compiled when the tool first replies.
#[derive(Default)]
pub struct OutputSchemas {
    tools: Rc<Vec<Value>>,
    /// None for a tool without a usable schema, and once a tool has been warned of.
    validators: HashMap<String, Option<Validator>>,
}

impl OutputSchemas {
    /// A warning, if the reply breaks its tool's schema.
    pub fn check(&mut self, tools: Rc<Vec<Value>>, receipt: &Receipt) -> Option<String> {
        let name = receipt.tool.as_ref().filter(|_| receipt.outcome == Outcome::Ok)?;
        if !Rc::ptr_eq(&self.tools, &tools) {
            *self = OutputSchemas { tools, validators: HashMap::new() };
        }
        let compile = || {
            let schema = self.tools.iter().find(|tool| tool["name"] == *name)?.get("outputSchema")?;
            jsonschema::validator_for(schema).ok()
        };
        let slot = self.validators.entry(name.clone()).or_insert_with(compile);
        let broken = match (slot.as_ref()?, receipt.result.get("structuredContent")) {
            (validator, Some(content)) => violations(validator, content).join("; "),
            (_, None) => "there is no structuredContent".to_owned(),
        };
        (!broken.is_empty()).then(|| {
            *slot = None;
            format!("the reply to the case {} breaks the outputSchema of {name}: {broken}", receipt.case)
        })
    }
}
