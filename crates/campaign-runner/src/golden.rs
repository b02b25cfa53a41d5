//! Golden files on disk: what is wrong with them, and writing them anew.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use campaign_evidence::events::FolderMark;
use campaign_evidence::{IoContext, Result, folder_of, replace_file};
use campaign_json::describe_differences;
use campaign_protocol::{CaseId, GoldenFile, Loaded, Protocol};
use campaign_redact::Redactor;
use serde_json::Value;

use crate::error::Error;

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
    for (name, path) in places.into_iter().filter(|_| !protocol.golden_files.is_empty()) {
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

pub fn refuse_credentials(protocol: &Protocol, redactor: &Redactor) -> std::result::Result<(), Error> {
    let is_clean = |content: &Value| *redactor.quiet().record(content.clone()) == *content;
    match protocol.golden_files.values().find(|file| !file.content.as_ref().is_none_or(is_clean)) {
        Some(file) => Err(Error::Usage(format!(
            "{} holds a credential; delete it, and `campaign run --update` writes it without",
            file.path
        ))),
        None => Ok(()),
    }
}

/// Files that cannot be read, and files that no case uses.
pub fn warnings(loaded: &Loaded) -> Vec<String> {
    let files = || loaded.protocol.golden_files.values();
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

/// `values` has those of the cases that are otherwise met, and `ran` lists all that have a golden file and were tried.
pub fn update(
    loaded: &Loaded,
    values: &BTreeMap<CaseId, Value>,
    ran: &[CaseId],
    redactor: &Redactor,
) -> Result<Vec<GoldenUpdate>> {
    let protocol = &loaded.protocol;
    let mut cases_by_file: BTreeMap<&str, Vec<CaseId>> = BTreeMap::new();
    for case in ran {
        cases_by_file.entry(&protocol.golden_files[case].path).or_default().push(*case);
    }
    let mut updates = Vec::new();
    for (path, cases) in cases_by_file {
        let first = cases[0];
        let path = path.to_owned();
        let refused = |why| GoldenUpdate::Refused { path: path.clone(), why };
        let old = protocol.golden_files[&first].content.clone().zip(protocol.more_options(first).golden.as_ref());
        let old = old.map(|(content, golden)| golden.without_ignored(content));
        updates.push(match values.get(&first).filter(|_| cases.iter().all(|case| values.contains_key(case))) {
            None => refused("its case is unmet, or is a known failure"),
            Some(new) if cases.iter().any(|case| values[case] != *new) => {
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
