//! The `secrets` section, and credentials typed into the protocol, which would be stored with every run.

use campaign_redact::{Finder, MIN_DECLARED_CHARS, PATTERN, Secrets, is_secret_name, looks_generated};
use regex::bytes::Regex;

use super::loader::{Loader, Origin};
use super::nodes::{Field, Members};
use crate::{keys, settings};

const WAY_OUT: &str =
    "pass it as `${{ env.NAME }}` and list NAME in `secrets.env`; if it is harmless, match it in `secrets.allow`";

impl Loader<'_> {
    pub(super) fn secrets(&mut self, field: Option<Field<'_>>) {
        let members = self.record(field, &keys::SECRETS);
        for variable in self.list(members.get("env")) {
            let Some(name) = self.setting(Some(variable), settings::name) else { continue };
            let length = std::env::var(&name).map_or(0, |value| value.chars().count());
            if (1..MIN_DECLARED_CHARS).contains(&length) && matches!(self.origin, Origin::Folder(_)) {
                let message = format!(
                    "the value of {name} is under {MIN_DECLARED_CHARS} characters, too short to tell from other text"
                );
                self.error(variable.span(), message, "use a longer secret, or do not declare it");
            }
            self.protocol.secrets.env.push(name);
        }
        self.protocol.secrets.patterns = self.regexes(members.get("patterns"));
        self.protocol.secrets.allow = self.regexes(members.get("allow"));
        let on_finding = self.setting(members.get("on_finding"), |value| settings::choice(value, &["fail", "redact"]));
        self.protocol.secrets.tolerate_findings = on_finding == Some(1);
    }

    fn regexes(&mut self, field: Option<Field<'_>>) -> Vec<Regex> {
        let compile = |value: &serde_json::Value| match Regex::new(&settings::text(value)?) {
            Ok(regex) if regex.is_match(b"") => {
                Err("has a regular expression that matches empty text, and so everything".to_owned())
            }
            Ok(regex) => Ok(regex),
            Err(error) => Err(format!(
                "has an invalid regular expression: {}",
                error.to_string().lines().last().unwrap_or_default()
            )),
        };
        self.list(field).filter_map(|pattern| self.setting(Some(pattern), compile)).collect()
    }

    pub(super) fn refuse_secret_variables(&mut self, env: Members<'_>) {
        for (variable, _) in env.iter() {
            let declared = self.protocol.secrets.env.iter().any(|name| name == variable.key);
            self.refuse_literal_secret(variable, |value| {
                declared || is_secret_name(variable.key) && looks_generated(value.as_bytes())
            });
        }
    }

    /// Refuses a literal in a place that is meant for a secret, by treating it as a declared value.
    pub(super) fn refuse_literal_secret(&mut self, field: Field<'_>, is_secret: impl Fn(&str) -> bool) {
        let Some(value) = field.node.as_string_lit().map(|text| &*text.value) else { return };
        let allowed = self.protocol.secrets.allow.iter().any(|allow| allow.is_match(value.as_bytes()));
        if !value.is_empty() && !value.contains("${{") && !allowed && is_secret(value) {
            self.typed_secrets.push(value.to_owned());
        }
    }

    pub(super) fn secrets_to_refuse(&self) -> Secrets {
        let mut secrets = self.protocol.secrets.in_environment();
        secrets.declared.retain(|value| value.chars().count() >= MIN_DECLARED_CHARS);
        secrets.declared.extend_from_slice(&self.typed_secrets);
        secrets
    }

    pub(super) fn refuse_credentials(&mut self, finder: &Finder) {
        if let Some(problem) = self.protocol.credential_in_a_name(finder) {
            self.error(0..1, problem, "");
        }
        let rules = &self.protocol.secrets;
        // A pattern often matches its own text.
        let own: Vec<String> = rules
            .patterns
            .iter()
            .chain(&rules.allow)
            .map(|regex| serde_json::Value::from(regex.as_str()).to_string())
            .collect();
        let own: Vec<_> =
            own.iter().flat_map(|text| self.text.match_indices(text).map(|(at, text)| at..at + text.len())).collect();
        for found in finder.find(self.text.as_bytes()) {
            if found.rule == PATTERN && own.iter().any(|own| own.contains(&found.range.start)) {
                continue;
            }
            let value = self.text.get(found.range.clone());
            let variable = std::env::vars_os()
                .find(|(name, known)| is_secret_name(&name.to_string_lossy()) && known.to_str() == value);
            let what =
                variable.map_or(found.rule.to_owned(), |(name, _)| format!("the value of {}", name.to_string_lossy()));
            self.error(found.range, format!("a credential is typed into the protocol ({what})"), WAY_OUT);
        }
    }
}
