//! Finds the runs at or below a path.

use std::path::{Path, PathBuf};

use campaign_evidence::foreign::{self, book};
use campaign_evidence::{Error, IoContext, Result, StoredRun, folder_of, layout};
use campaign_os::Kind;
use serde_json::Value;

pub struct Target {
    pub path: PathBuf,
    pub(crate) pointer: Option<Value>,
    pointer_path: Option<PathBuf>,
    /// Why there is no run to open at `path`.
    pub(crate) trouble: Option<Error>,
}

impl Target {
    pub fn folder(path: &Path) -> Target {
        Target { path: path.to_owned(), pointer: None, pointer_path: None, trouble: None }
    }

    /// The `latest.json` that names this run, if one was found.
    pub fn pointer_path(&self) -> Option<&Path> {
        self.pointer_path.as_deref()
    }

    /// The run that the pointer at `path` names, which is then held to that pointer.
    pub fn pointer(path: &Path) -> Target {
        match StoredRun::through_pointer(path) {
            Ok((run, pointer)) => {
                Target { pointer: Some(pointer), pointer_path: Some(path.to_owned()), ..Target::folder(run.path()) }
            }
            Err(error) => Target { trouble: Some(error), ..Target::folder(path) },
        }
    }
}

pub fn discover(path: &Path) -> Result<Vec<Target>> {
    let mut targets = Vec::new();
    if path.metadata().to("open", path)?.is_dir() {
        let mut pointers = Vec::new();
        walk(path, 0, &mut targets, &mut pointers);
        pointers.iter().for_each(|pointer| attach(pointer, path, &mut targets));
    } else if path.ends_with(layout::MANIFEST) {
        targets.push(Target::folder(folder_of(path)));
    } else if path.ends_with(layout::POINTER) && names_a_run(folder_of(path)) {
        targets.push(Target::pointer(path));
    }
    if targets.is_empty() {
        return Err(Error::invalid(
            path,
            "no run was found; give a run folder, a folder above runs, a manifest.json, or a latest.json with a campaign_id or a manifest_sha256",
        ));
    }
    Ok(targets)
}

/// Other tools also write a `latest.json`. One that cannot be read may be ours, and is reported.
fn names_a_run(folder: &Path) -> bool {
    let pointer = StoredRun::folder(folder).and_then(|folder| folder.json(layout::POINTER));
    let is_ours = |pointer: &Value| ["campaign_id", "format_version"].iter().any(|key| pointer.get(key).is_some());
    pointer.map_or(true, |pointer| is_ours(&pointer) || foreign::is_pointer(&pointer))
}

/// Gives the pointer at `path` to the run that it names, which must lie below `top`.
fn attach(path: &Path, top: &Path, targets: &mut Vec<Target>) {
    let pointed = Target::pointer(path);
    if !pointed.path.strip_prefix(top).is_ok_and(|below| !below.starts_with("..")) {
        let trouble = Error::invalid(path, "the run that it names is outside the given folder; give the folder above");
        return targets.push(Target { trouble: Some(trouble), ..Target::folder(path) });
    }
    match targets.iter_mut().find(|target| target.path == pointed.path && target.pointer.is_none()) {
        Some(target) => *target = pointed,
        None => targets.push(pointed),
    }
}

fn walk(path: &Path, depth: usize, targets: &mut Vec<Target>, pointers: &mut Vec<PathBuf>) {
    const MAX_DEPTH: usize = 100;
    let listed = StoredRun::folder(path).and_then(|run| Ok((run.dir().entries().to("list", path)?, run)));
    let (entries, run) = match listed {
        Ok(listed) if depth < MAX_DEPTH => listed,
        other => {
            let trouble = other.err().unwrap_or_else(|| Error::invalid(path, "folders are nested too deeply"));
            return targets.push(Target { trouble: Some(trouble), ..Target::folder(path) });
        }
    };
    let is_ours = crate::signs::has_our_files(&run) || book::is_run(|name| run.has(name));
    if is_ours || run.has(layout::MANIFEST) {
        targets.push(Target::folder(path));
        // A manifest that lists the whole folder accounts for any other manifest inside it.
        let has_folders = entries.iter().any(|(_, kind)| *kind == Kind::Dir);
        if is_ours
            || !has_folders
            || run.json(layout::MANIFEST).is_ok_and(|manifest| foreign::lists_everything(&manifest))
        {
            return;
        }
    }
    for (name, _) in entries.iter().filter(|(name, kind)| {
        *kind == Kind::Dir && name != ".git" && !name.to_string_lossy().starts_with(layout::PARTIAL)
    }) {
        walk(&path.join(name), depth + 1, targets, pointers);
    }
    if run.has(layout::POINTER) && names_a_run(path) {
        pointers.push(path.join(layout::POINTER));
    }
}
