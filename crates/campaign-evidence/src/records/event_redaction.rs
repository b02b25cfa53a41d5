//! Which parts of an event can hold a credential.

use campaign_redact::{Pass, Redact};

use super::events::{
    Closing, Event, FurtherServer, LocalEnding, Opening, ProcessEnd, RenderedCall, Schedule, ServerSetup,
};
use super::run_json::ArtifactRecord;

// The patterns below name every field, so that a new one does not compile until someone has decided about it.

impl Redact for Event {
    fn redact(&mut self, pass: Pass<'_>) {
        match self {
            Event::Opened(opening) => opening.redact(pass),
            Event::NotStarted { process: _, why: text }
            | Event::Unusable { case: _, why: text }
            | Event::Stderr { text, process: _ }
            | Event::ServiceFailed { service: _, why: text }
            | Event::LeftOut { why: text }
            | Event::Warning { text } => text.redact(pass),
            Event::Ended(end) | Event::Stopped(end) => {
                let ProcessEnd { process: _, code: _, signal: _, stderr } = end;
                stderr.redact(pass);
            }
            Event::Rendered { case: _, call: RenderedCall { target, arguments, timeout: _, answers } } => {
                target.redact(pass);
                arguments.redact(pass);
                answers.redact(pass);
            }
            Event::Returned { case: _, ending } => match ending {
                LocalEnding::NotStarted { why: text } | LocalEnding::Answered { answer: text } => text.redact(pass),
                LocalEnding::Exited { exit_code: _, stdout, stderr } => {
                    stdout.redact(pass);
                    stderr.redact(pass);
                }
                LocalEnding::TooMuchOutput | LocalEnding::Nothing => {}
            },
            Event::Finished(closing) => closing.redact(pass),
            Event::Http { process: _, heads } => heads.redact(pass),
            Event::Unused { process: _, what, text } => {
                what.redact(pass);
                text.redact(pass);
            }
            Event::HttpFailed { process: _, request: _, failure } => failure.redact(pass),
            Event::InputsChanged { paths } | Event::WorkspaceChanged { process: _, paths } => paths.redact(pass),
            Event::Recording { protocol } => protocol.redact(pass),
            Event::Rows { case: _, rows: json }
            | Event::Drawn { case: _, arguments: json }
            | Event::Prompted { case: _, values: json } => json.redact(pass),
            Event::Replied { case: _, request_sha256: _, ending } => ending.redact(pass),
            Event::Scheduled(schedule) => {
                let Schedule { params, seed: _, jobs: _, resumed: _ } = &mut **schedule;
                params.redact(pass);
            }
            // These hold only numbers, and names from the protocol, which is searched before a run starts.
            Event::Started { process: _ }
            | Event::Listening { process: _ }
            | Event::FellBack { process: _ }
            | Event::SessionLost { process: _ }
            | Event::ServiceReady { service: _ }
            | Event::ServicesStopped
            | Event::Timer
            | Event::Signal { number: _ }
            | Event::Missing { case: _, missing: _ }
            | Event::Decided { decision: _ }
            | Event::Began { case: _ }
            | Event::Redacted(_)
            | Event::RoundBegan(_)
            | Event::RoundSealed { round: _, manifest_sha256: _ }
            | Event::Killed
            | Event::Sealed(_) => {}
        }
    }
}

impl Redact for Opening {
    fn redact(&mut self, pass: Pass<'_>) {
        let Opening {
            folders: _,
            params,
            approve,
            files,
            server,
            more_servers,
            inputs,
            agents,
            runner: _,
            evaluator: _,
            platform: _,
            campaign_id: _,
            started_at: _,
            git_commit: _,
            protocol_sha256: _,
            only: _,
            default_timeout: _,
            format_version: _,
        } = self;
        params.redact(pass);
        approve.redact(pass);
        inputs.redact(pass);
        agents.redact(pass);
        server.redact(pass);
        more_servers.iter_mut().for_each(|FurtherServer { setup, executable_sha256: _ }| setup.redact(pass));
        *files =
            std::mem::take(files).into_iter().map(|(path, state)| (pass.text(&path).into_owned(), state)).collect();
    }
}

impl Redact for ServerSetup {
    fn redact(&mut self, pass: Pass<'_>) {
        let ServerSetup {
            capabilities,
            on_start,
            era: _,
            startup_timeout: _,
            restarts: _,
            max_message_bytes: _,
            has_url: _,
            missing: _,
        } = self;
        capabilities.redact(pass);
        for (method, params) in on_start {
            method.redact(pass);
            params.redact(pass);
        }
    }
}

impl Redact for Closing {
    fn redact(&mut self, pass: Pass<'_>) {
        let Closing {
            artifacts,
            tampered,
            quarantined,
            removed,
            renamed,
            // The keys are those of the opening.
            files: _,
            executable_sha256: _,
            lines_quoting_markers: _,
            dropped_lines: _,
            dropped_stderr_bytes: _,
        } = self;
        for paths in [tampered, quarantined, removed, renamed] {
            paths.redact(pass);
        }
        for ArtifactRecord { found: _, error } in artifacts.values_mut() {
            error.redact(pass);
        }
    }
}
