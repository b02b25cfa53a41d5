//! Starts a server only to read its catalog, for `init`, `check --live` and `snapshot save`.

use std::path::Path;
use std::sync::Arc;

use campaign_course::{Course, UnredactedInputs, UnredactedServer};
use campaign_evidence::events::{Opening, ServerSetup};
use campaign_evidence::{Catalog, IoContext};
use campaign_mcp::Launch;
use campaign_protocol::{Loaded, Protocol, ServerId};
use campaign_redact::{Redacted, Redactor, Secrets};
use serde_json::Value;

use crate::driving::driver::{Driver, DriverParts};
use crate::driving::journal::Journal;
use crate::driving::mailbox::{Clock, Mailbox};
use crate::driving::models::ModelLink;
use crate::driving::scope::RealValues;
use crate::driving::server_link::ServerLink;
use crate::driving::services::Services;
use crate::error::Error;
use crate::host::{Event, Host};
use crate::options::Options;
use crate::planning::models::{ModelAccess, ModelPlans, Spending};
use crate::planning::plan::Plan;
use crate::planning::provenance;
use crate::planning::secrets::RunSecrets;
use crate::planning::server_plan::{ServerPlan, ServicePlan, read_env_file};
use crate::workspace;

/// What a server offers, as `catalog.json` would have it, and the params that it was started with. Both are redacted.
#[non_exhaustive]
pub struct LiveCatalog {
    pub catalog: Value,
    pub params: Value,
    /// Which of the protocol's servers it is.
    pub server: ServerId,
}

impl LiveCatalog {
    fn into_catalog(self) -> Redacted<Catalog> {
        Redacted::derived(Catalog::of_json(&self.catalog))
    }
}

/// As [`live_catalog`], without resource templates.
pub fn catalog_of(loaded: &mut Loaded, options: &Options, host: &Host) -> Result<Redacted<Catalog>, Error> {
    live_catalog(loaded, options, host).map(LiveCatalog::into_catalog)
}

/// The catalog of a protocol's server, started in a temporary run folder. `on_start` is not called.
pub fn live_catalog(loaded: &Loaded, options: &Options, host: &Host) -> Result<LiveCatalog, Error> {
    live_catalog_of(loaded, 0, options, host)
}

/// As [`live_catalog`], for any of the protocol's servers.
pub fn live_catalog_of(
    loaded: &Loaded,
    server: ServerId,
    options: &Options,
    host: &Host,
) -> Result<LiveCatalog, Error> {
    plan_in_scratch(loaded, server, options, |plan| {
        let params = plan.redactor.quiet().record(plan.surroundings["params"].clone()).into_inner();
        Ok(LiveCatalog { catalog: catalog_in(&plan, loaded, server, host)?, params, server })
    })
}

/// Does `work` with a plan that has `server`, in a temporary run folder.
pub(crate) fn plan_in_scratch<T>(
    loaded: &Loaded,
    server: ServerId,
    options: &Options,
    work: impl FnOnce(Plan) -> Result<T, Error>,
) -> Result<T, Error> {
    let scratch = tempfile::tempdir().to("create", "a temporary folder")?;
    let plan = Plan::new(loaded, options, scratch.path(), ModelAccess::Unneeded)?;
    if loaded.protocol.is_serverless || server >= plan.servers.len() {
        return Err(Error::Usage("the protocol has no such server".into()));
    }
    let dir = campaign_os::Dir::open(scratch.path()).to("open", scratch.path())?;
    workspace::make_files(&loaded.protocol, &loaded.dir, scratch.path(), &dir)?;
    work(plan)
}

pub(crate) fn catalog_in(plan: &Plan, loaded: &Loaded, server: ServerId, host: &Host) -> Result<Value, Error> {
    read_catalog(&plan.servers[server], (&loaded.protocol, &plan.services), plan.redactor.clone(), host)
}

/// The catalog of a command, started here with `env` added to this environment.
pub fn catalog_of_command(
    argv: &[String],
    env: &[(String, String)],
    secrets: Secrets,
    host: &Host,
) -> Result<Redacted<Catalog>, Error> {
    let here = std::env::current_dir().to("read", "the working folder")?;
    let env = env.iter().map(|(name, value)| (name.clone(), Some(value.clone())));
    catalog_of_command_in(&here, argv, None, env, secrets, host)
}

/// As [`catalog_of_command`], started in `cwd`, with the variables of a `.env` file. A `None` in `env` unsets one.
pub fn catalog_of_command_in(
    cwd: &Path,
    argv: &[String],
    env_file: Option<&Path>,
    env: impl Iterator<Item = (String, Option<String>)>,
    secrets: Secrets,
    host: &Host,
) -> Result<Redacted<Catalog>, Error> {
    let (command, args) = argv.split_first().ok_or(Error::Usage("the command is empty".into()))?;
    let from_file =
        env_file.map(read_env_file).transpose().map_err(|why| Error::Usage(why.to_string()))?.unwrap_or_default();
    let mut secrets = RunSecrets::of_command(&secrets, argv);
    let mut launch = Launch {
        command: command.clone(),
        args: args.to_vec(),
        env: std::env::vars_os().collect(),
        cwd: cwd.into(),
        base: cwd.into(),
    };
    for (name, value) in from_file.into_iter().map(|(name, value)| (name, Some(value))).chain(env) {
        secrets.add_variable(&name, value.as_deref().unwrap_or_default());
        match value {
            Some(value) => launch.env.insert(name.into(), value.into()),
            None => launch.env.remove(std::ffi::OsStr::new(&name)),
        };
    }
    let no_services = (&Protocol::default(), &[][..]);
    let catalog = read_catalog(
        &ServerPlan::with_defaults(launch),
        no_services,
        Arc::new(Redactor::new(secrets.for_redactor())),
        host,
    )?;
    Ok(Redacted::derived(Catalog::of_json(&catalog)))
}

/// Takes the course of a protocol that has only the services of `whole` and one server, and keeps no record of it.
fn read_catalog(
    server: &ServerPlan,
    (whole, services): (&Protocol, &[ServicePlan]),
    redactor: Arc<Redactor>,
    host: &Host,
) -> Result<Value, Error> {
    host.listener.hear(Event::Secrets(&redactor));
    if !server.setup.missing.is_empty() {
        return Err(Error::Unable(format!("the server requires {}", server.setup.missing.join(", "))));
    }
    let mut protocol = Protocol::default();
    protocol.services.clone_from(&whole.services);
    protocol.services.retain(|name, _| !whole.services_of_models.contains(name));
    let no_models = ModelPlans::default();
    let models = ModelLink::new(&no_models, &ModelAccess::Unneeded, None, Spending::default())?;
    let setup = ServerSetup { on_start: Vec::new(), ..server.setup.clone() };
    let opening = redactor.quiet().record(Opening { server: setup.clone(), ..provenance::bare_opening() });
    let private = UnredactedInputs {
        servers: vec![UnredactedServer { setup: Some(setup), ..server.private() }],
        lists_everything: true,
        ..UnredactedInputs::default()
    };
    let course = Course::new(&protocol, &opening, private).map_err(|why| Error::Unable(why.to_string()))?;
    let journal = Journal::new(redactor.clone(), None);
    let real = RealValues::new(&protocol, &Value::Null, &redactor);
    let mut driver = Driver::new(
        course,
        journal,
        real,
        (vec![ServerLink::new(server, &redactor, None)], Services::new(services, &redactor, None)?, models),
        None,
        Mailbox::open(Clock::start())?,
        host,
    );
    driver.drive()?;
    let DriverParts { course, real, .. } = driver.into_parts();
    let catalog = real.catalog.ok_or_else(|| Error::Unable(course.record().incomplete.join("; ")))?;
    Ok(catalog.redacted)
}
