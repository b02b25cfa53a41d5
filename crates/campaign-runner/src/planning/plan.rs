//! Everything that can be worked out, or refused, before anything is started or written.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use campaign_course::render::Renderer;
use campaign_evidence::{RunRecord, StoredRun, layout};
use campaign_expr::{Rules, Template};
use campaign_json::{Limits, type_name};
use campaign_protocol::{Arm, Loaded, Param, Protocol, Selection};
use campaign_redact::{Ledger, Redactor, holds_marker};
use campaign_snapshot::FullSnapshot;
use serde_json::Value;

use crate::driving::scope::{Templates, surroundings};
use crate::error::Error;
use crate::options::Options;
use crate::planning::models::{ModelAccess, ModelPlans, Spending, resolve_models};
use crate::planning::secrets::RunSecrets;
use crate::planning::server_plan::{
    PlanError, ServerPlan, ServicePlan, confine_git, declare, free_ports, resolve_server, resolve_service,
};

pub struct Plan {
    pub surroundings: Value,
    pub redactor: Arc<Redactor>,
    pub secrets: RunSecrets,
    /// Variables that are named like credentials, but whose values are too ordinary to redact.
    pub unprotected: Vec<String>,
    /// By server.
    pub servers: Vec<ServerPlan>,
    pub services: Vec<ServicePlan>,
    pub models: ModelPlans,
    pub default_timeout: Duration,
}

/// Each with the path of its copy in a run.
pub type Snapshots = Vec<(String, FullSnapshot)>;

pub fn read_snapshots(loaded: &Loaded) -> Result<Snapshots, Error> {
    let read = |(_, path, copy)| FullSnapshot::read(&loaded.dir.join(path)).map(|snapshot| (copy, snapshot));
    loaded.protocol.snapshots().map(read).collect::<Result<_, _>>().map_err(|error| Error::Usage(error.to_string()))
}

pub fn select(protocol: &Protocol, options: &Options) -> Result<Selection, Error> {
    Selection::new(protocol, &options.only).map_err(|glob| {
        let hint = campaign_json::did_you_mean(glob, protocol.case_names());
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

/// What all rounds of a run start from.
#[derive(Clone)]
pub struct Shared {
    /// Those of every arm.
    pub secrets: RunSecrets,
    /// It has the numbers of the markers.
    pub redactor: Arc<Redactor>,
    pub models: ModelAccess,
    pub spending: Spending,
}

impl Shared {
    /// For a run in `folder`. Its markers are numbered from after `highest_marker`.
    pub fn new(loaded: &Loaded, options: &Options, folder: &Path, highest_marker: u64, models: ModelAccess) -> Shared {
        let arms = loaded.protocol.rounds.iter().flat_map(|rounds| rounds.arms.values());
        let secrets = gather_secrets(loaded, options, folder, &models, arms.map(Some));
        Shared { models, ..Shared::of(secrets, highest_marker) }
    }

    /// For a killed run, as far as this machine tells. `options.set` has its secret params, and its protocol's folder is
    /// taken to be the current one.
    pub fn of_killed(run: &StoredRun, options: &Options) -> Shared {
        let loaded = Loaded {
            protocol: campaign_protocol::load::stored(run).unwrap_or_default(),
            dir: std::env::current_dir().unwrap_or_default(),
            json: String::from_utf8_lossy(&run.read(layout::PROTOCOL).unwrap_or_default()).into_owned(),
        };
        let params = run.record().unwrap_or_default().params;
        let known = params.as_object().into_iter().flatten().filter(|(_, value)| !holds_marker(value));
        let known = known.map(|(name, value)| (name.clone(), Template::text_of(value).into_owned()));
        let options = Options { set: known.chain(options.set.clone()).collect(), ..Options::default() };
        let arms = loaded.protocol.rounds.iter().flat_map(|rounds| rounds.arms.values());
        Shared::of(
            gather_secrets(&loaded, &options, run.path(), &ModelAccess::Live, arms.map(Some).chain([None])),
            run.highest_marker(),
        )
    }

    /// One that goes on with the ledger of a killed run.
    pub fn redactor_after(&self, record: &RunRecord) -> Redactor {
        self.redactor.sibling(self.secrets.for_redactor(), record.credentials.clone())
    }

    fn of(secrets: RunSecrets, highest_marker: u64) -> Shared {
        let numbers =
            Redactor::resuming(Default::default(), Ledger { distinct_values: highest_marker, ..Ledger::default() });
        Shared {
            redactor: Arc::new(numbers.sibling(secrets.for_redactor(), Ledger::default())),
            secrets,
            models: ModelAccess::Live,
            spending: Spending::default(),
        }
    }
}

/// Those of the environment and of `arms`, where `None` is a run without any. What keeps an arm from being planned is
/// left for its plan to report.
fn gather_secrets<'a>(
    loaded: &Loaded,
    options: &Options,
    folder: &Path,
    models: &ModelAccess,
    arms: impl Iterator<Item = Option<&'a Arm>>,
) -> RunSecrets {
    let id = folder.file_name().unwrap_or_default().to_string_lossy();
    let mut secrets = RunSecrets::new(&loaded.protocol.secrets, &loaded.json);
    let numbers = Redactor::new(Default::default());
    arms.for_each(|arm| drop(Plan::resolve(loaded, options, arm, (folder, &id), &mut secrets, (&numbers, models))));
    secrets
}

impl Plan {
    /// For a run in `folder`. A protocol with arms gets the params of its first.
    pub fn new(loaded: &Loaded, options: &Options, folder: &Path, models: ModelAccess) -> Result<Plan, Error> {
        let id = folder.file_name().unwrap_or_default().to_string_lossy();
        let first_arm = loaded.protocol.rounds.as_ref().and_then(|rounds| rounds.arms.values().next());
        let plan =
            Plan::of_arm(loaded, options, first_arm, (folder, &id), &Shared::new(loaded, options, folder, 0, models))?;
        plan.refuse_credentials(loaded, options).map(|()| plan)
    }

    pub fn of_arm(
        loaded: &Loaded,
        options: &Options,
        arm: Option<&Arm>,
        (folder, id): (&Path, &str),
        shared: &Shared,
    ) -> Result<Plan, Error> {
        let mut secrets = shared.secrets.clone();
        let plan = Plan::resolve(loaded, options, arm, (folder, id), &mut secrets, (&shared.redactor, &shared.models));
        let redact = |text: &str| Redactor::new(secrets.for_redactor()).quiet().text(text).into_owned();
        plan.map_err(|why| Error::Usage(redact(&why.to_string())))
    }

    /// Refuses a credential in what a run cannot redact: the protocol's text, golden files, and names.
    pub fn refuse_credentials(&self, loaded: &Loaded, options: &Options) -> Result<(), Error> {
        let (protocol, finder) = (&loaded.protocol, self.redactor.finder());
        // The loader has searched for those of the environment.
        let knows_more = self.secrets.count() > RunSecrets::new(&protocol.secrets, "").count();
        let is_clean = |content: &Value| *self.redactor.quiet().record(content.clone()) == *content;
        let mut golden_files = protocol.golden_checks.values().map(|check| &check.file);
        let why = if knows_more && !self.redactor.can_vouch_for(&loaded.json) {
            "the value of a secret is also in the protocol's text, which is stored with the run; take it out".to_owned()
        } else if options.only.iter().chain(&options.campaign_id).any(|name| !finder.find(name.as_bytes()).is_empty()) {
            "--campaign-id or --only holds a credential; choose other names".to_owned()
        } else if let Some(problem) = knows_more.then(|| protocol.credential_in_a_name(finder)).flatten() {
            problem
        } else if let Some(file) = golden_files.find(|file| !file.content.as_ref().is_none_or(is_clean)) {
            format!("{} holds a credential; delete it, and `campaign run --update` writes it without", file.path)
        } else {
            return Ok(());
        };
        Err(Error::Usage(why))
    }

    /// Adds to `secrets` as it goes. `numbers` has those of the markers.
    fn resolve(
        loaded: &Loaded,
        options: &Options,
        arm: Option<&Arm>,
        (folder, id): (&Path, &str),
        secrets: &mut RunSecrets,
        (numbers, access): (&Redactor, &ModelAccess),
    ) -> Result<Plan, PlanError> {
        let folder =
            &std::path::absolute(folder).map_err(|why| PlanError::Other(format!("--out cannot be resolved: {why}")))?;
        let protocol = &loaded.protocol;
        secrets.campaign_id = id.to_owned();
        let mut surroundings = surroundings(&loaded.dir, folder, id);
        let reads_port = protocol.template_reads.named("run").is_some_and(|run| run.named("port").is_some());
        let mut service_ports =
            free_ports(protocol.services.len() + if reads_port { protocol.servers().len() } else { 0 })?;
        let ports = service_ports.split_off(protocol.services.len());
        for (name, port) in protocol.services.keys().zip(&service_ports) {
            surroundings["services"][name]["port"] = (*port).into();
        }
        set_port(&mut surroundings, ports.first());
        let mut redactor = Redactor::new(secrets.for_redactor());
        for (name, param) in &protocol.params {
            let templates = Templates::at_startup(&surroundings, &redactor);
            let value = match arm.and_then(|arm| arm.params.get(name)) {
                Some(of_arm) => templates.render(&format!("an arm's {name}"), of_arm)?,
                None => resolve_param(name, param, options, &templates)?,
            };
            if param.secret {
                declare(&format!("the secret param {name}"), &value, secrets)?;
                redactor = Redactor::new(secrets.for_redactor());
            }
            surroundings["params"][name] = value;
        }
        protocol.check_plans(Some(&surroundings["params"])).map_err(|problem| PlanError::Other(problem.to_string()))?;
        let mut services = Vec::new();
        let is_needed = |name| matches!(access, ModelAccess::Live) || !protocol.services_of_models.contains(name);
        for (service, port) in protocol.services.iter().zip(service_ports).filter(|((name, _), _)| is_needed(name)) {
            services.push(resolve_service(
                loaded,
                service,
                port,
                &Templates::at_startup(&surroundings, &redactor),
                secrets,
            )?);
        }
        let mut servers = Vec::new();
        for server in protocol.servers() {
            set_port(&mut surroundings, ports.get(server));
            let plan = resolve_server(loaded, server, &Templates::at_startup(&surroundings, &redactor), secrets);
            let mut plan = plan.map_err(|why| match protocol.server_name(server) {
                Some(name) => PlanError::Other(format!("in the server {name}, {why}")),
                None => why,
            })?;
            if protocol.rules >= Rules::Format2 {
                confine_git(&mut plan.launch, folder);
            }
            servers.push(plan);
        }
        set_port(&mut surroundings, ports.first());
        let templates = Templates::at_startup(&surroundings, &redactor);
        let default_timeout = campaign_course::setup::default_timeout(protocol, &templates)?;

        let models = resolve_models(loaded, access, &templates, secrets)?;
        let redactor = numbers.sibling(secrets.for_redactor(), Ledger::default());
        let launches =
            servers.iter().map(|server| &server.launch).chain(services.iter().map(|service| &service.launch));
        let variables = launches
            .flat_map(|launch| &launch.env)
            .map(|(name, value)| (name.to_string_lossy(), value.to_string_lossy()));
        let is_unprotected = |name: &str, value: &str| {
            campaign_redact::is_too_ordinary(name, value)
                && !protocol.secrets.env.iter().any(|declared| declared == name)
        };
        let unprotected: BTreeSet<String> = variables
            .clone()
            .filter(|(name, value)| is_unprotected(name, value))
            .map(|(name, _)| name.into_owned())
            .collect();
        variables.for_each(|(name, value)| redactor.name_variable(&name, &value));
        Ok(Plan {
            unprotected: unprotected.into_iter().collect(),
            surroundings,
            redactor: Arc::new(redactor),
            secrets: secrets.clone(),
            servers,
            services,
            models,
            default_timeout,
        })
    }

    pub fn campaign_id(&self) -> &str {
        self.surroundings["run"]["id"].as_str().unwrap_or_default()
    }
}

fn set_port(surroundings: &mut Value, port: Option<&u16>) {
    if let Some(port) = port {
        surroundings["run"]["port"] = (*port).into();
    }
}

fn resolve_param(name: &str, param: &Param, options: &Options, templates: &Templates<'_>) -> Result<Value, PlanError> {
    let Some((_, given)) = options.set.iter().rfind(|(set, _)| set == name) else {
        let about = param.description.as_ref().map(|description| format!(" ({description})")).unwrap_or_default();
        let no_value = || PlanError::Other(format!("the param {name} has no value; give --set {name}=VALUE{about}"));
        return Ok(templates.render(&format!("params.{name}.default"), param.default.as_ref().ok_or_else(no_value)?)?);
    };
    let default = param.default.as_ref().and_then(|default| default.render(templates).ok());
    let Some(wanted) = default.filter(|default| !default.is_string() && !default.is_null()).as_ref().map(type_name)
    else {
        return Ok(given.as_str().into());
    };
    let parsed = campaign_json::parse(given, Limits::MESSAGE).ok().filter(|value| type_name(value) == wanted);
    parsed.ok_or_else(|| PlanError::Other(format!("--set {name} must be {wanted} in JSON, as its default is")))
}
