use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use campaign_evidence::{SigningKey, Status, StoredRun, layout, parallel_map};
use campaign_protocol::Loaded;
use campaign_report::Junit;
use campaign_runner::{GoldenUpdate, Interrupt, Options, RoundOptions, Sealed};

use crate::args::Run;
use crate::console::{Console, Stream, Style, counted};
use crate::exit::{Exit, Unable};
use crate::rerun::Attempted;
use crate::{progress, protocols, selectors, verdict};

pub fn run(args: &Run, console: &Arc<Console>) -> Result<Exit> {
    let files = protocols::find(&args.protocols, console)?;
    let loaded: Vec<Option<Loaded>> = files.iter().map(|file| protocols::load(file, console)).collect();
    let Some(loaded) = loaded.into_iter().collect::<Option<Vec<_>>>() else { return Ok(Exit::Usage) };
    refuse_shared_folders(&files, &loaded)?;
    let options = Options {
        out: args.out.clone(),
        campaign_id: args.campaign_id.clone(),
        set: protocols::assignments(&args.params, loaded.iter())?,
        only: Vec::new(),
        approve: args.approve.clone(),
        sign: args.sign.as_deref().map(SigningKey::load).transpose()?.map(Arc::new),
    };
    if args.resume.is_some() && loaded.len() > 1 {
        bail!("--resume goes on with one run, so give the one protocol that it ran");
    }
    if args.replay_models.is_some() && loaded.len() > 1 {
        bail!("--replay-models takes the replies of one run, so give the one protocol that it ran");
    }
    let (index, count) = args.shard.unwrap_or((1, 1));
    let chosen = selectors::choose(args, &loaded)?;
    let all = files.into_iter().zip(loaded).zip(chosen);
    let all = all.filter_map(|((file, loaded), only)| Some((file, loaded, Options { only: only?, ..options.clone() })));
    let mut share: Vec<(PathBuf, Loaded, Options)> = all.skip(index - 1).step_by(count).collect();
    // Protocols with rounds come last and one by one. The jobs go to their rounds, and nothing else disturbs those.
    share.sort_by_key(|(_, loaded, _)| loaded.protocol.rounds.is_some());
    let (plain, with_rounds) = share.split_at(share.partition_point(|(_, loaded, _)| loaded.protocol.rounds.is_none()));
    match share.len() {
        0 if args.failed && count == 1 => console.err(&[Style::Good.of("nothing was unmet in the latest run")]),
        0 => console.complain(Style::Warn, "warning:", &format!("shard {index} of {count} has no protocol")),
        1 => {}
        _ => share.iter().try_for_each(|(file, loaded, options)| {
            campaign_runner::validate(loaded, options).with_context(|| file.display().to_string())
        })?,
    }

    let several = share.len() > 1;
    let interrupt = progress::interrupt()?;
    let run = |(file, loaded, options): &(PathBuf, Loaded, Options)| {
        let prefix = if several { format!("{}: ", loaded.protocol.experiment) } else { String::new() };
        run_one(Attempted { file, protocol: &loaded.protocol, options, args }, loaded, prefix, &interrupt, console)
    };
    let mut results = parallel_map(plain, Some(args.jobs.get()), |(): &mut (), protocol| run(protocol));
    results.extend(with_rounds.iter().map(run));

    let exit_of = |result: &Result<Sealed>| match result {
        Ok(sealed) => exit_of_sealed(sealed, args),
        Err(error) => Exit::of_error(error),
    };
    let worst =
        results.iter().map(exit_of).chain(interrupt.first_signal().map(Exit::Signal)).max().unwrap_or(Exit::Success);
    if several {
        for ((file, loaded, options), result) in
            share.iter().zip(&results).filter(|(_, result)| exit_of(result) != Exit::Success)
        {
            let summary = result.as_ref().ok().map(|sealed| &sealed.summary);
            Attempted { file, protocol: &loaded.protocol, options, args }.print_failures(summary, console);
        }
        let fine = results.iter().filter(|result| exit_of(result) == Exit::Success).count();
        console.err(&[Style::Bold.of(format!(
            "{} runs: {fine} passed or blocked, {} not",
            results.len(),
            results.len() - fine
        ))]);
    }
    if let Some(path) = args.junit.as_deref().filter(|_| worst != Exit::Usage) {
        let mut junit = Junit::new(args.strict.strict);
        for ((file, ..), result) in share.iter().zip(&results) {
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

fn exit_of_sealed(sealed: &Sealed, args: &Run) -> Exit {
    if !sealed.server_came_up && !sealed.has_unmet_setup || sealed.golden_updates.is_err() {
        return Exit::Unable;
    }
    // A case can pass with an unmet trial, and has no value for its golden file then.
    let is_unwritten =
        sealed.golden_updates.iter().flatten().any(|update| matches!(update, GoldenUpdate::Refused { .. }));
    let status = sealed.summary.status;
    Exit::of_status(status, args.strict.strict).max(Exit::unless(is_unwritten && status == Status::Passed))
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
    attempted: Attempted<'_>,
    loaded: &Loaded,
    prefix: String,
    interrupt: &Interrupt,
    console: &Arc<Console>,
) -> Result<Sealed> {
    let Attempted { file, options, args, .. } = attempted;
    let is_alone = prefix.is_empty();
    let host = progress::host(console, prefix, interrupt.clone());
    let host = if args.quiet { progress::without_progress(host, console) } else { host };
    let mut how = RoundOptions::default();
    how.jobs = args.jobs;
    how.resume.clone_from(&args.resume);
    how.replay_models.clone_from(&args.replay_models);
    how.replay_loosely = args.replay_loosely;
    let result = match interrupt.first_signal() {
        Some(_) => Err(Unable(format!("{} was not run, because of the signal", file.display())).into()),
        None => campaign_runner::run_experiment(loaded, options, &how, &host).map_err(anyhow::Error::from),
    };
    // That takes its bars off the terminal.
    drop(host);
    console.together(|| match &result {
        Err(error) => console.complain(Style::Bad, "error:", &error.to_string()),
        Ok(sealed) => {
            verdict::annotate_gates(console, file, &loaded.protocol, &sealed.summary, args.strict.strict);
            announce_updates(sealed, console);
            if args.quiet {
                verdict::print_unmet(console, Stream::Err, &sealed.summary, Some(&sealed.folder));
            } else {
                announce_details(sealed, console);
            }
            if exit_of_sealed(sealed, args) == Exit::Success {
                let warning = selectors::warning_of_left_out(&loaded.protocol, &options.only);
                warning.iter().for_each(|warning| console.complain(Style::Warn, "warning:", warning));
            } else if is_alone && !sealed.summary.blockers.is_empty() {
                attempted.print_failures(Some(&sealed.summary), console);
            }
            if is_alone || !args.quiet {
                verdict::print_status(console, Stream::Err, &sealed.summary);
            }
            if args.json.json {
                console.json(&sealed.summary)
            } else {
                console.out(&[Style::Plain.of(sealed.folder.display())])
            }
        }
    });
    result
}

fn announce_updates(sealed: &Sealed, console: &Console) {
    let updates = match &sealed.golden_updates {
        Ok(updates) => updates,
        Err(error) => return console.complain(Style::Bad, "error:", error),
    };
    let mut unchanged = 0;
    for update in updates {
        match update {
            GoldenUpdate::Created { path } => console.complain(Style::Good, "created", path),
            GoldenUpdate::Changed { path, differences } => {
                console.complain(Style::Warn, "updated", &format!("{path}\n{}", differences.join("\n")))
            }
            GoldenUpdate::Refused { path, why } => {
                console.complain(Style::Bad, "not written", &format!("{path}: {why}"))
            }
            _ => unchanged += 1,
        }
    }
    if unchanged > 0 {
        console.err(&[Style::Dim.of(format!("{} unchanged", counted(unchanged, "golden file")))]);
    }
}

/// Says how a run ended, on stderr.
pub fn announce(sealed: &Sealed, console: &Console) {
    announce_details(sealed, console);
    verdict::print_status(console, Stream::Err, &sealed.summary);
}

fn announce_details(sealed: &Sealed, console: &Console) {
    sealed.late_warnings().iter().for_each(|warning| console.complain(Style::Warn, "warning:", warning));
    if let Some(quarantine) = &sealed.quarantine {
        console.complain(Style::Warn, "warning:", &format!("the quarantine is {}", quarantine.display()));
    }
    console.err(&[Style::Dim.of(format!("sealed; manifest sha256 {}", sealed.manifest_sha256))]);
    verdict::print_figures(console, Stream::Err, &sealed.summary);
    verdict::print_unmet(console, Stream::Err, &sealed.summary, Some(&sealed.folder));
}
