//! Grants for tools that need one. They last for one run.

use std::collections::HashMap;

use campaign_evidence::Approval;
use campaign_evidence::events::Decision;
use campaign_expr::Template;
use campaign_protocol::{ApprovalRule, Protocol, ServerId};
use serde_json::Value;

use crate::order::ApprovalNeeded;

const EVERYTHING: &str = "all";

pub enum Permission {
    NotNeeded,
    Granted(Approval),
    MustAsk(ApprovalNeeded),
}

pub struct Approvals<'p> {
    protocol: &'p Protocol,
    /// How each scope was granted.
    scopes: HashMap<String, &'static str>,
    everything: Option<&'static str>,
}

impl<'p> Approvals<'p> {
    pub fn new(protocol: &'p Protocol, approved: &[String]) -> Self {
        let scopes = approved.iter().filter(|scope| *scope != EVERYTHING).map(|scope| (scope.clone(), "--approve"));
        let everything = approved.iter().any(|scope| scope == EVERYTHING).then_some("--approve all");
        Approvals { protocol, scopes: scopes.collect(), everything }
    }

    pub fn check(&self, server: ServerId, case: &str, method: &str, params: &Value) -> Permission {
        let tool = params["name"].as_str().filter(|_| method == "tools/call");
        let Some(rule) = tool.and_then(|tool| self.protocol.approval_for(server, tool)) else {
            return Permission::NotNeeded;
        };
        let of_server = self.protocol.server_name(server).map(|name| format!("{name}/")).unwrap_or_default();
        let scope = of_server + &scope_of(rule, &params["arguments"]);
        match self.scopes.get(&scope).copied().or(self.everything) {
            Some(by) => Permission::Granted(Approval { scope, by: by.to_owned() }),
            None => Permission::MustAsk(ApprovalNeeded {
                case: case.to_owned(),
                scope,
                arguments: params["arguments"].to_string(),
                warning: rule.warning.clone(),
            }),
        }
    }

    /// Takes the operator's decision about `scope`. `None` is a denial.
    pub fn decide(&mut self, scope: &str, decision: Decision) -> Option<Approval> {
        let by = match decision {
            Decision::Once => "prompt: once",
            Decision::Scope => self.scopes.entry(scope.to_owned()).or_insert("prompt: this scope"),
            Decision::Everything => self.everything.get_or_insert("prompt: everything"),
            Decision::Deny => return None,
        };
        Some(Approval { scope: scope.to_owned(), by: by.to_owned() })
    }
}

/// Such as `click:delivery_mode=foreground`. An argument that is not sent is left out.
fn scope_of(rule: &ApprovalRule, arguments: &Value) -> String {
    // Without the escapes, one value could spell out the scope of two.
    let escape = |value| Template::text_of(value).replace('%', "%25").replace(',', "%2C");
    let values: Vec<String> =
        rule.by.iter().filter_map(|name| Some(format!("{name}={}", escape(arguments.get(name)?)))).collect();
    if values.is_empty() { rule.tool.clone() } else { format!("{}:{}", rule.tool, values.join(",")) }
}
