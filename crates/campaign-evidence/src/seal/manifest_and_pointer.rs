//! The last steps of a run: the manifest, durability and the pointer.

use std::io::{self, Read, Write};
use std::path::Path;
use std::time::Duration;

use campaign_os::Dir;
use campaign_redact::Redacted;

use crate::error::{Error, IoContext, Result};
use crate::parallel::in_background;
use crate::records::manifest::{Link, LinkedManifest};
use crate::{
    EvidenceRules, Feature, Manifest, Pointer, RunWriter, SigningKey, StoredRun, Summary, Verdict, folder_of, layout,
    parallel_map, replace_file, sha256_hex,
};

/// Up to this many files are synced one by one, which does not wait for other programs' writes as `syncfs` does.
const FEW_FILES: usize = 24;
/// Left to itself, the system keeps gigabytes in memory, and the seal would wait for all of them.
const MAX_UNSYNCED_BYTES: u64 = 128 << 20;

/// A run that was stopped in its turn must not hold up the others for ever. Going on without the turn only forks the chain.
const TURN_PATIENCE: Duration = Duration::from_secs(60);
const MAX_POINTER_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum PointerUpdate {
    Move,
    Keep,
}

impl RunWriter {
    /// Writes the summary and the manifest, makes the run durable, and only then moves `latest.json`. Returns the hash
    /// of the manifest.
    pub fn seal(
        &mut self,
        summary: &Redacted<Summary>,
        key: Option<&SigningKey>,
        pointer: PointerUpdate,
    ) -> Result<String> {
        self.seal_with_features(summary, &[], key, pointer)
    }

    #[doc(hidden)]
    pub fn seal_with_features(
        &mut self,
        summary: &Redacted<Summary>,
        features: &[Feature],
        key: Option<&SigningKey>,
        pointer: PointerUpdate,
    ) -> Result<String> {
        self.write_json(layout::SUMMARY, summary)?;
        let verdict = summary.verdict();
        let files = std::mem::take(&mut self.settled);
        let format_version = summary.format_version.max(1);
        // Runs that end at the same time take turns from here on, so that each names the one before it.
        let experiment = Dir::open(folder_of(&self.path)).to("open", folder_of(&self.path))?;
        experiment.lock_within(TURN_PATIENCE);
        let manifest = LinkedManifest {
            base: Manifest { verdict: &verdict, files: files.values().collect(), format_version },
            previous: latest_in(&experiment),
            features: EvidenceRules { format: format_version }.lists_features().then_some(features),
        };
        let manifest_sha256 = self.write_own(layout::MANIFEST, &manifest)?.sha256();
        if let Some(key) = key {
            self.sign(key)?;
        }
        let plain_files = files.values().chain(self.settled.values()).filter(|entry| !entry.is_link());
        self.make_durable(plain_files.map(|entry| Path::new(&entry.path)).collect()).to("sync", &self.path)?;
        if pointer == PointerUpdate::Move {
            self.move_pointer(&verdict, &manifest_sha256, format_version)?;
        }
        Ok(manifest_sha256)
    }

    /// Starts writing a large run to disk, so that [`RunWriter::seal`] has little left to wait for.
    pub fn begin_sync(&self) {
        if let (true, Ok(dir)) = (self.settled.len() > FEW_FILES, Dir::open(&self.path)) {
            in_background(move || dir.sync_file_system());
        }
    }

    /// As [`RunWriter::begin_sync`], once enough has been written for that.
    #[doc(hidden)]
    pub fn begin_sync_if_due(&mut self) {
        if self.unsynced_bytes > MAX_UNSYNCED_BYTES {
            self.unsynced_bytes = 0;
            self.begin_sync();
        }
    }

    pub(crate) fn sign(&mut self, key: &SigningKey) -> Result<()> {
        let manifest =
            self.dir.open_file(layout::MANIFEST).and_then(io::read_to_string).to("read", layout::MANIFEST)?;
        let signature = key.sign(manifest.as_bytes())?;
        self.write_with(layout::SIGNATURE, |file| file.write_all(signature.as_bytes())).map(drop)
    }

    fn make_durable(&self, files: Vec<&Path>) -> io::Result<()> {
        if files.len() > FEW_FILES {
            return self.dir.sync_file_system();
        }
        let folders =
            files.iter().flat_map(|file| file.ancestors().skip(1)).filter(|folder| !folder.as_os_str().is_empty());
        let folders: std::collections::BTreeSet<&Path> = folders.collect();
        let paths: Vec<&Path> = files.iter().chain(&folders).copied().chain([".", ".."].map(Path::new)).collect();
        // Each sync mostly waits for the disk, so more threads than cores still help.
        let synced = parallel_map(&paths, Some(4), |(): &mut (), path| match path.to_str() {
            Some("." | "..") => Dir::open(&self.path.join(path))?.sync(),
            _ if folders.contains(path) => self.dir.open_dir(path)?.sync(),
            _ => self.dir.open_file(path)?.sync_all(),
        });
        synced.into_iter().collect()
    }

    fn move_pointer(&self, verdict: &Verdict, manifest_sha256: &str, format_version: u64) -> Result<()> {
        let path = self.path.with_file_name(layout::POINTER);
        let full_path = self.path.canonicalize().to("find", &self.path)?;
        let mut names: Vec<_> = full_path.iter().rev().take(3).map(|name| name.to_string_lossy()).collect();
        names.reverse();
        let manifest = format!("{}/{}", names.join("/").trim_start_matches('/'), layout::MANIFEST);
        let pointer = Pointer { verdict, manifest, manifest_sha256, format_version };
        let text = serde_json::to_string_pretty(&pointer).map_err(|error| Error::invalid(&path, error))? + "\n";
        replace_file(&path, text.as_bytes())
    }
}

impl StoredRun {
    /// Moves `latest.json` on to this sealed run, if it still names the run before it. False if it does not.
    #[doc(hidden)]
    pub fn finish_moving_the_pointer(&self) -> Result<bool> {
        let path = self.path().canonicalize().to("find", self.path())?;
        let experiment = Dir::open(folder_of(&path)).to("open", folder_of(&path))?;
        experiment.lock_within(TURN_PATIENCE);
        if self.json(layout::MANIFEST)?.get("previous").map(Link::read) != Some(latest_in(&experiment)) {
            return Ok(false);
        }
        let summary = self.summary()?;
        let writer = RunWriter::new(Dir::open(&path).to("open", &path)?, &path);
        writer.dir.sync_file_system().to("sync", &path)?;
        writer.move_pointer(&summary.verdict(), &sha256_hex(&self.read(layout::MANIFEST)?), summary.format_version)?;
        Ok(true)
    }
}

/// The run that the `latest.json` in `experiment` names.
fn latest_in(experiment: &Dir) -> Option<Link> {
    let file = experiment.open_file(layout::POINTER).ok()?;
    let text = io::read_to_string(file.take(MAX_POINTER_BYTES)).ok()?;
    Link::read(&serde_json::from_str(&text).ok()?)
}
