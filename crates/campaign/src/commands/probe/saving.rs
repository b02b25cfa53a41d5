//! `--save`: a protocol that fails until each finding is fixed.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use campaign_evidence::folder_of;
use campaign_expr::as_literal;
use campaign_redact::holds_marker;
use serde_json::{Value, json};

use super::base::{Base, prepare_server};
use super::findings::Finding;
use crate::args::Probe;
use crate::commands::init::{ServerCommand, way};
use crate::console::{Console, Style, counted};
use crate::draft_protocol::{WORKSPACE, as_template};
use crate::exit::Unable;
use crate::remote::Remote;

/// `params` are those of the probe's run, redacted.
pub fn save(
    file: &Path,
    findings: &[Finding<'_>],
    base: &Base,
    args: &Probe,
    params: &Value,
    console: &Console,
) -> Result<()> {
    if findings.is_empty() {
        console.err(&[Style::Dim.of(format!("{} is not written, since there is no finding", file.display()))]);
        return Ok(());
    }
    let mut protocol = without_cases(folder_of(file), base, args, params, console)?;
    protocol["experiment"] = format!("{}_findings", protocol["experiment"].as_str().unwrap_or_default()).into();
    // A new start would undo what a setup has asked of the server.
    let setup = protocol["setup"].as_array().map_or(&[][..], Vec::as_slice);
    let restarts = setup.iter().all(|case| case.get("exec").is_some())
        && protocol["servers"].is_null()
        && base.starts_its_servers();
    let mut cases = Vec::new();
    for finding in findings {
        cases.extend((restarts && !cases.is_empty()).then(|| json!({"restart": true})));
        let mut case = finding.case.clone();
        case["description"] = finding.lint.kind().1.into();
        cases.push(case);
    }
    protocol["cases"] = cases.into();
    let created = std::fs::create_dir_all(folder_of(file)).and_then(|()| std::fs::File::create_new(file));
    let written = created.and_then(|mut created| created.write_all(format!("{protocol:#}\n").as_bytes()));
    written.map_err(|error| Unable(format!("cannot write {}: {error}", file.display())))?;
    console.err(&[
        Style::Good.of("saved "),
        Style::Plain.of(format!("{} in {}", counted(findings.len(), "case"), file.display())),
    ]);
    Ok(())
}

/// The base as it must be written in `folder`, with no credential in it.
fn without_cases(folder: &Path, base: &Base, args: &Probe, params: &Value, console: &Console) -> Result<Value> {
    let command =
        match Remote::of(args.target.as_ref().or(args.command.first()).map_or("", String::as_str), &args.headers)? {
            Some(remote) => ServerCommand::from_remote(&remote)?,
            None if !args.command.is_empty() => ServerCommand::from_argv(&args.command)?,
            None => {
                let way_back = way(folder, &base.draft.dir)?;
                let mut protocol = campaign_protocol::load::moved(&base.draft.protocol.to_string(), way_back.as_ref())
                    .context("the protocol cannot be copied")?;
                for (name, _) in base.draft.set.iter().filter(|(name, _)| !holds_marker(&params[name])) {
                    if protocol["params"][name]["secret"] != true {
                        protocol["params"][name]["default"] = as_template(&params[name], WORKSPACE);
                    }
                }
                return Ok(protocol);
            }
        };
    let written = command.as_written(folder)?;
    written.notes.iter().for_each(|note| console.complain(Style::Warn, "note:", note));
    let mut protocol = base.draft.protocol.clone();
    protocol.as_object_mut().map(|keys| keys.shift_remove("params"));
    protocol["server"] = written.server;
    let words = protocol["server"].get_mut("args").and_then(Value::as_array_mut).into_iter().flatten();
    words.for_each(|word| *word = word.as_str().unwrap_or_default().replace(&as_literal(WORKSPACE), WORKSPACE).into());
    prepare_server(&mut protocol["server"]);
    if !written.declared.is_empty() {
        protocol["secrets"]["env"] = written.declared.into();
    }
    Ok(protocol)
}
