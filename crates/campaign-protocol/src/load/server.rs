//! `server`, or `servers`.

use std::collections::HashMap;

use crate::command_line::secrets_in_command_line;
use campaign_evidence::Action;
use campaign_expr::Template;
use campaign_json::did_you_mean;
use campaign_redact::{is_secret_name, looks_generated};
use serde_json::Value;

use super::expressions::Place;
use super::loader::Loader;
use super::nodes::{Field, Members};
use super::tree::to_value;
use crate::cases::{Requires, ServerId};
use crate::model::{Server, ServerSpec};
use crate::{keys, settings, urls};

const MAX_SERVERS: usize = 64;

/// One server's section, and the copy of its settings that [`Server`] has.
struct Section<'n> {
    members: Members<'n>,
    settings: HashMap<&'static str, Template>,
}

impl Loader<'_> {
    /// `top` is the whole protocol, which starts at `start`.
    pub(super) fn servers(&mut self, top: Members<'_>, start: usize) {
        let mut servers = Vec::new();
        match (top.get("server"), top.get("servers")) {
            (Some(_), Some(several)) => {
                self.error(several.span(), "`servers` cannot go with `server`", "keep one of them")
            }
            (Some(sole), None) => servers.push(self.server(sole, None)),
            (None, Some(several)) => {
                for (field, at) in self.map(Some(several)).iter() {
                    self.check_name(field.key, at.clone());
                    if servers.iter().any(|(_, other): &(_, ServerSpec)| {
                        other.name.as_ref().is_some_and(|other| other.eq_ignore_ascii_case(field.key))
                    }) {
                        self.error(
                            at,
                            format!("duplicate server name `{}`", field.key),
                            "names must differ in more than letter case",
                        );
                    }
                    servers.push(self.server(field, Some(field.key)));
                }
                if !(1..=MAX_SERVERS).contains(&servers.len()) && several.node.as_object().is_some() {
                    self.error(several.span(), format!("`servers` must have from 1 to {MAX_SERVERS} servers"), "");
                }
            }
            (None, None) if top.get("models").is_some() => self.protocol.is_serverless = true,
            // A misspelt key is one mistake, not two.
            (None, None)
                if !self.needs_server || self.diagnostics.iter().any(|mistake| mistake.help.contains("`server")) => {}
            (None, None) => self.error(
                start..start + 1,
                "the protocol lacks `server`",
                "`server`: The MCP server to start or to reach.",
            ),
        }
        let mut servers = servers.into_iter();
        (self.protocol.server, self.protocol.server_spec) = servers.next().unwrap_or_default();
        self.protocol.more_servers = servers.collect();
    }

    /// The server that the `server` of a case, a step or an approval names.
    pub(super) fn named_server(&mut self, field: Option<Field<'_>>) -> Option<ServerId> {
        let (name, field) = self.setting(field, settings::name).zip(field)?;
        let server = self.protocol.server_id(&name);
        if server.is_none() {
            let help = match self.protocol.server_name(0) {
                Some(_) => did_you_mean(&name, self.protocol.server_names()),
                None => "only the servers in `servers` have names".to_owned(),
            };
            self.error(field.span(), format!("unknown server `{name}`"), help);
        }
        server
    }

    fn server_setting<T>(
        &mut self,
        section: &mut Section<'_>,
        key: &'static str,
        read: impl FnOnce(&Value) -> settings::Checked<T>,
    ) -> Option<Template> {
        let template = self.checked(section.members.get(key), Place::Startup, read)?;
        section.settings.insert(key, template.clone());
        Some(template)
    }

    fn server(&mut self, field: Field<'_>, name: Option<&str>) -> (Server, ServerSpec) {
        let mistakes = self.diagnostics.len();
        let members = self.record(Some(field), &keys::SERVER);
        if self.diagnostics.len() == mistakes && members.get("command").or(members.get("url")).is_none() {
            let start = field.span().start;
            self.error(
                start..start + 1,
                "the server lacks `command`",
                "give the program to start, or the `url` to reach",
            );
        }
        self.refuse_idle_settings(members, name.is_some());
        let section = &mut Section { members, settings: HashMap::new() };
        let spec = ServerSpec {
            name: name.map(str::to_owned),
            command: self.server_setting(section, "command", settings::name),
            args: self.server_setting(section, "args", settings::words),
            url: self.server_setting(section, "url", settings::url),
            headers: self.server_setting(section, "headers", settings::headers),
            oauth: self.oauth(members),
            ca_file: self.server_setting(section, "ca_file", settings::name),
            snapshot: self.setting(members.get("snapshot"), settings::name),
            env: self.server_setting(section, "env", settings::environment),
            inherit_env: self.server_setting(section, "inherit_env", settings::inheritance),
            cwd: self.server_setting(section, "cwd", settings::name),
            era: self.server_setting(section, "era", settings::era),
            startup_timeout: self.server_setting(section, "startup_timeout", settings::timeout),
            restarts: self.server_setting(section, "restarts", settings::count),
            max_message_bytes: self.server_setting(section, "max_message_bytes", settings::positive),
            roots: self.server_setting(section, "roots", settings::roots),
            env_file: self.server_setting(section, "env_file", settings::name),
            is_lenient: self.setting(members.get("lenient"), settings::flag).unwrap_or(false),
            requires: self.requirements_of_server(members.get("requires")),
            capabilities: self.server_setting(section, "capabilities", settings::object),
        };
        self.refuse_typed_secrets(members, spec.url.as_ref());
        let mut on_start = Vec::new();
        for entry in self.list(members.get("on_start")) {
            let members = self.record(Some(entry), &keys::CALL);
            on_start.push(self.call(entry, members, &Action::NAMES[..4], Place::Startup));
        }
        (Server { written: as_written(members), settings: std::mem::take(&mut section.settings), on_start }, spec)
    }

    /// `server` is the whole section.
    fn oauth(&mut self, server: Members<'_>) -> Option<Template> {
        let field = server.get("oauth")?;
        let mistakes = self.diagnostics.len();
        if field.node.as_object().is_some() {
            let members = self.record(Some(field), &keys::OAUTH);
            for (member, _) in members.iter().filter(|(member, _)| to_value(member.node).is_null()) {
                self.error(member.span(), format!("`{}` must not be null", member.key), "leave it out");
            }
            members.get("client_secret").into_iter().for_each(|secret| self.refuse_literal_secret(secret, |_| true));
        }
        self.checked(Some(field).filter(|_| self.diagnostics.len() == mistakes), Place::Startup, crate::oauth::read)
    }

    fn requirements_of_server(&mut self, field: Option<Field<'_>>) -> Requires {
        let requires = self.requires(field, Action::Tool).unwrap_or_default();
        let needs_catalog =
            [&requires.tools, &requires.arguments, &requires.capabilities].iter().any(|names| !names.is_empty());
        if let Some(field) = field.filter(|_| needs_catalog) {
            self.error(
                field.span(),
                "a server can require only `env` and `programs`",
                "put the rest into a case's `requires`",
            );
        }
        requires
    }

    /// A setting that would be ignored is a mistake.
    fn refuse_idle_settings(&mut self, members: Members<'_>, is_named: bool) {
        let has_url = members.get("url").is_some();
        for (member, at) in members.iter() {
            let help = match member.key {
                "headers" | "oauth" | "ca_file" if !has_url => "it needs a `url`",
                "args" | "cwd" if has_url && members.get("command").is_none() => "it needs a `command`",
                "snapshot" if !is_named => "with a single `server`, it belongs at the top of the protocol",
                _ => continue,
            };
            self.error(at, format!("`{}` has no meaning here", member.key), help);
        }
    }

    pub(super) fn refuse_typed_secrets(&mut self, members: Members<'_>, url: Option<&Template>) {
        let inside = |key| {
            Members(members.get(key).and_then(|field| field.node.as_object()).map_or(&[], |object| &object.properties))
        };
        self.refuse_secret_variables(inside("env"));
        for (header, _) in inside("headers").iter() {
            self.refuse_literal_secret(header, |value| {
                is_secret_name(header.key) && !urls::secrets_in_header(header.key, value).is_empty()
            });
        }
        let url = url.and_then(|url| url.literal()?.as_str()).unwrap_or_default();
        let args = members.get("args").and_then(|args| settings::words(&to_value(args.node)).ok()).unwrap_or_default();
        // As in `env`, a name alone does not tell: many a `--key` is none.
        let in_args = secrets_in_command_line(&args)
            .into_iter()
            .filter(|secret| looks_generated(secret.as_bytes()) && !secret.contains("${{"));
        let is_allowed =
            |secret: &String| self.protocol.secrets.allow.iter().any(|allow| allow.is_match(secret.as_bytes()));
        let typed = Vec::from_iter(
            urls::secrets_in_url(url)
                .into_iter()
                .map(str::to_owned)
                .chain(in_args)
                .filter(|secret| !is_allowed(secret)),
        );
        self.typed_secrets.extend(typed);
    }
}

/// The command with its arguments, or else the URL.
fn as_written(members: Members<'_>) -> String {
    let keys: &[&str] = if members.get("command").is_some() { &["command", "args"] } else { &["url"] };
    let written = keys.iter().filter_map(|key| members.get(key)).map(|field| to_value(field.node));
    let words = written.flat_map(|value| if let Value::Array(words) = value { words } else { vec![value] });
    words.map(|word| Template::text_of(&word).into_owned()).collect::<Vec<_>>().join(" ")
}
