//! `prune`: deletes old runs. What is unsealed, unreadable or another tool's is left alone.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use campaign_evidence::{StoredRun, layout};
use campaign_verify::{Chain, run_around};

use crate::console::{Console, Style, counted};
use crate::exit::{Exit, Unable};

pub fn prune(folder: &Path, keep: usize, dry_run: bool, console: &Console) -> Result<Exit> {
    if let Some(run) = run_around(folder) {
        let warning = format!("{} lies in the run {}, which is never changed", folder.display(), run.display());
        console.complain(Style::Warn, "warning:", &warning);
    }
    let targets = campaign_verify::discover(folder)?;
    let runs = targets
        .iter()
        .map(|target| target.path.as_path())
        .filter(|run| *run != folder && !run.is_symlink() && run_around(run).is_none());
    let mut doomed = Vec::new();
    for chain in Chain::all_of(runs) {
        let pointer = chain.folder.join(layout::POINTER);
        let latest = pointer.exists().then(|| StoredRun::through_pointer(&pointer)).transpose();
        let latest = latest.context("nothing was deleted, since the run to keep cannot be told")?;
        let is_latest =
            |run: &Path| latest.as_ref().is_some_and(|(latest, _)| latest.path().file_name() == run.file_name());
        // In the order of the chain, so that what is left has no gap.
        let oldest = chain.runs().take(chain.runs().len().saturating_sub(keep));
        doomed.extend(oldest.filter(|run| !is_latest(run)).map(Path::to_owned));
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
