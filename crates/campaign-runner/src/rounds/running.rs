//! Opens a run with rounds, and runs them in their order.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use campaign_course::run_json;
use campaign_evidence::event_log::RecordWriter;
use campaign_evidence::events::{Event, Json, Opening, Schedule};
use campaign_evidence::rounds::{RoundId, order_of_rounds};
use campaign_evidence::{Epoch, PointerUpdate, RoundLog, RunRecord, RunWriter, layout, parallel_map};
use campaign_protocol::{Loaded, Rounds};
use campaign_redact::Redacted;

use super::arms::{ArmPlans, plan_of};
use super::closing::{OpenRun, write_events};
use super::resume::EarlierRun;
use crate::driving::mailbox::Clock;
use crate::driving::models::ModelLink;
use crate::error::Error;
use crate::host::{self, Host, Listener, Progress};
use crate::inputs::{self, InputSurvey};
use crate::options::{Options, RoundOptions};
use crate::planning::copies::Copies;
use crate::planning::models::ModelAccess;
use crate::planning::plan::{Shared, Snapshots, free_folder, read_snapshots, select};
use crate::planning::provenance;
use crate::run::run_round;
use crate::sealing::sealer::{SealOptions, Sealed};

pub fn run(
    loaded: &Loaded,
    rounds: &Rounds,
    options: &Options,
    (how, access): (&RoundOptions, &ModelAccess),
    host: &Host,
) -> Result<Sealed, Error> {
    select(&loaded.protocol, options)?;
    let snapshots = read_snapshots(loaded)?;
    let earlier = how.resume.as_deref().map(EarlierRun::open).transpose()?;
    let highest_marker = earlier.as_ref().map_or(0, |earlier| earlier.resumption.highest_marker);
    loop {
        let folder = free_folder(&loaded.protocol, options)?;
        let arms = ArmPlans::new(loaded, rounds, options, &folder, highest_marker, access.clone())?;
        if let Some(earlier) = &earlier {
            arms.shared.spending.add(earlier.spent()?);
        }
        host.listener.hear(host::Event::Secrets(&arms.shared.redactor));
        let mut found = Vec::new();
        for plan in &arms.plans {
            found.extend(inputs::find(loaded, plan, &options.out)?);
        }
        let survey = InputSurvey::take(found, &options.out, &host.interrupt)?;
        let jobs = how.jobs.get();
        let whole = RunOfRounds {
            loaded,
            rounds,
            options,
            host,
            jobs,
            snapshots: &snapshots,
            shared: &arms.shared,
            folder,
            survey,
        };
        let copies = Copies::new(loaded, whole.snapshots, &whole.shared.redactor);
        // If another run took the id meanwhile, everything is worked out again.
        let Some(open) = whole.open(&arms, &copies, earlier.as_ref())? else { continue };
        return whole.carry_out(open, &copies).map_err(|error| error.leaving_unsealed(&whole.folder));
    }
}

struct RunOfRounds<'a> {
    loaded: &'a Loaded,
    rounds: &'a Rounds,
    options: &'a Options,
    host: &'a Host,
    jobs: usize,
    snapshots: &'a Snapshots,
    shared: &'a Shared,
    folder: PathBuf,
    /// Of the inputs of all arms.
    survey: InputSurvey,
}

/// What the jobs share.
struct Queue {
    open: OpenRun,
    waiting: VecDeque<RoundId>,
    /// Whether each round so far could be run, and its server came up.
    is_able: bool,
}

impl RunOfRounds<'_> {
    /// `None` if the folder has been taken.
    fn open(
        &self,
        arms: &ArmPlans,
        copies: &Copies<'_>,
        earlier: Option<&EarlierRun>,
    ) -> Result<Option<OpenRun>, Error> {
        let clock = Clock::start();
        let params = self.shared.redactor.quiet().record(arms.params.clone()).into_inner();
        let schedule = Schedule {
            seed: earlier.map_or_else(|| RandomState::new().hash_one(()) as u32, EarlierRun::seed),
            jobs: self.jobs,
            params: Json(params),
            resumed: earlier.map(|earlier| earlier.resumption.clone()),
        };
        let id = self.folder.file_name().unwrap_or_default().to_string_lossy();
        let opening = Opening {
            params: Json(schedule.shared_params()),
            inputs: Some(self.survey.inputs.clone()),
            ..provenance::of_protocol(self.loaded, self.options, &id)
        };
        let opening = self.shared.redactor.quiet().record(opening).into_inner();
        if let Some(earlier) = earlier {
            earlier.check_sameness(&opening, &schedule.params.0)?;
            earlier.check_markers(self.rounds)?;
            earlier.check_copies(self.loaded, copies, &self.options.out)?;
            earlier.check_inputs(&opening)?;
            earlier.check_executables(self.rounds, arms)?;
        }

        let round_log = RoundLog::new(opening, schedule);
        let mut events = None;
        let writer = RunWriter::create(&self.folder, |writer| {
            copies.write_missing(writer)?;
            earlier.iter().try_for_each(|earlier| earlier.copy_rounds(writer))?;
            write_events(&round_log, events.insert(RecordWriter::open(writer.dir())?))?;
            let (record, _) = run_json::of_rounds(&self.loaded.protocol, &round_log);
            let so_far = RunRecord { declared_checks: self.shared.secrets.checks(&id), ..record };
            writer.write_json(layout::RUN, &Redacted::derived(so_far))
        })?;
        Ok(writer.zip(events).map(|(writer, events)| OpenRun {
            writer,
            events,
            round_log,
            clock: (clock, Duration::ZERO),
        }))
    }

    fn carry_out(&self, open: OpenRun, copies: &Copies<'_>) -> Result<Sealed, Error> {
        let schedule = &open.round_log.schedule;
        let mut waiting = VecDeque::from(order_of_rounds(self.rounds.arms.keys(), self.rounds.count, schedule.seed));
        self.host.listener.hear_progress(Progress::RoundsBegan {
            folder: &self.folder,
            total: waiting.len(),
            taken_over: open.round_log.sealed.len(),
            replaced: schedule.resumed.as_ref().map_or(&[], |resumed| &resumed.replaced),
        });
        waiting.retain(|round| !open.round_log.sealed.contains_key(round));
        let jobs = vec![(); self.jobs.min(waiting.len())];
        let queue = Mutex::new(Queue { open, waiting, is_able: true });
        let ended = parallel_map(&jobs, Some(self.jobs), |(): &mut (), ()| self.work_off(&queue));
        ended.into_iter().collect::<campaign_evidence::Result<()>>()?;

        let Queue { open, is_able, .. } = queue.into_inner().unwrap_or_else(PoisonError::into_inner);
        let how_to_seal = SealOptions {
            board: None,
            unknown_secrets: Vec::new(),
            host: Some(self.host),
            key: self.options.sign.as_deref(),
            pointer: if self.options.only.is_empty() { PointerUpdate::Move } else { PointerUpdate::Keep },
        };
        let mut sealed = open.seal(
            &self.loaded.protocol,
            (self.shared, &self.shared.redactor),
            Some((copies, &self.survey)),
            how_to_seal,
        )?;
        sealed.server_came_up = is_able;
        Ok(sealed)
    }

    /// One job: it takes the next round until there is none. It fails only if the record cannot be written.
    fn work_off(&self, queue: &Mutex<Queue>) -> campaign_evidence::Result<()> {
        let lock = || queue.lock().unwrap_or_else(PoisonError::into_inner);
        let start = lock().open.start();
        while let Some(round) = self.begin_next(lock())? {
            let folder = round.folder();
            let result = self.run_one(&round, &self.folder.join(&folder), start);
            let mut queue = lock();
            match result {
                Ok(Sealed {
                    summary,
                    manifest_sha256,
                    quarantine,
                    server_came_up,
                    has_unmet_setup,
                    has_halted_models,
                    ..
                }) => {
                    if has_halted_models {
                        queue.waiting.clear();
                    }
                    queue.is_able &= server_came_up || has_unmet_setup;
                    queue.open.note_sealed(round, manifest_sha256, &summary.generated_at)?;
                    let quarantine = quarantine.as_deref();
                    self.host.listener.hear_progress(Progress::RoundEnded {
                        round: &folder,
                        summary: &summary,
                        quarantine,
                    });
                }
                Err(error) => {
                    queue.is_able = false;
                    queue.waiting.clear();
                    let text = format!("{folder} could not be run, so no other was begun: {error}");
                    let text = text.replace(&format!("{}/", self.folder.display()), "");
                    queue.open.note(self.shared.redactor.quiet().record(Event::Warning { text }))?;
                }
            }
        }
        Ok(())
    }

    fn begin_next(&self, mut queue: MutexGuard<'_, Queue>) -> campaign_evidence::Result<Option<RoundId>> {
        let Some(round) = queue.waiting.pop_front_if(|_| self.host.interrupt.first_signal().is_none()) else {
            return Ok(None);
        };
        queue.open.note(Redacted::derived(Event::RoundBegan(round.clone())))?;
        Ok(Some(round))
    }

    fn run_one(&self, round: &RoundId, folder: &Path, start: (Epoch, Clock)) -> Result<Sealed, Error> {
        let plan = plan_of(self.loaded, self.options, &self.folder, round, self.shared)?;
        let listener =
            Arc::new(TrialsOnly { outer: self.host.listener.clone(), round: format!("{}/{}", round.arm, round.round) });
        let models =
            ModelLink::new(&plan.models, &self.shared.models, Some(&round.folder()), self.shared.spending.clone())?;
        run_round(
            self.loaded,
            self.options,
            &Host { listener, ..self.host.clone() },
            (&plan, models),
            self.snapshots,
            folder,
            start,
        )
    }
}

/// Passes on how a round's trials, its agents and its seal go. All else about it is in its summary.
struct TrialsOnly {
    outer: Arc<dyn Listener>,
    round: String,
}

impl Listener for TrialsOnly {
    fn hear(&self, _event: host::Event<'_>) {}

    fn hear_progress(&self, progress: Progress<'_>) {
        let in_round = |case: &str| format!("{} {case}", self.round);
        match progress {
            Progress::TrialsBegan { case, plan } => {
                self.outer.hear_progress(Progress::TrialsBegan { case: &in_round(case), plan })
            }
            Progress::TrialEnded { case, is_met } => {
                self.outer.hear_progress(Progress::TrialEnded { case: &in_round(case), is_met })
            }
            Progress::TrialsEnded { case } => self.outer.hear_progress(Progress::TrialsEnded { case: &in_round(case) }),
            Progress::Sealing { .. } | Progress::TaskEnded { .. } | Progress::Spent { .. } => {
                self.outer.hear_progress(progress)
            }
            Progress::FlowEnded { .. } | Progress::RoundsBegan { .. } | Progress::RoundEnded { .. } => {}
        }
    }
}
