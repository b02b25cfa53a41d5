//! Finds the runs at or below a path.

use std::path::{Path, PathBuf};

use campaign_evidence::{Error, IoContext, Result, StoredRun, folder_of, layout};
use campaign_os::Kind;
use serde_json::Value;

use crate::listing::Listing;

pub struct Target {
    pub path: PathBuf,
    pub(crate) pointer: Option<Value>,
    /// Why there is no run to open at `path`.
    pub(crate) trouble: Option<Error>,
}

impl Target {
    pub fn folder(path: &Path) -> Target {
        Target { path: path.to_owned(), pointer: None, trouble: None }
    }

    fn pointer(path: &Path) -> Target {
        match StoredRun::through_pointer(path) {
            Ok((run, pointer)) => Target { pointer: Some(pointer), ..Target::folder(run.path()) },
            Err(error) => Target { trouble: Some(error), ..Target::folder(path) },
        }
    }
}

pub fn discover(path: &Path) -> Result<Vec<Target>> {
    let mut targets = Vec::new();
    if path.metadata().to("open", path)?.is_dir() {
        walk(path, 0, &mut targets);
    } else if path.ends_with(layout::MANIFEST) {
        targets.push(Target::folder(folder_of(path)));
    } else if path.ends_with(layout::POINTER) && names_a_run(folder_of(path)) {
        targets.push(Target::pointer(path));
    }
    if targets.is_empty() {
        return Err(Error::invalid(
            path,
            "no run was found; give a run folder, a folder above runs, a manifest.json, or a latest.json with a campaign_id",
        ));
    }
    Ok(targets)
}

/// Other tools also write a `latest.json`. One that cannot be read may be ours, and is reported.
fn names_a_run(folder: &Path) -> bool {
    let pointer = StoredRun::folder(folder).and_then(|folder| folder.json(layout::POINTER));
    pointer.map_or(true, |pointer| ["campaign_id", "format_version"].iter().any(|key| pointer.get(key).is_some()))
}

fn walk(path: &Path, depth: usize, targets: &mut Vec<Target>) {
    const MAX_DEPTH: usize = 100;
    let listed = StoredRun::folder(path).and_then(|run| Ok((run.dir().entries().to("list", path)?, run)));
    let (entries, run) = match listed {
        Ok(listed) if depth < MAX_DEPTH => listed,
        other => {
            let trouble = other.err().unwrap_or_else(|| Error::invalid(path, "folders are nested too deeply"));
            return targets.push(Target { trouble: Some(trouble), ..Target::folder(path) });
        }
    };
    let is_ours = crate::signs::has_our_files(&run)
        || run.has(layout::SUMMARY) && run.has(layout::RECEIPTS) && run.has(layout::CATALOG);
    if is_ours || run.has(layout::MANIFEST) {
        targets.push(Target::folder(path));
        // A manifest that lists the whole folder accounts for any other manifest inside it.
        let has_folders = entries.iter().any(|(_, kind)| *kind == Kind::Dir);
        if is_ours
            || !has_folders
            || run.json(layout::MANIFEST).is_ok_and(|manifest| Listing::lists_everything(&manifest))
        {
            return;
        }
    }
    let first_below = targets.len();
    for (name, _) in entries.iter().filter(|(name, kind)| {
        *kind == Kind::Dir && name != ".git" && !name.to_string_lossy().starts_with(layout::PARTIAL)
    }) {
        walk(&path.join(name), depth + 1, targets);
    }
    if run.has(layout::POINTER) && names_a_run(path) {
        let pointed = Target::pointer(&path.join(layout::POINTER));
        match targets[first_below..].iter_mut().find(|target| target.path == pointed.path) {
            Some(target) => target.pointer = pointed.pointer,
            None => targets.push(pointed),
        }
    }
}
