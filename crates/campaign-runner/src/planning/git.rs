//! What the git repository around a file says of it.

use std::fs;
use std::io::{Read, Seek};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(10);

/// The top folder of the repository that `path` lies in.
pub fn top_of(path: &Path) -> Option<&Path> {
    path.ancestors().find(|folder| folder.join(".git").exists())
}

/// The commit that is checked out around `dir`. Reading it here saves starting git for every run.
pub fn commit(dir: &Path) -> Option<String> {
    let read = |path: &Path| fs::read_to_string(path).ok().map(|text| text.trim().to_owned());
    let top = top_of(dir)?;
    let git = read(&top.join(".git"))
        .and_then(|link| Some(top.join(link.strip_prefix("gitdir: ")?)))
        .unwrap_or_else(|| top.join(".git"));
    let common = read(&git.join("commondir")).map_or_else(|| git.clone(), |common| git.join(common));
    let head = read(&git.join("HEAD"))?;
    let packed = |name: &str| {
        read(&common.join("packed-refs"))?
            .lines()
            .find_map(|line| Some(line.strip_suffix(name)?.strip_suffix(' ')?.to_owned()))
    };
    let commit = match head.strip_prefix("ref: ") {
        Some(name) => read(&common.join(name)).or_else(|| packed(name))?,
        None => head,
    };
    (commit.len() >= 40 && commit.chars().all(|c| c.is_ascii_hexdigit())).then_some(commit)
}

/// Whether a tracked file differs from the commit, or one of `inputs` is untracked. `None` if git cannot tell.
///
/// The evidence in `out` does not count, or each run would make the next one's repository look changed.
pub fn has_changes(top: &Path, inputs: &[&Path], out: &Path) -> Option<bool> {
    let status = status(top, out)?;
    let is_change = |entry: &str| match entry.strip_prefix("?? ") {
        Some(untracked) => inputs.iter().any(|input| input.starts_with(top.join(untracked))),
        None => true,
    };
    Some(String::from_utf8_lossy(&status).split_terminator('\0').any(is_change))
}

fn status(top: &Path, out: &Path) -> Option<Vec<u8>> {
    let mut git = Command::new("git");
    git.args(["--no-optional-locks", "-c", "core.fsmonitor=false", "status", "--porcelain", "-z"]);
    git.args(["--untracked-files=normal", "--", "."]).current_dir(top);
    if let Some(inside) = out.strip_prefix(top).ok().filter(|inside| !inside.as_os_str().is_empty()) {
        git.arg(format!(":(exclude,literal){}", inside.display()));
    }
    // In a hook of git, these name the hook's repository.
    for variable in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"] {
        git.env_remove(variable);
    }
    // A file cannot fill up as a pipe does, so git can be waited for without reading.
    let mut output = tempfile::tempfile().ok()?;
    let mut child = git.stdin(Stdio::null()).stdout(output.try_clone().ok()?).stderr(Stdio::null()).spawn().ok()?;
    let began = Instant::now();
    while began.elapsed() < PATIENCE && matches!(child.try_wait(), Ok(None)) {
        std::thread::sleep(Duration::from_millis(1));
    }
    let _ = child.kill();
    child.wait().ok().filter(|exit| exit.success())?;
    let mut status = Vec::new();
    output.rewind().and_then(|()| output.read_to_end(&mut status)).ok()?;
    Some(status)
}
