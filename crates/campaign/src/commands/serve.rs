//! `serve`: an MCP server that answers from a run.

use std::net::TcpListener;

use anyhow::{Context, Result, bail};
use campaign_evidence::{StoredRun, layout};
use campaign_json::did_you_mean;
use campaign_serve::{Playback, serve_http, serve_stdio};
use campaign_verify::{Conclusion, Target, Trust, audit};

use crate::args::Serve;
use crate::console::{Console, Style};
use crate::exit::{Exit, Unable};
use crate::zips::Zips;

pub fn serve(args: &Serve, mut zips: Zips<'_>, console: &Console) -> Result<Exit> {
    let run = StoredRun::open(&zips.run(&args.run)?)?;
    let audit = audit(&Target::folder(run.path()), &Trust::default(), None);
    if audit.conclusion != Conclusion::Intact {
        let why =
            format!("only an intact run is served, and this one is {}; `campaign verify` says why", audit.conclusion);
        console.complain(Style::Bad, "error:", &why);
        return Ok(super::verify::exit_of(&audit).max(Exit::Usage));
    }
    if run.has_rounds() {
        bail!("each round has its own replies; name one, as in {}/arms/ARM/1", run.path().display());
    }
    let playback = playback_of(&run, args.server.name.as_deref())?;
    // Clients end a server with a signal, which would leave an unpacked zip behind.
    drop(zips);
    let Some(address) = &args.http else { return Ok(Exit::AsRecorded(serve_stdio(playback).map_err(Unable::from)?)) };
    let address = if address.parse::<u16>().is_ok() { format!("127.0.0.1:{address}") } else { address.clone() };
    let listener = TcpListener::bind(&address)
        .map_err(|error| Unable(format!("cannot listen on {address}: {error}; give a free PORT or HOST:PORT")))?;
    let address = listener.local_addr().map_err(Unable::from)?;
    if !address.ip().is_loopback() {
        console.complain(Style::Warn, "warning:", "whoever can reach this address can read the run's replies");
    }
    console.out(&[Style::Plain.of(format!("http://{address}/mcp"))]);
    match serve_http(playback, listener).map_err(Unable::from)? {}
}

/// `server` is one of the protocol's `servers`.
fn playback_of(run: &StoredRun, server: Option<&str>) -> Result<Playback> {
    let protocol = campaign_protocol::load::stored(run)?;
    if let Some(name) = server.filter(|name| protocol.server_id(name).is_none()) {
        bail!("the run has no server `{name}`; {}", did_you_mean(name, protocol.server_names()));
    }
    let server = server.or(protocol.server_name(0));
    let catalog = run.json(&server.map_or(layout::CATALOG.to_owned(), layout::catalog_of));
    let catalog = catalog.ok().context("the run's server never came up, so there is nothing to serve")?;
    Ok(Playback::of(run, server, catalog)?)
}
