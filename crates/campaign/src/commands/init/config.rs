//! Reads how an MCP client's config starts a server.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use campaign_evidence::folder_of;
use campaign_json::{Limits, did_you_mean};
use serde_json::{Map, Value};

use super::server::ServerCommand;
use super::text::{Piece, Syntax, Text};

/// Where each client keeps its servers, and how it refers to a variable.
const LAYOUTS: [(&str, Syntax); 7] = [
    ("/mcpServers", Syntax::Dollar),  // Claude Desktop, Claude Code, Cursor
    ("/servers", Syntax::Dollar),     // VS Code
    ("/mcp/servers", Syntax::Dollar), // VS Code's settings
    ("/customizations/vscode/mcp/servers", Syntax::Dollar), // a dev container
    ("/mcp_servers", Syntax::Plain),  // Codex
    ("/context_servers", Syntax::Plain), // Zed
    ("/mcp", Syntax::Braces),         // opencode
];
const CLIENT_FOLDERS: [&str; 7] = [".gemini", ".vscode", ".cursor", ".zed", ".codex", ".opencode", ".devcontainer"];
const PROJECT_FILES: [&str; 3] = [".mcp.json", "opencode.json", "opencode.jsonc"];

/// One server of a config.
struct Entry<'c> {
    name: &'c str,
    settings: &'c Map<String, Value>,
    syntax: Syntax,
    /// The project under which Claude Code filed it.
    project: Option<&'c Path>,
}

pub fn read_server(file: &Path, name: Option<&str>) -> Result<ServerCommand> {
    let config = parse(file).with_context(|| file.display().to_string())?;
    let here = std::env::current_dir()?;
    let mut entries = entries(&config, &here);
    // Gemini CLI has the layout of Claude Desktop, and expands more.
    let is_geminis = folder_of(file).canonicalize()?.ends_with(".gemini");
    for entry in entries.iter_mut().filter(|entry| is_geminis || entry.settings.contains_key("httpUrl")) {
        entry.syntax = Syntax::Shell;
    }
    if entries.is_empty() {
        bail!(
            "{} lists no server under `mcpServers`, `servers`, `mcp_servers`, `context_servers` or `mcp`",
            file.display()
        );
    }
    let hint = |wrong| did_you_mean(wrong, entries.iter().map(|entry| entry.name));
    let entry = match (name, entries.as_slice()) {
        (Some(name), _) => entries
            .iter()
            .find(|entry| entry.name == name)
            .ok_or_else(|| anyhow!("{} has no server `{name}`; {}", file.display(), hint(name)))?,
        (None, [only]) => only,
        (None, _) => bail!("choose a server with --server; {}", hint("")),
    };
    let workspace = match entry.project {
        Some(project) => project.to_owned(),
        None => project_of(&folder_of(file).canonicalize()?, file).unwrap_or(here),
    };
    command_of(entry, workspace, &config["inputs"])
        .with_context(|| format!("{}: the server `{}`", file.display(), entry.name))
}

fn parse(file: &Path) -> Result<Value> {
    let text = campaign_json::read_text(file)?;
    if file.extension().is_none_or(|extension| !extension.eq_ignore_ascii_case("toml")) {
        return Ok(campaign_json::parse_typed(&text, Limits::MESSAGE)?);
    }
    // The library's full message quotes the line, which may hold a credential.
    toml::from_str(&text).map_err(|error: toml::de::Error| {
        let start = error.span().map_or(0, |span| span.start);
        anyhow!("line {}: {}", text.bytes().take(start).filter(|byte| *byte == b'\n').count() + 1, error.message())
    })
}

/// Those of the project at `here` come first, then the general ones, then those of other projects.
fn entries<'c>(config: &'c Value, here: &Path) -> Vec<Entry<'c>> {
    let listed = |servers: &'c Value, syntax, project| {
        let servers = servers.as_object().into_iter().flatten();
        servers
            .filter_map(move |(name, settings)| Some(Entry { name, settings: settings.as_object()?, syntax, project }))
    };
    let general = LAYOUTS.iter().find_map(|(pointer, syntax)| Some((config.pointer(pointer)?, *syntax)));
    let mut entries: Vec<Entry<'c>> =
        general.into_iter().flat_map(|(servers, syntax)| listed(servers, syntax, None)).collect();
    for (project, settings) in config["projects"].as_object().into_iter().flatten() {
        entries.extend(listed(&settings["mcpServers"], Syntax::Dollar, Some(Path::new(project))));
    }
    entries.sort_by_key(|entry| entry.project.map_or(1, |project| if project == here { 0 } else { 2 }));
    entries
}

/// The project that a config in `folder` belongs to. A config of the user's own belongs to none.
fn project_of(folder: &Path, file: &Path) -> Option<PathBuf> {
    let is_named =
        |path: &Path, names: &[&str]| path.file_name().is_some_and(|own| names.iter().any(|name| own == *name));
    let project = if is_named(folder, &CLIENT_FOLDERS) {
        folder.parent()?
    } else {
        Some(folder).filter(|_| is_named(file, &PROJECT_FILES) && !folder.ends_with(".config/opencode"))?
    };
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
    (Some(project) != home.as_deref()).then(|| project.to_owned())
}

fn command_of(entry: &Entry<'_>, workspace: PathBuf, inputs: &Value) -> Result<ServerCommand> {
    let mut settings = entry.settings.clone();
    // Zed once nested the command, its arguments and its variables.
    if let Some(Value::Object(nested)) = settings.get("command").cloned() {
        settings
            .extend(nested.into_iter().map(|(key, value)| (if key == "path" { "command".into() } else { key }, value)));
    }
    let text = |value: &Value| {
        let written = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        with_defaults(Text::parse(&written, entry.syntax, &workspace), inputs)
    };
    let mut server = ServerCommand::new(workspace.clone());
    match settings.remove("command") {
        Some(Value::Array(words)) if !words.is_empty() => server.argv.extend(words.iter().map(text)),
        Some(word @ Value::String(_)) => server.argv.push(text(&word).with_home()),
        _ => {
            // Windsurf says `serverUrl`, and Gemini `httpUrl`.
            let url = ["url", "serverUrl", "httpUrl"].iter().find_map(|key| settings.remove(*key));
            server.url = Some(text(&url.context("it has neither a `command` nor a `url`")?));
        }
    }
    for (key, value) in &settings {
        match (key.as_str(), value) {
            (_, Value::Null)
            | ("enabled", Value::Bool(true))
            | ("disabled", Value::Bool(false))
            | ("type" | "source", _) => {}
            ("headers" | "http_headers", Value::Object(headers)) if server.url.is_some() => {
                server.headers.extend(headers.iter().map(|(name, value)| (name.clone(), text(value))));
            }
            // Codex names the variables that hold them.
            ("env_http_headers", Value::Object(headers)) if server.url.is_some() => {
                let header = |(name, variable): (&String, &Value)| {
                    Some((name.clone(), Text::variable(variable.as_str()?, None)))
                };
                server.headers.extend(headers.iter().filter_map(header));
            }
            ("bearer_token_env_var", Value::String(variable)) if server.url.is_some() => {
                server.headers.push((
                    "Authorization".to_owned(),
                    Text([Text::plain("Bearer ").0, Text::variable(variable, None).0].concat()),
                ));
            }
            ("args", Value::Array(words)) => server.argv.extend(words.iter().map(text)),
            ("env" | "environment", Value::Object(variables)) => {
                let variable =
                    |(name, value): (&String, &Value)| (name.clone(), (!value.is_null()).then(|| text(value)));
                server.env.extend(variables.iter().map(variable));
            }
            // Codex passes on only the variables that are named here. A protocol's server inherits them all.
            ("env_vars", Value::Array(_)) => {}
            ("cwd", Value::String(_)) => server.cwd = Some(text(value).with_home()),
            ("envFile", Value::String(_)) => server.env_file = Some(text(value).with_home()),
            ("startup_timeout_sec", Value::Number(_)) => server.startup_timeout = value.as_f64(),
            ("startup_timeout_ms", Value::Number(_)) => server.startup_timeout = value.as_f64().map(|ms| ms / 1000.0),
            ("tool_timeout_sec", Value::Number(_)) => server.call_timeout = value.as_f64(),
            ("args", _) => bail!("`args` must be a list"),
            ("env" | "environment", _) => bail!("`{key}` must be an object"),
            _ => server.left_out.push(key.clone()),
        }
    }
    Ok(server)
}

/// Gives each of VS Code's `${input:ID}` the default that its prompt offers.
fn with_defaults(mut text: Text, inputs: &Value) -> Text {
    for piece in &mut text.0 {
        let Piece::Asked { reference, name } = piece else { continue };
        let input = inputs
            .as_array()
            .into_iter()
            .flatten()
            .find(|input| input["id"].as_str() == reference.strip_prefix("input:"));
        if let Some(default) =
            input.filter(|input| input["password"] != true).and_then(|input| input["default"].as_str())
        {
            *piece = Piece::Variable { name: name.clone(), default: Some(default.to_owned()) };
        }
    }
    text
}
