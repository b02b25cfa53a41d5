//! `login` and `logout`.

use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use campaign_protocol::{Loaded, ServerId};
use campaign_runner::{Options, Person};

use crate::args::{Headers, Login};
use crate::console::{Console, Style};
use crate::exit::Exit;
use crate::remote::Remote;
use crate::{progress, protocols};

struct AtTerminal;

impl Person for AtTerminal {
    /// `$BROWSER` is a command, with `%s` for the URL or else the URL at its end.
    fn browser(&self, url: &str) -> Option<Vec<String>> {
        let Ok(command) = std::env::var("BROWSER") else {
            return campaign_os::url_opener().map(|program| vec![program.to_owned(), url.to_owned()]);
        };
        let mut argv = shlex::split(&command).filter(|argv| !argv.is_empty())?;
        match argv.iter_mut().find(|word| word.contains("%s")) {
            Some(word) => *word = word.replace("%s", url),
            None => argv.push(url.to_owned()),
        }
        Some(argv)
    }

    /// The console would redact its `state`. It holds no secret, and only printable ASCII.
    fn show(&self, url: &str) {
        let _ = writeln!(io::stderr(), "Open this address, and agree:\n\n  {url}\n");
        let _ = writeln!(io::stderr(), "If the browser is on another machine, it ends on a page that does not load.");
    }

    fn pasted(&self, give_up: &dyn Fn() -> bool) -> Option<String> {
        let _ = writeln!(io::stderr(), "Then paste that page's whole address here.");
        campaign_os::read_stdin_line(give_up)
    }
}

/// `None` if the protocol is refused, which has then been printed.
fn load(args: &Login, console: &Console) -> Result<Option<(Loaded, ServerId, Options)>> {
    let (loaded, set) = match Remote::of(&args.target, &Headers::default())? {
        Some(remote) => remote.load()?,
        None => {
            let Some(loaded) = protocols::load(Path::new(&args.target), console) else { return Ok(None) };
            let set = protocols::assignments(&args.params, [&loaded].into_iter())?;
            (loaded, set)
        }
    };
    let server = protocols::chosen_server(&loaded.protocol, &args.server)?;
    Ok(Some((loaded, server, Options { set, ..Options::default() })))
}

pub fn login(args: &Login, console: &Arc<Console>) -> Result<Exit> {
    let Some((loaded, server, options)) = load(args, console)? else { return Ok(Exit::Usage) };
    let host = progress::host(console, String::new(), progress::interrupt()?);
    let catalog = campaign_runner::login(&loaded, server, &options, &host, Arc::new(AtTerminal));
    if let Some(signal) = host.interrupt.first_signal() {
        return Ok(Exit::Signal(signal));
    }
    let name = catalog?["server_name"].as_str().unwrap_or("the server").to_owned();
    console.err(&[Style::Good.of("logged in "), Style::Plain.of(format!("to {name}"))]);
    Ok(Exit::Success)
}

pub fn logout(args: &Login, console: &Arc<Console>) -> Result<Exit> {
    let Some((loaded, server, options)) = load(args, console)? else { return Ok(Exit::Usage) };
    let host = progress::host(console, String::new(), Default::default());
    let had_tokens = campaign_runner::logout(&loaded, server, &options, &host)?;
    console.err(&[if had_tokens { Style::Good.of("logged out") } else { Style::Plain.of("nobody was logged in") }]);
    Ok(Exit::Success)
}
