//! Finds the runs at or below a path.

use std::path::{Path, PathBuf};

use campaign_evidence::archive::has_zip_name;
use campaign_evidence::foreign::{self, book};
use campaign_evidence::{Error, IoContext, Result, StoredRun, folder_of, layout};
use campaign_os::{Dir, Kind};
use serde_json::Value;

use crate::listing::Listing;
use crate::signs;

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
        walk(path, Seek::AnyRun, 0, &mut targets, &mut pointers);
        pointers.iter().for_each(|pointer| attach(pointer, path, &mut targets));
    } else if path.ends_with(layout::MANIFEST) {
        targets.push(Target::folder(folder_of(path)));
    } else if path.ends_with(layout::POINTER) && names_a_run(folder_of(path)) {
        targets.push(Target::pointer(path));
    }
    if targets.is_empty()
        && let Some(zip) = zips_in(path).first()
    {
        return Err(Error::invalid(
            path,
            format!("no run was found outside a zip; give one, such as {}", zip.display()),
        ));
    }
    if targets.is_empty() {
        return Err(Error::invalid(
            path,
            "no run was found; give a run folder, a folder above runs, a manifest.json, or a latest.json with a campaign_id or a manifest_sha256",
        ));
    }
    Ok(targets)
}

/// The files right in `folder` that are named like zips.
pub fn zips_in(folder: &Path) -> Vec<PathBuf> {
    let entries = Dir::open(folder).and_then(|dir| dir.entries()).unwrap_or_default();
    let files = entries.into_iter().filter(|(_, kind)| *kind == Kind::File).map(|(name, _)| folder.join(name));
    files.filter(|file| has_zip_name(file)).collect()
}

/// The run that `path` lies in: one of ours, or another tool's whose manifest lists all of it.
pub fn run_around(path: &Path) -> Option<PathBuf> {
    let is_run = |run: StoredRun| {
        let listing = run.json(layout::MANIFEST).ok().and_then(|manifest| Listing::read(&manifest));
        signs::has_our_files(&run) || listing.is_some_and(|listing| listing.is_complete)
    };
    path.canonicalize()
        .ok()?
        .ancestors()
        .skip(1)
        .find(|folder| StoredRun::folder(folder).is_ok_and(is_run))
        .map(Path::to_owned)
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

#[derive(Clone, Copy, PartialEq)]
enum Seek {
    AnyRun,
    /// In another tool's run. Its manifest accounts for other manifests inside it, but checks less of ours than we do.
    OurRuns,
}

fn walk(path: &Path, mut seek: Seek, depth: usize, targets: &mut Vec<Target>, pointers: &mut Vec<PathBuf>) {
    const MAX_DEPTH: usize = 100;
    let listed = StoredRun::folder(path).and_then(|run| Ok((run.dir().entries().to("list", path)?, run)));
    let (entries, run) = match listed {
        Ok(listed) if depth < MAX_DEPTH => listed,
        other => {
            let trouble = other.err().unwrap_or_else(|| Error::invalid(path, "folders are nested too deeply"));
            return targets.push(Target { trouble: Some(trouble), ..Target::folder(path) });
        }
    };
    if signs::has_our_files(&run) {
        return targets.push(Target::folder(path));
    }
    let is_of_the_book = book::is_run(|name| run.has(name));
    if is_of_the_book || run.has(layout::MANIFEST) {
        let manifest = || run.json(layout::MANIFEST).unwrap_or_default();
        if seek == Seek::AnyRun || signs::is_ours(&run, &manifest(), None) {
            targets.push(Target::folder(path));
        }
        let has_folders = entries.iter().any(|(_, kind)| *kind == Kind::Dir);
        if is_of_the_book || !has_folders || foreign::lists_everything(&manifest()) {
            seek = Seek::OurRuns;
        }
    }
    for (name, _) in entries.iter().filter(|(name, kind)| {
        *kind == Kind::Dir && name != ".git" && !name.to_string_lossy().starts_with(layout::PARTIAL)
    }) {
        walk(&path.join(name), seek, depth + 1, targets, pointers);
    }
    let is_our_pointer = || run.json(layout::POINTER).is_ok_and(|pointer| pointer.get("format_version").is_some());
    if run.has(layout::POINTER) && names_a_run(path) && (seek == Seek::AnyRun || is_our_pointer()) {
        pointers.push(path.join(layout::POINTER));
    }
}
