//! All of a probe's protocol but its cases, and runs of it that are thrown away.

use std::sync::Arc;

use anyhow::Result;
use campaign_evidence::{Lint, LintName, StoredRun, Summary};
use campaign_generate::EXAMPLE_FILE;
use campaign_protocol::urls::is_loopback;
use campaign_runner::{Host, Options};
use serde_json::{Value, json};

use crate::args::Probe;
use crate::console::Console;
use crate::draft_protocol::{Draft, servers_in};
use crate::exit::Unable;
use crate::progress;

/// What is taken from a protocol.
const KEPT_KEYS: [&str; 13] = [
    "format_version",
    "experiment",
    "params",
    "server",
    "servers",
    "services",
    "defaults",
    "secrets",
    "files",
    "approvals",
    "allow",
    "setup",
    "teardown",
];
/// Seconds for a reply, unless the protocol's `defaults` say.
const TIMEOUT: u64 = 5;
const TIMEOUT_OF_A_REMOTE: u64 = 15;

pub struct Base {
    pub draft: Draft,
    pub approved: Vec<String>,
    /// Nobody listens to it, and nobody is asked.
    host: Host,
}

pub struct ProbedServer {
    /// Its key in `servers`.
    pub name: Option<String>,
    pub catalog: Value,
    pub is_on_loopback: bool,
}

/// Makes `server` fit for being probed: it is started again as often as needed, and its faults are left to the lints.
pub fn prepare_server(server: &mut Value) {
    (server["lenient"], server["restarts"]) = (true.into(), 1000.into());
    // Python holds back what is printed to a pipe, which would put it down to a later call.
    if server["command"].is_string() && !server["env"].is_string() {
        server["env"]["PYTHONUNBUFFERED"] = "1".into();
    }
}

impl Base {
    pub fn new(mut draft: Draft, args: &Probe, host: &Host, console: &Arc<Console>) -> Base {
        let protocol = &mut draft.protocol;
        protocol.as_object_mut().into_iter().for_each(|keys| keys.retain(|key, _| KEPT_KEYS.contains(&key.as_str())));
        protocol["experiment"] = match protocol["experiment"].as_str() {
            Some(name) if args.command.is_empty() && name != "remote" => format!("{name}_probe").into(),
            _ => "probe".into(),
        };
        servers_in(protocol).into_iter().for_each(prepare_server);
        let allowed = protocol["allow"].as_array().into_iter().flatten().filter_map(Value::as_str);
        protocol["allow"] = json!(Vec::from_iter(allowed.chain(args.allow.iter().map(String::as_str))));
        protocol["deny"] = json!(LintName::NAMES);
        // A generated password is no leak.
        if protocol["secrets"]["on_finding"].is_null() {
            protocol["secrets"]["on_finding"] = "redact".into();
        }
        if protocol["files"].is_null() && protocol["setup"].is_null() {
            protocol["files"][format!("workspace/{EXAMPLE_FILE}")] = "example\n".into();
        }
        let unattended = Host { interrupt: host.interrupt.clone(), ..Host::unattended() };
        Base { draft, approved: args.approve.clone(), host: progress::without_progress(unattended, console) }
    }

    /// Whether each run has servers of its own, and so begins from nothing.
    pub fn starts_its_servers(&self) -> bool {
        servers_in(&mut self.draft.protocol.clone()).iter().all(|server| server["command"].is_string())
    }

    /// What every case of a probe says. Any outcome will do, since the lints judge it.
    pub fn case(&self, name: &str, server: Option<&str>, own: Value) -> Value {
        let mut case = json!({"name": name});
        case.as_object_mut().into_iter().for_each(|keys| keys.extend(own.as_object().cloned().unwrap_or_default()));
        server.into_iter().for_each(|server| case["server"] = server.into());
        case["outcome"] = json!(["ok", "tool_error", "rpc_error", "bad_reply", "timeout", "server_exit"]);
        if self.draft.protocol["defaults"]["timeout"].is_null() {
            case["timeout"] = if self.starts_its_servers() { TIMEOUT } else { TIMEOUT_OF_A_REMOTE }.into();
        }
        case
    }

    pub fn with_cases(&self, cases: Vec<Value>) -> Draft {
        let mut draft = self.draft.clone();
        draft.protocol["cases"] = cases.into();
        draft
    }

    pub fn is_interrupted(&self) -> bool {
        self.host.interrupt.first_signal().is_some()
    }

    fn run<T>(&self, case: Value, read: impl FnOnce(&StoredRun, Summary) -> Result<T>) -> Result<T> {
        let scratch = tempfile::tempdir().map_err(Unable::from)?;
        let draft = self.with_cases(vec![case]);
        let options = Options {
            out: scratch.path().to_owned(),
            set: draft.set.clone(),
            approve: self.approved.clone(),
            ..Options::default()
        };
        let sealed = campaign_runner::run_protocol(&draft.load("the probe")?, &options, &self.host)?;
        read(&StoredRun::folder(&sealed.folder)?, sealed.summary)
    }

    /// Those that come up after the setup.
    pub fn servers(&self) -> Result<Vec<ProbedServer>> {
        let protocol = &self.draft.protocol;
        let is_on_loopback = |server: &Value| {
            let given = self
                .draft
                .set
                .iter()
                .find(|(name, _)| name == "url" && server["url"] == "${{ params.url }}")
                .map(|(_, url)| url.as_str());
            given.or(server["url"].as_str()).is_some_and(is_loopback)
        };
        self.run(json!({"name": "campaign-probe", "method": "ping", "when": false}), |run, _| {
            let mut catalogs =
                Vec::from_iter(run.named_catalogs()?.into_iter().map(|(name, catalog)| (Some(name), catalog)));
            catalogs.extend(
                (protocol["servers"].is_null()).then(|| run.catalog()).transpose()?.map(|catalog| (None, catalog)),
            );
            let of_catalog = |(name, catalog): (Option<String>, Value)| ProbedServer {
                is_on_loopback: is_on_loopback(
                    name.as_ref().map_or(&protocol["server"], |name| &protocol["servers"][name]),
                ),
                name,
                catalog,
            };
            Ok(catalogs.into_iter().filter(|(_, catalog)| !catalog.is_null()).map(of_catalog).collect())
        })
    }

    /// Whether a run of `case` alone shows a lint of the same kind.
    pub fn shows(&self, case: Value, lint: &Lint) -> Result<bool> {
        self.run(case, |_, summary| Ok(Lint::of_summary(&summary).iter().any(|other| other.kind() == lint.kind())))
    }
}
