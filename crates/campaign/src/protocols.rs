//! Finding and loading the protocols that a command line names.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use campaign_evidence::layout;
use campaign_json::{Limits, did_you_mean};
use campaign_protocol::{Loaded, Protocol, Refusal, ServerId};
use walkdir::{DirEntry, WalkDir};

use crate::args::{Params, Server};
use crate::console::{Console, Stream, Style};

const TELLING_KEYS: [&str; 5] = ["experiment", "extends", "server", "cases", "gates"];

/// The files among `paths`, and the protocols below the folders, in name order.
pub fn find(paths: &[PathBuf], console: &Console) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    let mut in_folders = HashSet::new();
    for path in paths {
        if !path.is_dir() {
            found.push(path.clone());
            continue;
        }
        let before = found.len();
        for entry in WalkDir::new(path)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(|entry| entry.depth() == 0 || !is_passed_over(entry))
        {
            let file = entry?.into_path();
            let is_json = file
                .extension()
                .is_some_and(|ending| ending.eq_ignore_ascii_case("json") || ending.eq_ignore_ascii_case("jsonc"));
            if !is_json || !file.is_file() || is_golden_file(&file) {
                continue;
            }
            if is_other_data(&file) {
                console.err(&[Style::Dim.of(format!("{} is not a protocol, and is left out", file.display()))]);
            } else {
                found.push(file);
            }
        }
        if found.len() == before {
            bail!("there is no protocol in {}; `campaign init` writes one", path.display());
        }
        in_folders.extend(before..found.len());
    }
    if in_folders.is_empty() {
        return Ok(found);
    }
    // A file that another extends is run as a part of that one.
    let bases: HashSet<PathBuf> = found
        .iter()
        .flat_map(|file| campaign_protocol::bases_of(file))
        .filter_map(|base| base.canonicalize().ok())
        .collect();
    let is_base = |position, file: &Path| {
        in_folders.contains(&position) && file.canonicalize().is_ok_and(|file| bases.contains(&file))
    };
    let (bases, rest): (Vec<_>, Vec<_>) =
        found.into_iter().enumerate().partition(|(position, file)| is_base(*position, file));
    let stands_alone = |json: serde_json::Value| json.get("experiment").is_some() && json.get("cases").is_some();
    for (_, base) in bases.iter().filter(|(_, base)| read_json(base).is_some_and(stands_alone) && !paths.contains(base))
    {
        let why = "is extended by another protocol, so it counts only as a part of that one; name it to take it by itself too";
        console.complain(Style::Warn, "warning:", &format!("{} {why}", base.display()));
    }
    Ok(rest.into_iter().map(|(_, file)| file).collect())
}

fn is_passed_over(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    let is_run = || {
        [layout::RUN, layout::SUMMARY].iter().any(|file| entry.path().join(file).exists())
            && entry.path().join(layout::PROTOCOL).exists()
    };
    name.starts_with('.')
        || name == layout::POINTER
        || entry.file_type().is_dir() && (name == "node_modules" || name == "target" || is_run())
}

fn read_json(file: &Path) -> Option<serde_json::Value> {
    campaign_json::parse_typed(&campaign_json::read_text(file).ok()?, Limits::MESSAGE).ok()
}

/// Only a file that is plainly something else is left out. A broken protocol must be reported, not skipped.
fn is_other_data(file: &Path) -> bool {
    read_json(file).is_some_and(|json| TELLING_KEYS.iter().all(|key| json.get(key).is_none()))
}

/// A payload can have a key that a protocol has too. So in `golden/EXPERIMENT/` it takes more to be a protocol.
fn is_golden_file(file: &Path) -> bool {
    let is_protocol = |json: &serde_json::Value| TELLING_KEYS.iter().filter(|key| json.get(key).is_some()).count() > 1;
    file.ancestors().nth(2).is_some_and(|folder| folder.ends_with("golden"))
        && read_json(file).is_some_and(|json| !is_protocol(&json))
}

/// Loads a protocol, or prints its mistakes.
pub fn load(file: &Path, console: &Console) -> Option<Loaded> {
    or_print(campaign_protocol::load::file(file), console)
}

pub fn or_print(loaded: Result<Loaded, Refusal>, console: &Console) -> Option<Loaded> {
    let refusal = match loaded {
        Ok(loaded) => return Some(loaded),
        Err(refusal) => refusal,
    };
    console.emit(Stream::Err, &console.redact(&refusal.render(console.has_color())).replace("##[", "##\\["));
    for diagnostic in refusal.diagnostics.iter().take(10) {
        let lines = [diagnostic.message.clone(), diagnostic.help.clone()];
        let file = Path::new(refusal.file_of(diagnostic));
        crate::verdict::annotate(console, "error", file, refusal.position(diagnostic).0, "invalid protocol", &lines);
    }
    None
}

/// The `--set` pairs. Each must name a param of one of `protocols`.
pub fn assignments<'a>(params: &Params, protocols: impl Iterator<Item = &'a Loaded>) -> Result<Vec<(String, String)>> {
    let known: Vec<&str> = protocols.flat_map(|loaded| loaded.protocol.params.keys()).map(String::as_str).collect();
    let split = |pair: &String| match pair.split_once('=') {
        None => bail!("--set needs NAME=VALUE"),
        Some((name, _)) if !known.contains(&name) => {
            bail!("--set names the unknown param `{name}`; {}", did_you_mean(name, known.iter().copied()))
        }
        Some((name, value)) => Ok((name.to_owned(), value.to_owned())),
    };
    params.set.iter().map(split).collect()
}

/// The server that `--server` names, or else the first.
pub fn chosen_server(protocol: &Protocol, server: &Server) -> Result<ServerId> {
    let Some(name) = &server.name else { return Ok(0) };
    match protocol.server_id(name) {
        Some(server) => Ok(server),
        None if protocol.server_name(0).is_none() => bail!("--server needs a protocol with `servers`"),
        None => bail!("--server names the unknown server `{name}`; {}", did_you_mean(name, protocol.server_names())),
    }
}
