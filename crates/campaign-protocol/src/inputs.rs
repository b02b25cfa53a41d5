//! The globs of `inputs`.

use std::path::{Path, PathBuf};

use campaign_evidence::layout;
use globset::{GlobBuilder, GlobMatcher};
use walkdir::{DirEntry, WalkDir};

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum GlobError {
    #[error("is no glob: {0}")]
    Malformed(globset::ErrorKind),
    #[error("matches no file; paths start at the protocol's folder")]
    NoMatch,
    #[error("cannot be searched: {0}")]
    Unreadable(#[from] walkdir::Error),
}

pub struct InputGlob {
    /// The longest start of the glob that is a path as it stands. So a `[` in a folder's name is no pattern.
    pub root: PathBuf,
    /// What follows the root. Without it, everything at or below the root matches.
    pattern: Option<GlobMatcher>,
    max_depth: usize,
}

impl InputGlob {
    /// `dir` is the protocol's folder.
    pub fn new(glob: &str, dir: &Path) -> Result<InputGlob, GlobError> {
        let whole = dir.join(glob);
        let root = whole.ancestors().find(|start| start.exists()).ok_or(GlobError::NoMatch)?;
        let rest = whole.strip_prefix(root).unwrap_or(&whole).to_string_lossy();
        if rest.is_empty() {
            return Ok(InputGlob { root: root.to_owned(), pattern: None, max_depth: usize::MAX });
        }
        if !rest.contains(['*', '?', '[', '{']) {
            return Err(GlobError::NoMatch);
        }
        let pattern = GlobBuilder::new(&rest).literal_separator(true).build();
        let pattern = pattern.map_err(|error| GlobError::Malformed(error.kind().clone()))?;
        let max_depth = if rest.contains("**") { usize::MAX } else { rest.split('/').count() };
        Ok(InputGlob { root: root.to_owned(), pattern: Some(pattern.compile_matcher()), max_depth })
    }

    /// The matching files, in order. Links to folders, `.git` and the folders that `is_skipped` picks are not searched.
    pub fn files<'g>(
        &'g self,
        is_skipped: impl Fn(&Path) -> bool + 'g,
    ) -> impl Iterator<Item = Result<PathBuf, GlobError>> + 'g {
        let is_searched = move |entry: &DirEntry| {
            let name = entry.file_name().to_string_lossy();
            let is_skipped_folder = entry.file_type().is_dir() && is_skipped(entry.path());
            let is_unwanted = name == ".git" || name.starts_with(layout::PARTIAL) || is_skipped_folder;
            entry.depth() == 0 || !is_unwanted
        };
        let walk = WalkDir::new(&self.root).max_depth(self.max_depth).sort_by_file_name();
        let paths = walk.into_iter().filter_entry(is_searched).map(|entry| Ok(entry?.into_path()));
        paths.filter(|path| path.as_ref().map_or(true, |path| self.matches(path) && path.is_file()))
    }

    fn matches(&self, path: &Path) -> bool {
        let below_root = path.strip_prefix(&self.root).unwrap_or(path);
        self.pattern.as_ref().is_none_or(|pattern| pattern.is_match(below_root))
    }

    pub(crate) fn demand_a_match(&self) -> Result<(), GlobError> {
        self.files(|_| false).next().ok_or(GlobError::NoMatch)?.map(drop)
    }
}
