//! What templates see.

use std::borrow::Cow;
use std::path::Path;

use campaign_evidence::layout;
use campaign_expr::{Scope, Template};
use campaign_protocol::settings::Checked;
use campaign_redact::Redactor;
use serde_json::{Value, json};

/// The variables that are known before the server starts, as an object.
pub fn surroundings(protocol_dir: &Path, run_dir: &Path) -> Value {
    let text = |path: &Path| path.to_string_lossy().into_owned();
    let env: Value = std::env::vars_os()
        .map(|(name, value)| (name.to_string_lossy().into_owned(), value.to_string_lossy().into_owned()))
        .collect();
    json!({
        "env": env,
        "params": {},
        "run": {"id": run_dir.file_name().map(|id| id.to_string_lossy()), "dir": text(run_dir), "workspace": text(&run_dir.join(layout::WORKSPACE))},
        "protocol": {"dir": text(protocol_dir)},
        "runner": std::env::current_exe().ok().as_deref().map(text),
    })
}

/// Real values, credentials included.
pub struct Templates<'a> {
    pub surroundings: &'a Value,
    pub more: [(&'static str, Option<&'a Value>); 3],
    pub redactor: &'a Redactor,
}

impl Scope for Templates<'_> {
    fn get(&self, name: &str) -> Option<Cow<'_, Value>> {
        self.more
            .iter()
            .find(|(known, _)| *known == name)
            .map_or_else(|| self.surroundings.get(name), |(_, value)| *value)
            .map(Cow::Borrowed)
    }
}

/// The same scope, fit to be quoted. A message cuts values short, and half a credential is no longer recognised.
struct Masked<'a>(&'a Templates<'a>);

impl Scope for Masked<'_> {
    fn get(&self, name: &str) -> Option<Cow<'_, Value>> {
        let mut value = self.0.get(name)?.into_owned();
        if name == "env" {
            value.as_object_mut()?.values_mut().for_each(|hidden| *hidden = "…".into());
        }
        Some(Cow::Owned(self.0.redactor.quiet().record(value).into_inner()))
    }
}

impl<'a> Templates<'a> {
    pub fn at_startup(surroundings: &'a Value, redactor: &'a Redactor) -> Self {
        Templates { surroundings, more: [("", None); 3], redactor }
    }

    /// Renders the template under `key`, and gives it a type with `read`.
    pub fn read<T>(
        &self,
        key: &str,
        template: &Template,
        read: impl FnOnce(&Value) -> Checked<T>,
    ) -> Result<T, String> {
        read(&self.render(key, template)?).map_err(|why| format!("`{key}` {why}"))
    }

    pub fn render(&self, key: &str, template: &Template) -> Result<Value, String> {
        template.render(self).map_err(|_| {
            let why = template
                .render(&Masked(self))
                .map_or_else(|error| error.0, |_| "a value in it is of no use here".to_owned());
            format!("the template in `{key}` failed: {why}")
        })
    }
}
