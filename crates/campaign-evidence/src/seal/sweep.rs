//! Goes through what the server left in the run folder, once it has stopped.

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};

use campaign_os::{Kind, name_from_bytes};
use campaign_redact::{Pieces, Redactor};

use crate::error::{IoContext, Result};
use crate::hash::{Entry, Hashing};
use crate::seal::quarantine::Quarantine;
use crate::seal::tidy::Tidier;
use crate::{RunRecord, RunWriter, layout, parallel_map};

const BLOCK_BYTES: usize = 256 << 10;

/// Which of the server's files go to the quarantine.
#[derive(Clone, Copy, PartialEq)]
pub enum Distrust {
    /// Only those in which the redactor finds one.
    FilesWithCredentials,
    /// The redactor lacks a declared value, so it cannot clear any file.
    Everything,
}

/// What bounds the time of a sweep.
#[doc(hidden)]
pub struct SweepLimits<'a> {
    /// Of all the server's files together. Past it, the largest are left out.
    pub max_bytes: u64,
    /// Hears how many bytes have been read, and of how many. Once it says false, the files that remain are left out.
    pub goes_on: &'a (dyn Fn(u64, u64) -> bool + Sync),
}

#[derive(Default)]
#[doc(hidden)]
pub struct Swept {
    pub quarantine: Option<PathBuf>,
    /// The files that were left out, unread, because of `max_bytes`, and because of `goes_on`.
    pub too_large: Vec<String>,
    pub too_late: Vec<String>,
}

enum Finding {
    Clean(Entry),
    Suspect,
    Unread,
}

impl RunWriter {
    /// Makes every other file fit to be listed and free of credentials. Returns the quarantine, if one was needed.
    pub fn sweep(
        &mut self,
        record: &mut RunRecord,
        redactor: &Redactor,
        distrust: Distrust,
    ) -> Result<Option<PathBuf>> {
        let limits = SweepLimits { max_bytes: u64::MAX, goes_on: &|_, _| true };
        self.sweep_within(record, redactor, distrust, &limits).map(|swept| swept.quarantine)
    }

    /// As [`RunWriter::sweep`]. What it leaves out is moved to the quarantine, since it could hold a credential.
    #[doc(hidden)]
    pub fn sweep_within(
        &mut self,
        record: &mut RunRecord,
        redactor: &Redactor,
        distrust: Distrust,
        limits: &SweepLimits<'_>,
    ) -> Result<Swept> {
        if distrust == Distrust::Everything {
            return self.quarantine_all(record);
        }
        let mut files = self.tidy(record, redactor)?;
        let mut swept = Swept::default();
        let total;
        (swept.too_large, total) = self.take_the_largest(&mut files, limits.max_bytes);
        let done = AtomicU64::new(0);
        let goes_on = |read: u64| (limits.goes_on)(done.fetch_add(read, Ordering::Relaxed) + read, total);
        let findings = parallel_map(&files, None, |block: &mut Vec<u8>, (path, kind)| match kind {
            Kind::Link => self.read_link(path, redactor),

            _ => self.read_file(path, redactor, block, &goes_on),
        });

        let mut quarantine = Quarantine::default();
        for ((path, kind), finding) in files.into_iter().zip(findings) {
            match finding.to("read", self.path.join(&path))? {
                Finding::Clean(entry) => self.settle(entry),
                Finding::Suspect if kind == Kind::Link => self.redact_link(&path, redactor).to("replace", &path)?,
                Finding::Suspect if goes_on(0) => {
                    let original = quarantine.take(&self.dir, &path)?;
                    self.write_copy(&path, original, redactor)?;
                    record.quarantined.push(path);
                }
                Finding::Suspect | Finding::Unread => swept.too_late.push(path),
            }
        }
        for path in swept.too_large.iter().chain(&swept.too_late) {
            quarantine.take_without_copying(&self.dir, &self.path, path)?;
            record.quarantined.push(path.clone());
        }
        swept.quarantine = quarantine.path();
        Ok(swept)
    }

    /// Leaves none of the server's files, links or folders, since a name can hold a credential too.
    fn quarantine_all(&mut self, record: &mut RunRecord) -> Result<Swept> {
        let mut quarantine = Quarantine::default();
        for (path, kind) in self.tidy(&mut RunRecord::default(), &Redactor::new(Default::default()))? {
            match kind {
                Kind::Link => quarantine.take_link(&self.dir, &path)?,
                _ => drop(quarantine.take(&self.dir, &path)?),
            }
            record.quarantined.push(path);
        }
        for (name, kind) in self.dir.entries().to("list", &self.path)? {
            let folder = name.to_string_lossy();
            let is_needed = self.is_reserved(&folder) && name != layout::TAMPERED
                || self.settled_paths().any(|path| layout::is_in(&folder, path));
            if kind == Kind::Dir && !is_needed {
                std::fs::remove_dir_all(self.path.join(&name)).to("remove an empty folder of", &self.path)?;
            }
        }
        Ok(Swept { quarantine: quarantine.path(), ..Swept::default() })
    }

    /// Returns the files and links that are not settled yet.
    fn tidy(&self, record: &mut RunRecord, redactor: &Redactor) -> Result<Vec<(String, Kind)>> {
        let mut files = Vec::new();
        for (name, kind) in self.dir.entries().to("list", &self.path)? {
            if !self.is_reserved(&name.to_string_lossy()) || name == layout::TAMPERED {
                Tidier { writer: self, record, redactor, files: &mut files }.visit(&self.dir, "", &name, kind)?;
            }
        }
        files.retain(|(path, _)| !self.has(path));
        Ok(files)
    }

    /// Takes files out of `files` until the rest has at most `max_bytes`. Returns them, and the size of the rest.
    fn take_the_largest(&self, files: &mut Vec<(String, Kind)>, max_bytes: u64) -> (Vec<String>, u64) {
        let regular = files.iter().filter(|(_, kind)| *kind == Kind::File);
        let mut by_size: Vec<(u64, &String)> =
            regular.map(|(path, _)| (self.dir.size(path).unwrap_or(0), path)).collect();
        by_size.sort_unstable();
        let mut total = 0u64;
        let mut too_large = Vec::new();
        for (bytes, path) in by_size {
            match total.checked_add(bytes).filter(|sum| *sum <= max_bytes) {
                Some(sum) => total = sum,
                None => too_large.push(path.clone()),
            }
        }
        too_large.sort_unstable();
        files.retain(|(path, _)| too_large.binary_search(path).is_err());
        (too_large, total)
    }

    fn read_link(&self, path: &str, redactor: &Redactor) -> io::Result<Finding> {
        let text = self.dir.read_link(path)?;
        Ok(if redactor.finder().find(&text).is_empty() {
            Finding::Clean(Entry::of_link(path, &text))
        } else {
            Finding::Suspect
        })
    }

    /// `goes_on` hears how much has just been read.
    fn read_file(
        &self,
        path: &str,
        redactor: &Redactor,
        block: &mut Vec<u8>,
        goes_on: &dyn Fn(u64) -> bool,
    ) -> io::Result<Finding> {
        let file = self.dir.open_file(path)?;
        let mut file = (&file).take(file.metadata()?.len());
        let mut hashing = Hashing::new(io::sink());
        let mut pieces = Pieces::default();
        let finder = redactor.finder();
        block.resize(BLOCK_BYTES, 0);
        while let read @ 1.. = file.read(block)? {
            // A file that fits into one block is as quickly read as moved.
            if !goes_on(read as u64) && file.limit() > 0 {
                return Ok(Finding::Unread);
            }
            hashing.write_all(&block[..read])?;
            if !finder.find(pieces.push(&block[..read], finder)).is_empty() {
                return Ok(Finding::Suspect);
            }
        }
        Ok(if finder.find(&pieces.finish()).is_empty() {
            Finding::Clean(hashing.entry(path))
        } else {
            Finding::Suspect
        })
    }

    fn redact_link(&mut self, path: &str, redactor: &Redactor) -> io::Result<()> {
        let text = redactor.at(path).bytes(&self.dir.read_link(path)?).to_vec();
        self.settle(Entry::of_link(path, &text));
        self.dir.remove(path)?;
        self.dir.create_link(path, &name_from_bytes(text))
    }
}
