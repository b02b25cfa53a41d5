//! What a run says of the files that it depended on.

use std::fs;

use crate::support::*;

/// The server is `server.sh`, which the protocol names only on the command line.
fn with_script(sandbox: &Sandbox, rest: Value) -> Value {
    sandbox.write("server.sh", format!("exec {}", testserver()));
    merged(
        json!({"experiment": "t", "server": {"command": "sh", "args": ["./server.sh"]}, "cases": [echo("a")]}),
        &rest,
    )
}

fn inputs_of(run: &Run) -> Value {
    read_json(run.folder.join("run.json"))["inputs"].take()
}

fn paths_of(run: &Run) -> Vec<Value> {
    inputs_of(run)["files"].as_array().unwrap().iter().map(|file| file["path"].clone()).collect()
}

#[test]
fn globs_and_the_command_line_are_hashed_and_can_be_checked_elsewhere() {
    let sandbox = Sandbox::new();
    sandbox.write("src/a.py", "a").write("src/deep/b.py", "b").write("src/c.txt", "").write("odd [1]/d", "d");
    let run = sandbox.run(
        &with_script(&sandbox, json!({"inputs": ["src/**/*.py", "${{ protocol.dir }}/odd [1]", "src/../src/a.py"]})),
        &[],
    );
    assert_eq!(paths_of(run.passed()), ["odd [1]/d", "server.sh", "src/a.py", "src/deep/b.py"]);
    assert_eq!(inputs_of(&run)["files"][2], json!({"path": "src/a.py", "bytes": 1, "sha256": sha256(b"a")}));
    run.never_holds(sandbox.path("").to_str().unwrap());

    let verify = || sandbox.campaign(&["verify", run.path(), "--inputs", "."]);
    verify().exits(0).on_stdout("4 inputs match");
    fs::remove_file(sandbox.write("src/a.py", "x").path("src/deep/b.py")).unwrap();
    verify().exits(1).on_stdout("changed: src/a.py").on_stdout("missing: src/deep/b.py");
    sandbox.campaign(&["verify", run.path()]).exits(0);
}

#[test]
fn a_file_from_elsewhere_is_recorded_without_its_folder() {
    let (sandbox, elsewhere) = (Sandbox::new(), Sandbox::new());
    elsewhere.write("settings.toml", "x");
    let sandbox = sandbox.with_env("FAR", elsewhere.path("settings.toml").to_str().unwrap());
    let mut protocol = with_script(&sandbox, json!({}));
    protocol["server"]["args"] = json!(["server.sh", "--config=${{ env.FAR }}", "big"]);
    fs::File::create(sandbox.path("big")).unwrap().set_len((64 << 20) + 1).unwrap();
    let run = sandbox.run(&protocol, &[]);
    assert_eq!(paths_of(&run), ["server.sh", "settings.toml"]);
    let far = elsewhere.path("");
    run.never_holds(far.file_name().unwrap().to_str().unwrap());
    sandbox
        .campaign(&["verify", run.path(), "--inputs", "."])
        .exits(0)
        .on_stdout("1 lay elsewhere, and are not checked");
    let both = ["verify", run.path(), "--inputs", ".", "--inputs", far.to_str().unwrap()];
    sandbox.campaign(&both).exits(0).on_stdout("2 inputs match");
    elsewhere.write("settings.toml", "y");
    sandbox.campaign(&both).exits(1).on_stdout("changed: settings.toml");
}

#[test]
fn a_glob_without_a_match_is_refused_before_anything_starts() {
    let sandbox = Sandbox::new();
    for glob in ["src/*.py", "absent.py", "${{ protocol.dir }}/*.py", "[a"] {
        sandbox.write("p.json", with_script(&sandbox, json!({"inputs": [glob]})));
        sandbox.campaign(&["run", "p.json"]).exits(2).on_stderr("`inputs` has `");
        assert!(!sandbox.path("validation").exists());
    }
    sandbox.campaign(&["check", "p.json"]).exits(2).on_stderr("is no glob");
    let run = sandbox.run(&of_cases(json!([echo("a")])), &[]);
    sandbox.campaign(&["verify", run.path(), "--inputs", "."]).exits(2).on_stderr("--inputs checked nothing");
}

#[test]
fn an_input_that_changes_during_the_run_is_reported() {
    let sandbox = Sandbox::new();
    ["edited", "gone", "kept", "restored"].iter().for_each(|name| _ = sandbox.write(&format!("data/{name}"), "x"));
    let meddle = json!({"name": "a", "exec": ["sh", "-c", "cd data; sleep 0.02; printf y > edited; rm gone; printf y > restored; printf x > restored"]});
    let run = sandbox.run(&with_script(&sandbox, json!({"inputs": ["data/*"], "cases": [meddle]})), &[]);
    run.on_stderr("the input data/edited changed during the run")
        .on_stderr("data/gone was removed")
        .on_stderr("data/restored was touched");
    assert_eq!(inputs_of(&run)["changed"], json!(["data/edited", "data/gone", "data/restored"]));
    assert_eq!(inputs_of(&run)["files"][0]["sha256"], sha256(b"x"));
    sandbox.campaign(&["verify", run.path()]).on_stdout("3 input(s) changed during the run");
}

#[test]
fn the_repository_is_recorded_and_the_evidence_in_it_is_no_change() {
    let sandbox = Sandbox::new();
    let protocol = with_script(&sandbox, json!({"inputs": ["**/*.sh"]}));
    let git = |script: &str| Finished::of(sandbox.program("sh").args(["-c", script])).exits(0).stdout.clone();
    sandbox.run(&protocol, &[]);
    sandbox.write("validation/stray.sh", "").write("README", "a");
    let commit = git(
        "git init -q && git add . && git -c user.name=n -c user.email=n@example.org commit -qm m && git rev-parse HEAD",
    );
    let state = || inputs_of(&sandbox.run(&protocol, &[]))["repositories"].take();
    let expected = |has_changes| json!([{"of": "server.sh", "commit": commit.trim(), "has_changes": has_changes}]);
    assert_eq!([state(), state()], [expected(false), expected(false)]);
    sandbox.write("README", "b");
    assert_eq!(state(), expected(true));
    sandbox.write("README", "a").write("untracked.sh", "");
    assert_eq!(state(), expected(true));
}

#[test]
fn a_base_adds_its_inputs_and_resume_refuses_changed_ones() {
    let sandbox = Sandbox::new();
    sandbox.write("base/base.json", json!({"inputs": ["*.txt"]})).write("base/a.txt", "a").write("b.txt", "b");
    let protocol = with_script(&sandbox, json!({"extends": "base/base.json", "inputs": ["b.txt"], "rounds": 2}));
    let run = sandbox.run(&protocol, &[]);
    assert_eq!(paths_of(&run), ["b.txt", "base/a.txt", "server.sh"]);
    sandbox.run(&protocol, &["--resume", run.path()]).passed();
    sandbox.write("b.txt", "other");
    sandbox.campaign(&["run", "p.json", "--resume", run.path()]).exits(2).on_stderr("the input b.txt is not as it was");
}
