//! The one set of secrets of a run. `run`, `record`, `init` and `seal` all gather it here.

use std::collections::HashSet;
use std::sync::Arc;

use campaign_evidence::sha256_hex;
use campaign_protocol::SecretRules;
use campaign_protocol::command_line::secrets_in_command_line;
use campaign_redact::{Secrets, credentials_in};
use indexmap::IndexMap;

#[derive(Clone)]
pub struct RunSecrets {
    secrets: Secrets,
    /// By value: how a message names it.
    names: IndexMap<String, String>,
    /// What is part of it has been judged harmless with the rest.
    protocol_text: Arc<str>,
    /// It is no secret, even as the value of a `--session-key`.
    pub campaign_id: String,
}

impl RunSecrets {
    /// Those of this process's environment.
    pub fn new(rules: &SecretRules, protocol_text: &str) -> RunSecrets {
        let secrets = Secrets { patterns: rules.patterns.clone(), allow: rules.allow.clone(), ..Secrets::default() };

        let mut all = RunSecrets {
            secrets,
            names: IndexMap::new(),
            protocol_text: protocol_text.into(),
            campaign_id: String::new(),
        };
        for (name, value) in rules.env.iter().filter_map(|name| Some((name, std::env::var(name).ok()?))) {
            all.declare(&format!("the variable {name}"), &value);
        }
        for (name, value) in std::env::vars_os() {
            let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
            credentials_in(&name, &value).into_iter().for_each(|secret| all.add_ambient(&name, secret));
        }
        all
    }

    /// For a server that has no protocol yet. `given` are those that the caller knows of.
    pub fn of_command(given: &Secrets, argv: &[String]) -> RunSecrets {
        let rules =
            SecretRules { patterns: given.patterns.clone(), allow: given.allow.clone(), ..SecretRules::default() };
        let mut all = RunSecrets::new(&rules, "");
        all.add_command_line("the command line", argv);
        given.declared.iter().for_each(|secret| all.declare("a credential in the command line", secret));
        given.ambient.iter().for_each(|secret| all.add_ambient("of the server's", secret));
        all
    }

    /// A value that is expected to turn up. `name` is how a message names it.
    pub fn declare(&mut self, name: &str, value: &str) {
        if !value.is_empty() && !self.secrets.declared.iter().any(|known| known == value) {
            self.secrets.declared.push(value.to_owned());
            self.names.entry(value.to_owned()).or_insert_with(|| name.to_owned());
        }
    }

    /// Values that only their place shows to be secret, such as a header or a URL.
    pub fn add_found<T: AsRef<str>>(&mut self, place: &str, found: impl IntoIterator<Item = T>) {
        for secret in found {
            if !self.is_public(secret.as_ref()) {
                self.declare(&format!("a credential in {place}"), secret.as_ref());
            }
        }
    }

    pub fn add_command_line(&mut self, place: &str, words: &[String]) {
        self.add_found(place, secrets_in_command_line(words));
    }

    /// What a variable holds is a finding if it turns up.
    pub fn add_variable(&mut self, name: &str, value: &str) {
        for secret in credentials_in(name, value) {
            if !self.is_public(secret) {
                self.add_ambient(name, secret);
            }
        }
    }

    fn add_ambient(&mut self, variable: &str, value: &str) {
        if !self.names.contains_key(value) {
            self.secrets.ambient.push(value.to_owned());
            self.names.insert(value.to_owned(), format!("the variable {variable}"));
        }
    }

    fn is_public(&self, value: &str) -> bool {
        let escaped = serde_json::Value::from(value).to_string();
        value == self.campaign_id || self.protocol_text.contains(&escaped[1..escaped.len() - 1])
    }

    pub fn count(&self) -> usize {
        self.names.len()
    }

    pub fn for_redactor(&self) -> Secrets {
        self.secrets.clone()
    }

    /// What an unsealed run keeps, so that `seal` can tell which of them it lacks.
    pub fn checks(&self, campaign_id: &str) -> Vec<String> {
        self.names.iter().map(|(value, name)| format!("{} {name}", check_of(campaign_id, value))).collect()
    }

    /// The names of the secrets behind `checks` that are not among these.
    pub fn lacking(&self, campaign_id: &str, checks: &[String]) -> Vec<String> {
        let known: HashSet<String> = self.names.keys().map(|value| check_of(campaign_id, value)).collect();
        let checks = checks.iter().map(|check| check.split_once(' ').unwrap_or((check, "a declared value")));
        let mut names =
            Vec::from_iter(checks.filter(|(check, _)| !known.contains(*check)).map(|(_, name)| name.to_owned()));
        names.dedup();
        names
    }
}

/// Long enough to tell a wrong value from the right one, and far too short to identify it.
fn check_of(campaign_id: &str, value: &str) -> String {
    sha256_hex(format!("{campaign_id}\0{value}").as_bytes())[..4].to_owned()
}
