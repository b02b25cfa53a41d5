//! The `inputSchema` of each tool by its name, for calls that take `defaults.arguments`.

use campaign_protocol::{Protocol, ServerId};
use campaign_schema::argument_names;
use serde_json::{Map, Value};

/// The variable that holds them, by server. No expression can spell it.
pub const INPUT_SCHEMAS: &str = "@input_schemas";

/// Adds a server's tools to `schemas`, the value of that variable, unless no call needs them.
pub fn add_input_schemas(schemas: &mut Value, protocol: &Protocol, server: ServerId, catalog: &Value) {
    if protocol.default_arguments.is_empty() && protocol.typed_by_schema.is_none() {
        return;
    }
    // In reverse, so that the first of two tools with one name wins.
    let tools = catalog["schemas"].as_array().into_iter().flatten().rev();
    let by_name = tools.filter_map(|tool| Some((tool["name"].as_str()?.to_owned(), tool["inputSchema"].clone())));
    schemas[server.to_string()] = by_name.collect::<Map<_, _>>().into();
}

/// Warnings of the keys of `defaults.arguments` that no tool has. There are none until every server has its catalog.
pub fn unused_defaults(schemas: &Value, protocol: &Protocol) -> Vec<String> {
    let Some(servers) = schemas.as_object().filter(|servers| servers.len() == protocol.servers().len()) else {
        return Vec::new();
    };
    let tools = servers.values().filter_map(Value::as_object).flat_map(Map::values);
    let declared =
        Vec::from_iter(tools.flat_map(|schema| argument_names(schema, protocol.evidence_rules.schema_reading())));
    let warn = |name: &String| {
        let hint = campaign_json::did_you_mean(name, declared.iter().map(|name| name.as_str()));
        format!("no tool has the argument `{name}` of `defaults.arguments`, so no call gets it; {hint}")
    };
    protocol.default_arguments.keys().filter(|name| !declared.contains(name)).map(warn).collect()
}
