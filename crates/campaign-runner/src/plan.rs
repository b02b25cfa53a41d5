//! Everything that can be worked out, or refused, before anything is started or written.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use campaign_evidence::layout;
use campaign_expr::Template;
use campaign_json::{Limits, type_name};
use campaign_protocol::{Loaded, Param, Protocol, Selection, settings};
use campaign_redact::{MIN_DECLARED_CHARS, Redactor, Secrets};
use campaign_snapshot::Snapshot;
use serde_json::Value;

use crate::scope::{Templates, surroundings};
use crate::server_plan::{ServerPlan, resolve_server};
use crate::{Error, Options};

pub struct Plan {
    pub surroundings: Value,
    pub redactor: Arc<Redactor>,
    pub declared: Vec<String>,
    pub server: ServerPlan,
    pub default_timeout: Duration,
    pub snapshot: Option<Snapshot>,
}

/// Refuses what [`crate::run`] would refuse, so that no run of several starts if one of them cannot.
pub fn validate(loaded: &Loaded, options: &Options) -> Result<(), Error> {
    select(&loaded.protocol, options)?;
    let folder = free_folder(&loaded.protocol, options)?;
    Plan::new(loaded, options, &folder).map(drop)
}

pub fn select(protocol: &Protocol, options: &Options) -> Result<Selection, Error> {
    Selection::new(protocol, &options.only).map_err(|glob| {
        let hint = campaign_json::did_you_mean(glob, protocol.cases.iter().map(|case| case.name.as_str()));
        Error::Usage(format!("--only {glob} matches no case; {hint}"))
    })
}

/// The run's folder, under an id that is free for now.
pub fn free_folder(protocol: &Protocol, options: &Options) -> Result<PathBuf, Error> {
    let parent = options.out.join(layout::experiment_folder(&protocol.experiment));
    let is_free = |folder: &PathBuf| folder.symlink_metadata().is_err();
    let Some(id) = &options.campaign_id else {
        let id = chrono::Utc::now().format("real_mcp_%Y%m%dT%H%M%SZ").to_string();
        let mut folders =
            std::iter::once(parent.join(&id)).chain((2u64..).map(|number| parent.join(format!("{id}_{number}"))));
        return Ok(folders.find(is_free).unwrap_or_default());
    };
    if !layout::is_campaign_id(id) {
        return Err(Error::Usage(format!(
            "--campaign-id {id:?} cannot name a folder; use up to 128 letters, digits, `_`, `-` or `.`"
        )));
    }
    let taken = || Error::Usage(format!("{} already exists; choose another --campaign-id", parent.join(id).display()));
    Some(parent.join(id)).filter(is_free).ok_or_else(taken)
}

impl Plan {
    pub fn new(loaded: &Loaded, options: &Options, folder: &Path) -> Result<Plan, Error> {
        let mut secrets = loaded.protocol.secrets.in_environment();
        let plan = Plan::resolve(loaded, options, folder, &mut secrets);
        plan.map_err(|why| Error::Usage(Redactor::new(secrets).quiet().text(&why).into_owned()))
    }

    fn resolve(loaded: &Loaded, options: &Options, folder: &Path, secrets: &mut Secrets) -> Result<Plan, String> {
        let protocol = &loaded.protocol;
        let folder = std::path::absolute(folder).map_err(|error| format!("--out cannot be resolved: {error}"))?;
        let mut surroundings = surroundings(&loaded.dir, &folder);
        let known = secrets.declared.len() + secrets.ambient.len();
        let mut redactor = Redactor::new(secrets.clone());
        for (name, param) in &protocol.params {
            let value = resolve_param(name, param, options, &Templates::at_startup(&surroundings, &redactor))?;
            if param.secret {
                declare(&value, secrets).map_err(|why| format!("the secret param {name} {why}"))?;
                redactor = Redactor::new(secrets.clone());
            }
            surroundings["params"][name] = value;
        }
        let templates = Templates::at_startup(&surroundings, &redactor);
        let server = resolve_server(loaded, &templates, secrets)?;
        let default_timeout = protocol
            .default_timeout
            .as_ref()
            .map(|timeout| templates.read("defaults.timeout", timeout, settings::timeout));
        let default_timeout = default_timeout.transpose()?.unwrap_or(Duration::from_secs(60));

        if secrets.declared.len() + secrets.ambient.len() > known {
            redactor = Redactor::new(secrets.clone());
            if !redactor.can_vouch_for(&loaded.json) {
                return Err(
                    "the value of a secret is also in the protocol's text, which is stored with the run; take it out"
                        .into(),
                );
            }
        }
        if !redactor
            .finder()
            .find(options.only.iter().chain(&options.campaign_id).cloned().collect::<Vec<_>>().join(" ").as_bytes())
            .is_empty()
        {
            return Err("--campaign-id or --only holds a credential; choose other names".into());
        }
        let snapshot = protocol
            .snapshot
            .as_ref()
            .map(|path| Snapshot::read(&loaded.dir.join(path)))
            .transpose()
            .map_err(|error| error.to_string())?;
        Ok(Plan {
            surroundings,
            redactor: Arc::new(redactor),
            declared: secrets.declared.clone(),
            server,
            default_timeout,
            snapshot,
        })
    }
}

fn resolve_param(name: &str, param: &Param, options: &Options, templates: &Templates<'_>) -> Result<Value, String> {
    let Some((_, given)) = options.set.iter().rfind(|(set, _)| set == name) else {
        let about = param.description.as_ref().map(|description| format!(" ({description})")).unwrap_or_default();
        let default = param
            .default
            .as_ref()
            .ok_or_else(|| format!("the param {name} has no value; give --set {name}=VALUE{about}"))?;
        return templates.render(&format!("params.{name}.default"), default);
    };
    let default = param.default.as_ref().and_then(|default| default.render(templates).ok());
    let Some(wanted) = default.filter(|default| !default.is_string() && !default.is_null()).as_ref().map(type_name)
    else {
        return Ok(given.as_str().into());
    };
    let parsed = campaign_json::parse(given, Limits::MESSAGE).ok().filter(|value| type_name(value) == wanted);
    parsed.ok_or_else(|| format!("--set {name} must be {wanted} in JSON, as its default is"))
}

pub fn declare(value: &Value, secrets: &mut Secrets) -> Result<(), String> {
    match value {
        Value::Null => Ok(()),
        Value::Array(items) => items.iter().try_for_each(|item| declare(item, secrets)),
        Value::Object(members) => members.values().try_for_each(|member| declare(member, secrets)),
        scalar => match Template::text_of(scalar) {
            text if text.is_empty() => Ok(()),
            text if text.chars().count() < MIN_DECLARED_CHARS => Err(format!(
                "is under {MIN_DECLARED_CHARS} characters, too short to tell from other text; use a longer one"
            )),
            text => {
                secrets.declared.push(text.into_owned());
                Ok(())
            }
        },
    }
}
