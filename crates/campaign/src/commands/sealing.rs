//! `seal` and `sign`.

use std::path::Path;

use anyhow::{Context, Result, bail};
use campaign_evidence::{SigningKey, StoredRun, layout};
use campaign_runner::Options;
use campaign_verify::{State, Target, Trust, audit_in_full};

use crate::console::{Console, Style};
use crate::exit::{Exit, Unable};

pub fn seal(path: &Path, set: &[String], console: &Console) -> Result<Exit> {
    let split = |pair: &String| pair.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned()));
    let set = set.iter().map(split).collect::<Option<_>>().context("--set needs NAME=VALUE")?;
    let sealed = campaign_runner::seal_killed_with(&StoredRun::open(path)?, &Options { set, ..Options::default() })?;
    super::run::announce(&sealed, console);
    console.out(&[Style::Plain.of(sealed.folder.display())]);
    Ok(Exit::Success)
}

pub fn sign(path: &Path, key: &Path, console: &Console) -> Result<Exit> {
    let run = StoredRun::open(path)?;
    let key = SigningKey::load(key)?;
    if run.is_round() {
        bail!("a signature in a round would break the manifest of the run around it; sign that run");
    }
    let audit = audit_in_full(&Target::folder(run.path()), &Trust::default(), None);
    // A bad signature is no reason to refuse a new one.
    if audit.files.state != State::Holds || audit.checks()[..4].iter().any(|(_, check)| check.state == State::Broken) {
        super::verify::print_audit(&audit, console);
        console.complain(Style::Bad, "error:", "the run does not verify, so it was not signed");
        return Ok(super::verify::exit_of(&audit));
    }
    let signature = run.path().join(layout::SIGNATURE);
    run.sign(&key).map_err(Unable::from)?;
    console.out(&[Style::Plain.of(signature.display())]);
    Ok(Exit::Success)
}
