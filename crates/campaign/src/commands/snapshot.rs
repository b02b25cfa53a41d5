use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use campaign_json::shorten;
use campaign_protocol::{Loaded, ServerId};
use campaign_runner::Options;
use campaign_snapshot::{Change, ChangeKind, FullSnapshot};

use crate::args;
use crate::console::{Console, Style, counted};
use crate::exit::{Exit, Unable};
use crate::remote::Remote;
use crate::{progress, protocols};

pub fn snapshot(command: &args::Snapshot, console: &Arc<Console>) -> Result<Exit> {
    match command {
        args::Snapshot::Save { protocol, server, headers, output, params } => {
            let (loaded, set) = match Remote::of(&protocol.to_string_lossy(), headers)? {
                Some(remote) => remote.load()?,
                None => {
                    let Some(loaded) = protocols::load(protocol, console) else { return Ok(Exit::Usage) };
                    let set = protocols::assignments(params, [&loaded].into_iter())?;
                    (loaded, set)
                }
            };
            let server = protocols::chosen_server(&loaded.protocol, server)?;
            save(&loaded, server, &Options { set, ..Options::default() }, output, console)
        }
        args::Snapshot::Show { file, json } => {
            let snapshot = FullSnapshot::read(file)?;
            if json.json {
                console.json(&snapshot.to_json())
            } else {
                show(&snapshot, console)
            }
            Ok(Exit::Success)
        }
        args::Snapshot::Diff { a, b, json } => {
            let changes = FullSnapshot::read(a)?.diff(&FullSnapshot::read(b)?);
            if json.json {
                changes.iter().for_each(|change| console.json(change));
            } else {
                print_changes(&changes, console);
                let breaking = changes.iter().filter(|change| change.breaking).count();
                let note = if breaking > 0 { format!(", {breaking} of them breaking") } else { String::new() };
                console.out(&[Style::Bold.of(counted(changes.len(), "change") + &note)]);
            }
            Ok(Exit::unless(!changes.is_empty()))
        }
    }
}

fn save(loaded: &Loaded, server: ServerId, options: &Options, output: &Path, console: &Arc<Console>) -> Result<Exit> {
    let host = progress::host(console, String::new(), progress::interrupt()?);
    let catalog = campaign_runner::live_catalog_of(loaded, server, options, &host);
    if let Some(signal) = host.interrupt.first_signal() {
        return Ok(Exit::Signal(signal));
    }
    let snapshot = FullSnapshot::of_catalog(&catalog?.catalog)
        .map_err(|error| Unable(format!("the server's catalog cannot be pinned: {error}")))?;
    campaign_evidence::replace_file(output, format!("{:#}\n", snapshot.to_json()).as_bytes()).map_err(Unable::from)?;
    console.err(&[Style::Good.of("saved "), Style::Plain.of(format!("{} to {}", counts(&snapshot), output.display()))]);
    Ok(Exit::Success)
}

fn counts(snapshot: &FullSnapshot) -> String {
    snapshot.groups().into_iter().map(|(item, items)| counted(items.len(), item)).collect::<Vec<_>>().join(", ")
}

fn show(snapshot: &FullSnapshot, console: &Console) {
    let mut rows = Vec::new();
    for (item, name, definition) in snapshot
        .groups()
        .into_iter()
        .flat_map(|(item, items)| items.iter().map(move |(name, definition)| (item, name, definition)))
    {
        let kind = definition["kind"].as_str().map(|kind| format!("{kind} ")).unwrap_or_default();
        let unloaded = if definition["unloaded"] == true { " (unloaded)" } else { "" };
        let description = console.redact(definition["description"].as_str().unwrap_or_default());
        let first_line = shorten(description.trim().lines().next().unwrap_or_default(), 90);
        rows.push(vec![
            Style::Dim.of(format!("{kind}{item}")),
            Style::Bold.of(format!("{name}{unloaded}")),
            Style::Plain.of(first_line),
        ]);
    }
    console.table(&rows);
    console.out(&[Style::Bold.of(counts(snapshot))]);
}

pub fn print_changes(changes: &[Change], console: &Console) {
    for change in changes {
        let style = match change.change {
            _ if change.breaking => Style::Bad,
            ChangeKind::Added => Style::Good,
            ChangeKind::Removed | ChangeKind::Changed => Style::Warn,
        };
        console.out(&[style.of(format!("  {change}"))]);
        for detail in &change.details {
            console.out(&[
                Style::Plain.of(format!("    {}", detail.what)),
                Style::Bad.of(if detail.breaking { " (breaking)" } else { "" }),
            ]);
        }
    }
}
