//! `record`. Its stdout belongs to the client, so all that it says itself goes to stderr.

use std::sync::Arc;

use anyhow::Result;
use anyhow::ensure;
use campaign_evidence::layout;
use campaign_runner::Hosted;
use campaign_runner::{Options, Recorded};

use super::init::ServerCommand;
use crate::args::Record;
use crate::console::{Console, Style};
use crate::exit::Exit;
use crate::progress;
use crate::remote::Remote;

pub fn record(args: &Record, console: &Arc<Console>) -> Result<Exit> {
    // The protocol will lie in the run's folder, and any name for that is as far from here.
    let folder = args.out.join(layout::experiment_folder(&args.experiment)).join("run");
    let argv = Vec::from_iter(args.url.iter().chain(&args.command).cloned());
    let remote = Remote::of(&argv[0], &args.headers)?;
    ensure!(
        remote.is_some() || args.url.is_none(),
        "a server's command goes after `--`, and a URL starts with http:// or https://"
    );
    let server = remote.as_ref().map_or_else(|| ServerCommand::from_argv(&argv), ServerCommand::from_remote)?;
    let written = server.as_written(&folder)?;
    let mut recorded = Recorded::new(&args.experiment, &argv, written.server);
    recorded.hosted =
        remote.map(|remote| Hosted { uses_login: !remote.has_own_token(), url: remote.url, headers: remote.headers });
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
