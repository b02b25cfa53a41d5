//! The `server` and `services` sections with their templates rendered.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use campaign_course::UnredactedServer;
use campaign_course::render::{RenderError, Renderer};
use campaign_evidence::events::ServerSetup;
use campaign_expr::Template;
use campaign_mcp::Launch;
use campaign_mcp::http::{AuthError, Authorizer, Person, Secrets};
use campaign_mcp::http::{Endpoint, EndpointError, Readiness};
use campaign_protocol::oauth::{self, OAuth};
use campaign_protocol::{Loaded, Requires, ServerId, ServerSpec, Service, settings, urls};
use campaign_redact::MIN_DECLARED_CHARS;
use campaign_redact::Redactor;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::driving::scope::Templates;
use crate::planning::secrets::RunSecrets;

/// It holds real values.
pub struct ServerPlan {
    /// Its command is empty if the server is only reached, and not started.
    pub launch: Launch,
    pub endpoint: Option<Endpoint>,
    /// Its `private_key` is the key itself.
    pub oauth: Option<OAuth>,
    /// Present in `login`.
    pub person: Option<Arc<dyn Person>>,
    /// How messages name the program.
    pub label: String,
    pub setup: ServerSetup,
    pub roots: Option<Value>,
}

impl ServerPlan {
    pub fn with_defaults(launch: Launch) -> ServerPlan {
        ServerPlan {
            label: launch.command.clone(),
            launch,
            endpoint: None,
            oauth: None,
            person: None,
            setup: ServerSetup::default(),
            roots: None,
        }
    }

    /// What the server hands out is declared to `redactor`.
    pub fn secrets(redactor: &Arc<Redactor>) -> Secrets {
        let redactor = redactor.clone();
        Secrets::new(move |secret| redactor.finder().learn(secret))
    }

    pub fn authorizer(&self, secrets: Secrets) -> Option<Result<Authorizer, AuthError>> {
        Some(Authorizer::new(self.endpoint.as_ref()?, self.oauth.clone()?, self.person.clone(), secrets))
    }

    pub fn private(&self) -> UnredactedServer {
        UnredactedServer { setup: Some(self.setup.clone()), roots: self.roots.clone() }
    }

    /// Those of `variables` and `programs` that this machine lacks.
    pub fn missing(&self, variables: &[String], programs: &[String]) -> Vec<String> {
        let value_of = |name: &str| self.launch.variable(name).map(ToOwned::to_owned).or(std::env::var_os(name));
        let variables = variables.iter().filter(|name| value_of(name).is_none_or(|value| value.is_empty()));
        let programs = programs.iter().filter(|name| self.launch.find(name).is_none());
        Requires::describe(variables, programs)
    }
}

/// Why a protocol cannot be run with these params, in this environment.
#[derive(Debug, thiserror::Error)]
pub enum PlanError {
    #[error(transparent)]
    Template(#[from] RenderError),
    #[error(transparent)]
    Endpoint(#[from] EndpointError),
    #[error(transparent)]
    OAuth(#[from] AuthError),
    #[error("{0} is under {MIN_DECLARED_CHARS} characters, too short to tell from other text; use a longer one")]
    ShortSecret(String),
    #[error("{0}")]
    Other(String),
}

/// Adds the texts in `value` to the declared secrets. `what` is how a message names it.
pub fn declare(what: &str, value: &Value, secrets: &mut RunSecrets) -> Result<(), PlanError> {
    match value {
        Value::Null => Ok(()),
        Value::Array(items) => items.iter().try_for_each(|item| declare(what, item, secrets)),
        Value::Object(members) => members.values().try_for_each(|member| declare(what, member, secrets)),
        scalar => match Template::text_of(scalar) {
            text if text.is_empty() => Ok(()),
            text if text.chars().count() < MIN_DECLARED_CHARS => Err(PlanError::ShortSecret(what.to_owned())),
            text => {
                secrets.declare(what, &text);
                Ok(())
            }
        },
    }
}

/// Also adds the secrets in the server's environment to `secrets`.
pub fn resolve_server(
    loaded: &Loaded,
    server: ServerId,
    templates: &Templates<'_>,
    secrets: &mut RunSecrets,
) -> Result<ServerPlan, PlanError> {
    let spec = loaded.protocol.spec_of(server);
    let (launch, label) = program("server", loaded, spec, templates, secrets)?;
    let roots = templates.read_if_given("server.roots", &spec.roots, settings::roots)?;
    let mut plan = ServerPlan {
        label,
        setup: campaign_course::setup::server(&loaded.protocol, server, templates)?,
        endpoint: endpoint(loaded, spec, templates, secrets)?,
        oauth: oauth(loaded, spec, templates, secrets)?,
        person: None,
        roots: roots.map(|roots| roots.into_iter().map(|(place, name)| root(&loaded.dir, place, name)).collect()),
        launch,
    };
    plan.authorizer(Secrets::new(|_| {})).transpose()?;
    plan.setup.missing = plan.missing(&spec.requires.env, &spec.requires.programs);
    Ok(plan)
}

/// It holds real values.
pub struct ServicePlan {
    pub name: String,
    pub launch: Launch,
    /// How messages name the program.
    pub label: String,
    pub readiness: Readiness,
    pub startup_timeout: Duration,
}

/// As [`resolve_server`]. `port` is the service's own.
pub fn resolve_service(
    loaded: &Loaded,
    (name, service): (&String, &Service),
    port: u16,
    templates: &Templates<'_>,
    secrets: &mut RunSecrets,
) -> Result<ServicePlan, PlanError> {
    let section = format!("services.{name}");
    let (launch, label) = program(&section, loaded, &service.program, templates, secrets)?;
    let key = format!("{section}.startup_timeout");
    let timeout = templates.read_if_given(&key, &service.program.startup_timeout, settings::timeout)?;
    let readiness = match templates.read_if_given(&format!("{section}.ready"), &service.ready, settings::url)? {
        Some(url) => Readiness::Answers200(Box::new(Endpoint::new(&url, &[], None, true)?)),
        None => Readiness::PortAccepts(port),
    };
    let startup_timeout = timeout.unwrap_or(ServerSetup::default().startup_timeout);
    Ok(ServicePlan { name: name.clone(), launch, label, readiness, startup_timeout })
}

/// How to start the program of a server or a service, and how messages name it. `section` is how they name its keys.
fn program(
    section: &str,
    loaded: &Loaded,
    spec: &ServerSpec,
    templates: &Templates<'_>,
    secrets: &mut RunSecrets,
) -> Result<(Launch, String), PlanError> {
    let key = |name: &str| format!("{section}.{name}");
    let env = environment(section, loaded, spec, templates, secrets)?;
    let cwd = templates.read_if_given(&key("cwd"), &spec.cwd, settings::name)?;
    let launch = Launch {
        command: templates.read_if_given(&key("command"), &spec.command, settings::name)?.unwrap_or_default(),
        args: templates.read_if_given(&key("args"), &spec.args, settings::words)?.unwrap_or_default(),
        cwd: cwd.map_or_else(|| loaded.dir.clone(), |cwd| loaded.dir.join(cwd)),
        base: loaded.dir.clone(),
        env,
    };
    secrets.add_command_line(&key("args"), &launch.args);
    // A template can give a path of this machine, which the evidence must not hold.
    let label = match spec.command.as_ref().and_then(Template::literal) {
        Some(_) => launch.command.clone(),
        None => launch.command.rsplit('/').next().unwrap_or_default().to_owned(),
    };
    Ok((launch, label))
}

/// Also declares what is secret in the URL and the headers, so that no echo of it reaches the evidence.
fn endpoint(
    loaded: &Loaded,
    spec: &ServerSpec,
    templates: &Templates<'_>,
    secrets: &mut RunSecrets,
) -> Result<Option<Endpoint>, PlanError> {
    let Some(url) = templates.read_if_given("server.url", &spec.url, settings::url)? else { return Ok(None) };
    let headers = templates.read_if_given("server.headers", &spec.headers, settings::headers)?.unwrap_or_default();
    secrets.add_found("server.headers", headers.iter().flat_map(|(name, value)| urls::secrets_in_header(name, value)));
    secrets.add_found("server.url", [urls::secrets_in_url(&url), urls::likely_secrets_in_url(&url)].concat());
    let ca_file =
        templates.read_if_given("server.ca_file", &spec.ca_file, settings::name)?.map(|file| loaded.dir.join(file));
    Ok(Some(Endpoint::new(&url, &headers, ca_file.as_deref(), spec.command.is_some())?))
}

fn oauth(
    loaded: &Loaded,
    spec: &ServerSpec,
    templates: &Templates<'_>,
    secrets: &mut RunSecrets,
) -> Result<Option<OAuth>, PlanError> {
    let Some(mut oauth) = templates.read_if_given("server.oauth", &spec.oauth, oauth::read)?.flatten() else {
        return Ok(None);
    };
    let headers = templates.read_if_given("server.headers", &spec.headers, settings::headers)?.unwrap_or_default();
    if headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("authorization")) {
        return Err(PlanError::Other("the server has both `oauth` and an Authorization header; keep one".to_owned()));
    }
    declare("server.oauth.client_secret", &oauth.client_secret.clone().into(), secrets)?;
    if let Some(key) = &mut oauth.private_key {
        if !key.contains("-----BEGIN") {
            let unreadable = |error| AuthError::Key(format!("it is neither PEM nor a file that can be read ({error})"));
            *key = campaign_json::read_text(&loaded.dir.join(&*key)).map_err(unreadable)?;
        }
        declare("server.oauth.private_key", &key.trim().into(), secrets)?;
    }
    Ok(Some(oauth))
}

/// They were free a moment ago, and differ from each other.
pub fn free_ports(count: usize) -> Result<Vec<u16>, PlanError> {
    let listeners: std::io::Result<Vec<_>> =
        (0..count).map(|_| std::net::TcpListener::bind(("127.0.0.1", 0))).collect();
    let ports =
        listeners.and_then(|listeners| listeners.iter().map(|listener| Ok(listener.local_addr()?.port())).collect());
    ports.map_err(|error| PlanError::Other(format!("there is no free port on loopback: {error}")))
}

fn environment(
    section: &str,
    loaded: &Loaded,
    spec: &ServerSpec,
    templates: &Templates<'_>,
    secrets: &mut RunSecrets,
) -> Result<BTreeMap<OsString, OsString>, PlanError> {
    let key = |name: &str| format!("{section}.{name}");
    let inherited = templates.read_if_given(&key("inherit_env"), &spec.inherit_env, settings::inheritance)?.flatten();
    let inherits =
        |name: &OsString| inherited.as_ref().is_none_or(|names| names.iter().any(|kept| name == kept.as_str()));
    let mut env: BTreeMap<OsString, OsString> = std::env::vars_os().filter(|(name, _)| inherits(name)).collect();
    let from_file = templates.read_if_given(&key("env_file"), &spec.env_file, settings::name)?;
    let from_file = from_file.map(|file| read_env_file(&loaded.dir.join(file))).transpose()?.unwrap_or_default();
    let given = templates.read_if_given(&key("env"), &spec.env, settings::environment)?.unwrap_or_default();
    for (name, value) in from_file.into_iter().map(|(name, value)| (name, Some(value))).chain(given) {
        let Some(value) = value else {
            env.remove(&OsString::from(name));
            continue;
        };
        if loaded.protocol.secrets.env.contains(&name) {
            declare(&format!("the value of {section}.env.{name}"), &value.as_str().into(), secrets)?;
        } else {
            secrets.add_variable(&name, &value);
        }
        env.insert(name.into(), value.into());
    }
    Ok(env)
}

/// The variables of a `.env` file.
pub fn read_env_file(path: &Path) -> Result<Vec<(String, String)>, PlanError> {
    let unreadable = |why: &dyn std::fmt::Display| PlanError::Other(format!("cannot read {}: {why}", path.display()));
    let text = campaign_json::read_text(path).map_err(|error| unreadable(&error))?;
    // The library's message quotes the line, which may be a credential.
    let bad_line = |number: usize| {
        unreadable(&format!("its variable number {number} is not NAME=VALUE; quote a value with spaces"))
    };
    dotenvy::from_read_iter(text.as_bytes())
        .zip(1..)
        .map(|(variable, number)| variable.map_err(|_| bad_line(number)))
        .collect()
}

/// Keeps git, started in the run folder, from finding a repository above it.
pub fn confine_git(launch: &mut Launch, run_dir: &Path) {
    let ceilings = launch.env.entry("GIT_CEILING_DIRECTORIES".into()).or_default();
    let mut ours = run_dir.parent().unwrap_or(run_dir).as_os_str().to_owned();
    if !ceilings.is_empty() {
        ours.push(":");
        ours.push(&*ceilings);
    }
    *ceilings = ours;
}

fn root(base: &Path, place: String, name: Option<String>) -> Value {
    const IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    let path: PathBuf = base.join(&place).components().collect();
    let uri = if place.contains("://") {
        place
    } else {
        format!("file://{}", utf8_percent_encode(&path.to_string_lossy(), IN_PATH))
    };
    name.map_or_else(|| json!({"uri": uri}), |name| json!({"uri": uri, "name": name}))
}
