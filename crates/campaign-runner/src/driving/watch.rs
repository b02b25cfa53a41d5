//! Sees whether a call changes the workspace, for the lint `read-only-writes`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use walkdir::WalkDir;

const MAX_FILES: usize = 10_000;
const MAX_PATHS_NAMED: usize = 5;
/// Reading leaves these behind too: logs, caches, and what SQLite and git keep for themselves.
const HARMLESS_ENDINGS: [&str; 4] = [".log", ".pyc", "-shm", ".git/index"];

type Files = BTreeMap<PathBuf, (u64, Option<SystemTime>)>;

pub struct WorkspaceWatch {
    folder: PathBuf,
    files: Files,
}

impl WorkspaceWatch {
    pub fn new(folder: &Path) -> WorkspaceWatch {
        WorkspaceWatch { folder: folder.to_owned(), files: Files::new() }
    }

    /// The first few paths that have changed since the last look.
    pub fn look(&mut self) -> Vec<String> {
        let now = self.list();
        let before = std::mem::replace(&mut self.files, now);
        let gone = before.keys().filter(|path| !self.files.contains_key(*path));
        let written = self.files.iter().filter(|(path, state)| before.get(*path) != Some(state)).map(|(path, _)| path);
        written.chain(gone).take(MAX_PATHS_NAMED).map(|path| path.to_string_lossy().into_owned()).collect()
    }

    fn list(&self) -> Files {
        let entries =
            WalkDir::new(&self.folder).follow_root_links(false).min_depth(1).sort_by_file_name().into_iter().flatten();
        let state_of = |entry: walkdir::DirEntry| {
            let (path, facts) = (entry.path().strip_prefix(&self.folder).ok()?, entry.metadata().ok()?);
            let name = path.to_string_lossy();
            let is_harmless = HARMLESS_ENDINGS.iter().any(|ending| name.ends_with(ending))
                || name.ends_with("__pycache__")
                || name.ends_with("-wal") && facts.len() == 0;
            // A folder's own time changes with each harmless file in it.
            let state = if facts.is_dir() { (0, None) } else { (facts.len(), facts.modified().ok()) };
            (!is_harmless).then(|| (path.to_owned(), state))
        };
        entries.take(MAX_FILES).filter_map(state_of).collect()
    }
}
