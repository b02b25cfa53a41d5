//! Whether the catalog, and what `run.json` says of each start, are what the transcript shows.

use std::collections::HashMap;

use campaign_course::handshake::Greeting;
use campaign_evidence::{Catalog, RunRecord, Start, layout};
use campaign_protocol::Protocol;
use campaign_redact::{could_be_same, same_but_for_redaction};
use campaign_wire::Reply;
use serde_json::Value;

use super::transcript::Transcript;
use crate::compare::differences;

/// What one process was asked before its first case.
#[derive(Default)]
struct Setup {
    discovery: Value,
    initialization: Value,
    is_modern: bool,
    /// By `tools`, `prompts` or `resources`: the items of the last listing.
    lists: HashMap<String, Vec<Value>>,
    /// How many calls are neither handshake nor listing, which leaves `on_start`.
    other_calls: usize,
    is_inexact: bool,
}

impl Setup {
    fn greeting(&self) -> Greeting {
        if self.is_modern {
            Greeting::of_discovery(&self.discovery)
        } else {
            Greeting::of_initialization(&self.initialization)
        }
    }
}

/// Takes the rounds of every start out of `transcript`.
pub fn check(transcript: &mut Transcript, protocol: &Protocol, record: &RunRecord, catalog: &Value) -> Vec<String> {
    let mut problems = Vec::new();
    let mut generations = 0;
    for (start, process) in record.server.starts.iter().zip(1u64..) {
        let setup = read_setup(transcript, process, start);
        let mut complain = |why: &str| problems.push(format!("{}: start {process} {why}", layout::RUN));
        if setup.other_calls > protocol.server.on_start.len() {
            complain("claims calls that `on_start` does not make");
        }
        let Some(generation) = start.generation else { continue };
        generations += 1;
        if generation != generations || start.protocol_version != Some(setup.greeting().protocol_version) {
            complain("does not have the generation and the revision that the transcript shows");
        }
        if generation == 1 && (!catalog.is_null() || record.incomplete.is_empty()) {
            let found = catalog_differences(setup, protocol, catalog);
            problems.extend(found.into_iter().map(|difference| format!("{}: {difference}", layout::CATALOG)));
        }
    }
    if generations == 0 && record.incomplete.is_empty() {
        problems.push(format!("{}: it shows no server that came up", layout::RUN));
    }
    problems
}

fn read_setup(transcript: &mut Transcript, process: u64, start: &Start) -> Setup {
    let end = if start.generation.is_some() { start.first_case_request } else { u64::MAX };
    let ids: Vec<u64> = transcript.rounds.range((process, 0)..(process, end)).map(|((_, id), _)| *id).collect();
    let mut setup = Setup::default();
    for id in ids {
        let Some(round) = transcript.rounds.remove(&(process, id)) else { continue };
        let params = transcript.params(&round);
        let stored = transcript.reply(&round, id);
        setup.is_inexact |= stored.as_ref().is_some_and(|stored| stored.is_inexact);
        let result =
            if let Some(Reply::Result(result)) = stored.map(|stored| stored.reply) { result } else { Value::Null };
        match round.method.split_once('/') {
            Some(("server", "discover")) if setup.discovery.is_null() => setup.discovery = result,
            None if round.method == "initialize" && setup.initialization.is_null() => setup.initialization = result,
            Some((kind @ ("tools" | "prompts" | "resources"), "list")) => {
                setup.is_modern = params["_meta"].get("io.modelcontextprotocol/protocolVersion").is_some();
                let items = setup.lists.entry(kind.to_owned()).or_default();
                if params.get("cursor").is_none() {
                    items.clear();
                }
                items.extend(result[kind].as_array().cloned().unwrap_or_default());
            }
            _ => {
                setup.other_calls +=
                    usize::from(["inputResponses", "requestState"].iter().all(|key| params.get(key).is_none()))
            }
        }
    }
    setup
}

fn catalog_differences(mut setup: Setup, protocol: &Protocol, stored: &Value) -> Vec<String> {
    let Greeting { protocol_version, server_info, capabilities, .. } = setup.greeting();
    let reads_lists = protocol.reads.names_in("catalog").any(|(field, _)| field == "prompts" || field == "resources");
    let mut list = |kind: &str| {
        setup.lists.remove(kind).filter(|_| !capabilities[kind].is_null() || kind == "tools").unwrap_or_default()
    };
    let has_all_lists = reads_lists || protocol.snapshot.is_some();
    let mut derived = Catalog {
        transport: "mcp-stdio",
        server_name: server_info["name"].clone(),
        server_version: server_info["version"].clone(),
        schemas: list("tools"),
        prompts: has_all_lists.then(|| list("prompts")),
        resources: has_all_lists.then(|| list("resources")),
        protocol_version: protocol_version.into(),
        capabilities: capabilities.clone(),
    };
    // A server that declares no tools may have listed them too late to count.
    if capabilities["tools"].is_null() && stored["schemas"].as_array().is_some_and(Vec::is_empty) {
        derived.schemas.clear();
    }
    let mut derived = derived.to_json();
    if setup.is_inexact {
        derived["schema_sha256"] = Catalog::schema_hash(&stored["schemas"]).into();
        if same_but_for_redaction(stored, &derived) && could_be_same(stored, &derived) {
            return Vec::new();
        }
    }
    differences(stored, &derived)
}
