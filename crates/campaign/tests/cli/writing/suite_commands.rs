//! `call`, `eval`, `coverage` and `prune`.

use crate::support::*;

const TOOLS: &str = r#"[{"name": "echo", "description": "Says it back.", "inputSchema": {"required": ["text"], "properties": {
    "text": {"type": "string"}, "n": {"type": "integer"}, "code": {"anyOf": [{"type": "string"}, {"type": "null"}]}, "list": {"type": "array"}}}},
    {"name": "refuse", "inputSchema": {}}]"#;

#[test]
fn call_types_its_values_by_the_schema_and_keeps_nothing() {
    let (sandbox, server) = (Sandbox::new(), testserver());
    let call = |words: &[&str]| sandbox.campaign(&[&["call"], words, &["--", &server, "--tools", TOOLS]].concat());
    let payload = call(&["echo", "text=${{ env.HOME }}=1", "n=2", "code=007", "list=[1]"]).exits(0).json();
    assert_eq!(payload, json!({"text": "${{ env.HOME }}=1", "n": 2, "code": "007", "list": [1]}));
    assert_eq!(call(&["echo", "text=12"]).json(), json!({"text": "12"}));
    call(&["echo", &format!("text={}", fake_token())]).exits(0).never_says(&fake_token());
    call(&["refuse"]).exits(1).on_stderr("rpc_error");
    call(&["echo", "text"]).exits(2).on_stderr("NAME=VALUE");
    call(&[]).exits(0).on_stdout("echo text=STRING [n=INTEGER]").on_stdout("Says it back.");
    sandbox.campaign(&["call", "--", "no-such-program"]).exits(4).on_stderr("no-such-program");
    assert_eq!(files_below(&sandbox.path("")), Vec::<std::path::PathBuf>::new());
}

#[test]
fn call_obeys_a_protocols_setup_defaults_and_approvals() {
    let sandbox = Sandbox::new();
    let rest = json!({
        "setup": [{"name": "s", "exec": ["touch", "prepared"]}], "cases": [{"name": "a", "exec": ["touch", "ran"]}],
        "defaults": {"arguments": {"n": 5}}, "approvals": [{"tool": "echo"}],
    });
    sandbox.write("p.json", protocol(&["--tools", TOOLS], rest));
    sandbox.campaign(&["call", "p.json", "echo", "text=a"]).exits(1).on_stderr("--approve echo");
    assert_eq!(
        sandbox.campaign(&["call", "p.json", "echo", "text=a", "--approve", "echo"]).exits(0).json(),
        json!({"text": "a", "n": 5})
    );
    assert_eq!(["prepared", "ran", "validation"].map(|path| sandbox.path(path).exists()), [true, false, false]);
}

#[test]
fn eval_and_coverage_read_a_stored_run() {
    let sandbox = Sandbox::new();
    let cases = json!([{"name": "a", "tool": "echo", "arguments": {"text": "x", "n": 3}}, {"name": "b", "tool": "refuse", "when": "false"}]);
    let run = sandbox.run(&protocol(&["--tools", TOOLS], json!({"cases": cases})), &[]);
    let eval = |expression: &str| sandbox.campaign(&["eval", run.path(), expression]);
    assert_eq!(
        eval("[cases.a.payload.n, size(receipts), 'workspace/x' in files]").exits(0).json(),
        json!([3, 2, false])
    );
    eval("cases.a.payload.m").exits(1).on_stderr("`n`");
    eval("cases.c").exits(2).on_stderr("unknown case");
    let coverage = sandbox.campaign(&["coverage", "validation", "--json"]).exits(0).json();
    assert_eq!(
        (&coverage["uncalled_tools"], &coverage["unsent_arguments"]),
        (&json!(["refuse"]), &json!({"echo": ["code", "list"]}))
    );
}

#[test]
fn prune_keeps_the_newest_the_latest_and_the_unsealed() {
    let sandbox = Sandbox::new();
    let run = |id: &str, flags: &[&str]| {
        sandbox.run(&of_cases(json!([echo("a")])), &[&["--campaign-id", id], flags].concat()).folder
    };
    let runs =
        [run("z", &[]), run("open", &[]), run("latest", &[]), run("p1", &["--only", "a"]), run("p2", &["--only", "a"])];
    std::fs::remove_file(runs[1].join("manifest.json")).unwrap();
    sandbox.campaign(&["prune", "--keep", "1", "--dry-run"]).exits(0).on_stderr("would delete 2 runs");
    assert!(runs.iter().all(|run| run.exists()));
    sandbox.campaign(&["prune", "--keep", "1"]).exits(0);
    assert_eq!(runs.map(|run| run.exists()), [false, true, true, false, true]);
}
