//! What went into the two runs differently. None of it keeps one from reproducing the other, but it is where to look.

use campaign_evidence::{Result, RunInputs, layout};
use serde_json::{Map, Value, json};

use super::fields::{Difference, differences};
use super::side::Side;

const MAX_PER_PART: usize = 50;
const SHORT_HASH: usize = 12;

pub fn went_in(sides: &[Side<'_>; 2]) -> Result<Vec<Difference>> {
    let (a, b) = (parts_of(&sides[0])?, parts_of(&sides[1])?);
    let mut found = Vec::new();
    // What only one of the formats records cannot be compared.
    for (name, of_a) in &a {
        if let Some(of_b) = b.get(name).filter(|of_b| !of_a.is_null() && !of_b.is_null()) {
            found.extend(differences(name, of_a, of_b, MAX_PER_PART));
        }
    }
    Ok(found)
}

fn parts_of(side: &Side<'_>) -> Result<Map<String, Value>> {
    let mut parts = Map::new();
    let mut add = |name: &str, value: Value| parts.insert(name.to_owned(), side.comparable(value));
    let protocol = side.run.json(layout::PROTOCOL).unwrap_or_default();
    match &side.record {
        Some(record) => {
            add("protocol", by_case_name(protocol));
            add("params", record.params.clone());
            add("only", json!(record.only));
            add("protocol-inputs", copies_in(side));
        }
        None => _ = add("description", protocol),
    }
    if let Some(inputs) = side.run.inputs() {
        add("inputs", hashes_by_path(&inputs));
        add("git", commits(&inputs));
        add("inputs_changed_during_the_run", json!(inputs.changed));
    }
    for (arm, run) in side.served_runs()? {
        let lead = if arm.is_empty() { String::new() } else { format!("arms.{arm}.") };
        let further =
            run.named_catalogs()?.into_iter().skip(1).map(|(name, catalog)| (format!("servers.{name}"), catalog));
        for (server, catalog) in [("server".to_owned(), run.catalog()?)].into_iter().chain(further) {
            add(&format!("{lead}{server}.name"), catalog["server_name"].clone());
            add(&format!("{lead}{server}.version"), catalog["server_version"].clone());
            add(&format!("{lead}{server}.mcp_revision"), catalog["protocol_version"].clone());
        }
        let Ok(record) = run.record() else { continue };
        add(&format!("{lead}server.executable"), json!(record.server.executable_sha256.as_deref().map(short)));
        add(
            &format!("{lead}files"),
            record.files.iter().map(|(path, state)| (path, short_state(state))).collect::<Value>(),
        );
    }
    if let Some(record) = &side.record {
        add("campaign", record.runner.version.clone().into());
        add("platform", record.platform.clone().into());
    }
    Ok(parts)
}

/// With cases keyed by their names, one that was added does not shift all that follow.
fn by_case_name(mut protocol: Value) -> Value {
    let Some(members) = protocol.as_object_mut() else { return protocol };
    members.shift_remove("$schema");
    for list in ["setup", "cases", "teardown"] {
        let Some(Value::Array(steps)) = members.get_mut(list).map(Value::take) else { continue };
        let mut by_name = Map::new();
        let mut unnamed = 0;
        for step in steps {
            let name = step["name"].as_str().map(str::to_owned).unwrap_or_else(|| {
                unnamed += 1;
                format!("(step {unnamed})")
            });
            by_name.insert(name, step);
        }
        members.insert(list.to_owned(), by_name.into());
    }
    protocol
}

/// The rows, golden files and snapshots.
fn copies_in(side: &Side<'_>) -> Value {
    let folder = side.run.dir().open_dir(layout::INPUTS).ok();
    let files = folder.and_then(|folder| campaign_evidence::list_entries(&folder, "").ok()).unwrap_or_default();
    let content = |path: &str| side.run.json(&format!("{}/{path}", layout::INPUTS)).unwrap_or_default();
    files.iter().map(|(path, _)| (path, content(path))).collect()
}

fn hashes_by_path(inputs: &RunInputs) -> Value {
    let mut hashes = Map::new();
    for file in &inputs.files {
        // Files from elsewhere can share a name.
        let earlier = hashes.get(&file.path).and_then(Value::as_str).map(|hash| format!("{hash} ")).unwrap_or_default();
        hashes.insert(file.path.clone(), (earlier + short(&file.sha256)).into());
    }
    hashes.into()
}

fn commits(inputs: &RunInputs) -> Value {
    let describe = |repository: &campaign_evidence::Repository| {
        let changes = if repository.has_changes == Some(true) { " with changes" } else { "" };
        (repository.of.clone(), format!("{}{changes}", repository.commit.as_deref().map_or("no commit", short)))
    };
    inputs.repositories.iter().map(describe).collect()
}

fn short(hash: &str) -> &str {
    hash.get(..SHORT_HASH).unwrap_or(hash)
}

fn short_state(state: &str) -> &str {
    short(state.rsplit(':').next().unwrap_or(state))
}
