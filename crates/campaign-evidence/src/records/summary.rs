//! `catalog.json` and `summary.json`.

use std::collections::BTreeMap;

use campaign_redact::{Pass, Redact};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::foreign::book;
use crate::hash::sha256_hex;
use crate::records::http;

/// Ordered from best to worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    Passed,
    Blocked,
    #[default]
    Failed,
}

/// What the summary, the manifest and the pointer must all say alike.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verdict {
    pub experiment: String,
    pub campaign_id: String,
    pub status: Status,
    pub official_complete: bool,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Catalog {
    pub transport: &'static str,
    pub server_name: Value,
    pub server_version: Value,
    pub schemas: Vec<Value>,

    pub protocol_version: Value,
    pub capabilities: Value,
    /// Listed only where a snapshot needs them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompts: Option<Vec<Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<Vec<Value>>,
}

impl Catalog {
    pub const FIELDS: [&str; 9] = [
        "transport",
        "server_name",
        "server_version",
        "schemas",
        "schema_sha256",
        "protocol_version",
        "capabilities",
        "prompts",
        "resources",
    ];

    /// The key of `catalog.json` that evidence format 2 adds. It is there whenever `resources` is.
    pub const RESOURCE_TEMPLATES: &str = "resource_templates";

    /// False in a recording whose client never listed the tools, so that `schemas` says nothing. Absent otherwise.
    pub const TOOLS_LISTED: &str = "tools_listed";

    /// What an expression can read of a catalog.
    pub fn fields() -> impl Iterator<Item = &'static str> + Clone {
        Catalog::FIELDS.into_iter().chain([Catalog::RESOURCE_TEMPLATES])
    }

    pub fn schema_hash(schemas: &Value) -> String {
        sha256_hex(campaign_json::python_dumps(schemas).as_bytes())
    }

    /// The inverse of [`Catalog::to_json`].
    #[doc(hidden)]
    pub fn of_json(json: &Value) -> Catalog {
        Catalog {
            transport: [http::HTTP, http::SSE]
                .into_iter()
                .find(|name| json["transport"] == *name)
                .unwrap_or(http::STDIO),
            server_name: json["server_name"].clone(),
            server_version: json["server_version"].clone(),
            schemas: json["schemas"].as_array().cloned().unwrap_or_default(),
            protocol_version: json["protocol_version"].clone(),
            capabilities: json["capabilities"].clone(),
            prompts: json["prompts"].as_array().cloned(),
            resources: json["resources"].as_array().cloned(),
        }
    }

    pub fn to_json(&self) -> Value {
        let mut json = serde_json::to_value(self).unwrap_or_default();
        json["schema_sha256"] = Catalog::schema_hash(&json["schemas"]).into();
        json
    }
}

impl Redact for Catalog {
    fn redact(&mut self, pass: Pass<'_>) {
        for value in
            [&mut self.server_name, &mut self.server_version, &mut self.protocol_version, &mut self.capabilities]
        {
            value.redact(pass);
        }
        self.schemas.redact(pass);
        self.prompts.redact(pass);
        self.resources.redact(pass);
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ClauseDetail {
    pub check: String,
    pub met: bool,
    /// The actual values that make it unmet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
    /// The receipts that an unmet clause read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub receipts: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct GateDetail {
    pub status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    pub clauses: Vec<ClauseDetail>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ArtifactFacts {
    pub found: bool,
    pub path: Option<String>,
    pub bytes: Option<u64>,
    pub sha256: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Summary {
    pub experiment: String,
    pub campaign_id: String,
    pub generated_at: String,
    pub status: Status,
    pub official_complete: bool,
    pub gates: IndexMap<String, bool>,
    pub blockers: Vec<String>,
    pub receipt_count: u64,
    pub format_version: u64,
    pub partial: bool,
    pub skipped: Vec<String>,
    pub artifacts: IndexMap<String, ArtifactFacts>,
    pub redactions: BTreeMap<String, u64>,
    pub warnings: Vec<String>,
    /// The protocol's own `summary` keys.
    #[serde(flatten, skip_deserializing)]
    pub extra: Map<String, Value>,
    pub gate_details: IndexMap<String, GateDetail>,
}

impl Summary {
    pub const KEYS: [&str; 15] = [
        "experiment",
        "campaign_id",
        "generated_at",
        "status",
        "official_complete",
        "gates",
        "blockers",
        "receipt_count",
        "format_version",
        "partial",
        "skipped",
        "artifacts",
        "redactions",
        "warnings",
        "gate_details",
    ];

    /// Keys of [`Summary::extra`] that the runner fills, if the protocol has measures or repeated cases.
    pub const MEASURES: &str = "measures";
    pub const TRIALS: &str = "trials";
    /// Likewise, if it has `models`.
    pub const MODELS: &str = "models";
    pub const TASKS: &str = "tasks";
    pub const REPLAYED_FROM: &str = "replayed_from";
    /// From evidence format 3 on, unless the protocol has a key of this name.
    pub const LINTS: &str = "lints";
    /// Likewise, in a round that has rows.
    pub const ROW_FIGURES: &str = "row_figures";

    pub fn from_json(mut json: Value) -> Result<Summary, String> {
        book::adapt_summary(&mut json);
        let Value::Object(members) = json else { return Err("it is not a JSON object".into()) };
        if !["status", "gates"].iter().all(|key| members.contains_key(*key)) {
            return Err("it lacks `status` or `gates`".into());
        }
        let (known, extra): (Map<_, _>, _) =
            members.into_iter().partition(|(key, _)| Summary::KEYS.contains(&key.as_str()));
        Ok(Summary { extra, ..serde_json::from_value(Value::Object(known)).map_err(|error| error.to_string())? })
    }

    pub fn verdict(&self) -> Verdict {
        let Summary { experiment, campaign_id, status, official_complete, .. } = self;
        Verdict {
            experiment: experiment.clone(),
            campaign_id: campaign_id.clone(),
            status: *status,
            official_complete: *official_complete,
        }
    }

    /// Another tool may keep no status for a gate, but every unmet gate of a blocked run is blocked.
    pub fn status_of(&self, gate: &str) -> Status {
        let derived =
            if self.gates.get(gate) == Some(&true) { Status::Passed } else { self.status.max(Status::Blocked) };
        self.gate_details.get(gate).map_or(derived, |detail| detail.status)
    }

    /// None in a run of another tool.
    pub fn clauses_of(&self, gate: &str) -> &[ClauseDetail] {
        self.gate_details.get(gate).map_or(&[], |detail| &detail.clauses)
    }

    pub fn count(&self, status: Status) -> usize {
        self.gates.keys().filter(|gate| self.status_of(gate) == status).count()
    }

    /// A hash of the texts that explain the verdict, and of the protocol's own keys.
    #[doc(hidden)]
    pub fn wording_sha256(&self) -> String {
        let reasons =
            self.gate_details.values().flat_map(|gate| &gate.clauses).filter_map(|clause| clause.why.as_ref());
        let errors = self.artifacts.values().filter_map(|artifact| artifact.error.as_ref());
        let texts: Vec<&String> = reasons.chain(errors).chain(&self.warnings).collect();
        sha256_hex(campaign_json::python_dumps(&serde_json::json!([texts, self.extra])).as_bytes())
    }

    /// Such as "13 of 15 gates met, 2 blocked".
    pub fn tally(&self) -> String {
        let unmet = [Status::Blocked, Status::Failed].map(|status| match self.count(status) {
            0 => String::new(),
            count => format!(", {count} {status}"),
        });
        let partial = if self.partial { ", in a partial run" } else { "" };
        format!("{} of {} gates met{}{partial}", self.count(Status::Passed), self.gates.len(), unmet.concat())
    }
}

impl Redact for Summary {
    fn redact(&mut self, pass: Pass<'_>) {
        // The rest is the protocol's text, which is checked before a run starts.
        self.warnings.redact(pass);
        self.extra.values_mut().for_each(|value| value.redact(pass));
        self.artifacts.values_mut().for_each(|artifact| artifact.error.redact(pass));
        self.gate_details.values_mut().flat_map(|gate| &mut gate.clauses).for_each(|clause| clause.why.redact(pass));
    }
}
