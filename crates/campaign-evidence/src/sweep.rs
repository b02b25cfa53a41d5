//! Goes through what the server left in the run folder, once it has stopped.

use std::ffi::OsStr;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use campaign_os::{Dir, Kind, name_bytes, name_from_bytes};
use campaign_redact::{Pieces, Redactor};

use crate::error::{IoContext, Result};
use crate::hash::{Entry, Hasher, Hashing, MAX_DEPTH, list_entries};
use crate::quarantine::Quarantine;
use crate::{RunRecord, RunWriter, layout, parallel_map};

/// Which of the server's files go to the quarantine.
#[derive(Clone, Copy, PartialEq)]
pub enum Distrust {
    FilesWithCredentials,
    /// The redactor lacks a declared value, so it cannot clear any file.
    Everything,
}

impl RunWriter {
    /// Moves aside every file of the runner's that something else changed or planted, and lists them in `record`.
    pub fn find_tampering(&mut self, record: &mut RunRecord) -> Result<()> {
        for (name, _) in self.dir.entries().to("list", &self.path)? {
            let _ = self.dir.unlock(&name);
            if self.is_reserved(&name.to_string_lossy()) && name != layout::TAMPERED {
                self.set_aside_planted(Path::new(&name))?;
            }
        }
        let entries: Vec<&Entry> = self.settled.values().collect();
        let changed = parallel_map(&entries, (entries.len() < 64).then_some(1), |hasher: &mut Hasher, entry| {
            hasher.has_changed(&self.dir, entry).then(|| entry.path.clone())
        });
        for path in changed.into_iter().flatten() {
            self.set_aside(&path)?;
        }
        record.tampered.clone_from(&self.tampered);
        record.tampered.sort_unstable();
        record.tampered.dedup();
        Ok(())
    }

    /// Takes in a sealed round as it is, or moves it aside if that is no longer as its manifest says.
    #[doc(hidden)]
    pub fn settle_round(&mut self, folder: &str, manifest_sha256: &str) -> Result<()> {
        let Some(entries) = self.dir.open_dir(folder).ok().and_then(|round| entries_if_whole(&round, manifest_sha256))
        else {
            return self.set_aside(folder);
        };
        for mut entry in entries {
            entry.path = format!("{folder}/{}", entry.path);
            self.settle(entry);
        }
        Ok(())
    }

    fn set_aside_planted(&mut self, path: &Path) -> Result<()> {
        let text = path.to_string_lossy().into_owned();
        let below = format!("{text}/");
        let holds_ours = self.settled.range(below.clone()..).next().is_some_and(|(ours, _)| ours.starts_with(&below));
        // A round has empty folders, such as its workspace.
        let is_in_own_folder = self.is_in_own_folder(&text) && below.matches('/').count() <= 2 * MAX_DEPTH;
        if let (true, Ok(dir)) = (holds_ours || is_in_own_folder || text == layout::RECEIPTS, self.dir.open_dir(path)) {
            for (name, _) in dir.entries().to("list", path)? {
                if !self.has(&format!("{below}{}", name.to_string_lossy())) {
                    self.set_aside_planted(&path.join(name))?;
                }
            }
        } else if !self.has(&text) {
            self.tampered.push(text);
            self.move_aside(path)?;
        }
        Ok(())
    }

    /// Makes every other file fit to be listed and free of credentials. Returns the quarantine, if one was needed.
    pub fn sweep(
        &mut self,
        record: &mut RunRecord,
        redactor: &Redactor,
        distrust: Distrust,
    ) -> Result<Option<PathBuf>> {
        let mut files = Vec::new();
        for (name, kind) in self.dir.entries().to("list", &self.path)? {
            if !self.is_reserved(&name.to_string_lossy()) || name == layout::TAMPERED {
                Tidy { writer: self, record, redactor, files: &mut files }.visit(&self.dir, "", &name, kind)?;
            }
        }
        files.retain(|(path, _)| !self.has(path));
        let scanned = parallel_map(&files, None, |block: &mut Vec<u8>, (path, kind)| match kind {
            Kind::Link => self
                .dir
                .read_link(path)
                .map(|text| redactor.finder().find(&text).is_empty().then(|| Entry::of_link(path, &text))),
            _ if distrust == Distrust::Everything => Ok(None),
            _ => hash_if_clean(&self.dir, path, redactor, block),
        });
        let mut quarantine = Quarantine::default();
        for ((path, kind), clean) in files.into_iter().zip(scanned) {
            match clean.to("read", self.path.join(&path))? {
                Some(entry) => self.settle(entry),
                None if kind == Kind::Link => self.redact_link(&path, redactor).to("replace", &path)?,
                None => {
                    let original = quarantine.take(&self.dir, &path)?;
                    if distrust == Distrust::FilesWithCredentials {
                        self.write_copy(&path, original, redactor)?;
                    }
                    record.quarantined.push(path);
                }
            }
        }
        Ok(quarantine.path())
    }

    fn redact_link(&mut self, path: &str, redactor: &Redactor) -> io::Result<()> {
        let text = redactor.at(path).bytes(&self.dir.read_link(path)?).to_vec();
        self.settle(Entry::of_link(path, &text));
        self.dir.remove(path)?;
        self.dir.create_link(path, &name_from_bytes(text))
    }
}

/// Every file of a sealed run, with its manifest last. `None` if anything is not as it was sealed.
fn entries_if_whole(run: &Dir, manifest_sha256: &str) -> Option<Vec<Entry>> {
    let mut hasher = Hasher::default();
    let manifest =
        hasher.hash(run, layout::MANIFEST, Kind::File).ok().filter(|entry| entry.sha256() == manifest_sha256)?;
    let listed = io::read_to_string(run.open_file(layout::MANIFEST).ok()?).ok()?;
    let listed = campaign_json::parse(&listed, campaign_json::Limits::STORED).ok()?;
    let mut present = list_entries(run, "").ok()?;
    present.retain(|(path, _)| path != layout::MANIFEST);
    present.sort_by(|(a, _), (b, _)| a.cmp(b));
    let mut entries: Vec<Entry> =
        present.iter().map(|(path, kind)| hasher.hash(run, path, *kind).ok()).collect::<Option<_>>()?;
    let is_whole = serde_json::to_value(&entries).ok()? == listed["files"];
    entries.push(manifest);
    is_whole.then_some(entries)
}

/// The file's entry, or `None` if it holds a credential.
fn hash_if_clean(dir: &Dir, path: &str, redactor: &Redactor, block: &mut Vec<u8>) -> io::Result<Option<Entry>> {
    let file = dir.open_file(path)?;
    let mut file = (&file).take(file.metadata()?.len());
    let (mut hashing, mut pieces) = (Hashing::new(io::sink()), Pieces::default());
    block.resize(256 << 10, 0);
    let finder = redactor.finder();
    loop {
        let read = file.read(block)?;
        hashing.write_all(&block[..read])?;
        if read == 0 {
            return Ok(finder.find(&pieces.finish()).is_empty().then(|| hashing.entry(path)));
        }
        if !finder.find(pieces.push(&block[..read], finder)).is_empty() {
            return Ok(None);
        }
    }
}

struct Tidy<'a> {
    writer: &'a RunWriter,
    record: &'a mut RunRecord,
    redactor: &'a Redactor,
    files: &'a mut Vec<(String, Kind)>,
}

impl Tidy<'_> {
    fn visit(&mut self, dir: &Dir, prefix: &str, name: &OsStr, kind: Kind) -> Result<()> {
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
