use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use campaign_runner::Options;
use campaign_snapshot::Snapshot;

use crate::args::{Headers, Params};
use crate::console::{Console, Style, counted};
use crate::exit::Exit;
use crate::remote::Remote;
use crate::{progress, protocols};

pub fn check(
    paths: &[PathBuf],
    live: bool,
    strict: bool,
    params: &Params,
    headers: &Headers,
    console: &Arc<Console>,
) -> Result<Exit> {
    if let ([path], true) = (paths, live)
        && let Some(remote) = Remote::of(&path.to_string_lossy(), headers)?
    {
        return check_remote(&remote, console);
    }
    anyhow::ensure!(headers.header.is_empty(), "--header needs --live and one URL");
    let files = protocols::find(paths, console)?;
    let valid: Vec<_> = files.iter().filter_map(|file| Some((file, protocols::load(file, console)?))).collect();
    let mut exit = if valid.len() == files.len() { Exit::Success } else { Exit::Usage };
    let live = live && exit == Exit::Success;
    let set = if exit == Exit::Success {
        protocols::assignments(params, valid.iter().map(|(_, loaded)| loaded))?
    } else {
        Vec::new()
    };
    let options = Options { set, ..Options::default() };
    let host =
        live.then(progress::interrupt).transpose()?.map(|interrupt| progress::host(console, String::new(), interrupt));
    for (file, loaded) in &valid {
        if let Some(error) =
            loaded.protocol.snapshots().find_map(|(_, path, _)| Snapshot::read(&loaded.dir.join(path)).err())
        {
            console.complain(Style::Bad, "error:", &error.to_string());
            exit = Exit::Usage;
            continue;
        }
        for (line, warning) in &loaded.protocol.warnings {
            exit = exit.max(Exit::unless(strict));
            console.complain(Style::Warn, "warning:", &format!("{}:{line}: {warning}", file.display()));
        }
        for (host, server) in host
            .iter()
            .filter(|_| !loaded.protocol.is_serverless)
            .flat_map(|host| loaded.protocol.servers().map(move |server| (host, server)))
        {
            let catalog = campaign_runner::live_catalog_of(loaded, server, &options, host)
                .with_context(|| file.display().to_string());
            if let Some(signal) = host.interrupt.first_signal() {
                return Ok(Exit::Signal(signal));
            }
            for (line, warning) in campaign_runner::check_against_live_catalog(&loaded.protocol, &catalog?) {
                exit = exit.max(Exit::unless(strict));
                console.complain(Style::Warn, "warning:", &format!("{}:{line}: {warning}", file.display()));
            }
        }
        let counts = format!(
            " {}: {}, {}",
            file.display(),
            counted(loaded.protocol.case_ids().len(), "case"),
            counted(loaded.protocol.gates.len(), "gate")
        );
        console.err(&[Style::Good.of("valid"), Style::Plain.of(counts)]);
    }
    Ok(exit)
}

/// With no protocol, there is only to see that the server comes up.
fn check_remote(remote: &Remote, console: &Arc<Console>) -> Result<Exit> {
    let (loaded, set) = remote.load()?;
    let host = progress::host(console, String::new(), progress::interrupt()?);
    let catalog = campaign_runner::live_catalog(&loaded, &Options { set, ..Options::default() }, &host);
    host.interrupt.first_signal().map_or_else(|| Ok(catalog.map(|_| Exit::Success)?), |signal| Ok(Exit::Signal(signal)))
}
