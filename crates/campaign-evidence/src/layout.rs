//! The names in a run folder.

/// The format of the evidence that a new run makes.
pub const FORMAT_VERSION: u64 = 3;

pub const PROTOCOL: &str = "protocol.json";
pub const CATALOG: &str = "catalog.json";
pub const RUN: &str = "run.json";
pub const SUMMARY: &str = "summary.json";
pub const MANIFEST: &str = "manifest.json";
pub const SIGNATURE: &str = "manifest.json.sig";
pub const TRANSCRIPT: &str = "transcript.jsonl";
/// What happened besides the lines of the transcript. Format 1 has no such file.
pub const EVENTS: &str = "run-events.jsonl";
pub const STDERR: &str = "server-stderr.log";
pub const RECEIPTS: &str = "receipts";
/// The runner's, in a run that repeats a case.
pub const TRIALS: &str = "trials";
/// The runner's, in a run that is made of rounds.
pub const ARMS: &str = "arms";
/// The runner's, in a run with named servers.
pub const SERVERS: &str = "servers";
/// The runner's, in a run with services.
pub const SERVICES: &str = "services";
pub const WORKSPACE: &str = "workspace";
pub const POINTER: &str = "latest.json";
/// Copies of the files that the protocol reads.
pub const INPUTS: &str = "protocol-inputs";
pub const SNAPSHOT: &str = "protocol-inputs/snapshot.json";
/// Where a changed file of the runner's is kept.
pub const TAMPERED: &str = "tampered-files";
/// Starts the name of whatever is still being written.
pub const PARTIAL: &str = ".campaign-partial";

/// Every run has these from its start, also the one around rounds.
#[doc(hidden)]
pub const OF_EVERY_RUN: [&str; 5] = [PROTOCOL, RUN, TRANSCRIPT, EVENTS, STDERR];

pub fn rows(case: &str) -> String {
    format!("{INPUTS}/rows/{case}.json")
}

pub fn golden(case: &str) -> String {
    format!("{INPUTS}/golden/{case}.json")
}

pub fn receipt(seq: u64, case: &str) -> String {
    format!("{RECEIPTS}/{seq:02}_{case}.json")
}

pub fn catalog_of(server: &str) -> String {
    format!("{SERVERS}/{server}/{CATALOG}")
}

/// That of the first server is [`STDERR`].
pub fn stderr_of(server: &str) -> String {
    format!("{SERVERS}/{server}/{STDERR}")
}

pub fn log_of_service(service: &str) -> String {
    format!("{SERVICES}/{service}.log")
}

pub fn snapshot_of(server: &str) -> String {
    format!("{INPUTS}/snapshots/{server}.json")
}

pub fn trials(case: &str) -> String {
    format!("{TRIALS}/{case}.jsonl")
}

/// Whether `path` is the top-level `folder`, or lies in it.
pub fn is_in(folder: &str, path: &str) -> bool {
    path.split('/').next().is_some_and(|top| top.eq_ignore_ascii_case(folder))
}

/// Whether only the runner may write at `path`.
pub fn is_reserved(path: &str) -> bool {
    is_reserved_in_format_1(path) || is_in(EVENTS, path)
}

pub fn is_reserved_in_format_1(path: &str) -> bool {
    let top = path.split('/').next().unwrap_or_default();
    let names = [PROTOCOL, CATALOG, RUN, SUMMARY, MANIFEST, SIGNATURE, TRANSCRIPT, STDERR, RECEIPTS, INPUTS, TAMPERED];
    top.starts_with(PARTIAL) || names.iter().any(|name| name.eq_ignore_ascii_case(top))
}

/// `path` without empty and `.` components, or `None` if it could leave its folder.
pub fn normalize(path: &str) -> Option<String> {
    let parts: Vec<&str> = path.split('/').filter(|part| !part.is_empty() && *part != ".").collect();
    let stays = !path.starts_with('/') && !path.contains('\0') && !parts.is_empty() && !parts.contains(&"..");
    stays.then(|| parts.join("/"))
}

pub fn experiment_folder(experiment: &str) -> String {
    let name: String = experiment.chars().map(|c| if c.is_alphanumeric() { c } else { '_' }).collect();
    format!("experiment_{name}")
}

pub fn is_campaign_id(id: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '-' | '.');
    (1..=128).contains(&id.len()) && id.chars().all(allowed) && !id.starts_with(['.', '-']) && id != POINTER
}

/// Whether macOS puts such a file into folders that it copies or shows.
pub fn is_left_by_macos(path: &str) -> bool {
    path.split('/').any(|name| name == ".DS_Store" || name == "__MACOSX" || name.starts_with("._"))
}
