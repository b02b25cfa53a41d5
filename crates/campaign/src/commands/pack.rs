//! `pack`: a run, or a folder of runs, as one zip.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use campaign_evidence::archive::{self, Limits};
use campaign_evidence::{StoredRun, folder_of, layout, list_entries, parallel_map};
use campaign_os::Kind;
use campaign_verify::{Target, Trust, audit_in_full, discover};

use super::verify::{exit_of, print_audit};
use crate::console::{Console, Style, counted};
use crate::exit::{Exit, Unable};

pub fn pack(path: &Path, output: &Path, console: &Console) -> Result<Exit> {
    let targets = discover(path)?;
    refuse_output_in_a_run(output, &targets)?;
    let audits = parallel_map(&targets, None, |(): &mut (), target| audit_in_full(target, &Trust::default(), None));
    if let Some(audit) = audits.iter().find(|audit| !audit.conclusion.is_sound()) {
        print_audit(audit, console);
        console.complain(Style::Bad, "error:", &format!("{} does not verify, so nothing was packed", audit.run));
        return Ok(exit_of(audit));
    }
    let contents = match targets.as_slice() {
        [only] if only.path == path || path.is_file() => Contents::of_run(&only.path)?,
        _ => Contents::of_tree(path, &targets)?,
    };
    let bytes = archive::pack(contents.top.dir(), &contents.files, &contents.prefix, output).map_err(Unable::from)?;
    let limits = Limits::default();
    if bytes > limits.bytes || contents.files.len() > limits.entries {
        let advice =
            format!("it is past the limits for a zip, so a reader must raise {} or unpack it", Limits::VARIABLE);
        console.complain(Style::Warn, "warning:", &advice);
    }
    let packed = format!("packed {} with {}", counted(targets.len(), "run"), counted(contents.files.len(), "file"));
    console.err(&[Style::Dim.of(packed)]);
    console.out(&[Style::Plain.of(output.display())]);
    Ok(Exit::Success)
}

fn refuse_output_in_a_run(output: &Path, targets: &[Target]) -> Result<()> {
    let absolute = std::path::absolute(folder_of(output))?;
    let folder: PathBuf = absolute.ancestors().find_map(|start| start.canonicalize().ok()).unwrap_or_default();
    if targets.iter().filter_map(|target| target.path.canonicalize().ok()).any(|run| folder.starts_with(run)) {
        bail!("--output is inside a run, which would then no longer verify; write it elsewhere");
    }
    Ok(())
}

struct Contents {
    top: StoredRun,
    /// Below `top`.
    files: Vec<(String, Kind)>,
    /// What the zip has before each path.
    prefix: String,
}

impl Contents {
    /// The folder in the zip has the run's id, so that a renamed copy gives the same bytes.
    fn of_run(path: &Path) -> Result<Contents> {
        let top = StoredRun::folder(path)?;
        let manifest = top.json(layout::MANIFEST)?;
        let name = match manifest["campaign_id"].as_str().filter(|id| layout::is_campaign_id(id)) {
            Some(id) => id.to_owned(),
            None => path.canonicalize()?.file_name().unwrap_or_default().to_string_lossy().into_owned(),
        };
        Ok(Contents { files: list_entries(top.dir(), "")?, prefix: format!("{name}/"), top })
    }

    /// The runs and their pointers, and nothing else that lies there.
    fn of_tree(path: &Path, targets: &[Target]) -> Result<Contents> {
        let from_top = |below: &Path| below.strip_prefix(path).unwrap_or(below).to_string_lossy().into_owned();
        let mut files = Vec::new();
        for target in targets {
            let prefix = layout::normalize(&from_top(&target.path)).map(|run| run + "/").unwrap_or_default();
            files.extend(list_entries(StoredRun::folder(&target.path)?.dir(), &prefix)?);
            files.extend(target.pointer_path().map(|pointer| (from_top(pointer), Kind::File)));
        }
        // Another tool may keep one run in another.
        files.sort_by(|(a, _), (b, _)| a.cmp(b));
        files.dedup();
        Ok(Contents { top: StoredRun::folder(path)?, files, prefix: String::new() })
    }
}
