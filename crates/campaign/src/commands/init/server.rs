//! A server's command, from the command line or a config, and how it is written without its secrets.

use std::path::{Component, Path, PathBuf};

use anyhow::Result;
use campaign_evidence::Catalog;
use campaign_expr::as_literal;
use campaign_protocol::command_line::{NamedValue, named_values};
use campaign_protocol::urls::{likely_secrets_in_url, secrets_in_url};
use campaign_redact::{Finder, MIN_DECLARED_CHARS, Redacted, Secrets, credentials_in, is_secret_name, looks_generated};
use campaign_runner::{Host, Options};
use serde_json::{Map, Value, json};

use super::text::{Piece, Text};
use crate::remote::Remote;

#[derive(Default)]
pub struct ServerCommand {
    /// Where the server starts, and where relative paths do.
    workspace: PathBuf,
    /// Empty for a server that is only reached.
    pub argv: Vec<Text>,
    pub url: Option<Text>,
    pub headers: Vec<(String, Text)>,
    /// `None` unsets a variable.
    pub env: Vec<(String, Option<Text>)>,
    pub cwd: Option<Text>,
    pub env_file: Option<Text>,
    pub startup_timeout: Option<f64>,
    pub call_timeout: Option<f64>,
    /// The keys of the config that a protocol has no place for.
    pub left_out: Vec<String>,
}

pub struct Written {
    pub server: Value,
    pub call_timeout: Option<f64>,
    pub secrets: Secrets,
    /// The variables to list in `secrets.env`.
    pub declared: Vec<String>,
    /// What was not carried over, and what the user must do about it.
    pub notes: Vec<String>,
}

impl ServerCommand {
    pub fn new(workspace: PathBuf) -> ServerCommand {
        ServerCommand { workspace, ..ServerCommand::default() }
    }

    pub fn from_argv(argv: &[String]) -> Result<ServerCommand> {
        let argv = argv.iter().map(|word| Text::plain(word)).collect();
        Ok(ServerCommand { argv, ..ServerCommand::new(std::env::current_dir()?) })
    }

    pub fn from_remote(remote: &Remote) -> Result<ServerCommand> {
        let headers = remote.headers.iter().map(|(name, value)| (name.clone(), Text::plain(value))).collect();
        Ok(ServerCommand {
            url: Some(Text::plain(&remote.url)),
            headers,
            ..ServerCommand::new(std::env::current_dir()?)
        })
    }

    fn remote(&self) -> Option<Remote> {
        let headers = self.headers.iter().map(|(name, text)| (name.clone(), text.value(&self.workspace))).collect();
        Some(Remote { url: self.url.as_ref()?.value(&self.workspace), headers })
    }

    /// Starts or reaches the server, and lists what it offers.
    pub fn catalog(&self, secrets: Secrets, host: &Host) -> Result<Redacted<Catalog>> {
        let value = |text: &Text| text.value(&self.workspace);
        if let Some(remote) = self.remote() {
            let (mut loaded, set) = remote.load()?;
            return Ok(campaign_runner::catalog_of(&mut loaded, &Options { set, ..Options::default() }, host)?);
        }
        let path = |text: &Text| self.workspace.join(value(text));
        let env: Vec<_> = self.env.iter().map(|(name, text)| (name.clone(), text.as_ref().map(value))).collect();

        let cwd = self.cwd.as_ref().map_or_else(|| self.workspace.clone(), path);
        let argv: Vec<String> = self.argv.iter().map(value).collect();
        let env_file = self.env_file.as_ref().map(path);
        Ok(campaign_runner::catalog_of_command_in(&cwd, &argv, env_file.as_deref(), env.into_iter(), secrets, host)?)
    }

    /// The `server` section of a protocol that is kept in `folder`.
    pub fn as_written(&self, folder: &Path) -> Result<Written> {
        let way_back = way(folder, &self.workspace)?;
        let mut writer = Writer::new(&way_back, &self.workspace);
        writer.written.call_timeout = self.call_timeout;
        writer
            .written
            .notes
            .extend(self.left_out.iter().map(|key| format!("`{key}` has no place in a protocol, and was left out")));

        if let Some(url) = &self.url {
            let mut server = json!({"url": writer.without_secrets("URL_SECRET", url, |url| [secrets_in_url(url), likely_secrets_in_url(url)].concat())});
            for (name, text) in &self.headers {
                server["headers"][name] = writer.header(name, text).into();
            }
            if self.remote().is_some_and(|remote| remote.uses_login()) {
                server["oauth"] = true.into();
            }
            return Ok(Written { server, ..writer.written });
        }
        let words = Vec::from_iter(self.argv.iter().map(Text::without_references));
        let words = self.argv.iter().zip(named_values(&words)).enumerate();
        let mut argv = Vec::from_iter(words.map(|(position, (word, named))| writer.argument(word, &named, position)));
        // A protocol's relative paths start at its own folder.
        let from_protocol = |start: &str, text: &Text, template: String| {
            let is_relative = Path::new(&text.value(&self.workspace)).is_relative();
            if is_relative && !start.is_empty() { format!("{start}/{template}") } else { template }
        };
        let cwd =
            self.cwd.as_ref().map_or_else(|| way_back.clone(), |cwd| from_protocol(&way_back, cwd, writer.copy(cwd)));
        if self.argv[0].value(&self.workspace).contains('/') {
            argv[0] = from_protocol(&cwd, &self.argv[0], argv[0].clone());
        }
        let mut server = json!({"command": argv[0], "args": argv[1..]});
        if !cwd.is_empty() {
            server["cwd"] = cwd.into();
        }
        if let Some(file) = &self.env_file {
            server["env_file"] = from_protocol(&way_back, file, writer.copy(file)).into();
        }
        let variable = |(name, text): &(String, Option<Text>)| {
            (name.clone(), text.as_ref().map(|text| writer.variable(name, text)).into())
        };
        let env: Map<String, Value> = self.env.iter().map(variable).collect();
        if !env.is_empty() {
            server["env"] = env.into();
        }
        if let Some(seconds) = self.startup_timeout {
            server["startup_timeout"] = seconds.into();
        }
        Ok(Written { server, ..writer.written })
    }
}

/// A template for the way from `folder`, which may not exist yet, to `target`. Empty if they are the same.
pub fn way(folder: &Path, target: &Path) -> Result<String> {
    let folder = folder.canonicalize().or_else(|_| std::path::absolute(folder))?;
    let way = match (folder.strip_prefix(target), target.strip_prefix(&folder)) {
        (Ok(below), _) if below.components().all(|part| part != Component::ParentDir) => {
            below.iter().map(|_| "..").collect()
        }
        (_, Ok(above)) => above.to_owned(),
        _ => target.to_owned(),
    };
    Ok(as_literal(&way.to_string_lossy()))
}

/// Copies settings, and puts a variable in the place of each credential.
struct Writer {
    finder: Finder,
    /// As a template, and as it is here.
    workspace: String,
    real_workspace: PathBuf,
    written: Written,
}

impl Writer {
    fn new(way_back: &str, real_workspace: &Path) -> Writer {
        let workspace = match way_back {
            "" => "${{ protocol.dir }}".to_owned(),
            _ if way_back.starts_with('/') => way_back.to_owned(),
            _ => format!("${{{{ protocol.dir }}}}/{way_back}"),
        };
        let secrets = Secrets::from_environment();
        let written = Written {
            server: Value::Null,
            call_timeout: None,
            secrets: secrets.clone(),
            declared: Vec::new(),
            notes: Vec::new(),
        };
        Writer { finder: Finder::new(secrets), workspace, real_workspace: real_workspace.to_owned(), written }
    }

    /// `named` are the word and the values inside it, without what its references stand for.
    fn argument(&mut self, word: &Text, named: &[NamedValue], position: usize) -> String {
        let stand_in = format!("SERVER_ARG_{position}");
        let is_typed_secret = |found: &&NamedValue| !found.value.contains("${") && is_secret(&found.name, &found.value);
        let secret = named.iter().find(is_typed_secret);
        let Some(plain) = word.as_plain() else {
            return match secret {
                Some(_) => self.withhold(&stand_in, &word.value(&self.real_workspace)),
                None => self.with_references(&stand_in, named.last().map_or("", |found| &found.name), word),
            };
        };
        match (plain.split_once('='), secret) {
            (Some((name, value)), Some(secret)) if secret.name == name && !self.holds_credential(name) => {
                format!("{}={}", as_literal(name), self.withhold(&stand_in, value))
            }
            _ if secret.is_some() || self.holds_credential(plain) => self.withhold(&stand_in, plain),
            _ => as_literal(plain),
        }
    }

    fn variable(&mut self, name: &str, text: &Text) -> String {
        match text.as_plain() {
            Some(value) if is_secret(name, value) || self.holds_credential(value) || is_scrambled(value) => {
                self.withhold(name, value)
            }
            Some(value) => as_literal(value),
            None => self.with_references(name, name, text),
        }
    }

    fn header(&mut self, name: &str, text: &Text) -> String {
        let variable: String =
            name.chars().map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_uppercase() } else { '_' }).collect();
        match text.as_plain().map(|value| (value, value.split_once(' '))) {
            Some((_, Some((scheme, token)))) if variable.ends_with("AUTHORIZATION") => {
                format!("{} {}", as_literal(scheme), self.withhold("MCP_TOKEN", token))
            }
            _ => self.variable(&variable, text),
        }
    }

    /// Puts a variable in the place of each part of a plain text that `find` names, and of nothing else.
    fn without_secrets(&mut self, stand_in: &str, text: &Text, find: fn(&str) -> Vec<&str>) -> String {
        let Some(plain) = text.as_plain() else { return self.with_references(stand_in, "", text) };
        let mut template = as_literal(plain);
        let mut withheld = 0;
        for secret in find(plain) {
            if template.contains(secret) {
                withheld += 1;
                template = template.replace(secret, &self.withhold(&format!("{stand_in}_{withheld}"), secret));
            }
        }
        template
    }

    /// A default, or the text around a reference, can be a credential too.
    fn with_references(&mut self, stand_in: &str, name: &str, text: &Text) -> String {
        let mut template = String::new();
        for piece in &text.0 {
            template += &match piece {
                Piece::Literal(plain) if self.holds_credential(plain) => {
                    self.withhold(&format!("{stand_in}_{}", self.written.notes.len() + 1), plain)
                }
                Piece::Variable { name: variable, default: Some(default) }
                    if is_secret(name, default) || is_secret(variable, default) || self.holds_credential(default) =>
                {
                    self.withhold(variable, default)
                }
                _ => self.copy(&Text(vec![piece.clone()])),
            };
            if let Piece::Variable { name: variable, .. } | Piece::Asked { name: variable, .. } = piece {
                // The name of the variable may not give it away.
                let value = std::env::var(variable).unwrap_or_default();
                if !is_secret_name(variable) && credentials_in(name, &value).contains(&value.as_str()) {
                    self.declare(variable, &value);
                }
            }
        }
        template
    }

    fn copy(&mut self, text: &Text) -> String {
        for piece in &text.0 {
            match piece {
                Piece::Asked { reference, name } => {
                    self.written.notes.push(format!("only the client knows `{reference}`; set {name} before you run"))
                }
                Piece::Variable { name, default }
                    if default.as_ref().is_none_or(String::is_empty) && std::env::var_os(name).is_none() =>
                {
                    self.written
                        .notes
                        .push(format!("the config reads a variable that is not set; set {name} before you run"));
                }
                _ => {}
            }
        }
        text.template(&self.workspace)
    }

    fn holds_credential(&self, text: &str) -> bool {
        !self.finder.find(text.as_bytes()).is_empty() || !credentials_in("", text).is_empty()
    }

    fn withhold(&mut self, variable: &str, value: &str) -> String {
        if value.chars().count() >= MIN_DECLARED_CHARS && !campaign_redact::is_too_ordinary(variable, value) {
            self.declare(variable, value);
        }
        self.written.notes.push(format!("a value was not copied; set {variable} before you run"));
        Text::variable(variable, None).template(&self.workspace)
    }

    fn declare(&mut self, variable: &str, value: &str) {
        self.written.secrets.declared.push(value.to_owned());
        if !self.written.declared.iter().any(|declared| declared == variable) {
            self.written.declared.push(variable.to_owned());
        }
    }
}

/// Whether the name says that the value is a credential, however weak.
fn is_secret(name: &str, value: &str) -> bool {
    !value.is_empty() && (!credentials_in(name, value).is_empty() || campaign_redact::is_too_ordinary(name, value))
}

/// A secret can have any name, so a value that nobody would choose for a setting is not copied.
fn is_scrambled(value: &str) -> bool {
    let digit_between_letters =
        |three: &&[u8]| three[0].is_ascii_alphabetic() && three[1].is_ascii_digit() && three[2].is_ascii_alphabetic();
    let is_path = value.starts_with(['/', '.', '~']);
    !is_path
        && (looks_generated(value.as_bytes()) || value.as_bytes().windows(3).filter(digit_between_letters).count() >= 2)
}
