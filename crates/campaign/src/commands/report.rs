use std::path::Path;

use anyhow::{Result, bail};
use campaign_evidence::{StoredRun, folder_of};
use campaign_report::{Junit, inert};
use campaign_verify::{Target, Trust, audit};

use crate::args::{Format, Report};
use crate::console::{Console, Style};
use crate::exit::{Exit, Unable};
use crate::zips::zip_of;

/// The exit code is about the evidence, not the verdict, so that a job can report on a failed run.
pub fn report(path: &Path, args: &Report, console: &Console) -> Result<Exit> {
    if args.by.is_some() && !matches!(args.format, Format::Csv) {
        bail!("--by goes only with --format csv");
    }
    let run = StoredRun::open(path)?;
    if let Some(folder) = args.output.as_deref().and_then(|output| folder_of(output).canonicalize().ok())
        && let inside = run.path().canonicalize()?
        && folder.starts_with(inside.ancestors().nth(if run.is_round() { 3 } else { 0 }).unwrap_or(&inside))
    {
        bail!("--output is inside the run, which would then no longer verify; write it elsewhere");
    }
    let mut audit = audit(&Target::folder(run.path()), &Trust::default(), None);
    if zip_of(&args.run).is_some() {
        audit.run = args.run.display().to_string();
    }
    let trouble = (!audit.conclusion.is_sound())
        .then(|| format!("the evidence is {}; `campaign verify` says why", audit.conclusion));
    let summary = || run.summary().map(|summary| console.pass().record(summary));
    let text = match args.format {
        Format::Html => Some(campaign_report::html(&run, &*summary()?, &audit, console.pass())?),
        Format::Markdown => Some(campaign_report::markdown(&*summary()?, &audit)),
        Format::Csv if args.by.is_some() => Some(campaign_report::csv_by_trial(&run, console.pass())?),
        Format::Csv => Some(campaign_report::csv(&run, &*summary()?, console.pass())?),
        Format::Sha256sums => Some(campaign_report::sha256sums(&run)?),
        // A statement vouches for a verdict, so damaged evidence gets none.
        Format::InToto if trouble.is_some() => None,
        Format::InToto => {
            Some(inert::json(&format!("{:#}\n", campaign_report::in_toto_by(&run, &*summary()?, args.strict.strict)?)))
        }
        Format::Junit => {
            let mut junit = Junit::new(args.strict.strict);
            junit.add_stored_run(&run, &*summary()?);
            trouble.iter().for_each(|trouble| junit.add_error("evidence", trouble));
            Some(junit.to_xml().map_err(Unable::from)?)
        }
    };
    // A list of hashes has no way to escape a file's name.
    if args.output.is_none() && text.as_ref().is_some_and(|text| text.contains("##[")) {
        bail!("a file in the run has a name that a CI log would obey; write this report with --output");
    }
    text.iter().try_for_each(|text| console.document(text, args.output.as_deref()))?;
    trouble.iter().for_each(|trouble| console.complain(Style::Bad, "error:", trouble));
    Ok(super::verify::exit_of(&audit))
}
