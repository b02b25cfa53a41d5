//! What a verdict needs of a run folder, besides its receipts.

use campaign_evidence::ArtifactFacts;
use indexmap::IndexMap;
use serde_json::Value;

#[derive(Default)]
#[non_exhaustive]
pub struct Facts {
    /// `artifacts`, and the variables behind `files`.
    pub variables: Vec<(&'static str, Value)>,
    /// For the summary.
    pub artifacts: IndexMap<String, ArtifactFacts>,
    /// The copies that the run holds, by their paths in it.
    pub snapshots: IndexMap<String, Value>,
    /// Another tool made the run.
    pub is_foreign: bool,
}
