//! What the evidence calls an input. No name tells where on the machine the project lies.

use std::path::{Component, Path, PathBuf};

use crate::planning::git;

/// The way from the protocol's folder `dir` to `path`, if it tells nothing of the machine.
///
/// That holds for a way that the protocol spells out, and for any way inside the protocol's repository.
pub fn way_to(path: &Path, dir: &Path) -> Option<PathBuf> {
    if let Ok(spelled) = path.strip_prefix(dir) {
        return Some(tidy(spelled, dir));
    }
    let real = path.parent()?.canonicalize().ok()?.join(path.file_name()?);
    let top = git::top_of(dir).unwrap_or(dir);
    let mut way = PathBuf::new();
    for folder in dir.ancestors().take_while(|folder| folder.starts_with(top)) {
        if let Ok(rest) = real.strip_prefix(folder) {
            return Some(way.join(rest));
        }
        way.push("..");
    }
    None
}

/// Takes out each `.` and each `FOLDER/..`, so that a file has one name however it was spelled.
fn tidy(way: &Path, dir: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for step in way.components() {
        match step {
            Component::CurDir => {}
            // After a link, `..` leads elsewhere than back.
            Component::ParentDir if tidy.file_name().is_some() && !dir.join(&tidy).is_symlink() => {
                tidy.pop();
            }
            _ => tidy.push(step),
        }
    }
    tidy
}
