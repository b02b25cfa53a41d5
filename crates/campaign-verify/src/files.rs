//! Check 1: every listed file is there and unchanged, and no other is.

use std::collections::{HashMap, HashSet};

use campaign_evidence::{Entry, Hasher, StoredRun, foreign, layout, parallel_map, sha256_hex};
use campaign_os::Kind;
use unicode_normalization::UnicodeNormalization;

use crate::listing::{Listed, Listing};
use crate::report::{Check, FileStates};

pub fn check(
    run: &StoredRun,
    present: &[(String, Kind)],
    listing: &Listing,
    is_ours: bool,
    threads: Option<usize>,
) -> (Check, FileStates) {
    let mut matching = Matching::new(present, is_ours);
    let to_hash: Vec<ToHash<'_>> = listing.files.iter().filter_map(|listed| matching.find(listed)).collect();
    let changes = parallel_map(&to_hash, threads, |hasher: &mut Hasher, file| change_in(run, file, is_ours, hasher));
    for (file, change) in to_hash.iter().zip(changes) {
        if let Some(problem) = change {
            matching.note_change(file.path, problem);
        }
    }
    let is_exempt =
        |path: &str| path == layout::MANIFEST || path == layout::SIGNATURE || !is_ours && foreign::never_lists(path);
    let Matching { claimed, mut problems, mut states, .. } = matching;
    let unlisted =
        present.iter().map(|(path, _)| path).filter(|path| !claimed.contains(path.as_str()) && !is_exempt(path));
    states.unlisted = unlisted.cloned().collect();
    states.checked = to_hash.iter().map(|file| file.path).collect::<HashSet<_>>().len();
    states.inputs = listing.inputs;

    let mut detail = format!("{} files match the manifest", states.checked);
    if listing.is_complete {
        let hint = |path: &str| if layout::is_left_by_macos(path) { MACOS_HINT } else { "" };
        problems.extend(states.unlisted.iter().map(|path| format!("added: {path}{}", hint(path))));
    } else if !states.unlisted.is_empty() {
        detail += &format!("; {} other files are not listed, and not checked", states.unlisted.len());
    }
    if listing.inputs > 0 {
        detail += &format!("; {} inputs outside the run are checked only under --inputs", listing.inputs);
    }
    let mut check = Check::of(problems, detail);
    if !check.problems.is_empty() {
        check.detail += &format!("; {states}");
    }
    (check, states)
}

struct ToHash<'a> {
    path: &'a str,
    kind: Kind,
    listed: &'a Listed,
}

/// Pairs the entries of a manifest with the files that are there.
struct Matching<'a> {
    is_ours: bool,
    kinds: HashMap<&'a str, Kind>,
    /// The paths that are not ASCII, by their Unicode normal form NFC.
    by_normal_form: HashMap<String, &'a str>,
    claimed: HashSet<&'a str>,
    problems: Vec<String>,
    states: FileStates,
}

impl<'a> Matching<'a> {
    fn new(present: &'a [(String, Kind)], is_ours: bool) -> Matching<'a> {
        let non_ascii = present.iter().map(|(path, _)| path.as_str()).filter(|path| !path.is_ascii());
        Matching {
            is_ours,
            kinds: present.iter().map(|(path, kind)| (path.as_str(), *kind)).collect(),
            by_normal_form: non_ascii.map(|path| (path.nfc().collect(), path)).collect(),
            claimed: HashSet::new(),
            problems: Vec::new(),
            states: FileStates::default(),
        }
    }

    /// The file to hash for `listed`. If there is none, the reason is noted.
    fn find(&mut self, listed: &'a Listed) -> Option<ToHash<'a>> {
        let Some(path) = layout::normalize(&listed.path) else {
            self.problems.push(format!("outside the run folder, and not read: {}", listed.path));
            return None;
        };
        let Some((&path, &kind)) = self.kinds.get_key_value(path.as_str()) else {
            self.note_absence(path);
            return None;
        };
        // Another tool may tell of one file in several places.
        if !self.claimed.insert(path) && self.is_ours {
            self.problems.push(format!("listed twice: {path}"));
            return None;
        }
        let is_listed_as_link = listed.is_link.unwrap_or(false);
        let problem = match kind {
            Kind::Special | Kind::Dir => format!("not a regular file, and not read: {path}"),
            Kind::Link if !is_listed_as_link => format!("changed: {path} is a link, which is not followed"),
            Kind::File if is_listed_as_link => format!("changed: {path} is listed as a link"),
            _ if self.is_ours && listed.bytes.is_none() => format!("listed without a size: {path}"),
            _ => return Some(ToHash { path, kind, listed }),
        };
        self.note_change(path, problem);
        None
    }

    fn note_change(&mut self, path: &str, problem: String) {
        self.states.changed.push(path.to_owned());
        self.problems.push(problem);
    }

    fn note_absence(&mut self, path: String) {
        match self.by_normal_form.get(&path.nfc().collect::<String>()) {
            Some(respelled) => {
                self.claimed.insert(respelled);
                self.problems.push(format!("renamed: {path}{NORMAL_FORM_HINT}"));
            }
            None => self.problems.push(format!("missing: {path}")),
        }
        self.states.missing.push(path);
    }
}

/// `None` if the file is as it is listed.
fn change_in(run: &StoredRun, file: &ToHash<'_>, is_ours: bool, hasher: &mut Hasher) -> Option<String> {
    let ToHash { path, kind, listed } = *file;
    let fits = |found: &Entry| found.sha256() == listed.sha256 && listed.bytes.is_none_or(|bytes| bytes == found.bytes);
    match hasher.hash_expecting(run.dir(), path, kind, listed.bytes) {
        Ok(found) if fits(&found) => return None,
        Ok(_) => {}
        Err(error) => return Some(format!("unreadable: {path}: {error}")),
    }
    if kind == Kind::Link && !is_ours {
        let text = run.dir().read_link(path).unwrap_or_default();
        let meant = foreign::meant_by_link(path, &String::from_utf8_lossy(&text));
        if meant.iter().any(|meant| hasher.hash(run.dir(), meant, Kind::File).is_ok_and(|found| fits(&found))) {
            return None;
        }
    }
    Some(format!("changed: {path}{}", how_changed(run, path, listed)))
}

const MACOS_HINT: &str = "; macOS adds such files to a copy, and deleting it mends this";
const NORMAL_FORM_HINT: &str =
    " has its name in another Unicode normal form (NFD or NFC), as after a copy on macOS; rename it back";
pub const LINE_END_HINT: &str =
    " differs only in its line ends (CRLF); git probably converted them, which `* -text` in .gitattributes prevents";

/// Whether `bytes` would have the hash `sha256` with the other kind of line end.
pub fn differs_by_line_ends(bytes: &[u8], sha256: &str) -> bool {
    let Ok(text) = std::str::from_utf8(bytes) else { return false };
    let unix = text.replace("\r\n", "\n");
    [unix.replace('\n', "\r\n"), unix]
        .iter()
        .any(|converted| converted != text && sha256_hex(converted.as_bytes()) == sha256)
}

fn how_changed(run: &StoredRun, path: &str, listed: &Listed) -> String {
    const MAX_CONVERTED: u64 = 16 << 20;
    let bytes = run.dir().size(path).unwrap_or_default();
    match listed.bytes {
        _ if bytes <= MAX_CONVERTED
            && run.read(path).is_ok_and(|content| differs_by_line_ends(&content, &listed.sha256)) =>
        {
            LINE_END_HINT.into()
        }
        Some(expected) if expected != bytes => format!(" has {bytes} bytes, and the manifest says {expected}"),
        _ => " has another hash".into(),
    }
}
