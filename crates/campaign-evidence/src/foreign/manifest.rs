//! Finds the pairs of a path and a SHA-256 hash in a manifest of any shape, and tells a run's files from its inputs.

use std::collections::{HashMap, HashSet};

use indexmap::IndexSet;
use serde_json::{Map, Value};

use super::paths::ends_of;
use crate::hash::is_sha256;
use crate::layout::{self, MANIFEST};

const PATH_KEYS: [&str; 3] = ["path", "filename", "file"];
/// Under a key with such a word, a file that is not in the run never was.
const INPUT_WORDS: [&str; 8] = ["input", "source", "external", "protocol", "data", "dataset", "snapshot", "checkpoint"];
/// Under a key with such a word, it is missing.
const OUTPUT_WORDS: [&str; 4] = ["file", "artifact", "output", "result"];

/// What a manifest says of one file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Claim {
    pub path: String,
    pub bytes: Option<u64>,
    pub sha256: String,
    pub is_link: bool,
}

#[derive(Default)]
pub struct Claims {
    /// With their paths from the run folder. Some may be missing.
    pub files: Vec<Claim>,
    /// They lie outside the run, and have their paths as they were written.
    pub inputs: Vec<Claim>,
    /// The paths whose hash or size is none.
    pub malformed: Vec<String>,
}

/// Whether a file that the manifest leaves out was added later. Only a list `files` with a `path` each claims that.
pub fn lists_everything(manifest: &Value) -> bool {
    manifest["files"].as_array().is_some_and(|files| files.iter().all(|file| file["path"].is_string()))
}

/// The book's scripts leave out every file of the manifest's name, at any depth.
pub fn never_lists(path: &str) -> bool {
    path.rsplit('/').next() == Some(MANIFEST)
}

/// Some tools hash the file that a link leads to, and not its text. These are the paths in the run that it can have meant.
pub fn meant_by_link(link: &str, text: &str) -> Vec<String> {
    if text.starts_with('/') {
        return ends_of(text).map(str::to_owned).collect();
    }
    let mut parts: Vec<&str> = link.split('/').collect();
    parts.pop();
    for part in text.split('/') {
        if part != ".." {
            parts.push(part);
        } else if parts.pop().is_none() {
            return Vec::new();
        }
    }
    layout::normalize(&parts.join("/")).into_iter().collect()
}

impl Claims {
    /// `present` are the paths in the run, whose folder is called `run_name`.
    pub fn read(manifest: &Value, present: &[&str], run_name: &str) -> Claims {
        let run = RunFiles::new(present, run_name);
        let mut claims = Claims::default();
        let sections: Vec<(&str, &Value)> = match manifest {
            Value::Object(members) if !is_about_files(members) => {
                members.iter().map(|(key, section)| (key.as_str(), section)).collect()
            }
            _ => vec![("files", manifest)],
        };
        for (key, section) in sections {
            let mut pairs = Vec::new();
            collect(section, ["files", "artifacts"].contains(&key), &mut pairs);
            claims.add_section(key, pairs, &run);
        }
        // A file is often named again in the section that tells of it.
        for list in [&mut claims.files, &mut claims.inputs] {
            let distinct: IndexSet<Claim> = list.drain(..).collect();
            list.extend(distinct);
        }
        claims
    }

    fn add_section(&mut self, key: &str, pairs: Vec<Pair<'_>>, run: &RunFiles<'_>) {
        let has_word = |words: &[&str]| key.split(['_', '-']).any(|word| words.contains(&word.trim_end_matches('s')));
        let is_of_inputs = has_word(&INPUT_WORDS);
        let is_of_outputs = has_word(&OUTPUT_WORDS) && !is_of_inputs;
        // An input may share its name with a file of the run, so only its exact path counts.
        let find =
            |path: &str| run.exactly(path).or_else(|| run.by_its_end(path, is_of_outputs).filter(|_| !is_of_inputs));
        let places: Vec<Option<String>> = pairs.iter().map(|pair| find(pair.path)).collect();
        let is_any_here = places.iter().any(Option::is_some);
        // Where the run lay when its manifest was written, by an absolute path that has been found.
        let old_folder = pairs.iter().zip(&places).find_map(|(pair, place)| {
            pair.path.strip_suffix(place.as_deref()?).filter(|folder| folder.starts_with('/'))
        });
        for (pair, place) in pairs.into_iter().zip(places) {
            let inside =
                layout::normalize(old_folder.and_then(|folder| pair.path.strip_prefix(folder)).unwrap_or(pair.path));
            let could_be_here = |path: &String| is_of_outputs || is_any_here || run.has_the_folder_of(path);
            let missing =
                || run.below_own_name(pair.path).or(inside.filter(|path| !is_of_inputs && could_be_here(path)));
            let (list, path) = match place.or_else(missing) {
                Some(path) => (&mut self.files, path),
                None => (&mut self.inputs, pair.path.to_owned()),
            };
            match pair.claim_at(path) {
                Some(claim) => list.push(claim),
                None if is_of_outputs => self.malformed.push(pair.path.to_owned()),
                None => {}
            }
        }
    }
}

/// Whether the top of a manifest is itself one entry, or a map from path to hash.
fn is_about_files(members: &Map<String, Value>) -> bool {
    members.iter().any(|(key, value)| looks_like_path(key) && hash_in(value).is_some())
        || path_in(members).is_some() && members.contains_key("sha256")
}

/// A path, and either its hash or the object that holds it.
struct Pair<'m> {
    path: &'m str,
    entry: &'m Value,
}

impl Pair<'_> {
    fn claim_at(&self, path: String) -> Option<Claim> {
        let size = self.entry.get("bytes").or(self.entry.get("size_bytes"));
        let bytes = match size {
            Some(size) => Some(size.as_u64()?),
            None => None,
        };
        let sha256 = hash_in(self.entry)?.to_ascii_lowercase();
        Some(Claim { path, bytes, sha256, is_link: self.entry["kind"] == "symlink-target" })
    }
}

/// `keys_are_paths` says that of `value` itself, if it is a map.
fn collect<'m>(value: &'m Value, keys_are_paths: bool, pairs: &mut Vec<Pair<'m>>) {
    let members = match value {
        Value::Array(items) => return items.iter().for_each(|item| collect(item, false, pairs)),
        Value::Object(members) => members,
        _ => return,
    };
    if let Some(path) = path_in(members).filter(|_| members.contains_key("sha256")) {
        pairs.push(Pair { path, entry: value });
    }
    // Among paths, a name such as `Makefile` is one too.
    let is_among_paths =
        members.keys().any(|key| looks_like_path(key)) && members.values().all(|member| hash_in(member).is_some());
    for (key, member) in members {
        let names_a_hash = key.ends_with("sha256") || key.ends_with("hash");
        let is_path = looks_like_path(key) || (keys_are_paths || is_among_paths) && !names_a_hash;
        let has_own_path = member.as_object().and_then(path_in).is_some();
        if is_path && !has_own_path && hash_in(member).is_some() {
            pairs.push(Pair { path: key, entry: member });
        } else {
            collect(member, false, pairs);
        }
    }
}

fn path_in(entry: &Map<String, Value>) -> Option<&str> {
    PATH_KEYS.iter().find_map(|key| entry.get(*key)?.as_str())
}

fn hash_in(entry: &Value) -> Option<&str> {
    let text = entry.as_str().or(entry["sha256"].as_str())?;
    Some(text.strip_prefix("sha256:").unwrap_or(text)).filter(|hash| is_sha256(hash))
}

/// `a/b` and `a.txt` do. `model-2.5` does not.
fn looks_like_path(key: &str) -> bool {
    let is_extension = |end: &str| end.chars().all(char::is_alphanumeric) && end.contains(char::is_alphabetic);
    key.contains('/') || key.rsplit_once('.').is_some_and(|(_, end)| is_extension(end))
}

/// What is in the run, for looking up the paths of a manifest.
struct RunFiles<'p> {
    paths: HashSet<&'p str>,
    top_names: HashSet<&'p str>,
    /// By file name: its path, unless several files have that name.
    by_name: HashMap<&'p str, Option<&'p str>>,
    /// The name of the run's folder, between slashes.
    own_name: String,
}

impl<'p> RunFiles<'p> {
    fn new(present: &[&'p str], run_name: &str) -> RunFiles<'p> {
        let mut by_name = HashMap::new();
        for path in present {
            let name = path.rsplit('/').next().unwrap_or_default();
            by_name.entry(name).and_modify(|sole| *sole = None).or_insert(Some(*path));
        }
        RunFiles {
            paths: present.iter().copied().collect(),
            top_names: present.iter().filter_map(|path| path.split('/').next()).collect(),
            by_name,
            own_name: format!("/{run_name}/"),
        }
    }

    fn exactly(&self, path: &str) -> Option<String> {
        let is_here = |path: &String| self.paths.contains(path.as_str());
        layout::normalize(path).filter(is_here).or_else(|| self.below_own_name(path).filter(is_here))
    }

    /// For an absolute path from before the run was renamed, and for a file name without its folder. A list of outputs
    /// has whole paths, so there a file in another folder has been moved.
    fn by_its_end(&self, path: &str, is_of_outputs: bool) -> Option<String> {
        let found = if path.starts_with('/') && self.below_own_name(path).is_none() {
            ends_of(path).find(|end| self.paths.contains(end))
        } else {
            self.by_name.get(path).copied().flatten().filter(|_| !is_of_outputs)
        };
        found.map(str::to_owned)
    }

    /// The rest of a path that leads through the run's folder.
    fn below_own_name(&self, path: &str) -> Option<String> {
        layout::normalize(path.rsplit_once(&self.own_name)?.1)
    }

    fn has_the_folder_of(&self, path: &str) -> bool {
        path.split_once('/').is_none_or(|(top, _)| self.top_names.contains(top))
    }
}
