//! A run from start to finish: files, server, cases, teardown, artifacts, seal.

use std::path::Path;
use std::time::Duration;

use campaign_course::render::Renderer;
use campaign_course::{Course, UnredactedInputs, run_json};
use campaign_evidence::event_log::RecordWriter;
use campaign_evidence::events::{Event, Opening};
use campaign_evidence::{ArtifactRecord, Epoch, PointerUpdate, RunRecord, RunWriter, layout};
use campaign_protocol::{Loaded, settings};
use campaign_redact::Redacted;

use crate::driving::driver::{Driver, DriverParts};
use crate::driving::journal::Journal;
use crate::driving::mailbox::{Clock, Mailbox};
use crate::driving::models::ModelLink;
use crate::driving::scope::RealValues;
use crate::driving::server_link::ServerLink;
use crate::driving::services::Services;
use crate::driving::stderr::log_path;
use crate::error::Error;
use crate::host::{self, Host};
use crate::inputs::{self, InputSurvey};
use crate::options::Options;
use crate::planning::copies::Copies;
use crate::planning::models::{ModelAccess, Spending};
use crate::planning::plan::{Plan, Snapshots, free_folder, read_snapshots, select};
use crate::planning::provenance;
use crate::planning::server_plan::ServerPlan;
use crate::sealing::recover;
use crate::sealing::sealer::{SealOptions, Sealed, Sealer};
use crate::{golden, workspace};

/// A run with one server. Once the folder exists, only a failure to write keeps it from being sealed.
pub fn run_alone(loaded: &Loaded, options: &Options, access: &ModelAccess, host: &Host) -> Result<Sealed, Error> {
    let selection = select(&loaded.protocol, options)?;
    let snapshots = read_snapshots(loaded)?;
    loop {
        let folder = free_folder(&loaded.protocol, options)?;
        let plan = Plan::new(loaded, options, &folder, access.clone())?;
        host.listener.hear(host::Event::Secrets(&plan.redactor));

        let copies = Copies::new(loaded, &snapshots, &plan.redactor);
        let run = Run { loaded, options, host, plan: &plan, copies, outer_start: None };
        let models = ModelLink::new(&plan.models, access, None, Spending::default())?;
        // If another run took the id meanwhile, everything is worked out again, since templates can read the id.
        let Some(opened) = run.open(&folder)? else { continue };
        let cases = loaded.protocol.case_ids().filter(|case| selection.has(*case)).count();
        host.listener.hear(host::Event::Started { folder: &folder, cases });
        return run.carry_out(opened, models).map_err(|error| error.leaving_unsealed(&folder));
    }
}

/// One round of a run with arms, in `folder`.
pub fn run_round(
    loaded: &Loaded,
    options: &Options,
    host: &Host,
    (plan, models): (&Plan, ModelLink<'_>),
    snapshots: &Snapshots,
    folder: &Path,
    outer_start: (Epoch, Clock),
) -> Result<Sealed, Error> {
    let run = Run {
        loaded,
        options,
        host,
        plan,
        copies: Copies::new(loaded, snapshots, &plan.redactor),
        outer_start: Some(outer_start),
    };
    run.carry_out(
        run.open(folder)?.ok_or_else(|| Error::Unable("something else is in the place of its folder".into()))?,
        models,
    )
}

struct Run<'a> {
    loaded: &'a Loaded,
    options: &'a Options,
    host: &'a Host,
    plan: &'a Plan,
    copies: Copies<'a>,
    /// For a round: when the run around it started. That run has the pointer and the signature.
    outer_start: Option<(Epoch, Clock)>,
}

/// A run folder that holds its protocol and the first event.
struct Opened {
    writer: RunWriter,
    record: RecordWriter,
    opening: Opening,
    clock: Clock,
    survey: InputSurvey,
}

impl Run<'_> {
    /// `None` if the folder has been taken.
    fn open(&self, folder: &Path) -> Result<Option<Opened>, Error> {
        let Run { loaded, options, plan, .. } = *self;
        let survey = InputSurvey::take(inputs::find(loaded, plan, &options.out)?, &options.out, &self.host.interrupt)?;
        let clock = Clock::start();
        let mut opening = Opening { inputs: Some(survey.inputs.clone()), ..provenance::opening(loaded, plan, options) };
        if let Some((epoch, outer_clock)) = self.outer_start {
            opening.started_at = epoch.plus(outer_clock.now());
        }
        let mut record = None;
        let fill = |writer: &mut RunWriter| {
            loaded.protocol.own_folders().for_each(|folder| writer.reserve(folder));
            self.copies.write_missing(writer)?;
            opening.files = workspace::make_files(&loaded.protocol, &loaded.dir, &options.out, writer.dir())?;
            opening = plan.redactor.at(layout::EVENTS).record(std::mem::take(&mut opening)).into_inner();
            let first = Event::Opened(Box::new(opening.clone()));
            record.insert(RecordWriter::open(writer.dir())?).event(Duration::ZERO, &Redacted::derived(&first))?;
            let declared_checks = plan.secrets.checks(&opening.campaign_id);
            let so_far = RunRecord { declared_checks, ..run_json::open(&loaded.protocol, &opening) };
            writer.write_json(layout::RUN, &Redacted::derived(so_far))
        };
        let writer = if self.outer_start.is_some() {
            RunWriter::create_bare(folder, fill)
        } else {
            RunWriter::create(folder, fill)
        }?;
        Ok(writer.zip(record).map(|(writer, record)| Opened { writer, record, opening, clock, survey }))
    }

    fn carry_out(&self, opened: Opened, models: ModelLink<'_>) -> Result<Sealed, Error> {
        let Run { loaded, options, host, plan, .. } = *self;
        let Opened { mut writer, record, opening, clock, survey } = opened;
        let protocol = &loaded.protocol;
        let private = UnredactedInputs {
            servers: plan.servers.iter().map(ServerPlan::private).collect(),
            redacted_rows: self.copies.redacted_rows.clone(),
            lists_everything: false,
        };
        let course = Course::new(protocol, &opening, private).map_err(|why| Error::Unable(why.to_string()))?;
        let journal = Journal::new(plan.redactor.clone(), Some(record));
        let open_link = |(server, of_server)| {
            Ok(ServerLink::new(of_server, &plan.redactor, Some(writer.open_stderr_log(&log_path(protocol, server))?)))
        };
        let links = plan.servers.iter().enumerate().map(open_link).collect::<Result<_, Error>>()?;
        let services = Services::new(&plan.services, &plan.redactor, Some(&writer))?;
        let real = RealValues::new(protocol, &plan.surroundings, &plan.redactor);
        let hashing = provenance::hash_executable(&plan.servers[0].launch);
        let mut driver = Driver::new(
            course,
            journal,
            real,
            (links, services, models),
            Some(&mut writer),
            Mailbox::open(clock)?,
            host,
        );
        if !plan.unprotected.is_empty() {
            let names = plan.unprotected.join(", ");
            driver.warn(&format!(
                "{names}: an ordinary word cannot be protected as a credential; if it is one, use a longer value"
            ));
        }
        protocol.warnings.iter().for_each(|(line, warning)| driver.warn(&format!("line {line}: {warning}")));
        golden::warnings(loaded).iter().for_each(|warning| driver.warn(warning));
        driver.drive()?;
        let DriverParts { course, mut journal, real, stderr } = driver.into_parts();

        let mut record = course.record();
        record.server.executable_sha256 = hashing.and_then(|thread| thread.join().ok()).flatten();
        record.dropped_lines = journal.dropped_lines;
        record.lines_quoting_markers = journal.lines_quoting_markers;
        let warnings_heard = record.warnings.len();
        let events = journal.record.take();
        let servers = course.named_servers(&record.server.executable_sha256);
        let mut sealer = Sealer {
            protocol,
            redactor: &plan.redactor,
            writer,
            events,
            record,
            ending: course.ending(),
            servers,
            clock: (clock, Duration::ZERO),
        };
        stderr.into_iter().try_for_each(|stderr| sealer.close_log(stderr))?;
        sealer.find_tampering()?;
        self.copies.write_missing(&mut sealer.writer)?;
        let is_record_lost = run_json::is_record_lost(&sealer.record);
        if !sealer.record.tampered.is_empty() && !is_record_lost {
            recover::restore_derived(&mut sealer.writer)?;
        }
        sealer.report_changed_inputs(&survey)?;
        self.copy_artifacts(&real, &mut sealer)?;
        let board = course.into_board();
        let golden_values = if sealer.record.tampered.is_empty() { board.golden_values() } else { Default::default() };
        let golden_updates = golden::update(loaded, &golden_values, &plan.redactor).map_err(|error| error.to_string());
        for why in golden::failures(&golden_updates) {
            sealer.note(Event::LeftOut { why })?;
        }
        let how_to_seal = SealOptions {
            // Without a record, tampered receipts cannot be made again, and the verdict must follow from those that are left.
            board: (!is_record_lost).then_some(board),
            unknown_secrets: Vec::new(),
            host: Some(host),
            key: options.sign.as_deref().filter(|_| self.outer_start.is_none()),
            pointer: if options.only.is_empty() && self.outer_start.is_none() {
                PointerUpdate::Move
            } else {
                PointerUpdate::Keep
            },
        };
        let mut sealed = sealer.seal(how_to_seal, warnings_heard)?;
        sealed.golden_updates = golden_updates;
        Ok(sealed)
    }

    fn copy_artifacts(&self, real: &RealValues<'_>, sealer: &mut Sealer<'_>) -> campaign_evidence::Result<()> {
        let run_dir = Path::new(self.plan.surroundings["run"]["dir"].as_str().unwrap_or_default());
        for (name, artifact) in &self.loaded.protocol.artifacts {
            let copied = match real.templates(None).read("from", &artifact.from, settings::name) {
                Ok(from) => {
                    let from = self.loaded.dir.join(from);
                    let max_bytes = self.loaded.protocol.max_workspace_bytes();
                    workspace::copy_artifact(
                        &from,
                        &artifact.to,
                        run_dir,
                        &mut sealer.writer,
                        &self.plan.redactor,
                        max_bytes,
                    )?
                }
                Err(why) => {
                    sealer.warn(format!("the artifact {name} was not found: {why}"))?;
                    ArtifactRecord::default()
                }
            };
            sealer.record.artifacts.insert(name.clone(), copied);
        }
        Ok(())
    }
}
