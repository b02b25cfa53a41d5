//! `coverage`: the tools and arguments that some runs never called.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Result, bail};
use campaign_evidence::StoredRun;
use serde_json::{Value, json};

use crate::console::{Console, Style};
use crate::exit::Exit;

/// The names of arguments, by tool.
type Tools = BTreeMap<String, BTreeSet<String>>;

#[derive(Default)]
struct Server {
    offered: Tools,
    called: Tools,
}

pub fn coverage(paths: &[PathBuf], json: bool, console: &Console) -> Result<Exit> {
    let mut servers: BTreeMap<String, Server> = BTreeMap::new();
    let mut add = |run: &StoredRun| {
        let catalog = run.catalog()?;
        if catalog.is_null() {
            return Ok(());
        }
        servers.entry(catalog["server_name"].as_str().unwrap_or_default().to_owned()).or_default().add(run, &catalog)
    };
    for path in paths {
        let runs = if path.is_dir() {
            campaign_verify::discover(path)?.into_iter().map(|target| target.path).collect()
        } else {
            vec![path.clone()]
        };
        for run in runs {
            let run = StoredRun::open(&run)?;
            run.rounds().try_for_each(|round| add(&round?))?;
            add(&run)?;
        }
    }
    if servers.is_empty() {
        bail!("there is no run here whose server came up");
    }
    servers.iter().for_each(|(name, server)| server.print(name, json, console));
    Ok(Exit::Success)
}

fn keys(object: &Value) -> impl Iterator<Item = String> {
    object.as_object().into_iter().flat_map(|members| members.keys().cloned())
}

impl Server {
    fn add(&mut self, run: &StoredRun, catalog: &Value) -> Result<()> {
        for tool in catalog["schemas"].as_array().into_iter().flatten() {
            let name = tool["name"].as_str().unwrap_or_default();
            self.offered.entry(name.to_owned()).or_default().extend(keys(&tool["inputSchema"]["properties"]));
        }
        for receipt in run.receipts()? {
            let receipt = receipt?;
            let (tool, arguments) = match receipt.target == "tools/call" {
                true => (receipt.arguments["name"].as_str(), &receipt.arguments["arguments"]),
                false => (receipt.tool.as_deref(), &receipt.arguments),
            };
            if let Some(tool) = tool.filter(|_| receipt.outcome.was_sent()) {
                self.called.entry(tool.to_owned()).or_default().extend(keys(arguments));
            }
        }
        Ok(())
    }

    fn print(&self, name: &str, json: bool, console: &Console) {
        let uncalled: Vec<&str> =
            self.offered.keys().filter(|tool| !self.called.contains_key(*tool)).map(String::as_str).collect();
        let mut unsent: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for (tool, sent) in &self.called {
            for argument in self.offered.get(tool).into_iter().flat_map(|offered| offered.difference(sent)) {
                unsent.entry(tool).or_default().push(argument);
            }
        }
        let (tools, called) = (self.offered.len(), self.offered.len() - uncalled.len());
        if json {
            return console.json(&json!({"server": name, "tools": tools, "called": called, "uncalled_tools": uncalled, "unsent_arguments": unsent}));
        }
        console.out(&[Style::Bold.of(name), Style::Plain.of(format!(": {called} of {tools} tools called"))]);
        uncalled.iter().for_each(|tool| console.out(&[Style::Warn.of("  never called  "), Style::Plain.of(tool)]));
        for (tool, arguments) in unsent {
            console.out(&[
                Style::Dim.of("  never sent    "),
                Style::Plain.of(format!("{tool}: {}", arguments.join(", "))),
            ]);
        }
    }
}
