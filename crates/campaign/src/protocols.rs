//! Finding and loading the protocols that a command line names.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use campaign_evidence::layout;
use campaign_json::{Limits, did_you_mean};
use campaign_protocol::Loaded;
use walkdir::{DirEntry, WalkDir};

use crate::args::Params;
use crate::console::{Console, Stream, Style};

/// The files among `paths`, and the protocols below the folders, in name order.
pub fn find(paths: &[PathBuf], console: &Console) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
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
            match is_json && file.is_file() {
                true if is_other_data(&file) => {
                    console.err(&[Style::Dim.of(format!("{} is not a protocol, and is left out", file.display()))])
                }
                true => found.push(file),
                false => {}
            }
        }
        if found.len() == before {
            bail!("there is no protocol in {}; `campaign init` writes one", path.display());
        }
    }
    Ok(found)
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

/// Only a file that is plainly something else is left out. A broken protocol must be reported, not skipped.
fn is_other_data(file: &Path) -> bool {
    let json =
        campaign_json::read_text(file).ok().and_then(|text| campaign_json::parse_typed(&text, Limits::MESSAGE).ok());
    json.is_some_and(|json| ["experiment", "server", "cases", "gates"].iter().all(|key| json.get(key).is_none()))
}

/// Loads a protocol, or prints its mistakes.
pub fn load(file: &Path, console: &Console) -> Option<Loaded> {
    let refusal = match campaign_protocol::load_file(file) {
        Ok(loaded) => return Some(loaded),
        Err(refusal) => refusal,
    };
    console.emit(Stream::Err, &console.redact(&refusal.render(console.has_color())).replace("##[", "##\\["));
    for diagnostic in refusal.diagnostics.iter().take(10) {
        let lines = [diagnostic.message.clone(), diagnostic.help.clone()];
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
