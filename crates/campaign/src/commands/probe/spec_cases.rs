//! The requests that hold a server to the specification. The lints `spec` and `reply-schema` judge the answers.

use campaign_course::NO_SUCH_THING;
use campaign_course::session::{MODERN, VERSION_KEY};
use campaign_evidence::http;
use serde_json::{Value, json};

use super::base::ProbedServer;

/// Each with its name.
pub fn spec_cases(server: &ProbedServer) -> Vec<(&'static str, Value)> {
    let catalog = &server.catalog;
    let is_modern = catalog["protocol_version"].as_str().is_some_and(|revision| revision >= MODERN);
    let declares = |capability: &str| !catalog["capabilities"][capability].is_null();
    let is_http = catalog["transport"] == http::HTTP;
    let harmless = if is_modern { "server/discover" } else { "ping" };
    let cases = [
        (true, "spec_greeting", json!({"method": harmless})),
        (declares("tools"), "spec_tools", json!({"method": "tools/list"})),
        (declares("prompts"), "spec_prompts", json!({"method": "prompts/list"})),
        (declares("resources"), "spec_resources", json!({"method": "resources/list"})),
        (
            is_modern && declares("resources"),
            "spec_unknown_resource",
            json!({"resource": format!("campaign://{NO_SUCH_THING}")}),
        ),
        // On stdio, the TypeScript SDK goes by the version of the first request.
        (
            is_modern && is_http,
            "spec_unknown_version",
            json!({"method": "tools/list", "params": {"_meta": {VERSION_KEY: "1900-01-01"}}}),
        ),
        (
            is_modern && is_http,
            "spec_wrong_header",
            json!({"method": harmless, "headers": {"Mcp-Method": "tools/list"}}),
        ),
        // Which origins are foreign is for a public server to say. For one on this machine, all are.
        (
            is_http && server.is_on_loopback,
            "spec_origin",
            json!({"method": harmless, "headers": {"Origin": format!("https://{NO_SUCH_THING}.invalid")}}),
        ),
        (true, "spec_unknown_method", json!({"method": format!("campaign/{NO_SUCH_THING}")})),
    ];
    cases.into_iter().filter(|(applies, ..)| *applies).map(|(_, name, case)| (name, case)).collect()
}
