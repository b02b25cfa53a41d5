//! The `campaign` program: arguments, terminal output and exit codes.

mod args;
mod commands;
mod console;
mod draft_protocol;
mod exit;
mod help;
mod meter;
mod operator;
mod progress;
mod protocols;
mod remote;
mod rerun;
mod selectors;
mod tasks;
mod verdict;
mod zips;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches};

use crate::args::Cli;
use crate::console::{Console, Style};
use crate::exit::Exit;

fn main() -> ExitCode {
    let console = Console::new();
    let matches = help::with_grouped_commands(Cli::command()).try_get_matches();
    let exit = match matches.and_then(|matches| Cli::from_arg_matches(&matches)) {
        Ok(cli) => commands::dispatch(cli.command, &console).unwrap_or_else(|error| {
            console.complain(Style::Bad, "error:", &format!("{error:#}"));
            Exit::of_error(&error)
        }),
        // The message quotes the command line, which can hold a credential.
        Err(error) if error.use_stderr() => {
            console.err_block(&error.to_string());
            Exit::Usage
        }
        Err(help) => {
            let _ = help.print();
            Exit::Success
        }
    };
    ExitCode::from(exit.code())
}
