//! Starts a server only to read its catalog, for `init`, `check --live` and `snapshot save`.

use std::sync::Arc;

use campaign_course::schema::{Patterns, validate};
use campaign_course::{Course, Private};
use campaign_evidence::events::{Opening, ServerSetup};
use campaign_evidence::{Action, Catalog, IoContext};
use campaign_expr::Template;
use campaign_json::did_you_mean;
use campaign_mcp::Launch;
use campaign_protocol::{Loaded, Protocol};
use campaign_redact::{ANY, Redacted, Redactor, Secrets};
use serde_json::{Value, json};

use crate::driver::Driver;
use crate::error::Error;
use crate::host::{Event, Host};
use crate::journal::Journal;
use crate::mailbox::{Clock, Mailbox};
use crate::options::Options;
use crate::plan::Plan;
use crate::scope::RealValues;
use crate::server_plan::ServerPlan;
use crate::{provenance, workspace};

/// The catalog of a protocol's server, started in a temporary run folder. `on_start` is not called.
pub fn catalog_of(loaded: &mut Loaded, options: &Options, host: &Host) -> Result<Redacted<Catalog>, Error> {
    let scratch = tempfile::tempdir().to("create", "a temporary folder")?;
    let plan = Plan::new(loaded, options, scratch.path())?;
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

/// Takes the course of a protocol that has no cases, and keeps no record of it.
fn read_catalog(server: &ServerPlan, redactor: Arc<Redactor>, host: &Host) -> Result<Redacted<Catalog>, Error> {
    host.listener.hear(Event::Secrets(&redactor));
    let protocol = Protocol::default();
    let setup = ServerSetup { on_start: Vec::new(), ..server.setup.clone() };
    let opening = redactor.quiet().record(Opening { server: setup.clone(), ..provenance::bare_opening() });
    let private =
        Private { server: Some(setup), roots: server.roots.clone(), lists_everything: true, ..Private::default() };
    let course = Course::new(&protocol, &opening, private).map_err(|why| Error::Unable(why.to_string()))?;
    let journal = Journal::new(redactor.clone(), None, None);
    let real = RealValues::new(&protocol, &Value::Null, &redactor);
    let mut driver = Driver::new(course, journal, real, server, None, Mailbox::open(Clock::start())?, host);
    driver.drive()?;
    let (course, _, real) = driver.into_parts();
    let catalog = real.catalog.ok_or_else(|| Error::Unable(course.record().incomplete.join("; ")))?;
    Ok(Redacted::derived(Catalog::of_json(&catalog.redacted)))
}

/// Unknown tools and literal arguments that break a schema, each with the line of its case.
pub fn check_against_catalog(protocol: &Protocol, catalog: &Catalog) -> Vec<(usize, String)> {
    let mut warnings = Vec::new();
    let mut patterns = Patterns::default();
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
        let arguments = call.arguments.as_ref().map_or_else(|| json!({}), literal_parts);
        for violation in validate(&tool["inputSchema"], &arguments, &mut patterns).unwrap_or_default() {
            warn(format!("has arguments that break the inputSchema of `{name}`: {violation}"));
        }
    }
    warnings
}

/// With a value that fits any schema in place of each template.
fn literal_parts(template: &Template) -> Value {
    match template {
        Template::Literal(value) => value.clone(),
        Template::List(items) => items.iter().map(literal_parts).collect(),
        Template::Object(members) => {
            members.iter().map(|(key, member)| (key.as_str(), literal_parts(member))).collect()
        }
        Template::Expression(_) | Template::Joined(_) => ANY.into(),
    }
}
