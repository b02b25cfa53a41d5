//! A private folder for the originals of files that held a credential.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use campaign_os::{Dir, create_private_dir};

use crate::error::{IoContext, Result};

/// Made when it is first needed.
#[derive(Default)]
pub struct Quarantine(Option<(PathBuf, Dir)>);

impl Quarantine {
    pub fn path(self) -> Option<PathBuf> {
        self.0.map(|(path, _)| path)
    }

    /// Moves `path` out of `run`, and returns the file for reading.
    pub fn take(&mut self, run: &Dir, path: &str) -> Result<File> {
        let (_, dir) = match &self.0 {
            Some(made) => made,
            None => self
                .0
                .insert(create().to("create", "the quarantine; set XDG_STATE_HOME to a folder that can be written")?),
        };
        let copy = || io::copy(&mut run.open_file(path)?, &mut dir.create_file(path)?).and_then(|_| run.remove(path));
        run.rename(path, dir, path).or_else(|_| copy()).and_then(|()| dir.open_file(path)).to("quarantine", path)
    }
}

fn create() -> io::Result<(PathBuf, Dir)> {
    let absolute = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let state = absolute("XDG_STATE_HOME").or_else(|| Some(absolute("HOME")?.join(".local/state")));
    let create_in = |parent: &Path| {
        create_private_dir(parent)?;
        let unique = tempfile::Builder::new().prefix("campaign-quarantine-").make_in(parent, create_private_dir)?;
        let path = unique.into_temp_path().keep()?;
        Dir::open(&path).map(|dir| (path, dir))
    };
    match state.map(|state| create_in(&state.join("campaign/quarantine"))) {
        Some(Ok(made)) => Ok(made),
        _ => create_in(&std::env::temp_dir()),
    }
}
