//! `eval`: an expression on a stored run, scored as if it were a key of its protocol's `summary`.

use std::path::Path;

use anyhow::{Context, Result, bail};
use campaign_evidence::{StoredRun, layout};
use campaign_score::{record_for_scoring, score_stored};
use serde_json::json;

use crate::console::{Console, Style};
use crate::exit::Exit;

const KEY: &str = "campaign-eval";

pub fn eval(path: &Path, expression: &str, console: &Console) -> Result<Exit> {
    let run = StoredRun::open(path)?;
    campaign_protocol::load_stored(&run).context("the run's own protocol cannot be read")?;
    let mut stored = run.json(layout::PROTOCOL)?;
    stored["summary"] = json!({KEY: expression});
    let protocol = match campaign_protocol::load_stored_as(&run, &stored.to_string()) {
        Ok(protocol) => protocol,
        Err(refusal) => {
            let mistakes = refusal.diagnostics.iter().map(|mistake| format!("{}; {}", mistake.message, mistake.help));
            bail!("{}", mistakes.collect::<Vec<_>>().join("\n"));
        }
    };
    let summary = score_stored(&protocol, &run, &record_for_scoring(&protocol, &run)?)?;
    let failure = format!("the summary key {KEY} is null: ");
    if let Some(why) = summary.warnings.iter().find_map(|warning| warning.strip_prefix(&failure)) {
        console.complain(Style::Bad, "error:", why);
        return Ok(Exit::Failure);
    }
    console.json(&summary.extra.get(KEY));
    Ok(Exit::Success)
}
