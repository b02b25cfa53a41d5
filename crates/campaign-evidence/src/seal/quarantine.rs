//! A private folder for the originals of files that held a credential, or that were not searched for one.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use campaign_os::{Dir, create_private_dir, name_from_bytes};

use crate::error::{IoContext, Result};
use crate::layout;
use crate::writing::replace::folder_of;

/// Made when it is first needed.
#[derive(Default)]
pub struct Quarantine {
    usual: Option<(PathBuf, Dir)>,
    /// For large files, if the usual one is on another file system.
    beside_the_run: Option<(PathBuf, Dir)>,
}

impl Quarantine {
    pub fn path(self) -> Option<PathBuf> {
        self.beside_the_run.or(self.usual).map(|(path, _)| path)
    }

    /// Moves `path` out of `run`, and returns the file for reading.
    pub fn take(&mut self, run: &Dir, path: &str) -> Result<File> {
        let dir = self.usual()?;
        let copy = || io::copy(&mut run.open_file(path)?, &mut dir.create_file(path)?).and_then(|_| run.remove(path));
        run.rename(path, dir, path).or_else(|_| copy()).and_then(|()| dir.open_file(path)).to("quarantine", path)
    }

    pub fn take_link(&mut self, run: &Dir, path: &str) -> Result<()> {
        let dir = self.usual()?;
        let copied = run.read_link(path).and_then(|text| dir.create_link(path, &name_from_bytes(text)));
        copied.and_then(|()| run.remove(path)).to("quarantine", path)
    }

    /// Moves `path` out of the run at `run_path`, in no time however large it is.
    pub fn take_without_copying(&mut self, run: &Dir, run_path: &Path, path: &str) -> Result<()> {
        if run.rename(path, self.usual()?, path).is_ok() {
            return Ok(());
        }
        // A round lies in another run, whose folder is no place for it.
        let whole = run_path.ancestors().nth(3).filter(|whole| run_path.starts_with(whole.join(layout::ARMS)));
        let parent = folder_of(whole.unwrap_or(run_path));
        let (_, dir) = match &self.beside_the_run {
            Some(made) => made,
            None => {
                let made = create_in(parent, &format!("{}-quarantine-", layout::PARTIAL));
                self.beside_the_run.insert(made.to("create a folder in", parent)?)
            }
        };
        run.rename(path, dir, path).to("quarantine", path)
    }

    fn usual(&mut self) -> Result<&Dir> {
        let made = match self.usual.take() {
            Some(made) => made,
            None => create().to("create", "the quarantine; set XDG_STATE_HOME to a folder that can be written")?,
        };
        Ok(&self.usual.insert(made).1)
    }
}

fn create_in(parent: &Path, prefix: &str) -> io::Result<(PathBuf, Dir)> {
    create_private_dir(parent)?;
    let unique = tempfile::Builder::new().prefix(prefix).make_in(parent, create_private_dir)?;
    let path = unique.into_temp_path().keep()?;
    Dir::open(&path).map(|dir| (path, dir))
}

fn create() -> io::Result<(PathBuf, Dir)> {
    let absolute = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let state = absolute("XDG_STATE_HOME").or_else(|| Some(absolute("HOME")?.join(".local/state")));
    let create_in = |parent: &Path| create_in(parent, "campaign-quarantine-");
    match state.map(|state| create_in(&state.join("campaign/quarantine"))) {
        Some(Ok(made)) => Ok(made),
        _ => create_in(&std::env::temp_dir()),
    }
}
