//! `init`: writes a first protocol. It calls no tool and overwrites no file.

mod config;
mod draft;
mod server;
mod text;

use std::fs;
use std::io::Write;
use std::sync::Arc;

use anyhow::{Result, bail};
use campaign_evidence::folder_of;
use serde_json::{Value, json};

pub use self::draft::identifier;
pub use self::server::{ServerCommand, way};
use crate::args::Init;
use crate::console::{Console, Style};
use crate::exit::{Exit, Unable};
use crate::progress;
use crate::remote::Remote;

const QUICKSTART: &str = include_str!("quickstart.json");
/// Hidden, so that `run FOLDER` passes over it.
const SCHEMA: &str = ".campaign/protocol.schema.json";

pub fn init(args: &Init, console: &Arc<Console>) -> Result<Exit> {
    let output = &args.output;
    if output.symlink_metadata().is_ok() {
        bail!("{} already exists; name another file with --output", output.display());
    }
    let address = args.url.as_ref().or(args.address.as_ref());
    let remote = Remote::of(address.or(args.command.first()).map_or("", String::as_str), &args.headers)?;
    let command = match (&args.from, remote) {
        (Some(config), _) => Some(config::read_server(config, args.server.as_deref())?),
        (None, Some(remote)) => Some(ServerCommand::from_remote(&remote)?),
        (None, None) if address.is_some() => bail!("a URL starts with http:// or https://; put a command after `--`"),
        (None, None) if args.command.is_empty() => None,
        (None, None) => Some(ServerCommand::from_argv(&args.command)?),
    };
    let mut protocol = json!({"$schema": SCHEMA});
    let drafted: Value = match command {
        None => serde_json::from_str(QUICKSTART)?,
        Some(command) => {
            let host = progress::host(console, String::new(), progress::interrupt()?);
            let written = command.as_written(folder_of(output))?;
            let catalog = command.catalog(written.secrets.clone(), &host);
            if let Some(signal) = host.interrupt.first_signal() {
                return Ok(Exit::Signal(signal));
            }
            written.notes.iter().for_each(|note| console.complain(Style::Warn, "note:", note));
            draft::draft(&*catalog?, written)
        }
    };
    drafted
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, _)| *key != "$schema")
        .for_each(|(key, value)| protocol[key] = value.clone());

    let create = |path: &std::path::Path, json: &Value| {
        let created = fs::create_dir_all(folder_of(path)).and_then(|()| fs::File::create_new(path));
        created
            .and_then(|mut file| file.write_all(format!("{json:#}\n").as_bytes()))
            .map_err(|error| Unable(format!("cannot write {}: {error}", path.display())))
    };
    create(output, &protocol)?;
    let schema = folder_of(output).join(SCHEMA);
    if !schema.exists() {
        create(&schema, &campaign_protocol::json_schema())?;
    }
    let cases = protocol["cases"].as_array().map_or(&[][..], Vec::as_slice);
    let off = cases.iter().filter(|case| case["when"] == "false").count();
    let note = if off > 0 {
        format!(", of which {off} are off (\"when\": \"false\") because their tools are not marked read-only")
    } else {
        String::new()
    };
    console.err(&[Style::Good.of("wrote "), Style::Plain.of(format!("{} cases{note}", cases.len()))]);
    console.err(&[Style::Dim.of("next: "), Style::Plain.of(format!("campaign run {}", output.display()))]);
    console.out(&[Style::Plain.of(output.display())]);
    Ok(Exit::Success)
}
