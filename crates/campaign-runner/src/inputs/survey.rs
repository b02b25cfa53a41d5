//! The state of the input files before a run, and what has become of them after it.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use campaign_evidence::{InputFile, Repository, RunInputs, parallel_map, sha256_of_reader};
use campaign_os::Stamp;

use super::search::Found;
use crate::error::Error;
use crate::host::Interrupt;
use crate::planning::git;

const MAX_CHANGES_WARNED_OF: usize = 10;

pub struct InputSurvey {
    /// It is not yet redacted.
    pub inputs: RunInputs,
    /// For each of the files in `inputs`.
    stamps: Vec<(PathBuf, Stamp)>,
    interrupt: Interrupt,
}

/// What was written to during a run.
#[derive(Default)]
pub struct Changes {
    pub paths: Vec<String>,
    pub warnings: Vec<String>,
}

impl InputSurvey {
    pub fn take(mut found: Vec<Found>, out: &Path, interrupt: &Interrupt) -> Result<InputSurvey, Error> {
        found.sort_by(|a, b| (&a.name, &a.real).cmp(&(&b.name, &b.real)));
        found.dedup_by(|a, b| a.name == b.name && a.real == b.real);
        let hashed = parallel_map(&found, None, |(): &mut (), file| hash(&file.real, interrupt));
        let mut survey = InputSurvey { inputs: RunInputs::default(), stamps: Vec::new(), interrupt: interrupt.clone() };
        for (file, hashed) in found.iter().zip(hashed) {
            let hashed = hashed.map_err(|why| Error::Unable(format!("cannot hash the input {}: {why}", file.name)))?;
            survey.inputs.files.push(InputFile::new(file.name.clone(), hashed.bytes, hashed.sha256, file.is_elsewhere));
            survey.stamps.push((file.real.clone(), hashed.stamp));
        }
        survey.inputs.repositories = repositories_of(&found, out);
        Ok(survey)
    }

    pub fn changes(&self) -> Changes {
        let mut changes = Changes::default();
        for (file, (real, stamp)) in self.inputs.files.iter().zip(&self.stamps) {
            let what = match real.metadata() {
                Ok(metadata) if Stamp::of(&metadata) == *stamp => continue,
                Err(_) => "was removed during the run",
                Ok(_) if hash(real, &self.interrupt).is_ok_and(|now| now.sha256 == file.sha256) => {
                    "was touched during the run, and may have changed for a while"
                }
                Ok(_) => "changed during the run; its recorded hash is the one from before",
            };
            changes.paths.push(file.path.clone());
            if changes.warnings.len() < MAX_CHANGES_WARNED_OF {
                changes.warnings.push(format!("the input {} {what}", file.path));
            }
        }
        changes
    }
}

struct Hashed {
    bytes: u64,
    sha256: String,
    stamp: Stamp,
}

fn hash(path: &Path, interrupt: &Interrupt) -> io::Result<Hashed> {
    let file = campaign_os::open_regular(path)?;
    let metadata = file.metadata()?;
    let sha256 = sha256_of_reader(UntilSignal { inner: file.take(metadata.len()), interrupt })?;
    Ok(Hashed { bytes: metadata.len(), sha256, stamp: Stamp::of(&metadata) })
}

struct UntilSignal<'a, R> {
    inner: R,
    interrupt: &'a Interrupt,
}

impl<R: Read> Read for UntilSignal<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.interrupt.first_signal() {
            Some(_) => Err(io::Error::other("a signal came first")),
            None => self.inner.read(buffer),
        }
    }
}

fn repositories_of(found: &[Found], out: &Path) -> Vec<Repository> {
    let out = out.canonicalize().unwrap_or_default();
    let mut by_top: BTreeMap<&Path, Vec<&Found>> = BTreeMap::new();
    for file in found {
        if let Some(top) = git::top_of(&file.real) {
            by_top.entry(top).or_default().push(file);
        }
    }
    let mut repositories = Vec::new();
    for (top, files) in by_top {
        let paths: Vec<&Path> = files.iter().map(|file| file.real.as_path()).collect();
        repositories.push(Repository::new(
            files[0].name.clone(),
            git::commit(top),
            git::has_changes(top, &paths, &out),
        ));
    }
    repositories.sort_by(|a, b| a.of.cmp(&b.of));
    repositories
}
