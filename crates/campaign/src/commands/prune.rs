//! `prune`: deletes old runs. What is unsealed, unreadable or another tool's is left alone.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use campaign_evidence::{StoredRun, folder_of, layout};

use crate::console::{Console, Style, counted};
use crate::exit::{Exit, Unable};

pub fn prune(folder: &Path, keep: usize, dry_run: bool, console: &Console) -> Result<Exit> {
    // By the folder of their experiment, each with its start.
    let mut experiments: BTreeMap<PathBuf, Vec<(String, PathBuf)>> = BTreeMap::new();
    for target in campaign_verify::discover(folder)?.into_iter().filter(|target| target.path != folder) {
        let sealed = StoredRun::folder(&target.path)
            .ok()
            .filter(|run| run.has(layout::MANIFEST) && !run.is_round() && !target.path.is_symlink());
        if let Some(record) = sealed.and_then(|run| run.record().ok()).filter(|record| record.finished_at.is_some()) {
            experiments.entry(folder_of(&target.path).to_owned()).or_default().push((record.started_at, target.path));
        }
    }
    let mut doomed = Vec::new();
    for (experiment, mut runs) in experiments {
        let pointer = experiment.join(layout::POINTER);
        let latest = pointer.exists().then(|| StoredRun::through_pointer(&pointer)).transpose();
        let latest = latest.context("nothing was deleted, since the run to keep cannot be told")?;
        runs.sort();
        runs.truncate(runs.len().saturating_sub(keep));
        let is_latest =
            |run: &PathBuf| latest.as_ref().is_some_and(|(latest, _)| latest.path().file_name() == run.file_name());
        doomed.extend(runs.into_iter().map(|(_, run)| run).filter(|run| !is_latest(run)));
    }
    for run in &doomed {
        if !dry_run {
            // Under this name, what a crash leaves of it is not taken for a damaged run.
            let aside = run.with_file_name(format!("{}-pruned-{}", layout::PARTIAL, std::process::id()));
            fs::rename(run, &aside)
                .and_then(|()| fs::remove_dir_all(&aside))
                .map_err(|error| Unable(format!("cannot delete {}: {error}", run.display())))?;
        }
        console.out(&[Style::Plain.of(run.display())]);
    }
    console.err(&[Style::Bold.of(format!(
        "{} {}",
        if dry_run { "would delete" } else { "deleted" },
        counted(doomed.len(), "run")
    ))]);
    Ok(Exit::Success)
}
