//! What templates see.

use std::borrow::Cow;
use std::cell::Cell;
use std::path::Path;

use campaign_course::WithSecrets;
use campaign_course::render::{RenderError, Renderer};
use campaign_evidence::layout;
use campaign_expr::{Scope, Template};
use campaign_protocol::command_line::secrets_in_command_line;
use campaign_protocol::{Protocol, ServerId, settings};
use campaign_redact::Redactor;
use campaign_score::{Bindings, CaseStore, INPUT_SCHEMAS, add_input_schemas};
use serde_json::{Value, json};

/// The variables that are known before the server starts, as an object.
pub fn surroundings(protocol_dir: &Path, run_dir: &Path, campaign_id: &str) -> Value {
    let text = |path: &Path| path.to_string_lossy().into_owned();
    let env: Value = std::env::vars_os()
        .map(|(name, value)| (name.to_string_lossy().into_owned(), value.to_string_lossy().into_owned()))
        .collect();
    json!({
        "env": env,
        "params": {},
        "run": {"id": campaign_id, "dir": text(run_dir), "workspace": text(&run_dir.join(layout::WORKSPACE))},
        "protocol": {"dir": text(protocol_dir)},
        "runner": std::env::current_exe().ok().as_deref().map(text),
    })
}

/// What templates see of a run: real values, credentials included.
pub struct RealValues<'a> {
    protocol: &'a Protocol,
    surroundings: &'a Value,
    redactor: &'a Redactor,
    pub cases: CaseStore<'a>,
    pub catalog: Option<WithSecrets<Value>>,
    /// By name, in a protocol with `servers`.
    catalogs: Value,
    input_schemas: Value,
    pub met_old_arithmetic: Cell<bool>,
}

impl<'a> RealValues<'a> {
    pub fn new(protocol: &'a Protocol, surroundings: &'a Value, redactor: &'a Redactor) -> Self {
        RealValues {
            protocol,
            surroundings,
            redactor,
            cases: CaseStore::under(&protocol.template_reads, protocol.rules),
            catalog: None,
            catalogs: json!({}),
            input_schemas: Value::Null,
            met_old_arithmetic: false.into(),
        }
    }

    pub fn workspace(&self) -> &str {
        self.surroundings["run"]["workspace"].as_str().unwrap_or_default()
    }

    pub fn set_catalog(&mut self, server: ServerId, catalog: WithSecrets<Value>) {
        add_input_schemas(&mut self.input_schemas, self.protocol, server, catalog.real());
        if let Some(name) = self.protocol.server_name(server) {
            self.catalogs[name] = catalog.real().clone();
        }
        if server == 0 {
            self.catalog = Some(catalog);
        }
    }

    /// The command line of an `exec` can show a variable to be a credential, whatever its name.
    pub fn learn_secrets_in(&self, argv: &Value) {
        let variables = || self.surroundings["env"].as_object().into_iter().flat_map(|env| env.values());
        for secret in secrets_in_command_line(&settings::argv(argv).unwrap_or_default()) {
            if variables().any(|value| *value == secret) {
                self.redactor.finder().learn(&secret);
            }
        }
    }

    pub fn templates<'t>(&'t self, bindings: Option<&'t Bindings>) -> Templates<'t> {
        Templates {
            cases: Some(self.cases.value()),
            catalog: self.catalog.as_ref().map(WithSecrets::real),
            catalogs: Some(&self.catalogs),
            input_schemas: Some(&self.input_schemas),
            bindings,
            met_old_arithmetic: Some(&self.met_old_arithmetic),
            ..Templates::at_startup(self.surroundings, self.redactor)
        }
    }
}

pub struct Templates<'a> {
    surroundings: &'a Value,
    cases: Option<&'a Value>,
    catalog: Option<&'a Value>,
    catalogs: Option<&'a Value>,
    input_schemas: Option<&'a Value>,
    bindings: Option<&'a Bindings>,
    met_old_arithmetic: Option<&'a Cell<bool>>,
    redactor: &'a Redactor,
}

impl Scope for Templates<'_> {
    fn get(&self, name: &str) -> Option<Cow<'_, Value>> {
        let value = match name {
            "cases" => self.cases,
            "catalog" => self.catalog,
            "catalogs" => self.catalogs,
            INPUT_SCHEMAS => self.input_schemas,
            _ => self.surroundings.get(name),
        };
        value.map(Cow::Borrowed).or_else(|| self.bindings?.get(name))
    }

    fn note_old_arithmetic(&self) {
        self.met_old_arithmetic.iter().for_each(|met| met.set(true));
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
        Templates {
            surroundings,
            cases: None,
            catalog: None,
            catalogs: None,
            input_schemas: None,
            bindings: None,
            met_old_arithmetic: None,
            redactor,
        }
    }

    /// The error quotes no credential.
    pub fn render_quotably(&self, template: &Template) -> Result<Value, String> {
        template.render(self).map_err(|_| {
            let masked = template.render(&Masked(self));
            masked.map_or_else(|error| error.0, |_| "a value in it is of no use here".to_owned())
        })
    }
}

impl Renderer for Templates<'_> {
    fn variable(&self, name: &str) -> Option<Cow<'_, Value>> {
        self.get(name)
    }

    fn render(&self, key: &str, template: &Template) -> Result<Value, RenderError> {
        self.render_quotably(template).map_err(|why| RenderError::Failed { key: key.to_owned(), why })
    }
}
