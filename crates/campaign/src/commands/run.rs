use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use campaign_evidence::{SigningKey, StoredRun, layout, parallel_map};
use campaign_protocol::Loaded;
use campaign_report::Junit;
use campaign_runner::{Interrupt, Options, Sealed};

use crate::args::Run;
use crate::console::{Console, Stream, Style};
use crate::exit::{Exit, Unable};
use crate::{progress, protocols, verdict};

pub fn run(args: &Run, console: &Arc<Console>) -> Result<Exit> {
    let files = protocols::find(&args.protocols, console)?;
    let loaded: Vec<Option<Loaded>> = files.iter().map(|file| protocols::load(file, console)).collect();
    let Some(loaded) = loaded.into_iter().collect::<Option<Vec<_>>>() else { return Ok(Exit::Usage) };
    refuse_shared_folders(&files, &loaded)?;
    let options = Options {
        out: args.out.clone(),
        campaign_id: args.campaign_id.clone(),
        set: protocols::assignments(&args.params, loaded.iter())?,
        only: args.only.clone(),
        approve: args.approve.clone(),
        sign: args.sign.as_deref().map(SigningKey::load).transpose()?.map(Arc::new),
    };
    let (index, count) = args.shard.unwrap_or((1, 1));
    let share: Vec<(PathBuf, Loaded)> = files.into_iter().zip(loaded).skip(index - 1).step_by(count).collect();
    match share.len() {
        0 => console.complain(Style::Warn, "warning:", &format!("shard {index} of {count} has no protocol")),
        1 => {}
        _ => share.iter().try_for_each(|(file, loaded)| {
            campaign_runner::validate(loaded, &options).with_context(|| file.display().to_string())
        })?,
    }

    let several = share.len() > 1;
    let interrupt = progress::interrupt()?;
    let results = parallel_map(&share, Some(args.jobs.get()), |(): &mut (), (file, loaded)| {
        let prefix = if several { format!("{}: ", loaded.protocol.experiment) } else { String::new() };
        run_one(file, loaded, prefix, (args, &options), &interrupt, console)
    });

    let exit_of = |result: &Result<Sealed>| match result {
        Ok(sealed) if !sealed.server_came_up => Exit::Unable,
        Ok(sealed) => Exit::of_status(sealed.summary.status, args.strict.strict),
        Err(error) => Exit::of_error(error),
    };
    let worst =
        results.iter().map(exit_of).chain(interrupt.first_signal().map(Exit::Signal)).max().unwrap_or(Exit::Success);
    if several {
        let fine = results.iter().filter(|result| exit_of(result) == Exit::Success).count();
        console.err(&[Style::Bold.of(format!(
            "{} runs: {fine} passed or blocked, {} not",
            results.len(),
            results.len() - fine
        ))]);
    }
    if let Some(path) = args.junit.as_deref().filter(|_| worst != Exit::Usage) {
        let mut junit = Junit::new(args.strict.strict);
        for ((file, _), result) in share.iter().zip(&results) {
            match result {
                Ok(sealed) => junit.add_stored_run(&StoredRun::folder(&sealed.folder)?, &sealed.summary),
                Err(error) => junit.add_error(&file.display().to_string(), &error.to_string()),
            }
        }
        console.document(&junit.to_xml().map_err(Unable::from)?, Some(path))?;
    }
    // Freeing 100,000 cases one by one takes longer than leaving does.
    std::mem::forget((share, results));
    Ok(worst)
}

fn refuse_shared_folders(files: &[PathBuf], loaded: &[Loaded]) -> Result<()> {
    let mut owners = HashMap::new();
    for (file, loaded) in files.iter().zip(loaded) {
        let folder = layout::experiment_folder(&loaded.protocol.experiment);
        if let Some(other) = owners.insert(folder.to_lowercase(), file) {
            bail!(
                "{} and {} would share the folder {folder}; give them different `experiment` names",
                other.display(),
                file.display()
            );
        }
    }
    Ok(())
}

fn run_one(
    file: &Path,
    loaded: &Loaded,
    prefix: String,
    (args, options): (&Run, &Options),
    interrupt: &Interrupt,
    console: &Arc<Console>,
) -> Result<Sealed> {
    let result = match interrupt.first_signal() {
        Some(_) => Err(Unable(format!("{} was not run, because of the signal", file.display())).into()),
        None => campaign_runner::run_protocol(loaded, options, &progress::host(console, prefix, interrupt.clone()))
            .map_err(anyhow::Error::from),
    };
    console.together(|| match &result {
        Err(error) => console.complain(Style::Bad, "error:", &error.to_string()),
        Ok(sealed) => {
            verdict::annotate_gates(console, file, &loaded.protocol, &sealed.summary, args.strict.strict);
            announce(sealed, console);
            if args.json.json {
                console.json(&sealed.summary)
            } else {
                console.out(&[Style::Plain.of(sealed.folder.display())])
            }
        }
    });
    result
}

/// Says how a run ended, on stderr.
pub fn announce(sealed: &Sealed, console: &Console) {
    sealed.late_warnings().iter().for_each(|warning| console.complain(Style::Warn, "warning:", warning));
    if let Some(quarantine) = &sealed.quarantine {
        console.complain(Style::Warn, "warning:", &format!("the quarantine is {}", quarantine.display()));
    }
    console.err(&[Style::Dim.of(format!("sealed; manifest sha256 {}", sealed.manifest_sha256))]);
    verdict::print(console, Stream::Err, &sealed.summary, &sealed.folder);
}
