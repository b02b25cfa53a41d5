use anyhow::Result;
use campaign_evidence::{AllowedSigners, parallel_map};
use campaign_verify::{Audit, Conclusion, FullAudit, State, Trust, audit_in_full, discover};

use crate::args::Verify;
use crate::console::{Console, Style};
use crate::exit::Exit;

pub fn verify(args: &Verify, console: &Console) -> Result<Exit> {
    let trust = Trust {
        signers: args.signers.as_deref().map(AllowedSigners::load).transpose()?,
        manifest_sha256: args.manifest_sha256.clone(),
    };
    for why in trust.signers.iter().flat_map(AllowedSigners::skipped) {
        console.complain(Style::Warn, "warning:", &format!("in the file of --signers, {why}; it is skipped"));
    }
    let (mut targets, mut exit) = (Vec::new(), Exit::Success);
    for path in &args.paths {
        match discover(path) {
            Ok(found) => targets.extend(found),
            Err(error) => {
                console.complain(Style::Bad, "error:", &error.to_string());
                exit = Exit::Usage;
            }
        }
    }
    let several = targets.len() > 1;
    let bar = several.then(|| console.bar("runs", targets.len())).flatten();
    if several && bar.is_none() {
        console.err(&[Style::Dim.of(format!("verifying {} runs", targets.len()))]);
    }
    let audits = parallel_map(&targets, None, |(): &mut (), target| {
        let audit = audit_in_full(target, &trust, (targets.len() > 4).then_some(1));
        bar.iter().for_each(|bar| bar.inc(1));
        audit
    });
    drop(bar);
    if args.json.json {
        audits.iter().for_each(|audit| console.json(audit));
    } else {
        audits
            .iter()
            .filter(|audit| !several || !audit.conclusion.is_sound())
            .for_each(|audit| print_audit(audit, console));
        if several {
            print_table(&audits, console);
        }
    }
    Ok(audits.iter().map(|audit| exit_of(audit)).fold(exit, Exit::max))
}

pub fn exit_of(audit: &Audit) -> Exit {
    if audit.conclusion == Conclusion::Unsupported { Exit::Usage } else { Exit::unless(!audit.conclusion.is_sound()) }
}

fn conclusion_style(conclusion: Conclusion) -> Style {
    [Style::Good, Style::Warn, Style::Warn, Style::Bad, Style::Bad][conclusion as usize]
}

fn state_style(state: State) -> Style {
    [Style::Good, Style::Bad, Style::Dim][state as usize]
}

pub fn print_audit(audit: &FullAudit, console: &Console) {
    console.out(&[
        Style::Bold.of(&audit.run),
        Style::Plain.of(": "),
        conclusion_style(audit.conclusion).of(audit.conclusion),
        Style::Dim.of(audit.format_version.map(|version| format!(" (evidence format {version})")).unwrap_or_default()),
    ]);
    for (name, check) in audit.checks() {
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
    let heading = ["result", "status", "format", "files", "agreement", "receipts", "verdict", "signature", "run"]
        .map(|title| Style::Dim.of(title));
    let row = |audit: &FullAudit| {
        let result = audit.conclusion.to_string();
        let mut row = vec![
            conclusion_style(audit.conclusion).of(result.split(',').next().unwrap_or_default()),
            audit.status.map_or(Style::Dim.of("-"), |status| Style::from(status).of(status)),
            Style::Dim.of(audit.format_version.map_or("-".to_owned(), |version| version.to_string())),
        ];
        row.extend(audit.checks().map(|(_, check)| state_style(check.state).of(check.state)));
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
