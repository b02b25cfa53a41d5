//! Checks a protocol's calls against a catalog, without making them.

use std::time::Duration;

use campaign_course::Tools;
use campaign_course::render::{self, Rendering};
use campaign_evidence::Catalog;
use campaign_expr::Expression;
use campaign_protocol::cases::{Block, CaseDef};
use campaign_protocol::{Protocol, ServerId};
use campaign_score::{INPUT_SCHEMAS, add_input_schemas, unused_defaults};
use serde_json::{Value, json};

use crate::live::LiveCatalog;

/// As [`check_against_live_catalog`], for params that are not known.
pub fn check_against_catalog(protocol: &Protocol, catalog: &Catalog) -> Vec<(usize, String)> {
    check(protocol, 0, &catalog.to_json(), json!({}))
}

/// Unknown tools, and arguments that break a schema, as far as params and rows tell. Each has the line of its case.
pub fn check_against_live_catalog(protocol: &Protocol, live: &LiveCatalog) -> Vec<(usize, String)> {
    check(protocol, live.server, &live.catalog, json!({"params": live.params}))
}

fn check(protocol: &Protocol, server: ServerId, catalog: &Value, mut scope: Value) -> Vec<(usize, String)> {
    if server == 0 {
        scope["catalog"] = catalog.clone();
    }
    if let Some(name) = protocol.server_name(server) {
        scope["catalogs"][name] = catalog.clone();
    }
    scope["trial"] = 1.into();
    add_input_schemas(&mut scope[INPUT_SCHEMAS], protocol, server, catalog);
    let warnings = unused_defaults(&scope[INPUT_SCHEMAS], protocol).into_iter().map(|warning| (1, warning)).collect();
    let mut preflight = Preflight { protocol, server, tools: Tools::of_catalog(catalog), scope, warnings };
    preflight.check_block(&protocol.block, "", None);
    preflight.warnings
}

struct Preflight<'p> {
    protocol: &'p Protocol,
    server: ServerId,
    tools: Tools,
    scope: Value,
    warnings: Vec<(usize, String)>,
}

impl<'p> Preflight<'p> {
    /// `flows` are the names of the flows around the block, and `outer_item` is the innermost of their rows.
    fn check_block(&mut self, block: &'p Block, flows: &str, outer_item: Option<&'p Value>) {
        // One warning is enough for all the rows of a case.
        let mut warned_of = None;
        for case in &block.cases {
            // Rows from a reply are not known yet.
            let item = self.protocol.item_of(case).or(outer_item.filter(|_| case.def.for_each.is_none()));
            self.scope["item"] = item.cloned().unwrap_or_else(|| campaign_redact::ANY.into());
            let is_switched_off =
                |when: &Expression| when.reads().names().next().is_some() && when.test(&self.scope) == Ok(false);
            if case.def.when.as_ref().is_some_and(is_switched_off) || warned_of == Some(case.def.at) {
                continue;
            }
            let before = self.warnings.len();
            if let Some(flow) = case.def.flow() {
                self.check_block(flow, &format!("{flows}{}.", case.name), item);
            } else if let Some(flaw) = self.flaw_of(&case.def) {
                self.warnings.push((case.def.line, format!("the case {flows}{} {flaw}", case.name)));
            }
            warned_of = (self.warnings.len() > before).then_some(case.def.at);
        }
    }

    fn flaw_of(&mut self, def: &CaseDef) -> Option<String> {
        if def.server != self.server || def.is_invalid {
            return None;
        }
        for rung in 0..=def.escalate.len() {
            let call = Rendering::of(self.protocol, def, rung, Duration::ZERO)?.expectation(&self.scope);
            let (tool, arguments) = render::tool_call(def.action()?, &call.target, &call.arguments)?;
            let of_rung = rung.checked_sub(1).and_then(|rung| def.escalate[rung].requires.as_ref());
            if def
                .requires
                .iter()
                .chain(of_rung)
                .any(|requires| !self.tools.missing(requires, Some(tool), self.protocol.evidence_rules).is_empty())
            {
                return None;
            }
            // What a generated case leaves out is drawn.
            let unknown = campaign_redact::ANY.into();
            let arguments = if def.generate.is_some() { Some(&unknown) } else { arguments };
            if let Some(flaw) = self.tools.call_flaw(tool, arguments, self.protocol.evidence_rules) {
                return Some(flaw);
            }
        }
        None
    }
}
