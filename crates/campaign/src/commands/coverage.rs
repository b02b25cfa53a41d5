//! `coverage`: the tools and arguments that some runs never called.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Result, bail};
use campaign_course::render::tool_call;
use campaign_evidence::{FullReceipt, StoredRun, TrialReader};
use campaign_schema::{Arguments, Document};
use serde_json::{Value, json};

use crate::console::{Console, Style};
use crate::exit::Exit;

/// The names of arguments, by tool.
type Tools = BTreeMap<String, BTreeSet<String>>;

#[derive(Default)]
struct Server {
    offered: Tools,
    called: Tools,
    optional: Tools,
    /// The optional ones that some call did without.
    left_out: Tools,
}

pub fn coverage(paths: &[PathBuf], json: bool, console: &Console) -> Result<Exit> {
    let mut servers: BTreeMap<String, Server> = BTreeMap::new();
    let mut add = |run: &StoredRun| {
        let mut catalogs: Vec<(Value, Value)> =
            run.named_catalogs()?.into_iter().map(|(name, catalog)| (name.into(), catalog)).collect();
        if catalogs.is_empty() {
            catalogs.push((Value::Null, run.catalog()?));
        }
        for (name, catalog) in catalogs.iter().filter(|(_, catalog)| !catalog.is_null()) {
            servers
                .entry(catalog["server_name"].as_str().unwrap_or_default().to_owned())
                .or_default()
                .add(run, name, catalog)?;
        }
        anyhow::Ok(())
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
    /// `name` is the `server` of its receipts, which is null in a run with a single one.
    fn add(&mut self, run: &StoredRun, name: &Value, catalog: &Value) -> Result<()> {
        for tool in catalog["schemas"].as_array().into_iter().flatten() {
            let name = tool["name"].as_str().unwrap_or_default();
            let document = Document::new(&tool["inputSchema"]);
            let declared = Arguments::of(&document);
            let names = Vec::from_iter(declared.properties().into_keys().map(str::to_owned));
            self.optional
                .entry(name.to_owned())
                .or_default()
                .extend(names.iter().filter(|name| !declared.requires(name)).cloned());
            self.offered.entry(name.to_owned()).or_default().extend(names);
        }
        for (seq, path) in run.receipt_files()? {
            let receipt = run.full_receipt(seq, &path)?;
            // Trials can differ in their tools, their arguments and the steps that they come to.
            if receipt.trial().is_some() {
                for trial in TrialReader::open(run, &receipt.case)?.receipts() {
                    trial?.calls().into_iter().for_each(|call| self.add_call(call, name));
                }
            }
            receipt.calls().into_iter().for_each(|call| self.add_call(call, name));
        }
        Ok(())
    }

    fn add_call(&mut self, receipt: &FullReceipt, name: &Value) {
        let target = receipt.tool.clone().map_or(receipt.target.clone(), Value::from);
        let is_ours =
            receipt.outcome.was_sent() && receipt.added.get(FullReceipt::SERVER).unwrap_or(&Value::Null) == name;
        if let Some((tool, arguments)) = tool_call(receipt.action, &target, &receipt.arguments).filter(|_| is_ours) {
            let sent = BTreeSet::from_iter(arguments.into_iter().flat_map(keys));
            let absent = self.optional.get(tool).into_iter().flat_map(|optional| optional.difference(&sent)).cloned();
            self.left_out.entry(tool.to_owned()).or_default().extend(absent);
            self.called.entry(tool.to_owned()).or_default().extend(sent);
        }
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
        let mut always_sent: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        for (tool, left_out) in &self.left_out {
            for argument in self.optional.get(tool).into_iter().flat_map(|optional| optional.difference(left_out)) {
                always_sent.entry(tool).or_default().push(argument);
            }
        }
        let tools = self.offered.len();
        let called = self.offered.len() - uncalled.len();
        if json {
            return console.json(&json!({"server": name, "tools": tools, "called": called, "uncalled_tools": uncalled, "unsent_arguments": unsent, "never_left_out": always_sent}));
        }
        console.out(&[Style::Bold.of(name), Style::Plain.of(format!(": {called} of {tools} tools called"))]);
        uncalled.iter().for_each(|tool| console.out(&[Style::Warn.of("  never called  "), Style::Plain.of(tool)]));
        for (label, by_tool) in [("  never sent    ", unsent), ("  never left out  ", always_sent)] {
            for (tool, arguments) in by_tool {
                console.out(&[Style::Dim.of(label), Style::Plain.of(format!("{tool}: {}", arguments.join(", ")))]);
            }
        }
    }
}
