//! `call`: one call, as a run of one case in a folder that is thrown away.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use campaign_evidence::{FullReceipt, Outcome, ReceiptFields, StoredRun, layout};
use campaign_expr::Template;
use campaign_json::shorten;
use campaign_protocol::Loaded;
use campaign_runner::{Event, Host, Listener, Options};
use campaign_schema::{Arguments, Document, Shape};
use serde_json::{Value, json};

use crate::args::{Call, Server};
use crate::console::{Console, Stream, Style};
use crate::draft_protocol::Draft;
use crate::exit::{Exit, Unable};
use crate::{progress, protocols, verdict};

const CASE: &str = "campaign-call";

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
    let (target, words) = match (args.command.first(), args.words.split_first()) {
        (Some(first), _) => (first, &args.words[..]),
        (None, Some(split)) => split,
        (None, None) => bail!("name a protocol or a URL, or put the server's command after `--`"),
    };
    let Some(mut draft) = Draft::of(target, &args.command, &args.headers, &args.params, console)? else {
        return Ok(Exit::Usage);
    };
    let server = server_of(&draft, &args.server)?;
    let loaded = with_call(&mut draft, server.as_deref(), words)?;
    let options = Options {
        out: scratch.path().to_owned(),
        only: vec![CASE.to_owned()],
        approve: args.approve.clone(),
        set: draft.set,
        ..Options::default()
    };
    let host = Host {
        listener: Arc::new(Quiet(console.clone())),
        ..progress::host(console, String::new(), progress::interrupt()?)
    };
    let sealed = campaign_runner::run_protocol(&loaded, &options, &host)?;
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

/// The name of the chosen one among a protocol's `servers`.
fn server_of(draft: &Draft, chosen: &Server) -> Result<Option<String>> {
    if draft.protocol.get("servers").is_none() && chosen.name.is_none() {
        return Ok(None);
    }
    let mut judged = draft.clone();
    judged.protocol["gates"]["campaign-call"] = "true".into();
    let protocol = judged.load("the call")?.protocol;
    Ok(protocol.server_name(protocols::chosen_server(&protocol, chosen)?).map(str::to_owned))
}

fn with_call(draft: &mut Draft, server: Option<&str>, words: &[String]) -> Result<Loaded> {
    let mut case = json!({"name": CASE, "tool": "none", "arguments": {}, "when": !words.is_empty()});
    if let Some(server) = server {
        case["server"] = server.into();
    }
    if let Some((tool, pairs)) = words.split_first() {
        case["tool"] = draft.pass(tool).into();
        for (pair, number) in pairs.iter().zip(1..) {
            let (name, value) =
                pair.split_once('=').ok_or_else(|| anyhow!("argument {number} of the tool is not NAME=VALUE"))?;
            case["arguments"][name] = draft.pass(value).into();
        }
    }
    let mut cases = draft.protocol["cases"].as_array().cloned().unwrap_or_default();
    cases.push(case);
    draft.protocol["cases"] = cases.into();
    let mut loaded = draft.load("the call")?;
    loaded.protocol.typed_by_schema = loaded.protocol.case_id(CASE);
    Ok(loaded)
}

/// Such as `STRING`, `INTEGER|null` or `open|closed`.
fn describe_type(shapes: &[Shape<'_>]) -> String {
    let of_type = |name: &str| if name == "null" { name.to_owned() } else { name.to_uppercase() };
    let mut choices = Vec::new();
    for shape in shapes {
        match (shape.choices(), shape.types()) {
            (Some(values), _) => choices.extend(values.iter().map(|value| Template::text_of(value).into_owned())),
            (None, Some(types)) => choices.extend(types.into_iter().map(of_type)),
            (None, None) => choices.push("VALUE".to_owned()),
        }
    }
    choices.dedup();
    shorten(&choices.join("|"), 80).into_owned()
}

fn list_tools(catalog: &Value, console: &Console) {
    for tool in catalog["schemas"].as_array().into_iter().flatten() {
        let document = Document::new(&tool["inputSchema"]);
        let declared = Arguments::of(&document);
        let describe = |(name, shapes): (&str, Vec<Shape<'_>>)| {
            let argument = format!("{name}={}", describe_type(&shapes));
            if declared.requires(name) { format!(" {argument}") } else { format!(" [{argument}]") }
        };
        let arguments: String = declared.properties().into_iter().map(describe).collect();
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
