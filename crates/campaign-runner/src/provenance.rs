//! The record that a run starts with.

use std::fs;
use std::path::Path;

use campaign_evidence::{FORMAT_VERSION, RunRecord, ServerRecord, Tool, now, sha256_hex};
use campaign_protocol::Loaded;

use crate::Options;
use crate::plan::Plan;

pub fn first_record(loaded: &Loaded, plan: &Plan, options: &Options) -> RunRecord {
    let campaign_id = plan.surroundings["run"]["id"].as_str().unwrap_or_default().to_owned();
    let tool = |name: &str, version: &str| Tool { name: name.to_owned(), version: version.to_owned() };
    RunRecord {
        format_version: FORMAT_VERSION,
        runner: tool(RunRecord::RUNNER, env!("CARGO_PKG_VERSION")),
        evaluator: tool("cel", campaign_expr::EVALUATOR_VERSION),
        platform: format!("{}-{}", std::env::consts::ARCH, std::env::consts::OS),
        experiment: loaded.protocol.experiment.clone(),
        started_at: now(),
        git_commit: git_commit(&loaded.dir),
        protocol_sha256: sha256_hex(loaded.json.as_bytes()),
        params: plan.redactor.at("the params").record(plan.surroundings["params"].clone()).into_inner(),
        only: options.only.clone(),
        server: ServerRecord { command: loaded.protocol.server.written.clone(), ..ServerRecord::default() },
        declared_checks: plan.declared.iter().map(|value| declared_check(&campaign_id, value)).collect(),
        campaign_id,
        ..RunRecord::default()
    }
}

/// Long enough to tell a wrong value from the right one, and far too short to identify it.
pub fn declared_check(campaign_id: &str, value: &str) -> String {
    sha256_hex(format!("{campaign_id}\0{value}").as_bytes())[..4].to_owned()
}

/// The commit that is checked out around `dir`. Reading it here saves starting git for every run.
fn git_commit(dir: &Path) -> Option<String> {
    let read = |path: &Path| fs::read_to_string(path).ok().map(|text| text.trim().to_owned());
    let top = dir.ancestors().find(|folder| folder.join(".git").exists())?;
    let git = read(&top.join(".git"))
        .and_then(|link| Some(top.join(link.strip_prefix("gitdir: ")?)))
        .unwrap_or_else(|| top.join(".git"));
    let common = read(&git.join("commondir")).map_or_else(|| git.clone(), |common| git.join(common));
    let head = read(&git.join("HEAD"))?;
    let packed = |name: &str| {
        read(&common.join("packed-refs"))?
            .lines()
            .find_map(|line| Some(line.strip_suffix(name)?.strip_suffix(' ')?.to_owned()))
    };
    let commit = match head.strip_prefix("ref: ") {
        Some(name) => read(&common.join(name)).or_else(|| packed(name))?,
        None => head,
    };
    (commit.len() >= 40 && commit.chars().all(|c| c.is_ascii_hexdigit())).then_some(commit)
}
