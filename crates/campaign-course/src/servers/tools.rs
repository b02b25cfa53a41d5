//! The server's tools as they were last listed, and what is checked against them.

use std::collections::{BTreeMap, HashMap};

use campaign_evidence::{EvidenceRules, Outcome, Receipt};
use campaign_json::did_you_mean;
use campaign_protocol::Requires;
use campaign_redact::has_marker;
use campaign_schema::{Patterns, Reading, Unusable, Violation, argument_names, validate};
use serde_json::Value;

use crate::servers::revisions::{error_schema, is_plain_tool_result, result_schema};
use crate::session::{MODERN, declares_tasks};

/// Finding the nearest name takes a pass over all tools.
const MAX_HINTS: usize = 20;
/// Listing again on suspicion may take this many tools in all, and this many more for each suspicion.
const LISTING_ALLOWANCE: (usize, usize) = (10_000, 2);

#[derive(Default)]
pub struct Tools {
    by_name: BTreeMap<String, Value>,
    /// The revision that the server speaks, and what it requires of each method's result.
    revision: String,
    result_schemas: HashMap<String, Value>,
    patterns: Patterns,
    /// By the name of an unknown tool.
    hints: HashMap<String, String>,
    /// How many tools have been listed again on suspicion, and how many calls have had one.
    listed_on_suspicion: usize,
    suspicions: usize,
    pub times_listed: u64,
    /// Why the last check of arguments could not be made.
    pub unusable: Option<Unusable>,
    pub has_tasks: bool,
}

impl Tools {
    pub fn of_catalog(catalog: &Value) -> Tools {
        let mut tools =
            Tools { revision: catalog["protocol_version"].as_str().unwrap_or_default().to_owned(), ..Tools::default() };
        tools.has_tasks = declares_tasks(&catalog["capabilities"], tools.revision == MODERN);
        tools.replace(catalog["schemas"].as_array().cloned().unwrap_or_default());
        tools
    }

    pub fn replace(&mut self, tools: Vec<Value>) {
        // In reverse, so that the first of two tools with one name wins.
        let named = tools.into_iter().rev().filter_map(|tool| Some((tool["name"].as_str()?.to_owned(), tool)));
        let by_name: BTreeMap<String, Value> = named.collect();
        if !by_name.keys().eq(self.by_name.keys()) {
            self.hints.clear();
        }
        self.by_name = by_name;
        self.times_listed += 1;
    }

    /// By name, in the order of the names.
    pub fn all(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.by_name.iter()
    }

    /// Null for a tool that is not listed.
    pub fn input_schema(&self, tool: &str) -> &Value {
        self.by_name.get(tool).map_or(&Value::Null, |tool| &tool["inputSchema"])
    }

    /// What the catalog lacks of `requires`, for a call of `tool`.
    pub fn missing(&self, requires: &Requires, tool: Option<&str>, rules: EvidenceRules) -> Vec<String> {
        let tool = tool.and_then(|name| self.by_name.get(name)).unwrap_or(&Value::Null);
        let capabilities = tool["capabilities"].as_array().map_or(&[][..], Vec::as_slice);
        let mut missing = Vec::new();
        for name in requires.tools.iter().filter(|name| !self.by_name.contains_key(*name)) {
            missing.push(format!("the tool {name}"));
        }
        for name in requires
            .arguments
            .iter()
            .filter(|name| !argument_names(&tool["inputSchema"], rules.schema_reading()).contains(name))
        {
            missing.push(format!("the argument {name}"));
        }
        for name in requires.capabilities.iter().filter(|name| !capabilities.iter().any(|has| has == *name)) {
            missing.push(format!("the capability {name}"));
        }
        missing
    }

    /// How a tool call breaks the catalog. It completes "the case …".
    pub fn call_flaw(&mut self, name: &str, arguments: Option<&Value>, rules: EvidenceRules) -> Option<String> {
        if has_marker(name.as_bytes()) {
            return None;
        }
        let Some(tool) = self.by_name.get(name) else {
            return Some(format!("calls the unknown tool `{name}`{}", self.hint_for(name, rules)));
        };
        let no_arguments = Value::Object(Default::default());
        let arguments = arguments.unwrap_or(&no_arguments);
        // A schema that cannot be used says nothing of the case. It is the lint `bad-schema`.
        let violations = validate(tool.get("inputSchema")?, arguments, rules.schema_reading(), &mut self.patterns);
        let violations = violations.map_err(|why| self.unusable = Some(why)).ok()?;
        describe(&violations).map(|broken| format!("has arguments that break the inputSchema of `{name}`: {broken}"))
    }

    /// How `arguments` break the tool's schema, leaving aside what an SDK coerces.
    pub fn harm_in(&mut self, tool: &str, arguments: &Value) -> Option<String> {
        describe(
            &validate(self.by_name.get(tool)?.get("inputSchema")?, arguments, Reading::Coercing, &mut self.patterns)
                .ok()?,
        )
    }

    pub fn runs_only_as_task(&self, tool: &str) -> bool {
        self.has_tasks && self.by_name.get(tool).is_some_and(|tool| tool["execution"]["taskSupport"] == "required")
    }

    pub fn is_read_only(&self, tool: &str) -> bool {
        self.by_name.get(tool).is_some_and(|tool| tool["annotations"]["readOnlyHint"] == true)
    }

    pub fn revision(&self) -> &str {
        &self.revision
    }

    fn hint_for(&mut self, unknown: &str, rules: EvidenceRules) -> String {
        let hint = || format!("; {}", did_you_mean(unknown, self.by_name.keys().map(String::as_str)));
        if !rules.bounds_explanations() {
            return hint();
        }
        if self.hints.len() < MAX_HINTS && !self.hints.contains_key(unknown) {
            self.hints.insert(unknown.to_owned(), hint());
        }
        self.hints.get(unknown).cloned().unwrap_or_default()
    }

    /// A call does not fit the list, though the server has announced no change. Whether to list again all the same.
    pub fn may_list_on_suspicion(&mut self, rules: EvidenceRules) -> bool {
        let (at_first, for_each) = LISTING_ALLOWANCE;
        self.suspicions += 1;
        let may = !rules.bounds_explanations() || self.listed_on_suspicion < at_first + for_each * self.suspicions;
        self.listed_on_suspicion += if may { self.by_name.len() } else { 0 };
        may
    }

    /// How a reply breaks the revision's schema, or the `outputSchema` of `tool`.
    pub fn reply_flaw(
        &mut self,
        method: &str,
        tool: Option<&str>,
        receipt: &Receipt,
        reading: Reading,
    ) -> Option<String> {
        let checked = match receipt.outcome {
            Outcome::RpcError => validate(&error_schema(), &receipt.error, reading, &mut self.patterns),
            Outcome::Ok if method == "tools/call" && is_plain_tool_result(&receipt.result, &self.revision) => {
                Ok(Vec::new())
            }
            Outcome::Ok | Outcome::ToolError => {
                if !self.result_schemas.contains_key(method) {
                    self.result_schemas.insert(method.to_owned(), result_schema(method, &self.revision));
                }
                validate(&self.result_schemas[method], &receipt.result, reading, &mut self.patterns)
            }
            _ => return None,
        };
        let revision = &self.revision;
        let against_revision = checked.ok().and_then(|violations| describe(&violations));
        let against_revision =
            against_revision.map(|broken| format!("the reply breaks the schema of MCP {revision}: {broken}"));
        let against_tool = tool
            .filter(|_| receipt.outcome == Outcome::Ok)
            .and_then(|tool| self.output_flaw(tool, &receipt.result, reading));
        against_tool.or(against_revision)
    }

    fn output_flaw(&mut self, tool: &str, result: &Value, reading: Reading) -> Option<String> {
        let schema = self.by_name.get(tool)?.get("outputSchema").filter(|schema| !schema.is_null())?;
        let checked = match result.get("structuredContent") {
            Some(content) => validate(schema, content, reading, &mut self.patterns),
            None => Ok(vec![Violation::here("there is no structuredContent")]),
        };
        match checked {
            Ok(violations) => {
                describe(&violations).map(|broken| format!("the reply breaks the outputSchema of {tool}: {broken}"))
            }
            Err(why) => Some(format!("the outputSchema of {tool} cannot be used: {why}")),
        }
    }
}

fn describe(violations: &[Violation]) -> Option<String> {
    (!violations.is_empty()).then(|| violations.iter().map(ToString::to_string).collect::<Vec<_>>().join("; "))
}
