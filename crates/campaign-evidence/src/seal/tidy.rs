//! Makes what a server left fit to be listed in a manifest: it renames what has no proper name, and removes what is no file.

use std::ffi::OsStr;

use campaign_os::{Dir, Kind, name_bytes};
use campaign_redact::Redactor;

use crate::error::{IoContext, Result};
use crate::hash::MAX_DEPTH;
use crate::records::run_json::RunRecord;
use crate::writing::writer::RunWriter;

pub struct Tidier<'a> {
    pub writer: &'a RunWriter,
    pub record: &'a mut RunRecord,
    pub redactor: &'a Redactor,
    /// The files and links that it has come upon.
    pub files: &'a mut Vec<(String, Kind)>,
}

impl Tidier<'_> {
    pub fn visit(&mut self, dir: &Dir, prefix: &str, name: &OsStr, kind: Kind) -> Result<()> {
        let _ = dir.unlock(name);
        let mut listed = listable(&self.redactor.at(&format!("a file name in {prefix}")).bytes(name_bytes(name)));
        let too_deep = kind == Kind::Dir && prefix.matches('/').count() >= MAX_DEPTH;
        let (home, prefix) = if too_deep { (&self.writer.dir, "") } else { (dir, prefix) };
        if too_deep || *name != *listed {
            let stem = if too_deep { "too-deep" } else { &listed[..listed.floor_char_boundary(240)] };
            let mut candidates =
                std::iter::once(stem.to_owned()).chain((2u64..).map(|number| format!("{stem}~{number}")));
            listed = candidates.find(|candidate| home.kind(candidate).is_none()).unwrap_or_default();
            dir.rename(name, home, &listed).to("rename", format!("{prefix}{listed}"))?;
            self.record.renamed.push(format!("{prefix}{listed}"));
        }
        let path = format!("{prefix}{listed}");
        match kind {
            Kind::File | Kind::Link => self.files.push((path, kind)),
            Kind::Special => {
                home.remove(&listed).to("remove", &path)?;
                self.record.removed.push(path);
            }
            Kind::Dir => {
                let inner = home.open_dir(&listed).to("open", &path)?;
                for (name, kind) in inner.entries().to("list", &path)? {
                    self.visit(&inner, &format!("{path}/"), &name, kind)?;
                }
            }
        }
        Ok(())
    }
}

/// A name with its invalid UTF-8 written as `%XX`, since a manifest is JSON.
fn listable(name: &[u8]) -> String {
    let escape = |bytes: &[u8]| bytes.iter().map(|byte| format!("%{byte:02X}")).collect::<String>();
    name.utf8_chunks().map(|chunk| chunk.valid().to_owned() + &escape(chunk.invalid())).collect()
}
