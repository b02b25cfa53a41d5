//! One module for each command, or for a few small ones that belong together.

mod call;
mod check;
mod coverage;
mod diff;
mod eval;
mod init;
mod list;
mod login;
mod pack;
mod probe;
mod prune;
mod record;
mod report;
mod run;
mod scan;
mod score;
mod sealing;
mod serve;
mod show;
mod snapshot;
mod verify;

use std::sync::Arc;

use anyhow::Result;
use clap::CommandFactory;

use crate::args::{Cli, Command};
use crate::console::Console;
use crate::exit::{Exit, Unable};
use crate::zips::{Zips, refuse_zip};

pub fn dispatch(command: Command, console: &Arc<Console>) -> Result<Exit> {
    if !campaign_os::CAN_START_SERVERS && !only_reads(&command) {
        return Err(Unable(
            "on Windows this command needs WSL; `verify`, `show`, `report`, `diff` and `scan` do not".into(),
        )
        .into());
    }
    let print = |text: &str| Ok(console.document(text, None).map(|()| Exit::Success)?);
    let mut zips = Zips::new(console);
    match command {
        Command::Run(mut args) => {
            args.resume = args.resume.map(|run| zips.run(&run)).transpose()?;
            args.replay_models = args.replay_models.map(|run| zips.run(&run)).transpose()?;
            run::run(&args, console)
        }
        Command::Check { protocols, live, strict, params, headers } => {
            check::check(&protocols, live, strict, &params, &headers, console)
        }
        Command::Probe(args) => probe::probe(&args, console),
        Command::Login(args) => login::login(&args, console),
        Command::Logout(args) => login::logout(&args, console),
        Command::Call(args) => call::call(&args, console),
        Command::Eval { run, expression } => eval::eval(&zips.run(&run)?, &expression, console),
        Command::Coverage { paths, json } => coverage::coverage(&zips.trees(&paths)?, json.json, console),
        Command::Prune { folder, keep, dry_run } => prune::prune(refuse_zip(&folder)?, keep, dry_run, console),
        Command::Verify(args) => verify::verify(&args, &mut zips, console),
        Command::Pack { run, output } => pack::pack(&zips.tree(&run)?, &output, console),
        Command::Score { run, protocol, strict, json } => {
            score::score(&zips.run(&run)?, protocol.as_deref(), strict.strict, json.json, console)
        }
        Command::Seal { run, set } => sealing::seal(refuse_zip(&run)?, &set, console),
        Command::Scan { paths, json } => scan::scan(&zips.files(&paths)?, json.json, console),
        Command::Sign { run, key } => sealing::sign(refuse_zip(&run)?, &key, console),
        Command::List { folder, json } => list::list(&zips.tree(&folder)?, json.json, console),
        Command::Show { run, case: Some(case), requests: true } => show::requests(&zips.run(&run)?, &case, console),
        Command::Show { run, case, .. } => show::show(&zips.run(&run)?, case.as_deref(), console),
        Command::Diff { a, b, ignore, tolerance, json } => {
            diff::diff([zips.run(&a)?, zips.run(&b)?], &ignore, tolerance, json.json, console)
        }
        Command::Report(args) => report::report(&zips.run(&args.run)?, &args, console),
        Command::Init(args) => init::init(&args, console),
        Command::Snapshot(command) => snapshot::snapshot(&command, console),
        Command::Record(args) => record::record(&args, console),
        Command::Serve(args) => serve::serve(&args, zips, console),
        Command::Schema => print(&format!("{:#}\n", campaign_protocol::json_schema())),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "campaign", &mut script);
            print(&String::from_utf8_lossy(&script))
        }
        Command::DemoServer { workspace } => {
            Ok(campaign_demo::serve(&workspace).map(|()| Exit::Success).map_err(Unable::from)?)
        }
    }
}

fn only_reads(command: &Command) -> bool {
    use Command::*;
    matches!(
        command,
        Verify(_)
            | Show { .. }
            | Report(_)
            | Diff { .. }
            | Scan { .. }
            | List { .. }
            | Score { .. }
            | Eval { .. }
            | Coverage { .. }
            | Schema
            | Completions { .. }
    )
}
