//! Starts a server only to read its catalog, for `init`, `check --live` and `snapshot save`.

use std::sync::Arc;

use campaign_evidence::{Action, Catalog, IoContext, RunRecord};
use campaign_json::did_you_mean;
use campaign_mcp::Launch;
use campaign_protocol::{Loaded, Protocol};
use campaign_redact::{Redacted, Redactor, Secrets};
use serde_json::{Value, json};

use crate::host::Event;
use crate::journal::Journal;
use crate::plan::Plan;
use crate::server::Server;
use crate::server_plan::ServerPlan;
use crate::{Error, Host, Options, schemas, workspace};

/// The catalog of a protocol's server, started in a temporary run folder. `on_start` is not called.
pub fn catalog_of(loaded: &mut Loaded, options: &Options, host: &Host) -> Result<Redacted<Catalog>, Error> {
    let scratch = tempfile::tempdir().to("create", "a temporary folder")?;
    // The snapshot is no input here, and may be what is about to be written.
    loaded.protocol.snapshot = None;
    let mut plan = Plan::new(loaded, options, scratch.path())?;
    plan.server.on_start.clear();
    let dir = campaign_os::Dir::open(scratch.path()).to("open", scratch.path())?;
    workspace::make_files(&loaded.protocol, &loaded.dir, scratch.path(), &dir)?;
    read_catalog(&plan.server, plan.redactor, host)
}

/// The catalog of a command, started here with `env` added to this environment.
pub fn catalog_of_command(
    argv: &[String],
    env: &[(String, String)],
    secrets: Secrets,
    host: &Host,
) -> Result<Redacted<Catalog>, Error> {
    let (command, args) = argv.split_first().ok_or(Error::Usage("the command is empty".into()))?;
    let here = std::env::current_dir().to("read", "the working folder")?;
    let env = std::env::vars_os().chain(env.iter().map(|(name, value)| (name.into(), value.into()))).collect();
    let launch = Launch { command: command.clone(), args: args.to_vec(), env, cwd: here.clone(), base: here };
    read_catalog(&ServerPlan::with_defaults(launch), Arc::new(Redactor::new(secrets)), host)
}

fn read_catalog(plan: &ServerPlan, redactor: Arc<Redactor>, host: &Host) -> Result<Redacted<Catalog>, Error> {
    host.listener.hear(Event::Secrets(&redactor));
    let journal = Journal::new(RunRecord::default(), None, redactor, host.listener.clone());
    let server = Server::new(plan, &journal, &host.interrupt);
    let catalog = crate::run::runtime()?.block_on(async {
        let catalog = server.start(1, true).await;
        server.stop().await;
        catalog
    });
    Ok(journal
        .redactor
        .quiet()
        .record(catalog.map_err(|why| Error::Unable(format!("the server never came up: {why}")))?))
}

/// Unknown tools and literal arguments that break a schema, each with the line of its case.
pub fn check_against_catalog(protocol: &Protocol, catalog: &Catalog) -> Vec<(usize, String)> {
    let mut warnings = Vec::new();
    let mut validators = std::collections::HashMap::new();
    for case in protocol.cases.iter().filter(|case| case.row.is_none_or(|(_, row)| row == 0)) {
        let call = &case.spec.call;
        let Some(name) = call.target.literal().and_then(Value::as_str).filter(|_| call.action == Action::Tool) else {
            continue;
        };
        let mut warn = |what: String| warnings.push((case.spec.line, format!("the case {} {what}", case.name)));
        let Some(tool) = catalog.schemas.iter().find(|tool| tool["name"] == name) else {
            warn(format!(
                "calls the unknown tool `{name}`; {}",
                did_you_mean(name, catalog.schemas.iter().filter_map(|tool| tool["name"].as_str()))
            ));
            continue;
        };
        let Some(validator) =
            validators.entry(name).or_insert_with(|| jsonschema::validator_for(&tool["inputSchema"]).ok())
        else {
            continue;
        };
        let (arguments, templated) = match &call.arguments {
            None => (json!({}), Vec::new()),
            Some(campaign_expr::Template::Literal(arguments)) => (arguments.clone(), Vec::new()),
            Some(campaign_expr::Template::Object(members)) => (
                members
                    .iter()
                    .map(|(key, member)| (key.as_str(), member.literal().cloned().unwrap_or_default()))
                    .collect(),
                members
                    .iter()
                    .filter(|(_, member)| member.literal().is_none())
                    .map(|(key, _)| format!("/{key}:"))
                    .collect(),
            ),
            Some(_) => continue,
        };
        let literal = |violation: &String| !templated.iter().any(|path| violation.starts_with(path));
        for violation in schemas::violations(validator, &arguments).into_iter().filter(literal) {
            warn(format!("has arguments that break the inputSchema of `{name}`: {violation}"));
        }
    }
    warnings
}
