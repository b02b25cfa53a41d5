//! Grants for tools that need one. They last for one run.

use std::collections::HashMap;
use std::time::Duration;

use campaign_evidence::Approval;
use campaign_expr::Template;
use campaign_protocol::ApprovalRule;
use campaign_redact::Redactor;
use serde_json::Value;
use tokio::sync::Mutex;

use crate::Host;
use crate::host::{ApprovalRequest, Decision};

const EVERYTHING: &str = "all";
/// A CI job can have a terminal with nobody at it.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Approvals<'a> {
    rules: &'a [ApprovalRule],
    /// How each scope was granted. Locked during a prompt, so that concurrent cases ask once.
    grants: Mutex<HashMap<Option<String>, &'static str>>,
}

impl<'a> Approvals<'a> {
    pub fn new(rules: &'a [ApprovalRule], approved: &[String]) -> Self {
        let grant = |scope: &String| {
            if scope == EVERYTHING { (None, "--approve all") } else { (Some(scope.clone()), "--approve") }
        };
        Approvals { rules, grants: Mutex::new(approved.iter().map(grant).collect()) }
    }

    /// How a request was approved, if it needs approval. The error is the scope that was denied.
    pub async fn obtain(
        &self,
        case: &str,
        request: (&str, &Value),
        host: &Host,
        redactor: &Redactor,
        signals: usize,
    ) -> Result<Option<Approval>, String> {
        let (method, params) = request;
        let Some(rule) = self.rules.iter().find(|rule| method == "tools/call" && params["name"] == rule.tool) else {
            return Ok(None);
        };
        let scope = scope_of(rule, &params["arguments"]);
        let mut grants = self.grants.lock().await;
        if let Some(by) = grants.get(&Some(scope.clone())).or(grants.get(&None)) {
            return Ok(Some(Approval { scope, by: (*by).to_owned() }));
        }
        let request = ApprovalRequest {
            case: case.to_owned(),
            scope: redactor.quiet().text(&scope).into_owned(),
            arguments: redactor.quiet().record(params["arguments"].clone()).to_string(),
            warning: rule.warning.clone(),
        };
        let decision =
            host.consult(PATIENCE, signals, move |operator, give_up| Some(operator.approve(&request, give_up))).await;
        let by = match decision.unwrap_or(Decision::Deny) {
            Decision::Once => "prompt: once",
            Decision::Scope => *grants.entry(Some(scope.clone())).or_insert("prompt: this scope"),
            Decision::Everything => *grants.entry(None).or_insert("prompt: everything"),
            Decision::Deny => return Err(scope),
        };
        Ok(Some(Approval { scope, by: by.to_owned() }))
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
