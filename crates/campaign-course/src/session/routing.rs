//! The headers that a message carries over HTTP, so that a gateway can route it without reading its body.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use campaign_evidence::http;
use campaign_protocol::settings::is_header_name;
use serde_json::Value;

pub const VERSION_HEADER: &str = "mcp-protocol-version";
const ANNOTATION: &str = "x-mcp-header";
const BASE64_START: &str = "=?base64?";

pub type Headers = Vec<(String, String)>;

/// What takes a session's messages to the server.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Carrier {
    #[default]
    Stdio,
    Http,
    /// The HTTP+SSE of 2024-11-05.
    Sse,
}

impl Carrier {
    pub fn name(self) -> &'static str {
        match self {
            Carrier::Stdio => http::STDIO,
            Carrier::Http => http::HTTP,
            Carrier::Sse => http::SSE,
        }
    }
}

/// What a transport must know of a message besides its bytes. It holds real values, and is empty on stdio.
#[derive(Clone, Debug, Default)]
pub struct Routing {
    /// Of a request.
    pub id: Option<u64>,
    /// Empty for a response.
    pub method: String,
    pub headers: Headers,
}

/// A text as it is if a header can carry it so, and else in base64.
fn encode(text: &str) -> String {
    let is_plain = text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) && text.trim() == text;
    let looks_encoded = text.starts_with(BASE64_START) && text.ends_with("?=");
    if is_plain && !looks_encoded { text.to_owned() } else { format!("{BASE64_START}{}?=", STANDARD.encode(text)) }
}

/// Those of every request from 2026-07-28 on. `version` is what its `_meta` says.
pub fn standard_headers(method: &str, params: &Value, version: &str) -> Headers {
    let name = match method {
        "tools/call" | "prompts/get" => params["name"].as_str(),
        "resources/read" => params["uri"].as_str(),
        "tasks/get" | "tasks/update" | "tasks/cancel" => params["taskId"].as_str(),
        _ => None,
    };
    let headers = [(VERSION_HEADER, Some(version)), ("mcp-method", Some(method)), ("mcp-name", name)];
    headers.into_iter().filter_map(|(header, value)| Some((header.to_owned(), encode(value?)))).collect()
}

#[derive(Debug, thiserror::Error)]
pub enum BadAnnotation {
    #[error("an x-mcp-header is no name of a header")]
    Name,
    #[error("two x-mcp-header have one name")]
    Twice,
    #[error("an x-mcp-header is on a property that is no string, integer or boolean")]
    Type,
    #[error("an x-mcp-header is not on a property that `properties` alone leads to")]
    Place,
}

/// A header's name, and the path of the argument that it mirrors.
type Mirror<'s> = (&'s str, Vec<&'s str>);

/// The arguments that an `inputSchema` wants in headers too.
pub fn mirrors(schema: &Value) -> Result<Vec<Mirror<'_>>, BadAnnotation> {
    let mut found = Vec::new();
    collect(schema, Some(Vec::new()), &mut found)?;
    Ok(found)
}

/// `path` is `None` once anything but `properties` has led here.
fn collect<'s>(
    schema: &'s Value,
    path: Option<Vec<&'s str>>,
    found: &mut Vec<Mirror<'s>>,
) -> Result<(), BadAnnotation> {
    if let Some(items) = schema.as_array() {
        return items.iter().try_for_each(|item| collect(item, None, found));
    }
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        let named_schemas = || value.as_object().into_iter().flatten();
        match keyword.as_str() {
            ANNOTATION => {
                let name = value.as_str().filter(|name| is_header_name(name)).ok_or(BadAnnotation::Name)?;
                if found.iter().any(|(other, _)| other.eq_ignore_ascii_case(name)) {
                    return Err(BadAnnotation::Twice);
                }
                if !has_primitive_type(schema) {
                    return Err(BadAnnotation::Type);
                }
                found.push((name, path.clone().filter(|path| !path.is_empty()).ok_or(BadAnnotation::Place)?));
            }
            "properties" => {
                for (name, property) in named_schemas() {
                    collect(property, path.as_ref().map(|path| [&path[..], &[name.as_str()]].concat()), found)?;
                }
            }
            "$defs" | "definitions" | "patternProperties" | "dependentSchemas" => {
                named_schemas().try_for_each(|(_, inner)| collect(inner, None, found))?;
            }
            // These hold data, in which the key means nothing.
            "const" | "default" | "enum" | "examples" => {}
            _ => collect(value, None, found)?,
        }
    }
    Ok(())
}

fn has_primitive_type(schema: &Value) -> bool {
    let types = schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), Vec::as_slice);
    let mut types = types.iter().filter(|kind| *kind != "null").peekable();
    types.peek().is_some() && types.all(|kind| matches!(kind.as_str(), Some("string" | "integer" | "boolean")))
}

/// The `Mcp-Param-` headers of a call of a tool with this `inputSchema`.
pub fn mirrored_arguments(schema: &Value, arguments: &Value) -> Headers {
    let header = |(name, path): Mirror<'_>| {
        let text = match path.into_iter().try_fold(arguments, |value, key| value.get(key))? {
            Value::String(text) => encode(text),
            // 42.0 and 4.2e1 are integers too, and a gateway compares the text.
            Value::Number(number) if number.is_f64() => number.as_f64()?.to_string(),
            value @ (Value::Number(_) | Value::Bool(_)) => value.to_string(),
            _ => return None,
        };
        Some((format!("mcp-param-{name}"), text))
    };
    mirrors(schema).unwrap_or_default().into_iter().filter_map(header).collect()
}
