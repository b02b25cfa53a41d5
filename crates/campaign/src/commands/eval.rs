//! `eval`: an expression on a stored run, scored as if it were a key of its protocol's `summary` or `compare`.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use campaign_evidence::{StoredRun, layout};
use campaign_protocol::Protocol;
use campaign_score::{ScoredRounds, record_for_scoring};
use serde_json::json;

use crate::console::{Console, Style};
use crate::exit::Exit;

const KEY: &str = "campaign-eval";

/// The run's protocol, with the expression as all that `section` holds.
fn protocol_with(run: &StoredRun, section: &str, expression: &str) -> Result<Protocol> {
    let mut stored = run.json(layout::PROTOCOL)?;
    stored[section] = json!({KEY: expression});
    campaign_protocol::load_stored_as(run, &stored.to_string()).map_err(|refusal| {
        let mistakes = refusal.diagnostics.iter().map(|mistake| format!("{}; {}", mistake.message, mistake.help));
        anyhow!("{}", mistakes.collect::<Vec<_>>().join("\n"))
    })
}

fn eval_on_rounds(run: &StoredRun, expression: &str, console: &Console) -> Result<Exit> {
    let protocol = protocol_with(run, "compare", expression)?;
    let compiled =
        protocol.rounds.iter().flat_map(|rounds| &rounds.compare[KEY].check).next().context("it is empty")?;
    let record = record_for_scoring(&protocol, run)?;
    match ScoredRounds::read(&protocol, run, &record, StoredRun::summary)?.evaluate(compiled) {
        Ok(value) => console.json(&value),
        Err(error) => {
            console.complain(Style::Bad, "error:", &error.0);
            return Ok(Exit::Failure);
        }
    }
    Ok(Exit::Success)
}

pub fn eval(path: &Path, expression: &str, console: &Console) -> Result<Exit> {
    let run = StoredRun::open(path)?;
    campaign_protocol::load::stored(&run).context("the run's own protocol cannot be read")?;
    if run.has_rounds() {
        return eval_on_rounds(&run, expression, console);
    }
    let protocol = protocol_with(&run, "summary", expression)?;
    let summary = campaign_verify::rescore(&protocol, &run, &record_for_scoring(&protocol, &run)?)?;
    let failure = format!("the summary key {KEY} is null: ");
    if let Some(why) = summary.warnings.iter().find_map(|warning| warning.strip_prefix(&failure)) {
        console.complain(Style::Bad, "error:", why);
        return Ok(Exit::Failure);
    }
    console.json(&summary.extra.get(KEY));
    Ok(Exit::Success)
}
