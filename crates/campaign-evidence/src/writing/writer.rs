//! Writes a run folder. It takes only redacted data, and remembers the hash of everything that it writes.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use campaign_os::{Dir, Kind};
use campaign_redact::{Pass, Pieces, Redacted, Redactor};
use serde::Serialize;

use crate::error::{IoContext, Result};
use crate::hash::{Entry, Hasher, Hashing};
use crate::layout::{self, PARTIAL};
use crate::logs::stderr_log::StderrLog;
use crate::logs::transcript::Transcript;
use crate::logs::trial_writer::TrialWriter;
use crate::records::full_receipt::FullReceipt;
use crate::records::receipt::Receipt;
use crate::writing::documents::{write_document, write_document_in_full};
use crate::writing::replace::create_if_absent;

/// A file up to this size is redacted whole, so that JSON in it stays valid.
const WHOLE_FILE: u64 = 64 << 20;

pub struct RunWriter {
    pub(crate) dir: Dir,
    pub(crate) path: PathBuf,
    /// Every file whose content is settled.
    pub(crate) settled: BTreeMap<String, Entry>,
    pub(crate) tampered: Vec<String>,
    /// The size of the files that were settled since the last early sync.
    pub(crate) unsynced_bytes: u64,
    /// An unnamed file for the next receipt.
    spare: Option<File>,
    /// It stays open from the second receipt on.
    receipts: Option<Dir>,
    /// Folders that are the runner's in this run, though not in every run.
    own_folders: Vec<&'static str>,
    /// By case: the files of the cases that are being repeated.
    trials: BTreeMap<String, TrialWriter>,
}

impl RunWriter {
    /// Makes `OUT/EXPERIMENT_FOLDER/ID`, holding what `fill` writes. The folder appears at once, so that whenever the
    /// runner is killed there is either no run or one that can be sealed. `None` if the id is taken.
    pub fn create(path: &Path, fill: impl FnOnce(&mut RunWriter) -> Result<()>) -> Result<Option<RunWriter>> {
        let parent = path.parent().unwrap_or(Path::new("."));
        fs::create_dir_all(parent).to("create", parent)?;
        // Keeps git from converting line ends, which would change every hash.
        create_if_absent(&parent.with_file_name(".gitattributes"), b"* -text\n")?;
        // Keeps a rule such as `*.log` from leaving a file of the run out of a commit.
        create_if_absent(&parent.join(".gitignore"), format!("!*\n/{PARTIAL}*\n").as_bytes())?;
        RunWriter::create_bare(path, fill)
    }

    /// As [`RunWriter::create`], for a round. It puts nothing beside the folder.
    #[doc(hidden)]
    pub fn create_bare(path: &Path, fill: impl FnOnce(&mut RunWriter) -> Result<()>) -> Result<Option<RunWriter>> {
        let parent = path.parent().unwrap_or(Path::new("."));
        fs::create_dir_all(parent).to("create", parent)?;
        let staging = tempfile::Builder::new().prefix(PARTIAL).tempdir_in(parent).to("create a folder in", parent)?;
        let dir = Dir::open(staging.path()).to("open", staging.path())?;
        dir.try_lock();
        let mut writer = RunWriter::new(dir, path);
        fill(&mut writer)?;
        match fs::rename(staging.path(), path) {
            Err(_) if path.symlink_metadata().is_ok() => return Ok(None),
            renamed => renamed.to("create", path)?,
        }
        drop(staging.keep());
        Ok(Some(writer))
    }

    pub(crate) fn new(dir: Dir, path: &Path) -> RunWriter {
        RunWriter {
            dir,
            path: path.to_owned(),
            settled: BTreeMap::new(),
            tampered: Vec::new(),
            unsynced_bytes: 0,
            spare: None,
            receipts: None,
            own_folders: Vec::new(),
            trials: BTreeMap::new(),
        }
    }

    /// Makes a top-level folder the runner's, so that whatever else is put there counts as tampering.
    #[doc(hidden)]
    pub fn reserve(&mut self, folder: &'static str) {
        self.own_folders.push(folder);
    }

    pub(crate) fn is_reserved(&self, path: &str) -> bool {
        layout::is_reserved(path) || self.is_in_own_folder(path)
    }

    pub(crate) fn is_in_own_folder(&self, path: &str) -> bool {
        self.own_folders.iter().any(|folder| layout::is_in(folder, path))
    }

    pub fn dir(&self) -> &Dir {
        &self.dir
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn has(&self, path: &str) -> bool {
        self.settled.contains_key(path)
    }

    #[doc(hidden)]
    pub fn settled_paths(&self) -> impl Iterator<Item = &str> {
        self.settled.keys().map(String::as_str)
    }

    pub fn open_streams(&self) -> Result<(Transcript, StderrLog)> {
        let create = |name| self.dir.create_file(name).to("create", self.path.join(name));
        Ok((Transcript::new(create(layout::TRANSCRIPT)?), StderrLog::new(create(layout::STDERR)?)))
    }

    #[doc(hidden)]
    pub fn open_stderr_log(&self, path: &str) -> Result<StderrLog> {
        self.dir.create_file(path).map(|file| StderrLog::at(path, file)).to("create", self.path.join(path))
    }

    /// Notes the final content of a file.
    pub fn settle(&mut self, entry: Entry) {
        self.unsynced_bytes = self.unsynced_bytes.saturating_add(entry.bytes);
        self.settled.insert(entry.path.clone(), entry);
    }

    pub fn write_json<T: Serialize>(&mut self, path: &str, record: &Redacted<T>) -> Result<()> {
        self.write_own(path, &**record).map(drop)
    }

    /// Does the part of writing a receipt that can be done while its call is still out.
    pub fn prepare_receipt(&mut self) {
        self.spare = self.spare.take().or_else(|| self.dir.create_unnamed().ok());
    }

    pub fn write_receipt(&mut self, path: &str, receipt: &Redacted<Receipt>) -> Result<()> {
        self.write_through_spare(path, &**receipt)
    }

    pub fn write_full_receipt(&mut self, receipt: &Redacted<FullReceipt>) -> Result<()> {
        self.write_through_spare(&receipt.path(), &**receipt)
    }

    #[doc(hidden)]
    pub fn write_borrowed_receipt(&mut self, receipt: &Redacted<&FullReceipt>) -> Result<()> {
        self.write_through_spare(&receipt.path(), &**receipt)
    }

    /// Adds a trial to the file of its case, which [`RunWriter::close_trials`] must settle.
    #[doc(hidden)]
    pub fn write_trial(&mut self, receipt: &Redacted<&FullReceipt>) -> Result<()> {
        let case = &receipt.case;
        if !self.trials.contains_key(case) {
            let path = layout::trials(case);
            if let Some(obstacle) = self.obstacle(&path).or(self.dir.kind(&path).map(|_| path.as_str())) {
                self.set_aside(obstacle)?;
            }
            let file = self.dir.create_file(&path).to("create", self.path.join(&path))?;
            self.trials.insert(case.clone(), TrialWriter::new(file));
        }
        let Some((file, trial)) = self.trials.get_mut(case).zip(receipt.trial()) else { return Ok(()) };
        file.add(trial, **receipt, &self.path).to("write a trial of", case)
    }

    /// Writes out the trials that are still in memory. The record has them all along, so a kill loses none.
    #[doc(hidden)]
    pub fn flush_trials(&mut self) -> Result<()> {
        self.trials.iter_mut().try_for_each(|(case, file)| file.flush().to("write a trial of", case))
    }

    #[doc(hidden)]
    pub fn close_trials(&mut self, case: &str) -> Result<()> {
        if let Some(mut file) = self.trials.remove(case) {
            let path = layout::trials(case);
            file.flush().to("write", &path)?;
            self.settle(file.entry(&path));
        }
        Ok(())
    }

    /// Naming a finished file is as atomic as renaming one, and costs half as much.
    fn write_through_spare(&mut self, path: &str, receipt: &impl Serialize) -> Result<()> {
        if self.receipts.is_none() {
            self.receipts = self.dir.open_dir(layout::RECEIPTS).ok();
        }
        let name = path.strip_prefix(layout::RECEIPTS).and_then(|rest| rest.strip_prefix('/'));
        if let (Some(spare), Some(receipts), Some(name)) = (self.spare.take(), &self.receipts, name) {
            let mut file = buffered(spare);
            let written = write_document(&mut file, receipt).and_then(|()| file.flush());
            if written.and_then(|()| receipts.give_name(&file.get_ref().inner, name)).is_ok() {
                self.settle(file.get_ref().entry(path));
                return Ok(());
            }
            self.receipts = None;
        }
        self.write_own(path, receipt).map(drop)
    }

    pub fn write_text(&mut self, path: &str, text: &Redacted<String>) -> Result<()> {
        self.write_with(path, |file| file.write_all(text.as_bytes())).map(drop)
    }

    /// Copies `source` to `path` through the redactor.
    pub fn write_copy(&mut self, path: &str, source: File, redactor: &Redactor) -> Result<()> {
        self.write_with(path, |file| copy_redacted(source, file, redactor, redactor.at(path))).map(drop)
    }

    pub(crate) fn write_own(&mut self, path: &str, record: &impl Serialize) -> Result<Entry> {
        match path {
            layout::PROTOCOL => self.write_with(path, |file| write_document_in_full(file, record)),
            _ => self.write_with(path, |file| write_document(file, record)),
        }
    }

    /// The file gets its name only once it is whole.
    pub(crate) fn write_with(
        &mut self,
        path: &str,
        write: impl FnOnce(&mut BufWriter<Hashing<File>>) -> io::Result<()>,
    ) -> Result<Entry> {
        let changed = |entry| Hasher::default().has_changed(&self.dir, entry);
        if self.is_reserved(path) && self.settled.get(path).is_some_and(changed) {
            self.set_aside(path)?;
        }
        let file = match self.dir.create_file(PARTIAL) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                self.set_aside(PARTIAL).map(|()| self.dir.create_file(PARTIAL))?
            }
            created => created,
        };
        let written = file.and_then(|file| {
            let mut file = buffered(file);
            write(&mut file)?;
            file.flush().map(|()| file.get_ref().entry(path))
        });
        match written.to("write", self.path.join(path)).and_then(|entry| self.put_in_place(path).map(|()| entry)) {
            Ok(entry) => {
                self.settle(entry.clone());
                Ok(entry)
            }
            Err(error) => {
                let _ = self.dir.remove(PARTIAL);
                Err(error)
            }
        }
    }

    /// What keeps a file from going to `path`: a link or a file where a folder belongs, or a folder where the file does.
    pub fn obstacle<'p>(&self, path: &'p str) -> Option<&'p str> {
        let mut parents = path.match_indices('/').map(|(at, _)| &path[..at]);
        let parent = parents.find(|parent| self.dir.kind(parent).is_some_and(|kind| kind != Kind::Dir));
        parent.or((self.dir.kind(path) == Some(Kind::Dir)).then_some(path))
    }

    fn put_in_place(&mut self, path: &str) -> Result<()> {
        let Err(cause) = self.dir.rename(PARTIAL, &self.dir, path) else { return Ok(()) };
        match self.obstacle(path).filter(|_| self.is_reserved(path)) {
            Some(obstacle) => self.set_aside(obstacle)?,
            None => return Err(cause).to("write", self.path.join(path)),
        }
        self.dir.rename(PARTIAL, &self.dir, path).to("write", self.path.join(path))
    }

    /// Reports `path` as tampered with, and moves whatever is there out of the way.
    #[doc(hidden)]
    pub fn set_aside(&mut self, path: &str) -> Result<()> {
        self.settled.remove(path);
        self.tampered.push(path.to_owned());
        self.move_aside(Path::new(path))
    }

    pub(crate) fn move_aside(&mut self, path: &Path) -> Result<()> {
        if self.dir.kind(path).is_none() {
            return Ok(());
        }
        if self.dir.kind(layout::TAMPERED).is_some_and(|kind| kind != Kind::Dir) {
            self.dir.remove(layout::TAMPERED).to("remove", layout::TAMPERED)?;
        }
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        // A long name is left out, not cut: half a credential would no longer be recognised.
        let place =
            format!("{}/{}_{}", layout::TAMPERED, self.tampered.len(), if name.len() <= 200 { &name } else { "" });
        self.dir.rename(path, &self.dir, place).to("move", self.path.join(path))
    }
}

fn buffered(file: File) -> BufWriter<Hashing<File>> {
    BufWriter::with_capacity(32 << 10, Hashing::new(file))
}

fn copy_redacted(mut source: File, target: &mut impl Write, redactor: &Redactor, pass: Pass<'_>) -> io::Result<()> {
    let mut block = Vec::new();
    let mut pieces = Pieces::default();
    let length = source.metadata()?.len();
    if length <= WHOLE_FILE {
        source.take(length.max(1 << 20)).read_to_end(&mut block)?;
        return target.write_all(&pass.bytes(&block));
    }
    // Reading stops at the size that the file had, in case something is still adding to it.
    for _ in 0..length.div_ceil(1 << 20) {
        block.clear();
        (&mut source).take(1 << 20).read_to_end(&mut block)?;
        target.write_all(&pass.bytes(pieces.push(&block, redactor.finder())))?;
    }
    target.write_all(&pass.bytes(&pieces.finish()))
}
