//! The files outside a run that it depended on, such as the server's script. The run holds only their hashes.

use campaign_redact::{Pass, Redact};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct RunInputs {
    /// Sorted by path.
    pub files: Vec<InputFile>,
    pub repositories: Vec<Repository>,
    /// Those of `files` that something wrote to while the run went on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changed: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct InputFile {
    /// From the protocol's folder, unless it lies `elsewhere`.
    pub path: String,
    pub bytes: u64,
    pub sha256: String,
    /// The way to it would tell of the machine, so `path` is only the end of that way.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub elsewhere: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Repository {
    /// The first of the input files that lie in it. Its own path would tell of the machine.
    pub of: String,
    /// Null before its first commit.
    pub commit: Option<String>,
    /// Whether a tracked file differs from the commit, or an input is untracked. Null if git could not tell.
    pub has_changes: Option<bool>,
}

impl InputFile {
    pub fn new(path: String, bytes: u64, sha256: String, elsewhere: bool) -> InputFile {
        InputFile { path, bytes, sha256, elsewhere }
    }
}

impl Repository {
    pub fn new(of: String, commit: Option<String>, has_changes: Option<bool>) -> Repository {
        Repository { of, commit, has_changes }
    }
}

impl Redact for RunInputs {
    fn redact(&mut self, pass: Pass<'_>) {
        let RunInputs { files, repositories, changed } = self;
        for InputFile { path, bytes: _, sha256: _, elsewhere: _ } in files {
            path.redact(pass);
        }
        for Repository { of, commit: _, has_changes: _ } in repositories {
            of.redact(pass);
        }
        changed.redact(pass);
    }
}
