//! `run.json`: provenance, and every input to the verdict that no other file holds.

use std::collections::BTreeMap;

use campaign_redact::{Ledger, Pass, Redact};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::records::inputs::RunInputs;
use crate::records::take::take;

const MAX_WARNINGS: usize = 100;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tool {
    pub name: String,
    pub version: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Exit {
    pub at: String,
    pub code: Option<i32>,
    pub signal: Option<i32>,
}

/// One server process. The transcript numbers them from 1 in this order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Start {
    pub started_at: String,
    /// Null if it never came up.
    pub generation: Option<u64>,
    pub protocol_version: Option<String>,
    /// Requests with a lower id belong to the handshake, the catalog and `on_start`.
    pub first_case_request: u64,
    pub error: Option<String>,
    pub exit: Option<Exit>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ServerRecord {
    /// As written in the protocol.
    pub command: String,
    pub executable_sha256: Option<String>,
    pub starts: Vec<Start>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ArtifactRecord {
    pub found: bool,
    pub error: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunRecord {
    pub format_version: u64,
    pub runner: Tool,
    pub evaluator: Tool,
    pub platform: String,
    pub experiment: String,
    pub campaign_id: String,
    pub started_at: String,
    /// Null until the run is sealed.
    pub finished_at: Option<String>,
    pub git_commit: Option<String>,
    pub protocol_sha256: String,
    pub params: Value,
    pub only: Vec<String>,
    pub server: ServerRecord,
    /// What each path of `files` held at the start, as `KIND:SHA256`.
    pub files: BTreeMap<String, String>,
    pub artifacts: BTreeMap<String, ArtifactRecord>,
    /// Why the run did not reach its end.
    pub incomplete: Vec<String>,
    pub credentials: Ledger,
    /// Until sealing, a 16-bit check of each declared value, so that `seal` can tell whether it has the same ones.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub declared_checks: Vec<String>,
    /// Transcript lines that held a redaction marker before they were redacted.
    pub lines_quoting_markers: u64,
    pub tampered: Vec<String>,
    pub quarantined: Vec<String>,
    /// FIFOs, sockets and devices.
    pub removed: Vec<String>,
    /// The new names of files whose own names could not be listed.
    pub renamed: Vec<String>,
    pub dropped_lines: u64,
    pub dropped_stderr_bytes: u64,
    pub warnings: Vec<String>,
}

impl RunRecord {
    pub const RUNNER: &str = "campaign";

    pub fn from_json(mut json: Value) -> Result<RunRecord, String> {
        if json["runner"]["name"] != RunRecord::RUNNER {
            return Err("campaign did not write it".into());
        }
        let params = take(&mut json, "params");
        Ok(RunRecord { params, ..serde_json::from_value(json).map_err(|error| error.to_string())? })
    }

    /// A value of [`RunRecord::files`].
    pub fn file_state(kind: &str, sha256: &str) -> String {
        format!("{kind}:{sha256}")
    }

    /// Adds a warning, once. False if it is not new.
    pub fn warn(&mut self, warning: String) -> bool {
        let is_new = self.has_room_for_warning(&warning);
        self.warnings.extend(is_new.then_some(warning));
        is_new
    }

    #[doc(hidden)]
    pub fn has_room_for_warning(&self, warning: &str) -> bool {
        self.warnings.len() < MAX_WARNINGS && !self.warnings.iter().any(|given| given == warning)
    }
}

impl Redact for RunRecord {
    fn redact(&mut self, pass: Pass<'_>) {
        self.params.redact(pass);
        for texts in
            [&mut self.incomplete, &mut self.tampered, &mut self.quarantined, &mut self.removed, &mut self.warnings]
        {
            texts.redact(pass);
        }
        for start in &mut self.server.starts {
            start.error.redact(pass);
            start.protocol_version.redact(pass);
        }
        self.artifacts.values_mut().for_each(|artifact| artifact.error.redact(pass));
    }
}

/// One of a protocol's `servers`.
#[derive(Clone, Debug, Default, Serialize)]
#[doc(hidden)]
pub struct NamedServer {
    pub name: String,
    /// As written in the protocol.
    pub command: String,
    pub executable_sha256: Option<String>,
    /// Its places in `server.starts`, from 1.
    pub processes: Vec<u64>,
}

/// All that `run.json` holds.
#[derive(Serialize)]
#[doc(hidden)]
pub struct FullRecord<'a> {
    #[serde(flatten)]
    pub base: &'a RunRecord,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub servers: &'a [NamedServer],
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inputs: Option<RunInputs>,
}
