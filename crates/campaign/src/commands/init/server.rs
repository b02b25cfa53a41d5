//! A server's command, from the command line or a config, and how it is written without its secrets.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use campaign_json::{Limits, did_you_mean};
use campaign_redact::{Finder, MIN_DECLARED_CHARS, Secrets, is_secret_name};
use serde_json::{Map, Value, json};

use super::literal::literal;

pub struct ServerCommand {
    pub argv: Vec<String>,
    pub env: Vec<(String, String)>,
}

pub struct Written {
    pub server: Value,
    pub secrets: Secrets,
    /// The variables to list in `secrets.env`.
    pub declared: Vec<String>,
    /// The variables that stand for values which were not copied.
    pub to_set: Vec<String>,
}

impl ServerCommand {
    pub fn from_argv(argv: &[String]) -> ServerCommand {
        ServerCommand { argv: argv.to_vec(), env: Vec::new() }
    }

    pub fn from_config(file: &Path, name: Option<&str>) -> Result<ServerCommand> {
        let in_file = || file.display().to_string();
        let config = campaign_json::parse(&campaign_json::read_text(file).with_context(in_file)?, Limits::MESSAGE)
            .with_context(in_file)?;
        let servers = config["mcpServers"]
            .as_object()
            .or(config["servers"].as_object())
            .ok_or_else(|| anyhow!("{} has no `mcpServers`", in_file()))?;
        let hint = |wrong| did_you_mean(wrong, servers.keys().map(String::as_str));
        let server = match name {
            Some(name) => {
                servers.get(name).ok_or_else(|| anyhow!("{} has no server `{name}`; {}", in_file(), hint(name)))?
            }
            None if servers.len() == 1 => servers.values().next().unwrap_or(&Value::Null),
            None => bail!("choose a server with --server; {}", hint("")),
        };
        let command = server["command"]
            .as_str()
            .ok_or_else(|| anyhow!("that server has no `command`; campaign speaks to stdio servers only"))?;
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let args = server["args"].as_array().into_iter().flatten().map(text);
        // Configs write `${NAME}` for a variable of the user's.
        let expand = |value: String| match value.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')) {
            Some(name) => std::env::var(name.trim_start_matches("env:")).unwrap_or_default(),
            None => value,
        };
        let env =
            server["env"].as_object().into_iter().flatten().map(|(name, value)| (name.clone(), expand(text(value))));
        Ok(ServerCommand { argv: std::iter::once(command.to_owned()).chain(args).collect(), env: env.collect() })
    }

    /// The `server` section of a protocol that is kept in `folder`.
    pub fn as_written(&self, folder: &Path) -> Result<Written> {
        let finder = Finder::new(Secrets::from_environment());
        let mut written = Written {
            server: json!({}),
            secrets: Secrets::from_environment(),
            declared: Vec::new(),
            to_set: Vec::new(),
        };
        let names_secret = |name: &str| {
            is_secret_name(name)
                || ["AUTH", "CRED", "PASS", "PRIVATE"].iter().any(|part| name.to_uppercase().contains(part))
        };
        let mut withhold = |variable: &str, value: &str| {
            if value.is_empty() || value.chars().count() >= MIN_DECLARED_CHARS {
                written.secrets.declared.push(value.to_owned());
                written.declared.push(variable.to_owned());
            }
            written.to_set.push(variable.to_owned());
            format!("${{{{ env['{}'] }}}}", variable.replace(['\\', '\''], ""))
        };
        let mut argv = Vec::new();
        for (position, word) in self.argv.iter().enumerate() {
            let follows_flag = position > 1
                && self.argv[position - 1].starts_with('-')
                && is_secret_name(&self.argv[position - 1])
                && !word.starts_with('-');
            let variable = format!("SERVER_ARG_{position}");
            argv.push(match word.split_once('=') {
                Some((name, value)) if names_secret(name) && finder.find(name.as_bytes()).is_empty() => {
                    format!("{}={}", literal(name), withhold(&variable, value))
                }
                _ if follows_flag || !finder.find(word.as_bytes()).is_empty() => withhold(&variable, word),
                _ => literal(word),
            });
        }
        let mut env = Map::new();
        for (name, value) in &self.env {
            // A secret can have any name, so only what is plainly a setting is copied.
            let is_setting = value.len() < 8 && !value.is_empty()
                || value.starts_with(['/', '.'])
                || value.bytes().all(|byte| byte.is_ascii_alphabetic()) && (1..12).contains(&value.len());
            let copy = is_setting && !names_secret(name) && finder.find(value.as_bytes()).is_empty();
            env.insert(name.clone(), if copy { literal(value) } else { withhold(name, value) }.into());
        }
        let here = std::env::current_dir()?;
        let elsewhere = folder.canonicalize().ok().is_none_or(|folder| folder != here);
        let depth = std::path::absolute(folder)?
            .strip_prefix(&here)
            .ok()
            .filter(|below| !below.iter().any(|part| part == ".."))
            .map(|below| below.iter().count());
        let way_back = depth.map_or_else(|| literal(&here.to_string_lossy()), |depth| vec![".."; depth].join("/"));
        if elsewhere && argv[0].contains('/') && !argv[0].starts_with('/') {
            argv[0] = format!("{way_back}/{}", argv[0]);
        }
        written.server = json!({"command": argv[0], "args": argv[1..]});
        if elsewhere {
            written.server["cwd"] = way_back.into();
        }
        if !env.is_empty() {
            written.server["env"] = env.into();
        }
        Ok(written)
    }
}
