//! Golden files on disk: what is wrong with them, and writing them anew.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use campaign_evidence::events::FolderMark;
use campaign_evidence::{IoContext, Result, folder_of, replace_file};
use campaign_json::describe_differences;
use campaign_protocol::{GoldenCheck, GoldenFile, Loaded, Protocol};
use campaign_redact::Redactor;
use serde_json::Value;

const UNMET: &str = "its case is unmet, or is a known failure";

/// What `--update` did about one file.
#[non_exhaustive]
pub enum GoldenUpdate {
    Created {
        path: String,
    },
    /// With the places where the new value differs from the old.
    Changed {
        path: String,
        differences: Vec<String>,
    },
    Unchanged,
    Refused {
        path: String,
        why: &'static str,
    },
}

/// The folders of this machine that a golden file must not name.
pub fn folder_marks(protocol: &Protocol, surroundings: &Value) -> Vec<FolderMark> {
    let places = [
        ("run.dir", &surroundings["run"]["dir"]),
        ("protocol.dir", &surroundings["protocol"]["dir"]),
        ("env.HOME", &surroundings["env"]["HOME"]),
    ];
    let mut marks = Vec::new();
    for (name, path) in places.into_iter().filter(|_| !protocol.golden_checks.is_empty()) {
        let path = Path::new(path.as_str().unwrap_or_default());
        // A server may resolve links. A folder such as /root is too likely to be meant as it is.
        let forms = [Some(path.to_owned()), without_links(path)]
            .into_iter()
            .flatten()
            .filter(|path| path.components().count() > 2);
        marks.extend(forms.map(|path| FolderMark::new(name, &path.to_string_lossy())));
    }
    marks.sort_by_key(|mark| std::cmp::Reverse(mark.bytes));
    marks.dedup();
    marks
}

/// The run folder is not there yet, so the part of the path that exists is resolved.
fn without_links(path: &Path) -> Option<PathBuf> {
    let resolve = |start: &Path| {
        Some(start.canonicalize().ok()?.components().chain(path.strip_prefix(start).ok()?.components()).collect())
    };
    path.ancestors().find_map(resolve)
}

/// Files that cannot be read, and files that no case uses.
pub fn warnings(loaded: &Loaded) -> Vec<String> {
    let files = || loaded.protocol.golden_checks.values().map(|check| &check.file);
    let used: HashSet<_> = files().filter_map(|file| loaded.dir.join(&file.path).canonicalize().ok()).collect();
    let folder = GoldenFile::default_folder(&loaded.protocol.experiment);
    let present = std::fs::read_dir(loaded.dir.join(&folder)).into_iter().flatten().flatten();
    let unused = present
        .filter(|entry| entry.path().canonicalize().is_ok_and(|path| !used.contains(&path)))
        .map(|entry| entry.file_name().to_string_lossy().into_owned());
    let mut stale: Vec<String> = unused.filter(|name| name.ends_with(".json") && !name.starts_with('.')).collect();
    stale.sort();
    let stale = stale
        .into_iter()
        .map(|name| format!("the golden file {folder}/{name} is stale: no case uses it, so it can be deleted"));
    files()
        .filter_map(|file| Some(format!("the golden file {}: {}", file.path, file.flaw.as_ref()?)))
        .chain(stale)
        .take(20)
        .collect()
}

/// `values` has each case or step that has a golden file and was tried, with its new value if it is otherwise met.
pub fn update(
    loaded: &Loaded,
    values: &BTreeMap<String, Option<Value>>,
    redactor: &Redactor,
) -> Result<Vec<GoldenUpdate>> {
    let mut by_file: BTreeMap<&str, (&GoldenCheck, Vec<&Option<Value>>)> = BTreeMap::new();
    for (case, check) in &loaded.protocol.golden_checks {
        if let Some(value) = values.get(case) {
            by_file.entry(&check.file.path).or_insert((check, Vec::new())).1.push(value);
        }
    }
    let mut updates = Vec::new();
    for (path, (check, values)) in by_file {
        let path = path.to_owned();
        let refused = |why| GoldenUpdate::Refused { path: path.clone(), why };
        let old = check.file.content.clone().map(|content| check.golden.without_ignored(content));
        updates.push(match values[0].as_ref().filter(|_| values.iter().all(|value| value.is_some())) {
            None => refused(UNMET),
            Some(new) if values.iter().any(|value| value.as_ref() != Some(new)) => {
                refused("the cases that share it have different values")
            }
            Some(new) if *redactor.quiet().record(new.clone()) != *new => refused("its `value` makes a credential"),
            Some(new) => match old.map(|old| describe_differences("$", new, &old)) {
                Some(differences) if differences.is_empty() => GoldenUpdate::Unchanged,
                differences => {
                    let file = loaded.dir.join(&path);
                    std::fs::create_dir_all(folder_of(&file)).to("create", folder_of(&file))?;
                    replace_file(&file, (campaign_json::indented(&new) + "\n").as_bytes())?;
                    match differences {
                        Some(differences) => GoldenUpdate::Changed { path, differences },
                        None => GoldenUpdate::Created { path },
                    }
                }
            },
        });
    }
    Ok(updates)
}

/// Why files were not written, where no gate of a case says so.
pub fn failures(updates: &std::result::Result<Vec<GoldenUpdate>, String>) -> Vec<String> {
    let failure = |update: &GoldenUpdate| match update {
        GoldenUpdate::Refused { path, why } if *why != UNMET => Some(format!("{path} was not written: {why}")),
        _ => None,
    };
    updates.as_ref().map_or_else(|error| vec![error.clone()], |updates| updates.iter().filter_map(failure).collect())
}
