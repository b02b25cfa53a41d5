//! Opens a recording, and sees to its server's start and end.

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use campaign_course::recording::Observer;
use campaign_evidence::event_log::RecordWriter;
use campaign_evidence::events::{Event, Json, Opening, ProcessEnd};
use campaign_evidence::{RunRecord, RunWriter, layout};
use campaign_mcp::{Exit, Launch};
use campaign_protocol::Loaded;
use campaign_redact::{Redacted, Redactor, Secrets};
use serde_json::{Value, json};

use super::closing;
use super::pumps::{Milestone, SharedRecorder, start_pumps};
use super::recorder::Recorder;
use super::upstream::{Hosted, Pipes, Upstream};
use crate::driving::journal::Journal;
use crate::driving::mailbox::{Clock, Mailbox};
use crate::driving::stderr::Stderr;
use crate::error::Error;
use crate::host::{self, Host};
use crate::inputs::{self, InputSurvey};
use crate::options::Options;
use crate::planning::plan::free_folder;
use crate::planning::provenance;
use crate::planning::secrets::RunSecrets;
use crate::sealing::sealer::Sealed;

/// Clients give a server two seconds to leave, and two more after SIGTERM. The seal must fit into those.
const GRACE: Duration = Duration::from_secs(1);
/// A client that only pipes its requests in has closed its side before the replies come.
const GRACE_FOR_CALLS: Duration = Duration::from_secs(10);
/// How long the server's last output may take to reach the client.
const DRAIN: Duration = Duration::from_secs(5);

/// The server of a recording.
#[non_exhaustive]
pub struct Recorded {
    pub experiment: String,
    /// Its real command line. It is started here, with this process's environment.
    pub argv: Vec<String>,
    /// The `server` section for the run's protocol, which holds no credential.
    pub server: Value,
    /// Those on the command line, and the variables that stand for them in `server`.
    pub secrets: Secrets,
    pub secret_variables: Vec<String>,
    /// With this, `argv` holds only the URL, and nothing is started.
    #[doc(hidden)]
    pub hosted: Option<Hosted>,
}

impl Recorded {
    pub fn new(experiment: &str, argv: &[String], server: Value) -> Recorded {
        let secrets = Secrets::from_environment();
        Recorded {
            experiment: experiment.to_owned(),
            argv: argv.to_vec(),
            server,
            secrets,
            secret_variables: Vec::new(),
            hosted: None,
        }
    }

    /// All of the protocol but its cases.
    fn protocol(&self) -> Value {
        let mut protocol = json!({"format_version": 2, "experiment": self.experiment, "server": self.server});
        // The client got along with the server as it is.
        protocol["server"]["lenient"] = true.into();
        if !self.secret_variables.is_empty() {
            protocol["secrets"] = json!({"env": self.secret_variables});
        }
        protocol["gates"] = json!({"called": "size(receipts) > 0"});
        protocol
    }
}

/// Relays between this process's stdin and stdout and the server until one of them leaves, and seals the run.
pub fn record(recorded: &Recorded, options: &Options, host: &Host) -> Result<Sealed, Error> {
    let (command, args) = recorded.argv.split_first().ok_or(Error::Usage("the command is empty".into()))?;
    let here =
        std::env::current_dir().map_err(|error| Error::Unable(format!("cannot read the working folder: {error}")))?;
    let env = std::env::vars_os().collect();
    let launch = Launch { command: command.clone(), args: args.to_vec(), env, cwd: here.clone(), base: here.clone() };
    let secrets = RunSecrets::of_command(&recorded.secrets, &recorded.argv);
    let redactor = Arc::new(Redactor::new(secrets.for_redactor()));
    host.listener.hear(host::Event::Secrets(&redactor));
    let survey = InputSurvey::take(inputs::on_command_line(&launch), &options.out, &host.interrupt)?;
    let mut recorder = open(recorded, options, &here, (&secrets, &redactor), &survey)?;
    let folder = recorder.writer.path().to_owned();
    let hashing = recorded.hosted.is_none().then(|| provenance::hash_executable(&launch)).flatten();

    let mailbox = Mailbox::open(recorder.clock)?;
    let spawned = match &recorded.hosted {
        Some(hosted) => Upstream::reach(hosted, &redactor, &mailbox.runtime),
        None => Upstream::start(&launch, recorder.writer.dir(), &mailbox.runtime),
    };
    let end = match spawned {
        Ok((server, pipes)) => {
            recorder.attempt(|recorder| recorder.observe(Event::Started { process: 1 }));
            let end;
            (recorder, end) = relay(recorder, &server, pipes, &mailbox, host)?;
            end
        }
        Err(why) => Event::NotStarted {
            process: 1,
            why: format!("cannot start `{}`: {why}", command.rsplit('/').next().unwrap_or_default()),
        },
    };
    recorder.attempt(|recorder| recorder.observe(end));
    let executable_sha256 = hashing.and_then(|hashing| hashing.join().ok()?);
    let sealed = recorder.failure.take().map_or_else(|| closing::seal(recorder, executable_sha256, &survey), Err);
    sealed.map_err(|error| Error::from(error).leaving_unsealed(&folder))
}

fn open(
    recorded: &Recorded,
    options: &Options,
    here: &Path,
    (secrets, redactor): (&RunSecrets, &Arc<Redactor>),
    survey: &InputSurvey,
) -> Result<Recorder, Error> {
    let protocol = redactor.quiet().record(recorded.protocol());
    let loaded = campaign_protocol::load::text("the recording", &format!("{:#}\n", *protocol), here);
    let loaded: Loaded = loaded.map_err(|refusal| Error::Usage(refusal.to_string()))?;
    loop {
        let folder = free_folder(&loaded.protocol, options)?;
        let clock = Clock::start();
        let id = folder.file_name().unwrap_or_default().to_string_lossy();
        let inputs = Some(redactor.quiet().record(survey.inputs.clone()).into_inner());
        let opening = Opening { params: Json(json!({})), inputs, ..provenance::of_protocol(&loaded, options, &id) };
        let observer = Observer::new(&opening, (*protocol).clone()).map_err(|why| Error::Unable(why.to_string()))?;
        let mut record = None;
        let writer = RunWriter::create(&folder, |writer| {
            writer.write_json(layout::PROTOCOL, &protocol)?;
            let record = record.insert(RecordWriter::open(writer.dir())?);
            for event in [Event::Opened(Box::new(opening)), Event::Recording { protocol: Json((*protocol).clone()) }] {
                record.event(Duration::ZERO, &Redacted::derived(&event))?;
            }
            let so_far = RunRecord { declared_checks: secrets.checks(&id), ..observer.record().clone() };
            writer.write_json(layout::RUN, &Redacted::derived(so_far))
        })?;
        let Some(writer) = writer else { continue };
        let stderr = Stderr::new(redactor.clone(), Some(writer.open_stderr_log(layout::STDERR)?));
        return Ok(Recorder {
            clock,
            journal: Journal::new(redactor.clone(), record),
            stderr,
            observer,
            writer,
            failure: None,
        });
    }
}

/// Returns once the server is gone, with the event that says how.
fn relay(
    recorder: Recorder,
    server: &Upstream,
    pipes: Pipes,
    mailbox: &Mailbox,
    host: &Host,
) -> Result<(Recorder, Event), Error> {
    let recorder = SharedRecorder::new(recorder);
    let (tell, milestones) = channel();
    start_pumps(&recorder, pipes, &tell).map_err(|error| Error::Unable(format!("cannot start a thread: {error}")))?;
    let of_signal = tell.clone();
    mailbox.runtime.spawn(host.interrupt.watch(move || drop(of_signal.send(Milestone::Signal))));
    server.when_exited(&mailbox.runtime, move || _ = tell.send(Milestone::Exited));

    let mut milestones = Milestones {
        receiver: milestones,
        seen: Vec::from_iter(host.interrupt.first_signal().map(|_| Milestone::Signal)),
    };
    milestones.wait_for(&[Milestone::ClientLeft, Milestone::Signal, Milestone::Exited, Milestone::OutputEnded], None);
    let left_by_itself = !milestones.seen.contains(&Milestone::ClientLeft) && host.interrupt.first_signal().is_none();
    let has_calls = !left_by_itself
        && recorder.with(|recorder| recorder.as_ref().is_some_and(|recorder| recorder.observer.has_open_calls()));
    milestones.wait_for(&[Milestone::Signal, Milestone::Exited], Some(if has_calls { GRACE_FOR_CALLS } else { GRACE }));
    let Exit { code, signal } = mailbox.runtime.block_on(server.stop(GRACE));
    milestones.wait_for(
        &[Milestone::OutputEnded],
        Some(if host.interrupt.first_signal().is_some() { GRACE / 4 } else { DRAIN }),
    );
    milestones.wait_for(&[Milestone::LogEnded], Some(GRACE / 4));

    let recorder = recorder.with(Option::take).ok_or_else(|| Error::Unable("the recording has been lost".into()))?;
    let end = ProcessEnd { process: 1, code, signal, stderr: recorder.stderr.ending() };
    Ok((recorder, if left_by_itself { Event::Ended(end) } else { Event::Stopped(end) }))
}

struct Milestones {
    receiver: Receiver<Milestone>,
    seen: Vec<Milestone>,
}

impl Milestones {
    /// Returns at once if one of `wanted` has come before.
    fn wait_for(&mut self, wanted: &[Milestone], patience: Option<Duration>) {
        let deadline = patience.map(|patience| Instant::now() + patience);
        while !self.seen.iter().any(|seen| wanted.contains(seen)) {
            let next = match deadline {
                Some(deadline) => self.receiver.recv_timeout(deadline.saturating_duration_since(Instant::now())).ok(),
                None => self.receiver.recv().ok(),
            };
            let Some(next) = next else { return };
            self.seen.push(next);
        }
    }
}
