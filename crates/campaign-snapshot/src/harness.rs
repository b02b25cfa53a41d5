//! Harness files, formats 1 and 2: an agent's Python and text tools, read as data only.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::invalid::{Invalid, check_version, record};
use crate::snapshot::Snapshot;

const RESERVED: [&str; 11] = [
    "create_tool",
    "update_tool",
    "unload_tool",
    "load_tool",
    "list_tools",
    "inspect_tool",
    "inspect_tool_errors",
    "read_tool_source",
    "read_tool_schema",
    "inspect_tool_stats",
    "inspect_tool_calls",
];
const PYTHON_KEYS: [&str; 9] =
    ["name", "source", "entrypoint", "description", "parameters", "guidelines", "snippet", "execution_mode", "files"];

fn require(holds: bool, why: impl FnOnce() -> String) -> Result<(), Invalid> {
    if holds { Ok(()) } else { Err(Invalid(why())) }
}

fn is_filled(text: &Value) -> bool {
    text.as_str().is_some_and(|text| !text.trim().is_empty())
}

fn is_ascii_identifier(text: &str) -> bool {
    text.starts_with(|c: char| !c.is_ascii_digit()) && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

pub fn read(json: &Value) -> Result<Snapshot, Invalid> {
    let version = json.get("format_version").map_or(Ok(1), |version| check_version(version, 2))?;
    let members =
        record(json, "the harness file", &["format_version", "tools", "text_tools", "base_tools", "unloaded_tools"])?;
    let list = |key: &str| match members.get(key) {
        None => Ok(&[][..]),
        Some(list) => list.as_array().map(Vec::as_slice).ok_or_else(|| Invalid(format!("`{key}` must be a list"))),
    };
    let mut tools = Vec::new();
    for (index, tool) in list("tools")?.iter().enumerate() {
        tools.push(python_tool(tool, version).map_err(|why| Invalid(format!("tools[{index}]: {why}")))?);
    }
    for (index, tool) in list("text_tools")?.iter().enumerate() {
        tools.push(text_tool(tool).map_err(|why| Invalid(format!("text_tools[{index}]: {why}")))?);
    }
    tools.extend(list("base_tools")?.iter().map(|name| json!({"name": name, "kind": "base"})));

    let mut snapshot = Snapshot::of_lists(&tools.into(), &Value::Null, &Value::Null)?;
    for name in snapshot.tools.keys() {
        let spelled_well =
            (1..=64).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        require(spelled_well, || format!("the tool name {name:?} must be 1 to 64 letters, digits, `_` or `-`"))?;
        require(!RESERVED.contains(&name.as_str()), || format!("the tool name {name:?} is reserved; rename the tool"))?;
    }
    let mut unloaded = BTreeSet::new();
    for name in list("unloaded_tools")? {
        require(unloaded.insert(name.to_string()), || format!("`unloaded_tools` has the duplicate name {name}"))?;
        let tool = name.as_str().and_then(|name| snapshot.tools.get_mut(name));
        tool.ok_or_else(|| Invalid(format!("`unloaded_tools` names {name}, which is not a tool in this file")))?["unloaded"] =
            true.into();
    }
    Ok(snapshot)
}

fn text_tool(tool: &Value) -> Result<Value, Invalid> {
    record(tool, "a text tool", &["name", "source", "description"])?;
    require(is_filled(&tool["source"]) && is_filled(&tool["description"]), || {
        "`source` and `description` must not be blank".into()
    })?;
    let fits = tool["description"].as_str().is_some_and(|text| text.chars().count() <= 512);
    require(fits, || "`description` is longer than 512 characters".into())?;
    let mut definition = tool.clone();
    definition["kind"] = "text".into();
    Ok(definition)
}

fn python_tool(tool: &Value, version: u64) -> Result<Value, Invalid> {
    let mut definition = record(tool, "a Python tool", &PYTHON_KEYS)?.clone();
    for key in ["source", "description"] {
        require(is_filled(&tool[key]), || format!("`{key}` must be text that is not blank"))?;
    }
    let is_identifier = |name: &str| {
        name.starts_with(|c: char| !c.is_numeric()) && name.chars().all(|c| c.is_alphanumeric() || c == '_')
    };
    require(tool["entrypoint"].as_str().is_some_and(is_identifier), || "`entrypoint` must be an identifier".into())?;
    require(tool["parameters"].is_object(), || "`parameters` must be a JSON Schema object".into())?;
    let guidelines = tool["guidelines"].as_array().map_or(std::slice::from_ref(&tool["guidelines"]), Vec::as_slice);
    require(!guidelines.is_empty() && guidelines.iter().all(is_filled), || {
        "`guidelines` must not be empty or blank".into()
    })?;
    require(tool["snippet"].is_null() || tool["snippet"].is_string(), || "`snippet` must be text".into())?;
    let mode = &tool["execution_mode"];
    require(mode.is_null() || mode == "parallel" || mode == "serial", || {
        "`execution_mode` must be parallel or serial".into()
    })?;
    if let Some(files) = tool.get("files") {
        check_files(files, version)?;
    }
    definition.retain(|key, value| !(value.is_null() || key == "files" && *value == json!({})));
    let parameters = definition.remove("parameters").unwrap_or_default();
    definition.extend([("inputSchema".to_owned(), parameters), ("kind".to_owned(), "python".into())]);
    Ok(Value::Object(definition))
}

fn check_files(files: &Value, version: u64) -> Result<(), Invalid> {
    let files = files.as_object().ok_or_else(|| Invalid("`files` must map paths to text".into()))?;
    require(files.is_empty() || version >= 2, || "`files` needs format_version 2".into())?;
    require(files.len() <= 32, || "a tool may have at most 32 files".into())?;
    let mut modules = BTreeMap::new();
    for (path, content) in files {
        let module = path.strip_suffix(".py").filter(|module| module.split('/').all(is_ascii_identifier));
        let module = module.ok_or_else(|| {
            Invalid(format!("the path {path:?} must be relative, made of identifiers, and end in .py"))
        })?;
        require(path.len() <= 96 && path.split('/').count() <= 4, || {
            format!("the path {path:?} is over 96 characters or 4 levels")
        })?;
        require(module != "__init__", || "`source` is the package's __init__.py, so `files` cannot hold one".into())?;
        let fits = is_filled(content) && content.as_str().is_some_and(|text| text.chars().count() <= 200_000);
        require(fits, || format!("the file {path:?} must be text, not blank, of at most 200,000 characters"))?;
        if let Some(other) = modules.insert(module.strip_suffix("/__init__").unwrap_or(module), path) {
            return Err(Invalid(format!("{other:?} and {path:?} are the same module")));
        }
    }
    Ok(())
}
