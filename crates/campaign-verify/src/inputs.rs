//! Compares the hashes of a run's inputs with the files that the auditor has.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use campaign_evidence::foreign::ends_of;
use campaign_evidence::{InputFile, StoredRun, layout, list_entries, parallel_map, sha256_of_reader};

use crate::held_to::check_copy;
use crate::listing::claims_of;
use crate::report::Check;

const MAX_NAMED: usize = 5;

/// A file that the run depended on.
struct Dependency {
    name: String,
    /// Where it is now, if anywhere.
    place: Option<PathBuf>,
    bytes: Option<u64>,
    sha256: String,
}

/// The first of `dirs` stands for the protocol's folder. What lay elsewhere is looked for in all of them.
pub fn check(run: &StoredRun, dirs: &[PathBuf], threads: Option<usize>) -> Check {
    let (wanted, elsewhere) =
        if run.is_foreign() { (of_other_tool(run, dirs), Vec::new()) } else { of_ours(run, dirs) };
    let unchecked = match elsewhere.len() {
        0 => String::new(),
        count => format!(
            "; {count} lay elsewhere, and are not checked unless a further --inputs holds them: {}",
            first_few(&elsewhere)
        ),
    };
    if wanted.is_empty() || dirs.is_empty() {
        return Check::not_checked(format!("the run recorded no input that can be looked for{unchecked}"));
    }
    let problems = parallel_map(&wanted, threads, |(): &mut (), file| problem_with(file));
    let matching = wanted.iter().zip(&problems).filter(|(_, problem)| problem.is_none());
    let of_copies = check_copies(run, &matching.map(|(file, _)| file).collect::<Vec<_>>(), &dirs[0]);
    let detail = format!("{} inputs match{unchecked}", wanted.len());
    Check::of(problems.into_iter().flatten().chain(of_copies).collect(), detail)
}

/// The run was scored by its copies, so a copy of an input must be what that input holds.
fn check_copies(run: &StoredRun, matching: &[&Dependency], dir: &Path) -> Vec<String> {
    let Ok(protocol) = campaign_protocol::load::stored(run) else { return Vec::new() };
    let places: HashSet<PathBuf> =
        matching.iter().filter_map(|file| file.place.as_ref()?.canonicalize().ok()).collect();
    let is_input = |source: &str| dir.join(source).canonicalize().is_ok_and(|place| places.contains(&place));
    protocol.copies().filter(|copy| is_input(copy.source)).flat_map(|copy| check_copy(run, &copy, dir)).collect()
}

/// Those to compare, and the names of those that cannot be looked for.
fn of_ours(run: &StoredRun, dirs: &[PathBuf]) -> (Vec<Dependency>, Vec<String>) {
    let mut files: BTreeSet<InputFile> = run.inputs().unwrap_or_default().files.into_iter().collect();
    files.extend(run.rounds().flatten().flat_map(|round| round.inputs().unwrap_or_default().files));
    let mut wanted = Vec::new();
    let mut elsewhere = Vec::new();
    for file in files {
        // The further folders come first, since the protocol's may hold another file of the same name.
        let searched: Vec<&PathBuf> =
            if file.elsewhere { dirs.iter().rev().collect() } else { dirs.iter().take(1).collect() };
        let place = searched.iter().map(|dir| dir.join(&file.path)).find(|place| place.is_file());
        // The runner records no absolute path, so one in a stranger's run is not opened.
        let place = place.filter(|_| !file.path.starts_with('/'));
        if place.is_none() && file.elsewhere {
            elsewhere.push(file.path);
        } else {
            wanted.push(Dependency { name: file.path, place, bytes: Some(file.bytes), sha256: file.sha256 });
        }
    }
    (wanted, elsewhere)
}

fn of_other_tool(run: &StoredRun, dirs: &[PathBuf]) -> Vec<Dependency> {
    let manifest = run.json(layout::MANIFEST).unwrap_or_default();
    let claims = claims_of(run, &manifest, &list_entries(run.dir(), "").unwrap_or_default());
    let mut wanted = Vec::new();
    for claim in claims.inputs {
        let place = ends_of(&claim.path)
            .flat_map(|end| dirs.iter().map(move |dir| dir.join(end)))
            .find(|place| place.is_file());
        wanted.push(Dependency { name: claim.path, place, bytes: claim.bytes, sha256: claim.sha256 });
    }
    wanted
}

/// It never tells a file's own hash or size, since a stranger chose the path.
fn problem_with(file: &Dependency) -> Option<String> {
    let Some(place) = &file.place else { return Some(format!("missing: {}", file.name)) };
    let is_same = || {
        let opened = campaign_os::open_regular(&place.canonicalize()?)?;
        let bytes = opened.metadata()?.len();
        let has_its_size = file.bytes.is_none_or(|wanted| wanted == bytes);
        std::io::Result::Ok(has_its_size && sha256_of_reader(std::io::Read::take(opened, bytes))? == file.sha256)
    };
    match is_same() {
        Ok(true) => None,
        Ok(false) => Some(format!("changed: {}", file.name)),
        Err(error) => Some(format!("unreadable: {}: {error}", file.name)),
    }
}

pub fn note_on_changes(run: &StoredRun) -> Option<String> {
    let changed = Some(run.inputs()?.changed).filter(|changed| !changed.is_empty())?;
    Some(format!("{} input(s) changed during the run: {}", changed.len(), first_few(&changed)))
}

fn first_few(names: &[String]) -> String {
    let more = if names.len() > MAX_NAMED { ", …" } else { "" };
    format!("{}{more}", names[..names.len().min(MAX_NAMED)].join(", "))
}
