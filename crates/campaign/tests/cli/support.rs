//! A sandbox to run the program in.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
pub use serde_json::{Value, json};
use sha2::{Digest, Sha256};

pub const CAMPAIGN: &str = env!("CARGO_BIN_EXE_campaign");

pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap().join(path)
}

pub fn testserver() -> String {
    let path = Path::new(CAMPAIGN).with_file_name("campaign-testserver");
    assert!(path.exists(), "the test server is not built; run `cargo test --workspace`");
    path.to_str().unwrap().to_owned()
}

/// A protocol for the test server with `flags`, plus the keys of `rest`.
pub fn protocol(flags: &[&str], mut rest: Value) -> Value {
    rest["experiment"] = rest.get("experiment").cloned().unwrap_or("t".into());
    (rest["server"]["command"], rest["server"]["args"]) = (testserver().into(), flags.into());
    rest
}

/// The same protocol, with the test server behind HTTP.
pub fn over_http(mut protocol: Value) -> Value {
    protocol["server"]["args"].as_array_mut().unwrap().extend(["--http".into(), "${{ run.port }}".into()]);
    protocol["server"]["url"] = "http://127.0.0.1:${{ run.port }}/mcp".into();
    protocol
}

/// A client's request, as a line.
pub fn request(id: Value, method: &str, params: Value) -> String {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).to_string() + "\n"
}

/// `base` with the keys of `more`.
pub fn merged(mut base: Value, more: &Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

pub fn of_cases(cases: Value) -> Value {
    protocol(&[], json!({"cases": cases}))
}

pub fn echo(name: &str) -> Value {
    json!({"name": name, "tool": "echo", "arguments": {"v": name}, "expect": format!("payload.v == '{name}'")})
}

/// A case in which the server runs a shell script in the run folder.
pub fn script(name: &str, script: &str) -> Value {
    json!({"name": name, "tool": "sh", "arguments": {"script": format!("cd '${{{{ run.dir }}}}' && {script}")}, "expect": "payload.ok"})
}

/// The case `a`, with `repeat` and the keys of `more`.
pub fn repeated(tool: &str, repeat: Value, more: Value) -> Value {
    merged(json!({"name": "a", "tool": tool, "repeat": repeat}), &more)
}

pub fn fake_token() -> String {
    format!("ghp_{}", &sha256(b"not a real token")[..36])
}

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

pub fn read_json(path: impl AsRef<Path>) -> Value {
    campaign_json::parse(&fs::read_to_string(path).unwrap(), campaign_json::Limits::STORED).unwrap()
}

pub fn edit_json(path: impl AsRef<Path>, edit: impl FnOnce(&mut Value)) {
    let mut json = read_json(&path);
    edit(&mut json);
    fs::write(path, format!("{json:#}\n")).unwrap();
}

/// Everything below `folder` but folders.
pub fn files_below(folder: &Path) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().map(Result::unwrap);
    entries.filter(|entry| !entry.file_type().is_dir()).map(walkdir::DirEntry::into_path).collect()
}

pub fn copy_folder(from: &Path, to: &Path) {
    for file in files_below(from) {
        let copy = to.join(file.strip_prefix(from).unwrap());
        fs::create_dir_all(copy.parent().unwrap()).unwrap();
        fs::write(copy, fs::read(file).unwrap()).unwrap();
    }
}

/// Redoes every hash, as a forger would.
pub fn rehash(folder: &Path) {
    let listed = files_below(folder).into_iter().filter(|file| *file != folder.join("manifest.json")).map(|file| {
        let bytes = fs::read(&file).unwrap();
        json!({"path": file.strip_prefix(folder).unwrap(), "bytes": bytes.len(), "sha256": sha256(&bytes)})
    });
    let files: Value = listed.collect();
    edit_json(folder.join("manifest.json"), |manifest| manifest["files"] = files);
}

/// The folder of a run of the experiment `t` with `--campaign-id r`.
pub const RUN: &str = "validation/experiment_t/r";

pub fn send(child: &Child, signal: Signal) {
    kill_process(Pid::from_child(child), signal).unwrap();
}

pub fn wait_for_call(sandbox: &Sandbox, tool: &str) {
    wait_until("the call is sent", || {
        std::fs::read_to_string(sandbox.path(&format!("{RUN}/transcript.jsonl"))).is_ok_and(|text| text.contains(tool))
    });
}

pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// A zombie counts as gone.
pub fn is_running(pid: &str) -> bool {
    let state = Command::new("ps").args(["-o", "stat=", "-p", pid.trim()]).output().unwrap().stdout;
    state.trim_ascii().first().is_some_and(|state| *state != b'Z')
}

#[derive(Debug)]
pub struct Finished {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Finished {
    fn from(output: Output) -> Finished {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Finished {
            code: output.status.code().unwrap_or(-1),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

impl std::fmt::Display for Finished {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "--- stdout\n{}--- stderr\n{}", self.stdout, self.stderr)
    }
}

impl Finished {
    pub fn of(command: &mut Command) -> Finished {
        command.output().unwrap().into()
    }

    #[track_caller]
    pub fn exits(&self, code: i32) -> &Self {
        assert_eq!(self.code, code, "{self}");
        self
    }

    #[track_caller]
    pub fn on_stdout(&self, text: &str) -> &Self {
        assert!(self.stdout.contains(text), "{text:?} is not on stdout:\n{self}");
        self
    }

    #[track_caller]
    pub fn on_stderr(&self, text: &str) -> &Self {
        assert!(self.stderr.contains(text), "{text:?} is not on stderr:\n{self}");
        self
    }

    #[track_caller]
    pub fn never_says(&self, text: &str) -> &Self {
        assert!(!self.stdout.contains(text) && !self.stderr.contains(text), "{text:?} is in:\n{self}");
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

/// A sealed run that has been verified.
pub struct Run {
    pub finished: Finished,
    pub folder: PathBuf,
    pub summary: Value,
    /// Keeps the folder, also where the sandbox has gone out of scope.
    _sandbox: Arc<tempfile::TempDir>,
}

impl std::ops::Deref for Run {
    type Target = Finished;

    fn deref(&self) -> &Finished {
        &self.finished
    }
}

impl Run {
    pub fn path(&self) -> &str {
        self.folder.to_str().unwrap()
    }

    pub fn receipts(&self, case: &str) -> Vec<Value> {
        let mut receipts: Vec<Value> = files_below(&self.folder.join("receipts"))
            .iter()
            .map(read_json)
            .filter(|receipt| receipt["case"] == case)
            .collect();
        receipts.sort_by_key(|receipt| receipt["seq"].as_u64());
        receipts
    }

    pub fn receipt(&self, case: &str) -> Value {
        self.receipts(case).pop().unwrap()
    }

    pub fn trials(&self, case: &str) -> Vec<Value> {
        self.text(&format!("trials/{case}.jsonl")).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub fn text(&self, file: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.folder.join(file)).unwrap()).into_owned()
    }

    /// The messages with this method that the runner sent.
    pub fn sent(&self, method: &str) -> Vec<Value> {
        let entries = self
            .text("transcript.jsonl")
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect::<Vec<Value>>();
        let sent = entries
            .iter()
            .filter(|entry| entry["direction"] == "sent")
            .map(|entry| serde_json::from_str::<Value>(entry["line"].as_str().unwrap()).unwrap());
        sent.filter(|message| message["method"] == method).collect()
    }

    #[track_caller]
    pub fn ended(&self, case: &str, outcome: &str) -> &Self {
        assert_eq!(self.receipt(case)["outcome"], outcome, "{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn has(&self, status: &str, blockers: &[&str]) -> &Self {
        assert_eq!(
            (&self.summary["status"], &self.summary["blockers"]),
            (&json!(status), &json!(blockers)),
            "{}",
            self.stderr
        );
        self
    }

    /// Neither in a file of the run nor on the terminal.
    #[track_caller]
    pub fn never_holds(&self, text: &str) -> &Self {
        for file in files_below(&self.folder) {
            assert!(!String::from_utf8_lossy(&fs::read(&file).unwrap()).contains(text), "{text:?} is in {file:?}");
        }
        assert!(!self.stderr.contains(text), "{text:?} is in:\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn passed(&self) -> &Self {
        self.has("passed", &[]).exits(0);
        self
    }
}

pub struct Sandbox {
    dir: Arc<tempfile::TempDir>,
    env: Vec<(String, String)>,
    /// Shell commands, such as `ulimit`, that come before the program.
    prelude: String,
    campaign: PathBuf,
}

impl Sandbox {
    pub fn new() -> Sandbox {
        Sandbox {
            dir: tempfile::tempdir().unwrap().into(),
            env: Vec::new(),
            prelude: String::new(),
            campaign: CAMPAIGN.into(),
        }
    }

    /// With the program that `cargo build --profile ci` makes.
    pub fn optimized() -> Sandbox {
        Sandbox {
            campaign: Path::new(CAMPAIGN).parent().unwrap().with_file_name("ci").join("campaign"),
            ..Sandbox::new()
        }
    }

    pub fn with_env(mut self, name: &str, value: &str) -> Sandbox {
        self.env.push((name.into(), value.into()));
        self
    }

    pub fn with_prelude(self, prelude: &str) -> Sandbox {
        Sandbox { prelude: prelude.into(), ..self }
    }

    pub fn capped() -> Sandbox {
        Sandbox::new().with_prelude("ulimit -v 1000000;")
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.dir.path().join(path)
    }

    pub fn write(&self, path: &str, content: impl ToString) -> &Self {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), content.to_string()).unwrap();
        self
    }

    /// Any program, in the sandbox and with a clean environment.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.dir.path()).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        command.env("HOME", self.path("home")).envs(self.env.clone()).stdin(Stdio::null());
        command
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = self.program(if self.prelude.is_empty() { &self.campaign } else { Path::new("sh") });
        if !self.prelude.is_empty() {
            command.args(["-c", &format!("{} exec \"$0\" \"$@\"", self.prelude)]).arg(&self.campaign);
        }
        command.args(args).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn campaign(&self, args: &[&str]) -> Finished {
        Finished::of(&mut self.command(args))
    }

    /// With `input` on its stdin.
    pub fn fed(&self, args: &[&str], input: &str) -> Finished {
        Finished::of(self.write("input", input).command(args).stdin(fs::File::open(self.path("input")).unwrap()))
    }

    /// The run in `folder`, of a command whose stdout is not ours.
    pub fn sealed_in(&self, folder: &str, finished: Finished) -> Run {
        self.campaign(&["verify", folder]).exits(0).on_stdout("intact");
        let folder = self.path(folder);
        Run { summary: read_json(folder.join("summary.json")), folder, finished, _sandbox: self.dir.clone() }
    }

    /// A program in a network of its own, which has loopback and nothing else.
    pub fn isolated(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.program("unshare");
        command.args(["--net", "sh", "-c", "ip link set lo up && exec \"$0\" \"$@\""]).arg(program);
        command
    }

    pub fn start(&self, protocol: &Value, args: &[&str]) -> Child {
        self.write("p.json", format!("{protocol:#}")).command(&[&["run", "p.json"], args].concat()).spawn().unwrap()
    }

    pub fn run(&self, protocol: &Value, args: &[&str]) -> Run {
        self.finish(self.start(protocol, args))
    }

    pub fn run_file(&self, path: &str, args: &[&str]) -> Run {
        self.sealed(self.campaign(&[&["run", repository(path).to_str().unwrap()], args].concat()))
    }

    pub fn finish(&self, child: Child) -> Run {
        self.sealed(child.wait_with_output().unwrap().into())
    }

    /// For the run [`RUN`], which may have been killed.
    pub fn finish_or_seal(&self, child: Child) -> Run {
        let finished = Finished::from(child.wait_with_output().unwrap());
        if self.path(RUN).join("manifest.json").exists() {
            return self.sealed_in(RUN, finished);
        }
        self.sealed(self.campaign(&["seal", RUN]))
    }

    /// However a run ended, its evidence must verify.
    pub fn sealed(&self, finished: Finished) -> Run {
        assert!(!finished.stdout.is_empty(), "no run was sealed: {finished:?}");
        self.sealed_in(finished.stdout.clone().trim(), finished)
    }
}

/// `serve --http` of a run, until this is dropped.
pub struct Served {
    child: Child,
    pub url: String,
}

impl Served {
    pub fn of(sandbox: &Sandbox, run: &str) -> Served {
        let mut child = sandbox.command(&["serve", run, "--http"]).spawn().unwrap();
        let mut url = String::new();
        std::io::BufRead::read_line(&mut std::io::BufReader::new(child.stdout.take().unwrap()), &mut url).unwrap();
        Served { child, url: url.trim().to_owned() }
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
