//! `probe`: writes a protocol of generated cases for a server, runs it, and explains its lints.

mod base;
mod chain;
mod findings;
mod history;
mod printing;
mod saving;
mod spec_cases;
mod tool_cases;

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use anyhow::{Result, bail};
use campaign_evidence::StoredRun;
use campaign_report::Junit;
use campaign_runner::{Host, Options};
use serde_json::json;

use self::base::Base;
use self::history::History;
use self::tool_cases::Plan;
use crate::args::Probe;
use crate::console::{Console, Stream, Style};
use crate::draft_protocol::Draft;
use crate::exit::{Exit, Unable};
use crate::{progress, verdict};

pub fn probe(args: &Probe, console: &Arc<Console>) -> Result<Exit> {
    if let Some(file) = args.save.as_ref().filter(|file| file.symlink_metadata().is_ok()) {
        bail!("{} already exists; name another file with --save", file.display());
    }
    let target = args.target.as_ref().or(args.command.first()).map_or("", String::as_str);
    let Some(draft) = Draft::of(target, &args.command, &args.headers, &args.params, console)? else {
        return Ok(Exit::Usage);
    };
    let host = progress::host(console, String::new(), progress::interrupt()?);
    let mut base = Base::new(draft, args, &host, console);
    let servers = base.servers()?;
    if let Some(signal) = host.interrupt.first_signal() {
        return Ok(Exit::Signal(signal));
    }
    let seed = args.seed.unwrap_or_else(|| RandomState::new().hash_one(()) % 1_000_000);
    let plan = Plan::new(&servers, &base, args, seed)?;
    printing::announce(&plan, seed, args.write, console);

    let mut draft = base.with_cases(plan.cases.clone());
    if plan.called.is_empty() {
        let description =
            "A probe that calls no tool says nothing of the server. --write calls those that are not marked read-only.";
        draft.protocol["gates"] = json!({"a_tool_is_called": {"check": "false", "description": description}});
    }
    let options = Options {
        out: args.out.clone(),
        campaign_id: args.campaign_id.clone(),
        set: draft.set.clone(),
        approve: args.approve.clone(),
        ..Options::default()
    };
    let listener = Arc::new(printing::Brief(host.listener.clone()));
    let sealed =
        campaign_runner::run_protocol(&draft.load("the probe")?, &options, &Host { listener, ..host.clone() })?;
    let run = StoredRun::folder(&sealed.folder)?;
    let history = History::read(&run, &plan)?;
    base.approved.extend(history.granted_scopes());
    let findings = findings::find(&sealed.summary, &plan, &history, &base)?;

    printing::print_findings(&findings, args, seed, console);
    printing::print_gaps(&plan, &history, console);
    printing::print_other_gates(&sealed, &findings, console);
    if let Some(file) = &args.save {
        saving::save(file, &findings, &base, args, &run.record()?.params, console)?;
    }
    if let Some(path) = &args.junit {
        let mut junit = Junit::new(args.strict.strict);
        junit.add_stored_run(&run, &sealed.summary);
        console.document(&junit.to_xml().map_err(Unable::from)?, Some(path))?;
    }
    printing::print_tally(&findings, &plan, &history, seed, console);
    verdict::print_status(console, Stream::Err, &sealed.summary);
    if args.json.json {
        console.json(&sealed.summary)
    } else {
        console.out(&[Style::Plain.of(sealed.folder.display())])
    }
    Ok(match host.interrupt.first_signal() {
        Some(signal) => Exit::Signal(signal),
        None if !sealed.server_came_up && !sealed.has_unmet_setup => Exit::Unable,
        None => Exit::of_status(sealed.summary.status, args.strict.strict),
    })
}
