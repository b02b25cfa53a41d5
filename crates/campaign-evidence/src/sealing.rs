//! The last steps of a run: the manifest, durability and the pointer. Also takes over a folder whose runner was killed.

use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;

use campaign_os::{Dir, Kind};
use campaign_redact::Redacted;
use tempfile::NamedTempFile;

use crate::error::{Error, IoContext, Result};
use crate::hash::{Hasher, list_entries};
use crate::{
    FORMAT_VERSION, Manifest, Pointer, RunRecord, RunWriter, SigningKey, StoredRun, Summary, Verdict, layout,
    parallel_map,
};

/// Up to this many files are synced one by one, which does not wait for other programs' writes as `syncfs` does.
const FEW_FILES: usize = 24;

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
        self.write_json(layout::SUMMARY, summary)?;
        let (verdict, files) = (summary.verdict(), std::mem::take(&mut self.settled));
        let manifest = Manifest { verdict: &verdict, files: files.values().collect(), format_version: FORMAT_VERSION };
        let manifest_sha256 = self.write_own(layout::MANIFEST, &manifest)?.sha256();
        if let Some(key) = key {
            self.sign(key)?;
        }
        let plain_files = files.values().chain(self.settled.values()).filter(|entry| !entry.is_link());
        self.make_durable(plain_files.map(|entry| Path::new(&entry.path)).collect()).to("sync", &self.path)?;
        if pointer == PointerUpdate::Move {
            self.move_pointer(&verdict, &manifest_sha256)?;
        }
        Ok(manifest_sha256)
    }

    /// Starts writing a large run to disk, so that [`RunWriter::seal`] has little left to wait for.
    pub fn begin_sync(&self) {
        if let (true, Ok(dir)) = (self.settled.len() > FEW_FILES, Dir::open(&self.path)) {
            let _ = std::thread::Builder::new().stack_size(64 << 10).spawn(move || dir.sync_file_system());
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

    fn move_pointer(&self, verdict: &Verdict, manifest_sha256: &str) -> Result<()> {
        let path = self.path.with_file_name(layout::POINTER);
        let full_path = self.path.canonicalize().to("find", &self.path)?;
        let mut names: Vec<_> = full_path.iter().rev().take(3).map(|name| name.to_string_lossy()).collect();
        names.reverse();
        let manifest = format!("{}/{}", names.join("/").trim_start_matches('/'), layout::MANIFEST);
        let pointer = Pointer { verdict, manifest, manifest_sha256, format_version: FORMAT_VERSION };
        let text = serde_json::to_string_pretty(&pointer).map_err(|error| Error::invalid(&path, error))? + "\n";
        replace_file(&path, text.as_bytes())
    }

    /// Takes over an unsealed run. What the runner wrote there is taken as it is, unless it cannot be read.
    pub fn adopt(run: &StoredRun, record: &RunRecord) -> Result<RunWriter> {
        let path = run.path().canonicalize().to("open", run.path())?;
        let mut writer = RunWriter::new(Dir::open(&path).to("open", &path)?, &path);
        if !writer.dir.try_lock() {
            return Err(Error::invalid(run.path(), "the run is still going; wait for it, or stop it with SIGTERM"));
        }
        if run.has(layout::MANIFEST) && run.record()?.finished_at.is_some() {
            return Err(Error::invalid(run.path(), "the run is already sealed"));
        }
        if crate::sha256_hex(&run.read(layout::PROTOCOL)?) != record.protocol_sha256 {
            return Err(Error::invalid(
                run.path().join(layout::PROTOCOL),
                "it is not the protocol that ran; put that one back",
            ));
        }
        writer.tampered.clone_from(&record.tampered);
        let _ = writer.dir.remove(layout::PARTIAL);
        if record.finished_at.is_some() {
            let _ = writer.dir.remove(layout::SUMMARY);
        }
        writer.drop_torn_line()?;
        let mut hasher = Hasher::default();
        let mut ours: Vec<String> = [layout::PROTOCOL, layout::RUN, layout::STDERR].map(str::to_owned).into();
        ours.extend(run.json(layout::CATALOG).is_ok().then(|| layout::CATALOG.to_owned()));
        if let Ok(inputs) = writer.dir.open_dir(layout::INPUTS) {
            ours.extend(list_entries(&inputs, &format!("{}/", layout::INPUTS))?.into_iter().map(|(path, _)| path));
        }
        let readable =
            |(seq, path): &(u64, String)| run.receipt(*seq, path).is_ok_and(|receipt| receipt.path() == *path);
        ours.extend(run.receipt_files()?.into_iter().filter(readable).map(|(_, path)| path));
        for entry in ours.iter().filter_map(|path| hasher.hash(run.dir(), path, Kind::File).ok()) {
            writer.settle(entry);
        }
        Ok(writer)
    }

    /// A kill can leave half a line at the end of the transcript.
    fn drop_torn_line(&mut self) -> Result<()> {
        let Ok(file) = self.dir.open_file(layout::TRANSCRIPT) else { return Ok(()) };
        let (mut reader, mut line) = (BufReader::new(file), Vec::new());
        let copy_whole_lines = |copy: &mut dyn Write| {
            while reader.read_until(b'\n', &mut line)? > 0 && line.ends_with(b"\n") {
                copy.write_all(&line)?;
                line.clear();
            }
            Ok(())
        };
        self.write_with(layout::TRANSCRIPT, |copy| { copy_whole_lines }(copy)).map(drop)
    }
}

pub(crate) fn temporary_file(beside: &Path, bytes: &[u8]) -> Result<NamedTempFile> {
    let create = |path: &Path| std::fs::File::create_new(path);
    let mut file =
        tempfile::Builder::new().prefix(layout::PARTIAL).make_in(folder_of(beside), create).to("write", beside)?;
    file.as_file_mut().write_all(bytes).and_then(|()| file.as_file().sync_all()).to("write", beside)?;
    Ok(file)
}

/// Replaces a file atomically and durably. If that fails, the old one is left.
pub fn replace_file(path: &Path, bytes: &[u8]) -> Result<()> {
    temporary_file(path, bytes)?.persist(path).map_err(|refused| refused.error).to("replace", path)?;
    Dir::open(folder_of(path)).and_then(|folder| folder.sync()).to("sync", path)
}

/// The folder that holds `file`, which is `.` for a bare name.
pub fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
