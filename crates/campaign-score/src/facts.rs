//! What gates can know about the files and artifacts in a run folder.

use campaign_evidence::{ArtifactFacts, Result, RunRecord, StoredRun, layout, sha256_of_reader, tree_digest};
use campaign_json::Limits;
use campaign_protocol::{Artifact, Parse, Protocol};
use indexmap::IndexMap;
use serde_json::{Value, json};

const MAX_PARSED_BYTES: u64 = 64 << 20;

/// The value of `files`.
pub fn files(protocol: &Protocol, run: &StoredRun, record: &RunRecord) -> Result<Value> {
    let mut files = json!({});
    let Some(reads) = protocol.reads.named("files") else { return Ok(files) };
    let declared = protocol.files.keys().map(String::as_str).filter(|_| reads.is_open());
    for written in declared.chain(reads.names().map(|(path, _)| path)) {
        let path = layout::normalize(written).unwrap_or_default();
        let now = tree_digest(run.dir(), &path)?;
        let mut facts = json!({"exists": now.is_some()});
        if let Some(start) = record.files.get(&path) {
            facts["unchanged"] =
                (now.as_ref().map(|(kind, sha256)| RunRecord::file_state(kind, sha256)).unwrap_or_default() == *start)
                    .into();
        }
        if let Some((_, sha256)) = now {
            facts["sha256"] = sha256.into();
        }
        files[written] = facts;
    }
    Ok(files)
}

/// The value of `artifacts`, and the same without the data for the summary.
pub fn artifacts(protocol: &Protocol, run: &StoredRun, record: &RunRecord) -> (Value, IndexMap<String, ArtifactFacts>) {
    let (mut scope, mut listed) = (json!({}), IndexMap::new());
    for (name, artifact) in &protocol.artifacts {
        // The record decides, since a server could have put a file of its own at `to`.
        let recorded = record.artifacts.get(name);
        let file = run.dir().open_file(&artifact.to).ok().filter(|_| recorded.is_none_or(|recorded| recorded.found));
        let measured = file.and_then(|file| Some((file.metadata().ok()?.len(), sha256_of_reader(file).ok()?)));
        let mut facts =
            ArtifactFacts { error: recorded.and_then(|recorded| recorded.error.clone()), ..ArtifactFacts::default() };
        let mut data = artifact.default.clone().filter(|_| facts.error.is_none());
        scope[name] = json!({"found": false});
        if let Some((bytes, sha256)) = measured {
            scope[name] = json!({"found": true, "path": artifact.to, "bytes": bytes, "sha256": sha256});
            let is_read = protocol.reads.named("artifacts").and_then(|all| all.field(name)?.named("data")).is_some();
            let parsed = artifact
                .parse
                .or(is_read.then_some(Parse::Text))
                .map(|parse| read(run, artifact, parse, bytes))
                .transpose();
            facts = ArtifactFacts {
                found: true,
                path: Some(artifact.to.clone()),
                bytes: Some(bytes),
                sha256: Some(sha256),
                error: parsed.as_ref().err().cloned(),
            };
            data = parsed.ok().flatten();
        }
        if let Some(data) = data {
            scope[name]["data"] = data;
        }
        listed.insert(name.clone(), facts);
    }
    (scope, listed)
}

fn read(run: &StoredRun, artifact: &Artifact, parse: Parse, bytes: u64) -> std::result::Result<Value, String> {
    if bytes > MAX_PARSED_BYTES {
        return Err("it is larger than the limit of 64 MiB for parsing".into());
    }
    let bytes = run.read(&artifact.to).map_err(|_| "it cannot be read")?;
    let text = campaign_json::decode_text(bytes).map_err(|error| error.to_string())?;
    let parsed = match parse {
        Parse::Text => Ok(text.into()),
        Parse::Json => campaign_json::parse(&text, Limits::MESSAGE),
        Parse::Lines => campaign_json::parse_lines(&text, Limits::MESSAGE).map(Value::Array),
    };
    parsed.map_err(|error| format!("it does not parse: {error}"))
}
