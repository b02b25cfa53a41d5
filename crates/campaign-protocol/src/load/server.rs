//! The `server` section.

use campaign_evidence::Action;
use campaign_expr::Template;
use serde_json::Value;

use super::expressions::Place;
use super::loader::Loader;
use super::nodes::{Field, Members};
use super::tree::to_value;
use crate::model::ServerSpec;
use crate::{keys, settings};

impl Loader<'_> {
    fn server_setting<T>(
        &mut self,
        members: Members<'_>,
        key: &'static str,
        read: impl FnOnce(&Value) -> settings::Checked<T>,
    ) -> Option<Template> {
        let template = self.checked(members.get(key), Place::Startup, read)?;
        self.protocol.server.settings.insert(key, template.clone());
        Some(template)
    }

    pub(super) fn server(&mut self, field: Option<Field<'_>>) {
        let members = self.record(field, &keys::SERVER);
        self.protocol.server_spec = ServerSpec {
            command: self.server_setting(members, "command", settings::name),
            args: self.server_setting(members, "args", settings::words),
            env: self.server_setting(members, "env", settings::environment),
            inherit_env: self.server_setting(members, "inherit_env", settings::inheritance),
            cwd: self.server_setting(members, "cwd", settings::name),
            era: self.server_setting(members, "era", settings::era),
            startup_timeout: self.server_setting(members, "startup_timeout", settings::timeout),
            restarts: self.server_setting(members, "restarts", settings::count),
            max_message_bytes: self.server_setting(members, "max_message_bytes", settings::positive),
            roots: self.server_setting(members, "roots", settings::roots),
            env_file: self.server_setting(members, "env_file", settings::name),
            is_lenient: self.setting(members.get("lenient"), settings::flag).unwrap_or(false),
            capabilities: self.server_setting(members, "capabilities", settings::object),
        };
        if let Some(env) = members.get("env").and_then(|env| env.node.as_object()) {
            self.refuse_secret_variables(Members(&env.properties));
        }
        let written =
            ["command", "args"].into_iter().filter_map(|key| members.get(key)).map(|field| to_value(field.node));
        let words = written.flat_map(|value| if let Value::Array(words) = value { words } else { vec![value] });
        self.protocol.server.written =
            words.map(|word| Template::text_of(&word).into_owned()).collect::<Vec<_>>().join(" ");
        for entry in self.list(members.get("on_start")) {
            let members = self.record(Some(entry), &keys::CALL);
            let call = self.call(entry, members, &Action::NAMES[..4], Place::Startup);
            self.protocol.server.on_start.push(call);
        }
    }
}
