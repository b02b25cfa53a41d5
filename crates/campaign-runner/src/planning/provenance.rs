//! What a run says about where it came from.

use std::fs::File;
use std::thread::JoinHandle;

use campaign_evidence::events::{FurtherServer, Json, Opening};
use campaign_evidence::{FORMAT_VERSION, RunRecord, Tool, now, sha256_hex, sha256_of_reader};
use campaign_mcp::Launch;
use campaign_protocol::Loaded;

use crate::golden;
use crate::options::Options;
use crate::planning::git;
use crate::planning::plan::Plan;
use crate::planning::server_plan::ServerPlan;

/// The opening of a run that starts now, as far as it does not depend on a protocol.
pub fn bare_opening() -> Opening {
    let tool = |name: &str, version: &str| Tool { name: name.to_owned(), version: version.to_owned() };
    Opening {
        runner: tool(RunRecord::RUNNER, env!("CARGO_PKG_VERSION")),
        evaluator: tool("cel", campaign_expr::EVALUATOR_VERSION),
        platform: format!("{}-{}", std::env::consts::ARCH, std::env::consts::OS),
        started_at: now(),
        format_version: Some(FORMAT_VERSION),
        ..Opening::default()
    }
}

/// As far as it does not depend on params. It is not yet redacted.
pub fn of_protocol(loaded: &Loaded, options: &Options, campaign_id: &str) -> Opening {
    let bare = bare_opening();
    Opening {
        campaign_id: campaign_id.to_owned(),
        git_commit: git::commit(&loaded.dir),
        protocol_sha256: sha256_hex(loaded.json.as_bytes()),
        only: options.only.clone(),
        approve: options.approve.clone(),
        ..bare
    }
}

/// All but its `files`, and not yet redacted.
pub fn opening(loaded: &Loaded, plan: &Plan, options: &Options) -> Opening {
    let further = |server: &ServerPlan| FurtherServer {
        setup: server.setup.clone(),
        executable_sha256: executable_sha256(&server.launch),
    };
    let general = of_protocol(loaded, options, plan.campaign_id());
    Opening {
        params: Json(plan.redactor.at("the params").record(plan.surroundings["params"].clone()).into_inner()),
        default_timeout: plan.default_timeout,
        server: plan.servers[0].setup.clone(),
        more_servers: plan.servers[1..].iter().map(further).collect(),
        agents: plan.models.setup.clone(),
        folders: golden::folder_marks(&loaded.protocol, &plan.surroundings),
        ..general
    }
}

/// Hashes the server's executable while the run goes on.
pub fn hash_executable(launch: &Launch) -> Option<JoinHandle<Option<String>>> {
    let path = launch.find(&launch.command).filter(|path| path.is_file())?;
    std::thread::Builder::new().spawn(move || sha256_of_reader(File::open(path).ok()?).ok()).ok()
}

pub fn executable_sha256(launch: &Launch) -> Option<String> {
    hash_executable(launch)?.join().ok()?
}
