//! A run from start to finish: files, server, cases, teardown, artifacts, seal.

use std::fs::File;
use std::path::{Path, PathBuf};

use campaign_evidence::{ArtifactRecord, Distrust, PointerUpdate, RunRecord, RunWriter, layout, sha256_of_reader};
use campaign_mcp::Recorder;
use campaign_protocol::{Loaded, Protocol, settings};
use campaign_redact::Redacted;
use campaign_score::{CaseStore, Scorer};
use serde_json::Value;

use crate::approvals::Approvals;
use crate::driver::{Driver, RealValues};
use crate::finish::Finish;
use crate::host::Event;
use crate::journal::{Journal, save_record};
use crate::plan::{Plan, free_folder, select};
use crate::server::Server;
use crate::{Error, Host, Options, Sealed, provenance, workspace};

pub(crate) fn runtime() -> Result<tokio::runtime::Runtime, Error> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(|error| Error::Unable(format!("cannot start the event loop: {error}")))
}

/// The files that the runner holds in memory, so that it can put them back if they are tampered with.
struct Inputs {
    protocol: Redacted<String>,
    others: Vec<(String, Redacted<Value>)>,
}

impl Inputs {
    fn write_missing(&self, protocol: &Protocol, plan: &Plan, writer: &mut RunWriter) -> campaign_evidence::Result<()> {
        if !writer.has(layout::PROTOCOL) {
            writer.write_text(layout::PROTOCOL, &self.protocol)?;
        }
        for rows in protocol.rows.iter().filter(|rows| rows.from_file) {
            let path = layout::rows(&rows.case);
            if !writer.has(&path) {
                writer.write_json(&path, &plan.redactor.quiet().record(rows.values.clone()))?;
            }
        }
        self.others
            .iter()
            .try_for_each(|(path, json)| if writer.has(path) { Ok(()) } else { writer.write_json(path, json) })
    }
}

/// Runs a protocol and seals the result. Once the folder exists, only a failure to write keeps it from being sealed.
pub fn run(loaded: &mut Loaded, options: &Options, host: &Host) -> Result<Sealed, Error> {
    let selection = select(&loaded.protocol, options)?;
    let (plan, mut inputs, real_rows, writer, record) = create_folder(loaded, options, host)?;
    let (protocol, folder) = (&loaded.protocol, writer.path().to_owned());
    host.listener.hear(Event::Started {
        folder: &folder,
        cases: (0..protocol.cases.len()).filter(|id| selection.has(*id)).count(),
    });

    let scorer = Scorer::new(protocol, selection, &record.campaign_id, record.params.clone());
    let journal = Journal::new(record, Some(writer.open_streams()?), plan.redactor.clone(), host.listener.clone());
    let driver = Driver {
        protocol,
        plan: &plan,
        host,
        journal: &journal,
        server: Server::new(&plan.server, &journal, &host.interrupt),
        approvals: Approvals::new(&protocol.approvals, &options.approve),
        writer: writer.into(),
        scorer: scorer.into(),
        real: RealValues { cases: CaseStore::new(&protocol.template_reads), catalog: None, rows: real_rows }.into(),
        output_schemas: Default::default(),
        in_teardown: false.into(),
        saved: (0, 0).into(),
    };
    let executable = plan.server.launch.find(&plan.server.launch.command);
    let hashing = std::thread::Builder::new()
        .spawn(move || sha256_of_reader(File::open(executable.filter(|path| path.is_file())?).ok()?).ok());
    let runtime = runtime()?;
    let driven = runtime.block_on(async {
        let driven = drive(&driver, &mut inputs).await;
        driver.writer.borrow().begin_sync();
        driver.server.stop().await;
        driven
    });
    runtime.shutdown_background();
    let left_unsealed = |error| {
        Error::Unable(format!("{error}; once that is mended, `campaign seal {}` closes the run", folder.display()))
    };
    driven.map_err(left_unsealed)?;
    journal
        .amend(|record| record.server.executable_sha256 = hashing.ok().and_then(|thread| thread.join().ok()).flatten());
    conclude(driver, &inputs, &loaded.dir, options).map_err(left_unsealed)
}

type Created = (Plan, Inputs, Vec<Option<Vec<Value>>>, RunWriter, RunRecord);

fn create_folder(loaded: &mut Loaded, options: &Options, host: &Host) -> Result<Created, Error> {
    loop {
        let folder = free_folder(&loaded.protocol, options)?;
        let plan = Plan::new(loaded, options, &folder)?;
        host.listener.hear(Event::Secrets(&plan.redactor));
        let mut record = provenance::first_record(loaded, &plan, options);
        let real_rows = redact_rows(&mut loaded.protocol, &plan);
        let snapshot = plan.snapshot.iter().map(|snapshot| {
            (layout::SNAPSHOT.to_owned(), plan.redactor.at(layout::SNAPSHOT).record(snapshot.to_json()))
        });
        let protocol = plan.redactor.vouch_for(std::mem::take(&mut loaded.json));
        let inputs = Inputs {
            protocol: protocol
                .ok_or(Error::Usage("a credential is typed into the protocol; `campaign check` shows where".into()))?,
            others: snapshot.collect(),
        };
        let created = RunWriter::create(&folder, |writer| {
            inputs.write_missing(&loaded.protocol, &plan, writer)?;
            record.files = workspace::make_files(&loaded.protocol, &loaded.dir, &options.out, writer.dir())?;
            save_record(writer, record.clone(), &plan.redactor).map(drop)
        })?;
        if let Some(writer) = created {
            return Ok((plan, inputs, real_rows, writer, record));
        }
        // Another run took the id meanwhile. Templates can read the id, so everything is worked out again.
        loaded.json = inputs.protocol.into_inner();
        for (rows, real) in loaded.protocol.rows.iter_mut().zip(real_rows) {
            real.into_iter().for_each(|real| rows.values = real);
        }
    }
}

/// Redacts the rows that conditions see, and returns the originals of those that changed.
fn redact_rows(protocol: &mut Protocol, plan: &Plan) -> Vec<Option<Vec<Value>>> {
    let redact = |rows: &mut campaign_protocol::Rows| {
        let clean = rows
            .from_file
            .then(|| plan.redactor.at(&layout::rows(&rows.case)).record(rows.values.clone()).into_inner())?;
        (clean != rows.values).then(|| std::mem::replace(&mut rows.values, clean))
    };
    protocol.rows.iter_mut().map(redact).collect()
}

async fn drive(driver: &Driver<'_>, inputs: &mut Inputs) -> campaign_evidence::Result<()> {
    let Driver { protocol, plan, host, journal, .. } = driver;
    let reads_lists = protocol.reads.names_in("catalog").any(|(field, _)| field == "prompts" || field == "resources");
    match start(driver, plan.snapshot.is_some() || reads_lists).await {
        Ok(catalog) => {
            driver.real.borrow_mut().catalog = protocol.template_reads.named("catalog").map(|_| catalog.to_json());
            let catalog = plan.redactor.at(layout::CATALOG).record(catalog).to_json();
            host.listener.hear(Event::ServerUp(&catalog));
            driver.scorer.borrow_mut().set_catalog(catalog.clone());
            inputs.others.push((layout::CATALOG.to_owned(), plan.redactor.quiet().record(catalog)));
            inputs.write_missing(protocol, plan, &mut driver.writer.borrow_mut())?;
            driver.save_if_changed()?;
        }
        Err(why) => journal.amend(|record| record.incomplete.push(format!("the server never came up: {why}"))),
    }
    driver.take_steps(&protocol.steps).await?;
    driver.in_teardown.set(true);
    driver.take_steps(&protocol.teardown).await
}

async fn start(driver: &Driver<'_>, everything: bool) -> Result<campaign_evidence::Catalog, String> {
    for (method, params) in &driver.plan.server.on_start {
        let approval =
            driver.approvals.obtain("on_start", (method, params), driver.host, &driver.plan.redactor, 1).await;
        approval.map_err(|scope| format!("an on_start call is not approved; allow it with --approve {scope}"))?;
    }
    driver.server.start(1, everything).await
}

fn conclude(driver: Driver<'_>, inputs: &Inputs, base: &Path, options: &Options) -> campaign_evidence::Result<Sealed> {
    let Driver { protocol, plan, journal, .. } = driver;
    let source = |from| driver.with_templates(None, |templates| templates.read("from", from, settings::name));
    let sources: Vec<Result<String, String>> =
        protocol.artifacts.values().map(|artifact| source(&artifact.from)).collect();
    for (name, why) in
        protocol.artifacts.keys().zip(&sources).filter_map(|(name, source)| Some((name, source.as_ref().err()?)))
    {
        journal.warn(format!("the artifact {name} was not found: {why}"));
    }
    let mut writer = driver.writer.into_inner();
    let mut record = journal.close(&mut writer)?;
    writer.find_tampering(&mut record)?;
    inputs.write_missing(protocol, plan, &mut writer)?;
    let run_dir = PathBuf::from(plan.surroundings["run"]["dir"].as_str().unwrap_or_default());
    for ((name, artifact), source) in protocol.artifacts.iter().zip(sources) {
        let copied = source.ok().map(|from| {
            workspace::copy_artifact(&base.join(from), &artifact.to, &run_dir, &mut writer, &plan.redactor)
        });
        record.artifacts.insert(name.clone(), copied.unwrap_or(Ok(ArtifactRecord::default()))?);
    }
    let finish = Finish {
        protocol,
        redactor: &plan.redactor,
        // The receipts that were scored as they came are the stored ones, unless some were tampered with.
        scorer: record.tampered.is_empty().then(|| driver.scorer.into_inner()),
        distrust: Distrust::FilesWithCredentials,
        interrupt: Some(&driver.host.interrupt),
        key: options.sign.as_deref(),
        pointer: if options.only.is_empty() { PointerUpdate::Move } else { PointerUpdate::Keep },
    };
    finish.seal(writer, record)
}
