//! The ways in. Each tells a run with one server from a run with rounds.

use campaign_evidence::{PointerUpdate, StoredRun, folder_of, layout};
use campaign_protocol::{Loaded, Rounds, Selection};
use campaign_verify::{Conclusion, Target, Trust, audit};

use crate::error::Error;
use crate::host::Host;
use crate::options::{Options, RoundOptions};
use crate::planning::models::ModelAccess;
use crate::planning::plan::{Plan, Shared, free_folder, read_snapshots, select};
use crate::planning::replies::ReplySource;
use crate::rounds::{self, ArmPlans};
use crate::run::run_alone;
use crate::sealing::recover;
use crate::sealing::sealer::Sealed;
use crate::{inputs, recording};

/// Golden files are written from one round of the first arm.
fn rounds_of<'l>(loaded: &'l Loaded, options: &Options) -> Option<&'l Rounds> {
    loaded.protocol.rounds.as_ref().filter(|_| !options.only.iter().any(|selector| selector == Selection::UPDATE))
}

/// As [`run_protocol`]. It leaves `loaded` as it is.
pub fn run(loaded: &mut Loaded, options: &Options, host: &Host) -> Result<Sealed, Error> {
    run_protocol(loaded, options, host)
}

/// Runs a protocol and seals the result. Once the folder exists, only a failure to write keeps it from being sealed.
pub fn run_protocol(loaded: &Loaded, options: &Options, host: &Host) -> Result<Sealed, Error> {
    run_experiment(loaded, options, &RoundOptions::default(), host)
}

/// As [`run_protocol`], with a say in how rounds are run and models are asked.
pub fn run_experiment(loaded: &Loaded, options: &Options, how: &RoundOptions, host: &Host) -> Result<Sealed, Error> {
    let rounds = rounds_of(loaded, options);
    let access = match &how.replay_models {
        Some(run) => {
            ModelAccess::Replayed(ReplySource::open(run, how.replay_loosely, &loaded.protocol, rounds.is_some())?)
        }
        None => ModelAccess::Live,
    };
    match rounds {
        Some(plan) => rounds::run(loaded, plan, options, (how, &access), host),
        None if how.resume.is_some() => Err(Error::Usage(
            "--resume takes over rounds, and this protocol has no `arms` or `rounds`; run it anew".into(),
        )),
        None => run_alone(loaded, options, &access, host),
    }
}

/// Refuses what [`run`] would refuse, so that no run of several starts if one of them cannot.
pub fn validate(loaded: &Loaded, options: &Options) -> Result<(), Error> {
    select(&loaded.protocol, options)?;
    let folder = free_folder(&loaded.protocol, options)?;
    read_snapshots(loaded)?;
    let plans = match rounds_of(loaded, options) {
        Some(rounds) => ArmPlans::new(loaded, rounds, options, &folder, 0, ModelAccess::Live)?.plans,
        None => vec![Plan::new(loaded, options, &folder, ModelAccess::Live)?],
    };
    plans.iter().try_for_each(|plan| inputs::find(loaded, plan, &options.out).map(drop))
}

/// As [`seal_killed_with`], for a run without secret params.
pub fn seal_killed(run: &StoredRun) -> Result<Sealed, Error> {
    seal_killed_with(run, &Options::default())
}

/// Seals what a killed run left behind, as failed. `options.set` gives its secret params.
pub fn seal_killed_with(run: &StoredRun, options: &Options) -> Result<Sealed, Error> {
    if lacks_only_its_pointer(run) && run.finish_moving_the_pointer()? {
        return Ok(Sealed::of_stored(run)?);
    }
    let shared = Shared::of_killed(run, options);
    if run.has_rounds() {
        rounds::seal_orphan(run, &shared)
    } else if run.is_recording() {
        recording::seal_orphan(run, &shared)
    } else {
        recover::seal_orphan(run, &shared)
    }
}

/// A kill or a full disk can come between the manifest and `latest.json`.
fn lacks_only_its_pointer(run: &StoredRun) -> bool {
    let (Ok(record), Ok(folder)) = (run.record(), run.path().canonicalize()) else { return false };
    run.has(layout::MANIFEST)
        && folder_of(&folder).ends_with(layout::experiment_folder(&record.experiment))
        && recover::pointer_update(&folder, &record) == PointerUpdate::Move
        && audit(&Target::folder(&folder), &Trust::default(), None).conclusion == Conclusion::Intact
}
