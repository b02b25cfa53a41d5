//! Checks a protocol's calls against a catalog, without making them.

use std::time::Duration;

use campaign_course::Tools;
use campaign_course::render::{self, Rendering};
use campaign_evidence::Catalog;
use campaign_protocol::{MoreOptions, Protocol, ServerId};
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
    let is_checked = |more: &MoreOptions| more.server == server && !more.is_invalid;
    let mut tools = Tools::of_catalog(catalog);
    let mut warnings: Vec<(usize, String)> = Vec::new();
    let mut warned_of = None;
    for (id, case) in protocol.cases.iter().enumerate().filter(|(id, _)| is_checked(protocol.more_options(*id))) {
        let options = &case.spec.options;
        scope["trial"] = 1.into();
        // Rows from a reply are not known yet.
        scope["item"] = protocol.item(id).cloned().unwrap_or_else(|| campaign_redact::ANY.into());
        let is_switched_off =
            |when: &campaign_expr::Expression| when.reads().names().next().is_some() && when.test(&scope) == Ok(false);
        // One warning is enough for all the rows of a case.
        if options.when.as_ref().is_some_and(is_switched_off) || case.row.is_some_and(|(set, _)| warned_of == Some(set))
        {
            continue;
        }
        for rung in 0..=options.escalate.len() {
            let call = Rendering::of(protocol, id, rung, Duration::ZERO).expectation(&scope);
            let Some((tool, arguments)) = render::tool_call(case.spec.call.action, &call.target, &call.arguments)
            else {
                break;
            };
            let of_rung = rung.checked_sub(1).and_then(|rung| options.escalate[rung].requires.as_ref());
            if options.requires.iter().chain(of_rung).any(|requires| !tools.missing(requires, Some(tool)).is_empty()) {
                break;
            }
            if let Some(flaw) = tools.call_flaw(tool, arguments) {
                warnings.push((case.spec.line, format!("the case {} {flaw}", case.name)));
                warned_of = case.row.map(|(set, _)| set);
                break;
            }
        }
    }
    warnings
}
