//! The copies that a run keeps of its protocol, and of the files that the protocol reads.

use campaign_evidence::{Error, Result, RunWriter, layout};
use campaign_protocol::Loaded;
use campaign_redact::{Redacted, Redactor};
use serde_json::Value;

use crate::planning::plan::Snapshots;

/// They stay in memory, so that they can be put back if they are tampered with.
pub struct Copies<'a> {
    loaded: &'a Loaded,
    redactor: &'a Redactor,
    /// By set of rows: those that redaction changed.
    pub redacted_rows: Vec<Option<Vec<Value>>>,
    snapshots: Vec<(String, Redacted<Value>)>,
}

impl<'a> Copies<'a> {
    pub fn new(loaded: &'a Loaded, snapshots: &Snapshots, redactor: &'a Redactor) -> Self {
        let redact = |rows: &campaign_protocol::Rows| {
            let clean = rows.from_file.then(|| redactor.at(&layout::rows(&rows.case)).record(rows.values.clone()))?;
            Some(clean.into_inner()).filter(|clean| *clean != rows.values)
        };
        Copies {
            loaded,
            redactor,
            redacted_rows: loaded.protocol.rows.iter().map(redact).collect(),
            snapshots: snapshots
                .iter()
                .map(|(path, snapshot)| (path.clone(), redactor.at(path).record(snapshot.to_json())))
                .collect(),
        }
    }

    pub fn write_missing(&self, writer: &mut RunWriter) -> Result<()> {
        if !writer.has(layout::PROTOCOL) {
            let holds_credential =
                || Error::invalid(layout::PROTOCOL, "a credential is typed into it; `campaign check` shows where");
            let text = self.redactor.vouch_for(self.loaded.json.clone()).ok_or_else(holds_credential)?;
            writer.write_text(layout::PROTOCOL, &text)?;
        }
        for (rows, redacted) in self.loaded.protocol.rows.iter().zip(&self.redacted_rows) {
            let path = layout::rows(&rows.case);
            if rows.from_file && !writer.has(&path) {
                writer.write_json(&path, &Redacted::derived(redacted.as_ref().unwrap_or(&rows.values)))?;
            }
        }
        for (case, check) in &self.loaded.protocol.golden_checks {
            let path = layout::golden(case);
            if let Some(content) = check.file.content.as_ref().filter(|_| !writer.has(&path)) {
                writer.write_json(&path, &self.redactor.quiet().record(content.clone()))?;
            }
        }
        for (path, snapshot) in &self.snapshots {
            if !writer.has(path) {
                writer.write_json(path, snapshot)?;
            }
        }
        Ok(())
    }
}
