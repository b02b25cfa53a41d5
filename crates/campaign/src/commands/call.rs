//! `call`: one call, as a run of one case in a folder that is thrown away.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use campaign_evidence::{FullReceipt, Outcome, ReceiptFields, StoredRun, layout};
use campaign_expr::Template;
use campaign_json::{Limits, shorten};
use campaign_protocol::Loaded;
use campaign_runner::{Event, Host, Listener, Options};
use serde_json::{Value, json};

use crate::args::Call;
use crate::console::{Console, Stream, Style};
use crate::exit::{Exit, Unable};
use crate::remote::Remote;
use crate::{progress, protocols, verdict};

const CASE: &str = "campaign-call";
const MAX_REFERENCES: usize = 4;
const MAX_BRANCHES: usize = 8;

/// Passes on the warnings, and no progress.
struct Quiet(Arc<Console>);

impl Listener for Quiet {
    fn hear(&self, event: Event<'_>) {
        match event {
            Event::Secrets(redactor) => self.0.learn(redactor.clone()),
            Event::Warning(warning) => self.0.complain(Style::Warn, "warning:", warning),
            _ => {}
        }
    }
}

pub fn call(args: &Call, console: &Arc<Console>) -> Result<Exit> {
    let scratch = tempfile::tempdir().map_err(Unable::from)?;
    let options = Options {
        out: scratch.path().to_owned(),
        only: vec![CASE.to_owned()],
        approve: args.approve.clone(),
        ..Options::default()
    };
    let (target, words) = match (args.command.first(), args.words.split_first()) {
        (Some(first), _) => (first, &args.words[..]),
        (None, Some(split)) => split,
        (None, None) => bail!("name a protocol or a URL, or put the server's command after `--`"),
    };
    let mut server = None;
    let mut draft = if let Some(remote) = Remote::of(target, &args.headers)? {
        let (protocol, set) = remote.as_protocol();
        Draft { protocol, dir: std::env::current_dir()?, options: Options { set, ..options } }
    } else if args.command.is_empty() {
        let Some(loaded) = protocols::load(Path::new(target), console) else { return Ok(Exit::Usage) };
        let set = protocols::assignments(&args.params, [&loaded].into_iter())?;
        server =
            loaded.protocol.server_name(protocols::chosen_server(&loaded.protocol, &args.server)?).map(str::to_owned);
        let protocol = as_single_run(campaign_json::parse(&loaded.json, Limits::STORED)?);
        Draft { protocol, dir: loaded.dir, options: Options { set, ..options } }
    } else {
        Draft::of_command(&args.command, options)?
    };
    let loaded = draft.with_call(server.as_deref(), words)?;
    let host = Host {
        listener: Arc::new(Quiet(console.clone())),
        ..progress::host(console, String::new(), progress::interrupt()?)
    };
    let sealed = campaign_runner::run_protocol(&loaded, &draft.options, &host)?;
    if let Some(signal) = host.interrupt.first_signal() {
        return Ok(Exit::Signal(signal));
    }
    if !sealed.server_came_up || sealed.has_unmet_setup {
        let mut summary = sealed.summary;
        summary.blockers.truncate(1);
        summary.blockers.extend(summary.gates.keys().filter(|gate| gate.starts_with("run:")).cloned());
        verdict::print_unmet(console, Stream::Err, &summary, None);
        return Ok(if sealed.has_unmet_setup { Exit::Failure } else { Exit::Unable });
    }
    let run = StoredRun::folder(&sealed.folder)?;
    if words.is_empty() {
        list_tools(&server.map_or_else(|| run.catalog(), |name| run.json(&layout::catalog_of(&name)))?, console);
        return Ok(Exit::Success);
    }
    let own = run.receipt_files()?.into_iter().find(|(_, path)| path.ends_with(&format!("_{CASE}.json")));
    let (seq, path) = own.context("the call left no receipt")?;
    Ok(print(&run.full_receipt(seq, &path)?, console))
}

/// A protocol with arms gets the params of its first, as defaults.
fn as_single_run(mut protocol: Value) -> Value {
    let mut remove = |key| protocol.as_object_mut().and_then(|keys| keys.shift_remove(key));
    let [arms, ..] = ["arms", "rounds", "compare"].map(&mut remove);
    let first_arm = arms.as_ref().and_then(|arms| arms.as_object()?.values().next()?.as_object());
    for (name, value) in first_arm.into_iter().flatten() {
        protocol["params"][name]["default"] = value.clone();
    }
    protocol
}

/// The protocol of the one call, as it is put together.
struct Draft {
    protocol: Value,
    dir: std::path::PathBuf,
    options: Options,
}

impl Draft {
    fn of_command(command: &[String], options: Options) -> Result<Draft> {
        let mut draft = Draft {
            protocol: json!({"format_version": 2, "experiment": "call"}),
            dir: std::env::current_dir()?,
            options,
        };
        let words: Vec<Value> = command.iter().map(|word| draft.pass(word)).collect();
        draft.protocol["server"] = json!({"command": words[0], "args": words[1..]});
        Ok(draft)
    }

    /// A template for a word of the command line. As a param it is never expanded, and may be a credential.
    fn pass(&mut self, word: &str) -> Value {
        let name = format!("campaign_call_{}", self.options.set.len());
        self.protocol["params"][&name] = json!({"default": ""});
        self.options.set.push((name.clone(), word.to_owned()));
        format!("${{{{ params.{name} }}}}").into()
    }

    fn with_call(&mut self, server: Option<&str>, words: &[String]) -> Result<Loaded> {
        let mut case = json!({"name": CASE, "tool": "none", "arguments": {}, "when": !words.is_empty()});
        if let Some(server) = server {
            case["server"] = server.into();
        }
        if let Some((tool, pairs)) = words.split_first() {
            case["tool"] = self.pass(tool);
            for (pair, number) in pairs.iter().zip(1..) {
                let (name, value) =
                    pair.split_once('=').ok_or_else(|| anyhow!("argument {number} of the tool is not NAME=VALUE"))?;
                case["arguments"][name] = self.pass(value);
            }
        }
        let mut cases = self.protocol["cases"].as_array().cloned().unwrap_or_default();
        cases.push(case);
        self.protocol["cases"] = cases.into();
        self.protocol.as_object_mut().map(|keys| keys.shift_remove("snapshot"));
        let named = self
            .protocol
            .get_mut("servers")
            .and_then(Value::as_object_mut)
            .into_iter()
            .flat_map(|servers| servers.values_mut());
        named.filter_map(Value::as_object_mut).for_each(|server| drop(server.shift_remove("snapshot")));
        let mut loaded = campaign_protocol::load::text("the call", &format!("{:#}", self.protocol), &self.dir)?;
        loaded.protocol.typed_by_schema = loaded.protocol.case_id(CASE);
        Ok(loaded)
    }
}

/// Such as `STRING`, `INTEGER|null` or `open|closed`. `root` is the schema that references start from.
fn describe_type(schema: &Value, root: &Value, depth: usize) -> String {
    let inner = |schema: &Value| describe_type(schema, root, depth - 1);
    let of_type =
        |name: &Value| name.as_str().map(|name| if name == "null" { name.to_owned() } else { name.to_uppercase() });
    let target = schema["$ref"].as_str().and_then(|reference| root.pointer(reference.strip_prefix('#')?));
    let branches = ["anyOf", "oneOf"].iter().find_map(|key| schema[key].as_array());
    let choices: Vec<String> = match (schema["enum"].as_array(), schema.get("const"), &schema["type"]) {
        (Some(values), ..) => values.iter().map(|value| Template::text_of(value).into_owned()).collect(),
        (_, Some(value), _) => vec![Template::text_of(value).into_owned()],
        (.., Value::Array(types)) => types.iter().filter_map(of_type).collect(),
        (.., one @ Value::String(_)) => Vec::from_iter(of_type(one)),
        _ if depth == 0 => Vec::new(),
        _ => target.into_iter().chain(branches.into_iter().flatten().take(MAX_BRANCHES)).map(inner).collect(),
    };
    if choices.is_empty() { "VALUE".to_owned() } else { shorten(&choices.join("|"), 80).into_owned() }
}

fn list_tools(catalog: &Value, console: &Console) {
    for tool in catalog["schemas"].as_array().into_iter().flatten() {
        let schema = &tool["inputSchema"];
        let describe = |(name, property): (&String, &Value)| {
            let argument = format!("{name}={}", describe_type(property, schema, MAX_REFERENCES));
            let is_required =
                schema["required"].as_array().is_some_and(|required| required.contains(&name.as_str().into()));
            if is_required { format!(" {argument}") } else { format!(" [{argument}]") }
        };
        let arguments: String = schema["properties"].as_object().into_iter().flatten().map(describe).collect();
        console.out(&[Style::Bold.of(tool["name"].as_str().unwrap_or_default()), Style::Plain.of(arguments)]);
        if let Some(about) = tool["description"].as_str().and_then(|text| text.trim().lines().next()) {
            console.out(&[Style::Dim.of(format!("    {}", shorten(about, 110)))]);
        }
    }
}

fn print(receipt: &FullReceipt, console: &Console) -> Exit {
    if !receipt.result.is_null() {
        console.json(&receipt.payload);
    }
    if receipt.outcome == Outcome::Ok {
        return Exit::Success;
    }
    console.complain(Style::Bad, &format!("{}:", receipt.outcome), &receipt.trouble().unwrap_or_default());
    let flaw = receipt.added.get(FullReceipt::CALL_FLAW).and_then(Value::as_str);
    flaw.into_iter()
        .for_each(|flaw| console.complain(Style::Warn, "note:", &flaw.replace(&format!("the case {CASE}"), "this")));
    receipt.stderr().into_iter().for_each(|stderr| console.complain(Style::Dim, "stderr:", &stderr));
    Exit::Failure
}
