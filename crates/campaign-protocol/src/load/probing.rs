//! `deny`, `allow`, and a case's `generate` and `headers`.

use campaign_redact::is_secret_name;

use super::expressions::Place;
use super::loader::Loader;
use super::nodes::{Field, Members};
use crate::keys;
use crate::lint_levels::{LintLevels, lint_names};
use crate::repeat::{self, Generate, Repeat};
use crate::settings;

impl Loader<'_> {
    pub(super) fn lint_levels(&mut self, top: Members<'_>) {
        let denies_all =
            top.get("deny").and_then(|deny| deny.node.as_string_lit()).is_some_and(|text| text.value == "all");
        let denied = self.setting(top.get("deny").filter(|_| !denies_all), lint_names).unwrap_or_default();
        let allowed = self.setting(top.get("allow"), lint_names).unwrap_or_default();
        self.protocol.lints = LintLevels { denies_all, denied, allowed };
    }

    /// Its trials are those of a `repeat`.
    pub(super) fn generate(&mut self, case: Members<'_>) -> Option<(Generate, Repeat)> {
        let field = case.get("generate")?;
        if case.get("tool").is_none() {
            self.error(
                field.span(),
                "`generate` draws the arguments of a tool, and this case calls none",
                "put it beside `tool`",
            );
        }
        for (other, at) in case.iter().filter(|(other, _)| ["repeat", "golden"].contains(&other.key)) {
            self.error(
                at,
                format!("`{}` cannot go with `generate`", other.key),
                "its trials differ; give their number in `generate`",
            );
        }
        self.protocol.has_generated_cases = true;
        self.protocol.has_trials |= self.flows.is_empty();
        let is_record = field.node.as_object().is_some();
        let members = self.record(is_record.then_some(field), &keys::GENERATE);
        let count =
            self.checked(if is_record { members.get("count") } else { Some(field) }, Place::Repeat, repeat::count);
        let generate = Generate {
            seed: self.checked(members.get("seed"), Place::Repeat, settings::count),
            is_invalid: self.setting(members.get("invalid"), settings::flag).unwrap_or(false),
        };
        Some((generate, Repeat { count, ..Repeat::default() }))
    }

    /// The names are in lower case.
    pub(super) fn headers_of_case(&mut self, field: Option<Field<'_>>, has_url: bool) -> Vec<(String, String)> {
        if let Some(field) = field.filter(|_| !has_url) {
            self.error(field.span(), "`headers` needs a call of a server with a `url`", "remove it");
        }
        let mut headers = Vec::new();
        for (header, at) in self.map(field).iter() {
            let name = header.key.to_ascii_lowercase();
            if is_secret_name(&name) || name.ends_with("authorization") || name == "cookie" {
                self.error(
                    at,
                    "a case's `headers` are stored as they are",
                    "put a credential into the server's `headers`",
                );
            } else if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
            {
                self.error(at, format!("{name:?} is no name of a header"), "use letters, digits and `-`");
            }
            let is_plain =
                |text: &String| text.bytes().all(|byte| (b' '..=b'~').contains(&byte)) && !text.contains("${{");
            let read = |value: &_| {
                settings::text(value)
                    .and_then(|text| Some(text).filter(is_plain).ok_or("must be plain ASCII, and no template".into()))
            };
            headers.extend(self.setting(Some(header), read).map(|value| (name, value)));
        }
        headers
    }
}
