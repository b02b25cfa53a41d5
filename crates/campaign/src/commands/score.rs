//! `score`: the verdict of a stored run, under its own protocol or another.

use std::path::Path;

use anyhow::{Context, Result};
use campaign_evidence::StoredRun;
use campaign_score::{record_for_scoring, score_stored};

use crate::console::{Console, Stream, Style};
use crate::exit::Exit;
use crate::{protocols, verdict};

const MAX_ROWS: usize = 200;
const MAX_WARNINGS: usize = 20;

pub fn score(path: &Path, file: Option<&Path>, strict: bool, json: bool, console: &Console) -> Result<Exit> {
    let run = StoredRun::open(path)?;
    let protocol = match file.map(|file| protocols::or_print(campaign_protocol::load::for_scoring(file), console)) {
        Some(Some(loaded)) => loaded.protocol,
        Some(None) => return Ok(Exit::Usage),
        None => campaign_protocol::load::stored(&run)
            .context("the run's own protocol cannot be scored; give --protocol FILE")?,
    };
    let record = record_for_scoring(&protocol, &run)?;
    let score = if file.is_some() { score_stored } else { campaign_verify::rescore };
    let mut summary = score(&protocol, &run, &record)?;
    if file.is_some() {
        for warning in campaign_verify::other_calls(&protocol, &run, &record)?.into_iter().take(MAX_WARNINGS) {
            console.complain(Style::Warn, "warning:", &warning);
            summary.warnings.push(warning);
        }
    }
    if json {
        console.json(&summary);
    } else {
        let met = summary.gates.iter().filter(|(_, met)| **met).take(MAX_ROWS);
        met.for_each(|(gate, _)| console.out(&[Style::Good.of("met     "), Style::Plain.of(gate)]));
        verdict::print(console, Stream::Out, &summary, run.path());
    }
    Ok(if campaign_verify::was_unable(&run) { Exit::Unable } else { Exit::of_status(summary.status, strict) })
}
