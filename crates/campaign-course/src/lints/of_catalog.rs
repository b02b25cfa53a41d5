//! The lints that a server shows before any call.

use campaign_evidence::{Lint, LintName};
use campaign_json::preview;
use campaign_schema::{Unusable, check_schema};
use serde_json::Value;

use super::quoting::{Fault, culprit};
use super::spec::broken;

pub fn lints_of(catalog: &Value) -> Vec<Lint> {
    let tools = catalog["schemas"].as_array().map_or(&[][..], Vec::as_slice);
    let mut lints = Vec::new();
    if !tools.is_empty() && catalog["capabilities"]["tools"].is_null() {
        let revision = catalog["protocol_version"].as_str().unwrap_or_default();
        let fault = broken("its tools are declared", revision, "server/tools", &preview(&catalog["capabilities"]));
        lints.push(fault.by("the server", None));
    }
    for tool in tools {
        let faults = ["inputSchema", "outputSchema"].into_iter().filter_map(|key| fault_of(key, &tool[key]));
        lints.extend(faults.map(|fault| fault.by(&culprit(tool["name"].as_str(), "tools/list"), None)));
    }
    lints
}

fn fault_of(key: &str, schema: &Value) -> Option<Fault> {
    match check_schema(schema) {
        _ if schema.is_null() && key == "outputSchema" => None,
        Err((place, why)) if schema.is_object() => {
            let part = schema.pointer(&place).map(preview).unwrap_or_default();
            Some(unusable(key, &why, &format!(", at #{place} in {part}")))
        }
        _ if key == "inputSchema" && schema["type"] != "object" => {
            Some(Fault::new(LintName::BadSchema, "has an inputSchema that is not of type object", &preview(schema)))
        }
        _ => None,
    }
}

pub fn unusable(key: &str, why: &Unusable, place: &str) -> Fault {
    Fault::new(LintName::BadSchema, format!("has an {key} that cannot be used for checks"), &format!("{why}{place}"))
}
