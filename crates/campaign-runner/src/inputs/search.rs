//! Finds the input files of a run.

use std::path::{Path, PathBuf};

use campaign_course::render::Renderer;
use campaign_mcp::Launch;
use campaign_protocol::{GlobError, InputGlob, Loaded, settings};

use super::names::way_to;
use crate::driving::scope::Templates;
use crate::error::Error;
use crate::planning::plan::Plan;

/// A larger file on a command line is more likely a model or a database than code. `inputs` can still name it.
const MAX_NAMED_BYTES: u64 = 64 << 20;
const STREAMS: [&str; 5] = ["/dev/stdin", "/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"];
const MAX_FILES: usize = 100_000;

pub struct Found {
    /// With every link resolved.
    pub real: PathBuf,
    /// As the evidence has it.
    pub name: String,
    /// Whether `name` is only the end of its path.
    pub is_elsewhere: bool,
}

impl Found {
    /// If there is no way from `dir` to `path` that can be written down, its name is what follows `root`.
    fn new(path: &Path, root: &Path, dir: &Path) -> Option<Found> {
        let way = way_to(path, dir);
        let below_root = path.strip_prefix(root).ok().filter(|rest| !rest.as_os_str().is_empty());
        let name = way.as_deref().or(below_root).or(path.file_name().map(Path::new))?;
        let name = name.to_string_lossy().into_owned();
        Some(Found { real: path.canonicalize().ok()?, name, is_elsewhere: way.is_none() })
    }
}

/// No glob reaches into `out`, or a run would depend on the runs before it.
pub fn find(loaded: &Loaded, plan: &Plan, out: &Path) -> Result<Vec<Found>, Error> {
    let refuse = |why: String| Error::Usage(plan.redactor.quiet().text(&why).into_owned());
    let templates = Templates::at_startup(&plan.surroundings, &plan.redactor);
    let mut found = Vec::new();
    for template in &loaded.protocol.inputs {
        let glob = templates.read("inputs", template, settings::name).map_err(|why| refuse(why.to_string()))?;
        let matches = matches_of(&glob, &loaded.dir, out);
        found.extend(matches.map_err(|why| refuse(format!("`inputs` has `{glob}`, which {why}")))?);
        if found.len() > MAX_FILES {
            return Err(refuse(format!("with `{glob}`, `inputs` is past the limit of {MAX_FILES} files; narrow it")));
        }
    }
    for server in &plan.servers {
        found.extend(on_command_line(&server.launch));
    }
    Ok(found)
}

fn matches_of(glob: &str, dir: &Path, out: &Path) -> Result<Vec<Found>, GlobError> {
    let glob = InputGlob::new(glob, dir)?;
    let out = out.canonicalize().ok();
    let is_out = |folder: &Path| out.is_some() && folder.canonicalize().ok() == out;
    let mut found = Vec::new();
    for path in glob.files(is_out).take(MAX_FILES + 1) {
        found.extend(Found::new(&path?, &glob.root, dir));
    }
    if found.is_empty() { Err(GlobError::NoMatch) } else { Ok(found) }
}

/// The files that are an argument, or the value of one such as `--config=FILE`, and a program of the project's own.
pub fn on_command_line(launch: &Launch) -> Vec<Found> {
    let values = launch.args.iter().filter_map(|argument| Some(argument.split_once('=')?.1));
    let words = launch.args.iter().map(String::as_str).chain(values);
    let mut found: Vec<Found> = words.filter_map(|word| small_file(&launch.cwd.join(word), launch)).collect();
    // Any other program is told by `executable_sha256` alone.
    let program = launch.find(&launch.command).filter(|_| launch.command.contains('/'));
    let program = program.filter(|program| program.starts_with(&launch.base));
    let program = program.and_then(|program| small_file(&program, launch));
    found.extend(program.filter(|program| std::env::current_exe().ok().as_ref() != Some(&program.real)));
    found
}

fn small_file(path: &Path, launch: &Launch) -> Option<Found> {
    let is_small = path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() <= MAX_NAMED_BYTES);
    // What stands for a stream of ours, or cannot be read, is the server's affair.
    let is_readable = || !STREAMS.iter().any(|start| path.starts_with(start)) && std::fs::File::open(path).is_ok();
    if is_small && is_readable() { Found::new(path, path, &launch.base) } else { None }
}
