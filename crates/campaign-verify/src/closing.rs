//! Holds the event that closes a run against its opening, the protocol and the files.

use campaign_evidence::events::Opening;
use campaign_evidence::{RunRecord, StoredRun};
use campaign_os::Kind;
use campaign_protocol::Protocol;

/// What the end of a run with a server says that its opening, or the files, contradict.
pub fn closing_problems(run: &StoredRun, opening: &Opening, record: &RunRecord, protocol: &Protocol) -> Vec<String> {
    let mut problems = Vec::new();
    if !protocol.artifacts.keys().all(|name| record.artifacts.contains_key(name))
        || record.artifacts.len() != protocol.artifacts.len()
    {
        problems.push("run.json: its artifacts are not those of the protocol".to_owned());
    }
    if !opening.files.keys().eq(record.files.keys()) {
        problems.push("run.json: its `files` are not those that the run was opened with".to_owned());
    }
    // Then `seal` may have taken files out without naming them, and the run has failed anyway.
    if !record.incomplete.is_empty() {
        return problems;
    }
    for (name, artifact) in &protocol.artifacts {
        if record.artifacts.get(name).is_some_and(|it| it.found) && run.dir().kind(&artifact.to) != Some(Kind::File) {
            problems.push(format!(
                "{}: it is missing, and the record says that the artifact {name} was found",
                artifact.to
            ));
        }
    }
    for (path, start) in opening.files.iter().filter(|(path, start)| record.files.get(*path) != Some(start)) {
        if !could_be_swept(path, start, record) {
            problems.push(format!("run.json: the starting hash of {path} is not the one that the run was opened with"));
        }
    }
    problems
}

/// The sweep puts a starting hash in terms of the files as it left them.
fn could_be_swept(path: &str, start: &str, record: &RunRecord) -> bool {
    let is_inside =
        |swept: &String| swept.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
    // Only the new names are on record, and a link is redacted where it stands.
    let may_hold_a_redacted_link = !start.starts_with("file:") && !record.credentials.redactions.is_empty();
    record.quarantined.iter().chain(&record.removed).any(is_inside)
        || !record.renamed.is_empty()
        || may_hold_a_redacted_link
}
