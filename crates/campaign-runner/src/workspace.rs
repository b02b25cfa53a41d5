//! Files that go into the run folder before the server starts, and artifacts that come after it has stopped.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use campaign_evidence::{ArtifactRecord, IoContext, Result, RunRecord, RunWriter, layout, list_entries, tree_digest};
use campaign_os::{Dir, Kind};
use campaign_protocol::{FileSource, Protocol};
use campaign_redact::Redactor;
use walkdir::WalkDir;

/// Makes `files`, and returns what each path holds at the start. `out` is never copied, or a run would copy itself.
pub fn make_files(protocol: &Protocol, base: &Path, out: &Path, dir: &Dir) -> Result<BTreeMap<String, String>> {
    dir.create_dir(layout::WORKSPACE).to("create", layout::WORKSPACE)?;
    for (path, source) in &protocol.files {
        // A later entry replaces what a copied folder put there.
        let _ = dir.remove(path);
        match source {
            FileSource::Text(text) => dir.create_file(path).and_then(|mut file| file.write_all(text.as_bytes())),
            FileSource::Link(target) => dir.create_link(path, target.as_ref()),
            FileSource::Copy(from) => out.canonicalize().and_then(|out| {
                // A run that is being made may lie in the folder, under a temporary name.
                let is_ours = |path: &Path| {
                    path == out
                        || path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(layout::PARTIAL))
                };
                copy(&base.join(from), is_ours, dir, Path::new(path))
            }),
        }
        .to("make", path)?;
    }
    let mut paths: Vec<String> = protocol.files.keys().cloned().collect();
    paths.extend(protocol.reads.names_in("files").filter_map(|(path, _)| layout::normalize(path)));
    if protocol.reads.named("files").is_some_and(|files| files.is_open()) {
        paths.extend(
            list_entries(dir, "")?.into_iter().map(|(path, _)| path).filter(|path| !protocol.is_reserved(path)),
        );
    }
    let mut starts = BTreeMap::new();
    for path in paths {
        // A misspelt path holds nothing, and must not count as unchanged for still holding nothing.
        match tree_digest(dir, &path)? {
            Some((kind, sha256)) => starts.insert(path, RunRecord::file_state(kind, &sha256)),
            None if dir.kind(&path) == Some(Kind::Dir) => starts.insert(path, String::new()),
            None => None,
        };
    }
    Ok(starts)
}

/// Copies a file or a folder, links as links, but for what `is_left_out`.
pub fn copy(from: &Path, is_left_out: impl Fn(&Path) -> bool, dir: &Dir, to: &Path) -> io::Result<()> {
    let from = from.canonicalize()?;

    for entry in WalkDir::new(&from).into_iter().filter_entry(|entry| !is_left_out(entry.path())) {
        let entry = entry?;
        let target = to.join(entry.path().strip_prefix(&from).unwrap_or(Path::new("")));
        if entry.file_type().is_dir() {
            dir.create_dir(&target)?;
        } else if entry.file_type().is_symlink() {
            dir.create_link(&target, fs::read_link(entry.path())?.as_os_str())?;
        } else {
            let mut source = campaign_os::open_regular(entry.path())?;
            let mut copy = dir.create_file(&target)?;
            io::copy(&mut source, &mut copy)?;
            campaign_os::copy_executable_bit(&source, &copy)?;
        }
    }
    Ok(())
}

/// Copies one artifact. `run_dir` is the run folder as templates spell it.
pub fn copy_artifact(
    from: &Path,
    to: &str,
    run_dir: &Path,
    writer: &mut RunWriter,
    redactor: &Redactor,
    max_bytes: u64,
) -> Result<ArtifactRecord> {
    let failed = |error: String| Ok(ArtifactRecord { found: false, error: Some(error) });
    let inside =
        from.strip_prefix(run_dir).ok().filter(|inside| layout::normalize(&inside.to_string_lossy()).is_some());
    let opened: io::Result<File> =
        inside.map_or_else(|| campaign_os::open_regular(from), |inside| writer.dir().open_file(inside));
    let source = match opened {
        Ok(source) => source,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(ArtifactRecord::default()),
        Err(error) => return failed(format!("its source cannot be read: {error}")),
    };
    if source.metadata().is_ok_and(|metadata| metadata.len() > max_bytes) {
        return failed(format!("it is past the limit of {max_bytes} bytes, which `max_workspace_bytes` raises"));
    }
    if writer.obstacle(to).is_some() {
        return failed(format!("something else is in the way of {to}"));
    }
    writer.write_copy(to, source, redactor)?;
    Ok(ArtifactRecord { found: true, error: None })
}

fn state_of(dir: &Dir, path: &str) -> Option<String> {
    let digest = tree_digest(dir, path).ok()?;
    Some(digest.map(|(kind, sha256)| RunRecord::file_state(kind, &sha256)).unwrap_or_default())
}

/// For each of the `starts`, in order: whether the server left it as it was.
/// What has more than `max_bytes` is not read, and counts as changed.
pub fn find_unchanged(starts: &BTreeMap<String, String>, dir: &Dir, max_bytes: u64) -> Vec<bool> {
    let is_unchanged =
        |(path, start): (&String, _)| bytes_at(dir, path) <= max_bytes && state_of(dir, path).as_ref() == Some(start);
    starts.iter().map(is_unchanged).collect()
}

/// Of a file, or of all files in a folder.
fn bytes_at(dir: &Dir, path: &str) -> u64 {
    let Ok(folder) = dir.open_dir(path) else { return dir.size(path).unwrap_or(0) };
    let files = list_entries(&folder, "").unwrap_or_default();
    files.iter().map(|(inner, _)| folder.size(inner).unwrap_or(0)).fold(0, u64::saturating_add)
}

/// The sweep has redacted or removed something. Makes each start compare with the files now as it did before that.
pub fn restate(starts: &mut BTreeMap<String, String>, was_unchanged: &[bool], dir: &Dir) {
    for ((path, start), was_unchanged) in starts.iter_mut().zip(was_unchanged) {
        match state_of(dir, path) {
            Some(now) if *was_unchanged => *start = now,
            Some(now) if now == *start => start.insert_str(0, "changed from "),
            _ => {}
        }
    }
}

/// Warnings of files that keep a run from coming through `git add` and `git clone` whole.
pub fn obstacles_to_git<'p>(paths: impl Iterator<Item = &'p str>) -> Vec<String> {
    let mut obstacles = BTreeMap::new();
    for path in paths.filter(|path| path.contains(".git")) {
        let mut end = 0;
        for name in path.split('/') {
            end += name.len();
            let trouble = match name {
                ".git" => Some("is a repository's own, which git does not commit"),
                ".gitignore" => Some("may make git leave files out"),
                ".gitattributes" => Some("may make git convert files"),
                _ => None,
            };
            obstacles.extend(trouble.map(|trouble| (&path[..end], trouble)));
            end += 1;
        }
    }
    let warn =
        |(path, trouble)| format!("{path} {trouble}, so a clone of this run may not verify; pass it on as an archive");
    obstacles.into_iter().take(5).map(warn).collect()
}
