//! The conversation of an agent, and the requests behind it.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use campaign_evidence::event_log::RecordReader;
use campaign_evidence::{FullReceipt, StoredRun};
use campaign_json::{Limits, shorten};
use campaign_report::conversation::{describe_effort, describe_result, describe_speaker, turns_of};

use crate::console::{Console, Stream, Style};
use crate::exit::Exit;
use crate::progress::outcome_style;

const MAX_CHARS: usize = 20_000;

pub fn print_conversation(agent: &FullReceipt, console: &Console) {
    let say = |style: Style, label: &str, text: &str| {
        console.paragraph(Stream::Out, &[style.of(format!("  {label:<10} "))], &shorten(text, MAX_CHARS));
    };
    for (message, calls) in turns_of(agent) {
        if !message.reasoning.is_empty() {
            say(Style::Dim, "reasoning", &message.reasoning);
        }
        if !message.text.is_empty() || calls.is_empty() {
            say(Style::Bold, &describe_speaker(&message), &message.text);
        }
        for call in calls {
            say(Style::Bold, "call", &format!("{} {}", call.subject(), call.arguments));
            say(outcome_style(call.outcome), call.outcome.name(), &describe_result(call));
        }
    }
    for retry in agent.added.get(FullReceipt::RETRIES).and_then(|all| all.as_array()).into_iter().flatten() {
        say(Style::Warn, "retried", retry.as_str().unwrap_or_default());
    }
    agent.error["message"].as_str().into_iter().for_each(|message| say(Style::Bad, "error", message));
    console.out(&[Style::Dim.of(format!("  {}", describe_effort(&[agent])))]);
}

pub fn refuse_rounds(run: &StoredRun, case: &str) -> Result<()> {
    ensure!(
        !run.has_rounds(),
        "each round has its own case `{case}`; name one, as in {}/arms/ARM/1",
        run.path().display()
    );
    Ok(())
}

/// One body on each line of stdout. What it is of goes to stderr.
pub fn requests(path: &Path, case: &str, console: &Console) -> Result<Exit> {
    let run = StoredRun::open(path)?;
    refuse_rounds(&run, case)?;
    let protocol = campaign_protocol::load::stored(&run)?;
    let mut count = 0;
    campaign_course::model_exchanges(&protocol, RecordReader::open(run.dir())?, |request, _| {
        if is_within(&request.path, case) {
            count += 1;
            console.err(&[
                Style::Dim.of(format!("{}: POST /{}, sha256 {}", request.path, request.endpoint, request.sha256))
            ]);
            console.json(&campaign_json::parse(&request.body, Limits::STORED).unwrap_or_default());
        }
    })?;
    if count == 0 {
        bail!("no model was asked in a case `{case}`; `campaign show {}` lists the cases", path.display());
    }
    Ok(Exit::Success)
}

/// Whether a path such as `task#3/solve` is in the case `task`, `task#3` or `task.solve`.
fn is_within(path: &str, case: &str) -> bool {
    let mut parts = path.split('/');
    case.split('.')
        .all(|wanted| parts.next().is_some_and(|part| part == wanted || part.split('#').next() == Some(wanted)))
}
