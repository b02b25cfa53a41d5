//! The shape of the code itself.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use regex::Regex;

use crate::support::*;

/// By module path, such as `load::cases`: the text of its file, without tests and comments. The root is "".
fn modules(source: &Path) -> BTreeMap<String, String> {
    let files = files_below(source).into_iter().filter(|file| file.extension().is_some_and(|ending| ending == "rs"));
    let read = |file: std::path::PathBuf| {
        let path = file.strip_prefix(source).unwrap().with_extension("").to_str().unwrap().replace('/', "::");
        let name = if ["lib", "main"].contains(&path.as_str()) { "" } else { path.trim_end_matches("::mod") };
        let text = std::fs::read_to_string(file).unwrap();
        let code = text
            .split("#[cfg(test)]\nmod tests {")
            .next()
            .unwrap()
            .lines()
            .filter(|line| !line.trim_start().starts_with("//"));
        (name.to_owned(), code.collect::<Vec<_>>().join("\n"))
    };
    files.map(read).collect()
}

fn child(module: &str, name: &str) -> String {
    if module.is_empty() { name.to_owned() } else { format!("{module}::{name}") }
}

/// The module that defines what `path` names, seen from `module` and through re-exports.
fn resolve(modules: &BTreeMap<String, String>, module: &str, path: &[&str]) -> String {
    let Some((name, rest)) = path.split_first() else { return module.to_owned() };
    if modules.contains_key(&child(module, name)) {
        return resolve(modules, &child(module, name), rest);
    }
    let exports = Regex::new(&format!(r"pub use ((?:\w+::)+)[^;]*\b{name}\b")).unwrap();
    match exports.captures(&modules[module]).filter(|found| !found[1].starts_with("crate")) {
        Some(found) => resolve(
            modules,
            module,
            &found[1].split("::").filter(|part| !part.is_empty()).chain([*name]).collect::<Vec<_>>(),
        ),
        None => module.to_owned(),
    }
}

fn imports(modules: &BTreeMap<String, String>, module: &str) -> BTreeSet<String> {
    let paths = Regex::new(r"\b(crate|super|self)::((?:\w+::)*)(\{[^;]*\}|\w+)").unwrap();
    let mut imported = BTreeSet::new();
    for found in paths.captures_iter(&modules[module]) {
        let base = match &found[1] {
            "crate" => "",
            "super" => module.rsplit_once("::").map_or("", |(parent, _)| parent),
            _ => module,
        };
        for name in found[3].split(|c: char| !c.is_alphanumeric() && c != '_').filter(|name| !name.is_empty()) {
            let path: Vec<&str> = found[2].split("::").filter(|part| !part.is_empty()).chain([name]).collect();
            imported.insert(resolve(modules, base, &path));
        }
    }
    // A parent uses its children by their bare names.
    for name in
        modules.keys().filter_map(|other| other.strip_prefix(&child(module, ""))).filter(|name| !name.is_empty())
    {
        let used = Regex::new(&format!(r"\b{name}::")).unwrap();
        if modules[module].lines().any(|line| !line.starts_with("pub use") && used.is_match(line)) {
            imported.insert(child(module, name));
        }
    }
    imported.remove(module);
    imported
}

#[test]
fn no_file_imports_itself_through_others() {
    let mut circles = Vec::new();
    for krate in std::fs::read_dir(repository("crates")).unwrap().map(|entry| entry.unwrap().path()) {
        let modules = modules(&krate.join("src"));
        let mut graph: BTreeMap<&String, _> =
            modules.keys().map(|module| (module, imports(&modules, module))).collect();
        // What is left once every file that imports no remaining one has been taken away lies on or above a circle.
        while let Some(leaf) =
            graph.iter().find(|(_, used)| used.iter().all(|used| !graph.contains_key(used))).map(|(leaf, _)| *leaf)
        {
            graph.remove(leaf);
        }
        circles.extend((!graph.is_empty()).then(|| format!("{krate:?}: {graph:?}")));
    }
    assert_eq!(circles, [""; 0]);
}

#[test]
fn the_verifier_has_no_runtime_and_no_network() {
    let mut pending = vec!["campaign-verify".to_owned()];
    while let Some(name) = pending.pop() {
        let manifest = std::fs::read_to_string(repository(&format!("crates/{name}/Cargo.toml"))).unwrap();
        let section = manifest.split("dependencies]\n").nth(1).unwrap().split("\n\n").next().unwrap();
        for dependency in section.lines().map(|line| line.split(['.', ' ']).next().unwrap()) {
            assert!(!["tokio", "rmcp", "reqwest"].contains(&dependency), "{name} depends on {dependency}");
            pending.extend(dependency.starts_with("campaign-").then(|| dependency.to_owned()));
        }
    }
}
