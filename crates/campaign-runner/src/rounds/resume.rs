//! `--resume`: which rounds of an earlier run are taken over, and whether it is the same experiment.

use std::collections::BTreeSet;
use std::path::Path;

use campaign_course::run_json;
use campaign_evidence::event_log::events_of;
use campaign_evidence::events::{Event, Opening};
use campaign_evidence::models::Spent;
use campaign_evidence::rounds::{Resumption, RoundId, TakenOver};
use campaign_evidence::{InputFile, IoContext, RoundLog, RunWriter, StoredRun, layout};
use campaign_expr::Shape;
use campaign_protocol::{Loaded, Rounds};
use campaign_redact::{could_be_same, holds_marker};
use campaign_verify::{Conclusion, Target, Trust, audit};
use serde_json::Value;

use super::arms::ArmPlans;
use crate::error::Error;
use crate::planning::copies::Copies;
use crate::planning::provenance;
use crate::workspace;

pub struct EarlierRun {
    run: StoredRun,
    round_log: RoundLog,
    pub resumption: Resumption,
}

fn refusal(run: &Path, why: impl std::fmt::Display) -> Error {
    Error::Usage(format!("{} cannot be resumed: {why}", run.display()))
}

/// The hash of the run's manifest, if the run is intact.
fn intact_manifest(run: &Path) -> Option<String> {
    let audit = audit(&Target::folder(run), &Trust::default(), None);
    audit.manifest_sha256.filter(|_| audit.conclusion == Conclusion::Intact)
}

fn opening_of(round: &StoredRun) -> campaign_evidence::Result<Opening> {
    match events_of(round.dir())?.next().transpose()? {
        Some(Event::Opened(opening)) => Ok(*opening),
        _ => Err(round.invalid(layout::EVENTS, "it does not begin with the opening of a run")),
    }
}

impl EarlierRun {
    /// The run may be sealed or killed. Nothing in it is changed.
    pub fn open(path: &Path) -> Result<EarlierRun, Error> {
        let run = StoredRun::open(path).map_err(|error| refusal(path, error))?;
        if !run.has_rounds() {
            return Err(refusal(path, "it has no rounds; give the run that holds `arms/`"));
        }
        let is_sealed = run.has(layout::MANIFEST);
        if is_sealed && intact_manifest(run.path()).is_none() {
            return Err(refusal(path, "it is damaged; `campaign verify` says how"));
        }
        if !is_sealed && !run.dir().try_lock() {
            return Err(refusal(path, "it is still going; wait for it, or stop it with SIGTERM"));
        }
        let round_log = RoundLog::read(&run).map_err(|error| refusal(path, error))?;
        let replaced = round_log.schedule.resumed.iter().flat_map(|resumed| resumed.replaced.clone()).collect();
        let mut resumption = Resumption {
            from: round_log.opening.campaign_id.clone(),
            from_started_at: Some(round_log.opening.started_at.clone()),
            highest_marker: run.highest_marker(),
            taken_over: Vec::new(),
            replaced,
        };
        let tampered = run.record().map_err(|error| refusal(path, error))?.tampered;
        for round in &round_log.begun {
            let finished =
                if tampered.contains(&round.folder()) { None } else { finished(&run, &round_log, round, is_sealed)? };
            match finished {
                Some(finished) => resumption.taken_over.push(finished),
                None => resumption.replaced.push(round_log.campaign_id_of(round)),
            }
        }
        Ok(EarlierRun { run, round_log, resumption })
    }

    /// What the models have used in the rounds that are taken over.
    pub fn spent(&self) -> campaign_evidence::Result<Spent> {
        self.resumption.taken_over.iter().try_fold(Spent::default(), |total, taken| {
            Ok(total.plus(Spent::total(self.run.round(&taken.round.folder())?.summary()?.spent_by_model().values())))
        })
    }

    pub fn seed(&self) -> u32 {
        self.round_log.schedule.seed
    }

    /// Refuses to go on with anything but what the earlier run began with. `params` are by arm, and redacted.
    pub fn check_sameness(&self, opening: &Opening, params: &Value) -> Result<(), Error> {
        let before = &self.round_log.opening;
        if before.protocol_sha256 != opening.protocol_sha256 {
            return Err(self.differs("the protocol is not the one in its protocol.json"));
        }
        if before.only != opening.only {
            return Err(self.differs("it had another --only or --tag"));
        }
        for (arm, now) in params.as_object().into_iter().flatten() {
            let before = &self.round_log.schedule.params.0[arm];
            let names = [now, before].into_iter().filter_map(Value::as_object).flat_map(|params| params.keys());
            if let Some(name) = names.into_iter().find(|name| !could_be_same(&now[name], &before[name])) {
                return Err(self.differs(&format!("the param {name} was {}", campaign_json::preview(&before[name]))));
            }
        }
        Ok(())
    }

    /// As [`EarlierRun::check_sameness`], for the files that go into a round.
    pub fn check_copies(&self, loaded: &Loaded, copies: &Copies<'_>, out: &Path) -> Result<(), Error> {
        let scratch = tempfile::tempdir().to("create", "a temporary folder")?;
        let folder = scratch.path().join("run");
        let mut files = Default::default();
        RunWriter::create_bare(&folder, |writer| {
            files = workspace::make_files(
                &loaded.protocol,
                &loaded.dir,
                if out.exists() { out } else { scratch.path() },
                writer.dir(),
            )?;
            copies.write_missing(writer)
        })?;
        if !StoredRun::folder(&folder)?.has_the_inputs_of(&self.run) {
            return Err(self.differs("its rows, golden files or snapshot were others"));
        }
        if let Some(taken) = self.resumption.taken_over.first()
            && opening_of(&self.run.round(&taken.round.folder())?)?.files != files
        {
            return Err(self.differs("what `files` copies has changed"));
        }
        Ok(())
    }

    /// As [`EarlierRun::check_sameness`], for the files that were hashed. An older run has no such hashes to go by.
    pub fn check_inputs(&self, opening: &Opening) -> Result<(), Error> {
        let (Some(before), Some(now)) = (&self.round_log.opening.inputs, &opening.inputs) else { return Ok(()) };
        // An input can have changed between two rounds, and been put back since.
        let mut used: BTreeSet<InputFile> = before.files.iter().cloned().collect();
        for taken in &self.resumption.taken_over {
            used.extend(self.run.round(&taken.round.folder())?.inputs().unwrap_or_default().files);
        }
        match used.symmetric_difference(&now.files.iter().cloned().collect()).next() {
            Some(file) => Err(self.differs(&format!("the input {} is not as it was", file.path))),
            None => Ok(()),
        }
    }

    /// Nothing tells whether a credential of a new round is the one behind an earlier marker.
    pub fn check_markers(&self, rounds: &Rounds) -> Result<(), Error> {
        let taken_over = &self.resumption.taken_over;
        if taken_over.len() as u64 == rounds.count * rounds.arms.len() as u64 {
            return Ok(());
        }
        let clauses = rounds.compare.values().flat_map(|gate| gate.check.iter().chain(&gate.blocked_if));
        let mut reads = Shape::default();
        clauses.for_each(|clause| reads.merge(clause.reads()));
        for TakenOver { round, .. } in taken_over {
            let read = |name: &str| reads.named("arms")?.field(&round.arm)?.field("measures")?.field(name);
            let summary = self.run.round(&round.folder())?.summary()?;
            let mut measures = summary.measures().into_iter().flatten();
            if let Some((name, _)) = measures.find(|(name, value)| read(name).is_some() && holds_marker(value)) {
                let why = format!(
                    "its measure {name} is redacted, so `compare` could not hold new rounds against it; run anew"
                );
                return Err(refusal(self.run.path(), why));
            }
        }
        Ok(())
    }

    pub fn check_executables(&self, rounds: &Rounds, arms: &ArmPlans) -> Result<(), Error> {
        for (arm, plan) in rounds.arms.keys().zip(&arms.plans) {
            let Some(taken) = self.resumption.taken_over.iter().find(|taken| taken.round.arm == *arm) else { continue };
            let round = self.run.round(&taken.round.folder())?;
            let further = opening_of(&round)?.more_servers.into_iter().map(|further| further.executable_sha256);
            let before = [round.record()?.server.executable_sha256].into_iter().chain(further);
            if !before.eq(plan.servers.iter().map(|server| provenance::executable_sha256(&server.launch))) {
                return Err(self.differs(&format!("the server's executable of the arm {arm} has changed")));
            }
        }
        Ok(())
    }

    fn differs(&self, how: &str) -> Error {
        refusal(self.run.path(), format!("{how}; put that back, or run without --resume"))
    }

    pub fn copy_rounds(&self, writer: &RunWriter) -> campaign_evidence::Result<()> {
        for folder in self.resumption.taken_over.iter().map(|taken| taken.round.folder()) {
            let from = self.run.path().join(&folder);
            workspace::copy(&from, |_| false, writer.dir(), Path::new(&folder)).to("copy", &from)?;
        }
        Ok(())
    }
}

/// `None` if the round did not reach its end. `is_audited` says that the whole run has been found intact.
fn finished(run: &StoredRun, round_log: &RoundLog, id: &RoundId, is_audited: bool) -> Result<Option<TakenOver>, Error> {
    let damaged = || refusal(run.path(), format!("its round {} is missing or damaged", id.folder()));
    let recorded = round_log.sealed.get(id);
    // A kill can come between the seal of a round and the event that says so.
    let round = match run.round(&id.folder()) {
        Ok(round) if round.has(layout::MANIFEST) => round,
        _ if recorded.is_some() => return Err(damaged()),
        _ => return Ok(None),
    };
    let manifest_sha256 = if is_audited { recorded.cloned() } else { intact_manifest(round.path()) };
    let manifest_sha256 =
        manifest_sha256.filter(|found| recorded.is_none_or(|recorded| recorded == found)).ok_or_else(damaged)?;
    let made_here = || TakenOver {
        round: id.clone(),
        made_by: round_log.opening.campaign_id.clone(),
        jobs: round_log.schedule.jobs,
        manifest_sha256,
    };
    Ok((!was_cut_short(&round)?).then(|| round_log.taken_over(id).cloned().unwrap_or_else(made_here)))
}

/// A round whose record was tampered with stands as failed. Otherwise a server could have its bad rounds replaced.
fn was_cut_short(round: &StoredRun) -> campaign_evidence::Result<bool> {
    let record = round.record()?;
    Ok(!run_json::is_record_lost(&record) && campaign_verify::ending_of(round, &record)?.was_cut_short(&record))
}
