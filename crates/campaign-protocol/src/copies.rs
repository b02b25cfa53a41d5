//! The files that a protocol reads, of which a run keeps copies.

use std::error::Error;
use std::path::Path;

use campaign_evidence::layout;
use campaign_expr::Template;
use campaign_json::Limits;
use campaign_redact::Finder;
use serde_json::Value;

use crate::model::Protocol;
use crate::row_files::{Room, RowFile};

pub struct Copy<'p> {
    /// In the run.
    pub path: String,
    /// From the protocol's folder.
    pub source: &'p str,
    pub kind: CopyKind<'p>,
}

pub enum CopyKind<'p> {
    Rows(&'p RowFile),
    Golden,
    Snapshot,
}

impl Copy<'_> {
    /// What the source holds now. `dir` is the protocol's folder.
    pub fn read_source(&self, dir: &Path) -> Result<Value, Box<dyn Error>> {
        match self.kind {
            CopyKind::Rows(file) => file.read(dir, &mut Room::default()),
            CopyKind::Golden | CopyKind::Snapshot => {
                Ok(campaign_json::parse_typed(&campaign_json::read_text(&dir.join(self.source))?, Limits::MESSAGE)?)
            }
        }
    }
}

impl Protocol {
    /// A golden file that is missing has no copy, and is among them all the same.
    #[doc(hidden)]
    pub fn copies(&self) -> impl Iterator<Item = Copy<'_>> {
        let rows = self.row_files.iter();
        let rows =
            rows.map(|(case, file)| Copy { path: layout::rows(case), source: &file.from, kind: CopyKind::Rows(file) });
        let golden = self.golden_checks.iter();
        let golden = golden.map(|(case, check)| Copy {
            path: layout::golden(case),
            source: &check.file.path,
            kind: CopyKind::Golden,
        });
        let snapshots = self.snapshots().map(|(_, source, path)| Copy { path, source, kind: CopyKind::Snapshot });
        rows.chain(golden).chain(snapshots)
    }

    /// Those of the servers after the first, and of the services.
    #[doc(hidden)]
    pub fn logs(&self) -> impl Iterator<Item = String> {
        let of_servers = self.server_names().skip(1).map(layout::stderr_of);
        of_servers.chain(self.services.keys().map(|service| layout::log_of_service(service)))
    }

    /// Names are made from rows, and cannot be redacted, since files and gates go by them. This tells of the first that
    /// would hold a credential.
    #[doc(hidden)]
    pub fn credential_in_a_name(&self, finder: &Finder) -> Option<String> {
        let holds_one = |text: &str| !finder.find(text.as_bytes()).is_empty();
        for rows in &self.rows {
            let Some(column) = self.row_files.get(&rows.case).and_then(|file| file.name_column.as_ref()) else {
                continue;
            };
            if let Some(row) = rows.values.iter().position(|row| holds_one(&Template::text_of(&row[column]))) {
                let (number, case) = (row + 1, &rows.case);
                return Some(format!(
                    "a credential names row {number} of the case {case}; take `name` from another column"
                ));
            }
        }
        let (case, _) = self.golden_checks.iter().find(|(_, check)| holds_one(&check.file.path))?;
        Some(format!("a credential is in the path of the golden file of {case}; make it from another column"))
    }
}
