//! `record`. Its stdout belongs to the client, so all that it says itself goes to stderr.

use std::sync::Arc;

use anyhow::Result;
use campaign_evidence::layout;
use campaign_runner::{Options, Recorded};

use super::init::ServerCommand;
use crate::args::Record;
use crate::console::{Console, Style};
use crate::exit::Exit;
use crate::progress;

pub fn record(args: &Record, console: &Arc<Console>) -> Result<Exit> {
    // The protocol will lie in the run's folder, and any name for that is as far from here.
    let folder = args.out.join(layout::experiment_folder(&args.experiment)).join("run");
    let written = ServerCommand::from_argv(&args.command)?.as_written(&folder)?;
    let mut recorded = Recorded::new(&args.experiment, &args.command, written.server);
    recorded.secrets = written.secrets;
    recorded.secret_variables = written.declared;
    let options = Options { out: args.out.clone(), campaign_id: args.campaign_id.clone(), ..Options::default() };
    let sealed =
        campaign_runner::record(&recorded, &options, &progress::host(console, String::new(), progress::interrupt()?))?;

    written.notes.iter().for_each(|note| console.complain(Style::Warn, "note:", &format!("in protocol.json, {note}")));
    super::run::announce(&sealed, console);
    console.err(&[Style::Bold.of("recorded "), Style::Plain.of(sealed.folder.display())]);
    if !sealed.server_came_up {
        return Ok(Exit::Unable);
    }
    // A client takes any other code for a crash of its server, so the verdict is not in it.
    Ok(Exit::unless(sealed.summary.gates.contains_key("run:complete")))
}
