use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use campaign_evidence::{AllowedSigners, StoredRun, layout, parallel_map};
use campaign_protocol::Loaded;
use campaign_verify::{
    Audit, Conclusion, FullAudit, State, Target, Trust, audit_in_full, audit_with_inputs, check_chains, check_protocol,
    discover,
};

use crate::args::Verify;
use crate::console::{Console, Style};
use crate::exit::Exit;
use crate::protocols;
use crate::zips::Zips;

pub fn verify(args: &Verify, zips: &mut Zips<'_>, console: &Console) -> Result<Exit> {
    let trust = Trust {
        signers: args.signers.as_deref().map(AllowedSigners::load).transpose()?,
        manifest_sha256: args.manifest_sha256.clone(),
    };
    for why in trust.signers.iter().flat_map(AllowedSigners::skipped) {
        console.complain(Style::Warn, "warning:", &format!("in the file of --signers, {why}; it is skipped"));
    }
    if let Some(dir) = args.inputs.iter().find(|dir| !dir.is_dir()) {
        bail!("--inputs {} is no folder; give the one that stands for the protocol's", dir.display());
    }
    let load = |file: &PathBuf| protocols::or_print(campaign_protocol::load::for_scoring(file), console);
    let Some(own) = args.protocol.iter().map(load).collect::<Option<Vec<_>>>() else { return Ok(Exit::Usage) };
    let mut targets = Vec::new();
    let mut exit = Exit::Success;
    for path in &args.paths {
        match zips.tree(path).and_then(|path| Ok(discover(&path)?)) {
            Ok(found) => targets.extend(found),
            Err(error) => {
                console.complain(Style::Bad, "error:", &error.to_string());
                exit = exit.max(Exit::of_error(&error));
            }
        }
    }
    let several = targets.len() > 1;
    let bar = several.then(|| console.bar("runs", targets.len())).flatten();
    if several && bar.is_none() {
        console.err(&[Style::Dim.of(format!("verifying {} runs", targets.len()))]);
    }
    let threads = (targets.len() > 4).then_some(1);
    let mut audits = parallel_map(&targets, None, |(): &mut (), target| {
        let mut audit = match args.inputs.as_slice() {
            [_, ..] => audit_with_inputs(target, &trust, threads, &args.inputs),
            [] => audit_in_full(target, &trust, threads),
        };
        if let Some(own) = protocol_for(target, &own) {
            audit.protocol = check_protocol(&target.path, own);
        }
        bar.iter().for_each(|bar| bar.inc(1));
        audit
    });
    drop(bar);
    check_chains(&mut audits);
    if args.json.json {
        audits.iter().for_each(|audit| console.json(audit));
    } else {
        audits
            .iter()
            .filter(|audit| !several || !audit.conclusion.is_sound() || differs_from_ours(audit))
            .for_each(|audit| print_audit(audit, console));
        if several {
            print_table(&audits, console);
            print_chain_and_inputs(&audits, args, console);
        }
    }
    if !args.inputs.is_empty() && audits.iter().all(|audit| audit.inputs.state == State::NotChecked) {
        console.complain(Style::Bad, "error:", "--inputs checked nothing, since no run here has an input to look for");
        exit = exit.max(Exit::Usage);
    }
    for (audit, why) in audits.iter().filter(|_| args.strict).filter_map(|audit| Some((audit, audit.shortcoming()?))) {
        console.complain(Style::Bad, "error:", &format!("--strict refuses {}: {why}", audit.run));
        exit = exit.max(Exit::Failure);
    }
    let is_refused = |audit: &FullAudit| differs_from_ours(audit) || args.chain && audit.chain.state == State::Broken;
    exit = exit.max(Exit::unless(audits.iter().any(is_refused)));
    Ok(audits.iter().map(|audit| exit_of(audit)).fold(exit, Exit::max))
}

/// That of the run's experiment, or else the first.
fn protocol_for<'l>(target: &Target, own: &'l [Loaded]) -> Option<&'l Loaded> {
    let first = own.first()?;
    let record = StoredRun::folder(&target.path).and_then(|run| run.record()).unwrap_or_default();
    Some(own.iter().find(|own| own.protocol.experiment == record.experiment).unwrap_or(first))
}

fn differs_from_ours(audit: &FullAudit) -> bool {
    audit.inputs.state == State::Broken || audit.protocol.state == State::Broken
}

pub fn exit_of(audit: &Audit) -> Exit {
    if audit.conclusion == Conclusion::Unsupported { Exit::Usage } else { Exit::unless(!audit.conclusion.is_sound()) }
}

fn conclusion_style(conclusion: Conclusion) -> Style {
    match conclusion {
        Conclusion::Intact => Style::Good,
        Conclusion::HashesOnly | Conclusion::Unsupported => Style::Warn,
        Conclusion::Unsealed | Conclusion::Damaged => Style::Bad,
    }
}

fn state_style(state: State) -> Style {
    match state {
        State::Holds => Style::Good,
        State::Broken => Style::Bad,
        State::NotChecked => Style::Dim,
    }
}

pub fn print_audit(audit: &FullAudit, console: &Console) {
    console.out(&[
        Style::Bold.of(&audit.run),
        Style::Plain.of(": "),
        conclusion_style(audit.conclusion).of(audit.conclusion),
        Style::Warn.of(if audit.partial { ", partial" } else { "" }),
        Style::Dim.of(audit.format_version.map(|version| format!(" (evidence format {version})")).unwrap_or_default()),
    ]);
    let of_ours = audit.format_version.is_some().then_some(("chain", &audit.chain));
    for (name, check) in
        audit.checks().into_iter().chain([("inputs", &audit.inputs), ("protocol", &audit.protocol)]).chain(of_ours)
    {
        console.out(&[
            Style::Plain.of(format!("  {name:<11}")),
            state_style(check.state).of(format!("{:<13}", check.state)),
            Style::Plain.of(&check.detail),
        ]);
        check.problems.iter().for_each(|problem| console.out(&[Style::Plain.of(format!("    {problem}"))]));
    }
    for note in &audit.notes {
        console.out(&[Style::Warn.of("  note       "), Style::Plain.of(note)]);
    }
}

fn print_table(audits: &[FullAudit], console: &Console) {
    let heading =
        ["result", "status", "format", "files", "agreement", "receipts", "verdict", "signature", "hashes", "run"]
            .map(|title| Style::Dim.of(title));
    let row = |audit: &FullAudit| {
        let result = audit.conclusion.to_string();
        let mut row = vec![
            conclusion_style(audit.conclusion).of(result.split(',').next().unwrap_or_default()),
            audit.status.map_or(Style::Dim.of("-"), |status| {
                if audit.partial {
                    Style::Warn.of(format!("{status} (partial)"))
                } else {
                    Style::from(status).of(status)
                }
            }),
            Style::Dim.of(audit.format_version.map_or("-".to_owned(), |version| version.to_string())),
        ];
        row.extend(audit.checks().map(|(_, check)| state_style(check.state).of(check.state)));
        row.push(Style::Plain.of(&audit.file_states));
        row.push(Style::Plain.of(&audit.run));
        row
    };
    console.table(&std::iter::once(heading.to_vec()).chain(audits.iter().map(row)).collect::<Vec<_>>());
    let count = |conclusion| {
        Some(audits.iter().filter(|audit| audit.conclusion == conclusion).count()).filter(|count| *count > 0)
    };
    let counts: Vec<String> =
        Conclusion::ALL.iter().filter_map(|conclusion| Some(format!("{} {conclusion}", count(*conclusion)?))).collect();
    console.out(&[Style::Bold.of(format!("{} runs: {}", audits.len(), counts.join("; ")))]);
    let with_notes = audits.iter().filter(|audit| !audit.notes.is_empty()).count();
    if with_notes > 0 {
        let text =
            format!("{with_notes} of them have notes on what was taken on trust; verify one alone, or give --json.");
        console.out(&[Style::Dim.of(text)]);
    }
    if audits.iter().all(|audit| audit.signature.state == State::NotChecked) {
        console.out(&[Style::Dim.of("The origin was not checked; give --signers or --manifest-sha256.")]);
    }
}

/// What the table has no column for.
fn print_chain_and_inputs(audits: &[FullAudit], args: &Verify, console: &Console) {
    let count =
        |state_of: fn(&FullAudit) -> State, state| audits.iter().filter(|audit| state_of(audit) == state).count();
    if !args.inputs.is_empty() {
        let [same, other, unchecked] =
            [State::Holds, State::Broken, State::NotChecked].map(|state| count(|audit| audit.inputs.state, state));
        let style = if other > 0 { Style::Bad } else { Style::Plain };
        console.out(&[style.of(format!(
            "inputs: those of {same} match, those of {other} differ, and {unchecked} have none to check"
        ))]);
    }
    if !args.protocol.is_empty() {
        let [same, other] = [State::Holds, State::Broken].map(|state| count(|audit| audit.protocol.state, state));
        let style = if other > 0 { Style::Bad } else { Style::Plain };
        console.out(&[style.of(format!("protocol: {same} ran yours, and {other} did not"))]);
    }
    // Many runs of an older release would all say the same.
    let mut remarks = HashSet::new();
    for audit in audits.iter().filter(|audit| audit.format_version.is_some()) {
        let folder = campaign_evidence::folder_of(audit.run.as_ref()).display();
        for problem in &audit.chain.problems {
            console.out(&[Style::Bad.of("chain broken"), Style::Plain.of(format!(" in {folder}: {problem}"))]);
        }
        if audit.chain.state == State::NotChecked && remarks.insert(&audit.chain.detail) {
            console.out(&[Style::Dim.of(format!("chain: {}: {}", audit.run, audit.chain.detail))]);
        }
    }
    let links = count(|audit| audit.chain.state, State::Holds);
    if links > 0 && count(|audit| audit.chain.state, State::Broken) == 0 {
        console.out(&[Style::Dim.of("The chain is whole. It cannot show that the newest runs were withheld.")]);
    }
}

/// Checks the run at `path`, and holds it to its pointer if `path` is one.
pub fn audit_path(path: &Path, run: &StoredRun) -> FullAudit {
    let is_pointer = path.is_file() && !path.ends_with(layout::MANIFEST);
    let target = if is_pointer { Target::pointer(path) } else { Target::folder(run.path()) };
    audit_in_full(&target, &Trust::default(), None)
}
