//! Check 1: every listed file is there and unchanged, and no other is.

use std::collections::HashMap;

use campaign_evidence::{Hasher, Result, StoredRun, layout, list_entries, parallel_map, sha256_hex};
use campaign_os::Kind;
use unicode_normalization::UnicodeNormalization;

use crate::listing::{Listed, Listing};
use crate::report::Check;

pub fn check(run: &StoredRun, listing: &Listing, is_ours: bool, threads: Option<usize>) -> Result<Check> {
    let present = list_entries(run.dir(), "")?;
    let mut unclaimed: HashMap<&str, Option<Kind>> =
        present.iter().map(|(path, kind)| (path.as_str(), Some(*kind))).collect();
    // Some of the book's manifests spell paths from the top of the repository.
    let own_name = run
        .path()
        .canonicalize()
        .ok()
        .and_then(|path| Some(format!("/{}/", path.file_name()?.to_str()?)))
        .filter(|_| !is_ours);
    let non_ascii = present.iter().map(|(path, _)| path.as_str()).filter(|path| !path.is_ascii());
    let respelled: HashMap<String, &str> = non_ascii.map(|path| (path.nfc().collect(), path)).collect();
    let (mut problems, mut to_hash) = (Vec::new(), Vec::new());
    for listed in &listing.files {
        let Some(normal) = layout::normalize(&listed.path) else {
            problems.push(format!("outside the run folder, and not read: {}", listed.path));
            continue;
        };
        let below_own_name = own_name.as_ref().and_then(|name| Some(normal.rsplit_once(name)?.1));
        let path = below_own_name.filter(|_| !unclaimed.contains_key(normal.as_str())).unwrap_or(&normal);
        match unclaimed.get_mut(path).map(Option::take) {
            None => match respelled.get(&path.nfc().collect::<String>()).and_then(|other| unclaimed.get_mut(*other)) {
                Some(other) => {
                    *other = None;
                    problems.push(format!("renamed: {path}{NORMAL_FORM_HINT}"));
                }
                None => problems.push(format!("missing: {path}")),
            },
            Some(None) => problems.push(format!("listed twice: {path}")),
            Some(Some(Kind::Special | Kind::Dir)) => problems.push(format!("not a regular file, and not read: {path}")),
            Some(Some(kind)) if (kind == Kind::Link) != listed.is_link.unwrap_or(false) => {
                problems.push(format!(
                    "changed: {path} {}",
                    if kind == Kind::Link { "is a link, which is not followed" } else { "is listed as a link" }
                ));
            }
            Some(Some(_)) if is_ours && listed.bytes.is_none() => {
                problems.push(format!("listed without a size: {path}"))
            }
            Some(Some(kind)) => to_hash.push((path.to_owned(), kind, listed)),
        }
    }
    let changed = parallel_map(&to_hash, threads, |hasher: &mut Hasher, (path, kind, listed)| {
        match hasher.hash(run.dir(), path, *kind) {
            Ok(found) if found.sha256() == listed.sha256 && listed.bytes.is_none_or(|bytes| bytes == found.bytes) => {
                None
            }
            Ok(found) => Some(format!("changed: {path}{}", how_changed(run, path, listed, found.bytes))),
            Err(error) => Some(format!("unreadable: {path}: {error}")),
        }
    });
    problems.extend(changed.into_iter().flatten());

    // The Python runner leaves out every file of that name, at any depth.
    let is_exempt = |path: &str| {
        path == layout::MANIFEST || path == layout::SIGNATURE || !is_ours && path.ends_with("/manifest.json")
    };
    let unlisted: Vec<&String> = present
        .iter()
        .map(|(path, _)| path)
        .filter(|path| unclaimed[path.as_str()].is_some() && !is_exempt(path))
        .collect();
    let mut detail = format!("{} files match the manifest", listing.files.len());
    if listing.is_complete {
        problems.extend(
            unlisted
                .iter()
                .map(|path| format!("added: {path}{}", if layout::is_left_by_macos(path) { MACOS_HINT } else { "" })),
        );
    } else if !unlisted.is_empty() {
        detail += &format!("; {} other files are not listed, and not checked", unlisted.len());
    }
    if listing.inputs > 0 {
        detail += &format!("; {} inputs outside the run are not checked", listing.inputs);
    }
    Ok(Check::of(problems, detail))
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

fn how_changed(run: &StoredRun, path: &str, listed: &Listed, bytes: u64) -> String {
    const MAX_CONVERTED: u64 = 16 << 20;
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
