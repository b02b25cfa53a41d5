//! What gates can know about the files and artifacts in a run folder.

use std::collections::BTreeSet;

use campaign_evidence::{
    ArtifactFacts, IoContext, Result, RunRecord, StoredRun, layout, list_entries, sha256_of_reader, tree_digest,
};
use campaign_expr::{LISTED_FILES, Rules};
use campaign_json::Limits;
use campaign_os::Kind;
use campaign_protocol::{Artifact, Parse, Protocol};
use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use crate::run::Facts;

const MAX_PARSED_BYTES: u64 = 64 << 20;

/// A file that is there and cannot be read is an error, and never counts as absent.
pub fn read_facts(protocol: &Protocol, run: &StoredRun, record: &RunRecord) -> Result<Facts> {
    let (scope, artifacts) = artifacts(protocol, run, record)?;
    let mut variables = files(protocol, run, record)?;
    variables.push(("artifacts", scope));
    let copies = protocol.snapshots().map(|(_, _, copy)| copy).filter(|copy| run.has(copy));
    let snapshots = copies.map(|copy| Ok((copy.clone(), run.json(&copy)?))).collect::<Result<_>>()?;
    Ok(Facts { variables, artifacts, snapshots, is_foreign: run.is_foreign() })
}

/// The variables behind `files`: one for the paths that are spelled out, and one for everything else.
fn files(protocol: &Protocol, run: &StoredRun, record: &RunRecord) -> Result<Vec<(&'static str, Value)>> {
    let Some(reads) = protocol.reads.named("files") else { return Ok(Vec::new()) };
    let facts_of = |written: &str| {
        Ok((written.to_owned(), file_facts(&layout::normalize(written).unwrap_or_default(), run, record)?))
    };
    let declared = protocol.files.keys().map(String::as_str).filter(|_| reads.is_open());
    let named: Value = declared.chain(reads.names().map(|(path, _)| path)).map(facts_of).collect::<Result<_>>()?;
    if !reads.is_open() || protocol.rules == Rules::FirstRelease {
        return Ok(vec![("files", named)]);
    }
    let present =
        list_entries(run.dir(), "")?.into_iter().map(|(path, _)| path).filter(|path| !protocol.is_reserved(path));
    let at_the_start =
        record.files.iter().filter(|(_, state)| state.starts_with("file:") || state.starts_with("link:"));
    let paths: BTreeSet<String> =
        present.chain(at_the_start.map(|(path, _)| path).chain(protocol.files.keys()).cloned()).collect();
    let mut listed: Map<String, Value> = paths.iter().map(|path| facts_of(path)).collect::<Result<_>>()?;
    for (path, facts) in listed.iter_mut().filter(|(_, facts)| facts.get("unchanged").is_none()) {
        // It was not there at the start, so the server made it, unless it is the runner's copy of an artifact.
        facts["unchanged"] = protocol.artifacts.values().any(|artifact| artifact.to == *path).into();
    }
    Ok(vec![("files", named), (LISTED_FILES, listed.into())])
}

fn file_facts(path: &str, run: &StoredRun, record: &RunRecord) -> Result<Value> {
    let now = tree_digest(run.dir(), path)?;
    let mut facts = json!({"exists": now.is_some()});
    if let Some(start) = record.files.get(path) {
        let state = now.as_ref().map(|(kind, sha256)| RunRecord::file_state(kind, sha256)).unwrap_or_default();
        facts["unchanged"] = (state == *start).into();
    }
    if let Some((_, sha256)) = now {
        facts["sha256"] = sha256.into();
    }
    Ok(facts)
}

/// The value of `artifacts`, and the same without the data for the summary.
fn artifacts(
    protocol: &Protocol,
    run: &StoredRun,
    record: &RunRecord,
) -> Result<(Value, IndexMap<String, ArtifactFacts>)> {
    let mut scope = json!({});
    let mut listed = IndexMap::new();
    for (name, artifact) in &protocol.artifacts {
        // The record decides, since a server could have put a file of its own at `to`.
        let recorded = record.artifacts.get(name);
        let is_there =
            run.dir().kind(&artifact.to) == Some(Kind::File) && recorded.is_none_or(|recorded| recorded.found);
        let measure =
            || run.dir().open_file(&artifact.to).and_then(|file| Ok((file.metadata()?.len(), sha256_of_reader(file)?)));
        let measured = is_there.then(measure).transpose().to("read", run.path().join(&artifact.to))?;
        let mut facts =
            ArtifactFacts { error: recorded.and_then(|recorded| recorded.error.clone()), ..ArtifactFacts::default() };
        let mut data = artifact.default.clone().filter(|_| facts.error.is_none());
        scope[name] = json!({"found": false});
        if let Some((bytes, sha256)) = measured {
            scope[name] = json!({"found": true, "path": artifact.to, "bytes": bytes, "sha256": sha256});
            let reads = protocol.reads.named("artifacts").and_then(|all| all.field(name));
            let is_named = reads.is_some_and(|reads| reads.named("data").is_some());
            let is_read =
                is_named || protocol.rules > Rules::FirstRelease && reads.is_some_and(|reads| reads.is_open());
            let parsed = artifact
                .parse
                .or(is_read.then_some(Parse::Text))
                .map(|parse| read(run, artifact, parse, bytes))
                .transpose()?
                .transpose();
            facts = ArtifactFacts {
                found: true,
                path: Some(artifact.to.clone()),
                bytes: Some(bytes),
                sha256: Some(sha256),
                // A file that merely could be reached as text need not be text.
                error: parsed.as_ref().err().filter(|_| is_named || artifact.parse.is_some()).map(ToString::to_string),
            };
            data = parsed.ok().flatten();
        }
        if let Some(data) = data {
            scope[name]["data"] = data;
        }
        listed.insert(name.clone(), facts);
    }
    Ok((scope, listed))
}

#[derive(Debug, thiserror::Error)]
enum ArtifactError {
    #[error("it is larger than the limit of 64 MiB for parsing")]
    TooLarge,
    #[error(transparent)]
    NoText(#[from] campaign_json::TextError),
    #[error("it does not parse: {0}")]
    Malformed(#[from] campaign_json::Error),
}

type Parsed = std::result::Result<Value, ArtifactError>;

fn read(run: &StoredRun, artifact: &Artifact, parse: Parse, bytes: u64) -> Result<Parsed> {
    Ok(if bytes > MAX_PARSED_BYTES { Err(ArtifactError::TooLarge) } else { parse_as(parse, run.read(&artifact.to)?) })
}

fn parse_as(parse: Parse, bytes: Vec<u8>) -> Parsed {
    let text = campaign_json::decode_text(bytes)?;
    let parsed = match parse {
        Parse::Text => Ok(text.into()),
        Parse::Json => campaign_json::parse(&text, Limits::MESSAGE),
        Parse::Lines => campaign_json::parse_lines(&text, Limits::MESSAGE).map(Value::Array),
    };
    Ok(parsed?)
}
