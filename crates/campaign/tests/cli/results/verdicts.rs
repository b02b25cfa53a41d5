//! Gates, statuses and the evidence of an ordinary run.

use crate::support::*;

#[test]
fn the_quickstart_passes_and_its_evidence_names_no_path_of_this_machine() {
    let sandbox = Sandbox::new();
    let run = sandbox.run_file("protocols/quickstart.json", &[]);
    run.passed().never_says("\x1b");
    for file in files_below(&run.folder) {
        let text = std::fs::read_to_string(&file).unwrap();
        assert!(
            ![sandbox.path(""), repository("")].iter().any(|path| text.contains(path.to_str().unwrap())),
            "{file:?}"
        );
    }
    let id = run.summary["campaign_id"].as_str().unwrap();
    let pointer = read_json(sandbox.path("validation/experiment_quickstart/latest.json"));
    assert_eq!(pointer["manifest"], format!("validation/experiment_quickstart/{id}/manifest.json"));
    assert_eq!(pointer["manifest_sha256"], sha256(run.text("manifest.json").as_bytes()));
    assert_eq!(std::fs::read_to_string(sandbox.path("validation/.gitattributes")).unwrap(), "* -text\n");
}

#[test]
fn an_unmet_gate_shows_its_clause_values_and_receipt() {
    let cases = json!([{"name": "write", "tool": "echo", "arguments": {"verification": "failed"}}]);
    let run =
        &protocol(&[], json!({"cases": cases, "gates": {"linted": "cases.write.payload.verification == 'passed'"}}));
    let sandbox = Sandbox::new();
    let run = sandbox.run(run, &[]);
    run.has("failed", &["linted"])
        .exits(1)
        .on_stderr(r#"cases.write.payload.verification is "failed", expected "passed""#)
        .on_stderr("receipts/01_write.json");
    sandbox.campaign(&["score", run.path()]).exits(1).on_stdout("expected \"passed\"");
}

#[test]
fn nothing_passes_by_accident() {
    let gate = |case: Value, check: &str| protocol(&[], json!({"cases": [case], "gates": {"g": check}}));
    let is_error = json!({"name": "a", "tool": "reply", "arguments": {"result": {"isError": true, "content": [{"type": "text", "text": "fine"}]}}});
    let crash = json!({"name": "a", "tool": "exit"});
    for (protocol, blocker) in [
        (gate(json!({"name": "a", "tool": "echo"}), "cases.a.payload.missing != 'x'"), "g"),
        (gate(json!({"name": "a", "tool": "echo"}), "cases.a.payload"), "g"),
        (gate(is_error.clone(), "cases.a.payload == 'fine'"), "g"),
        (gate(is_error, "true"), "case:a"),
        (gate(json!({"name": "a", "exec": ["echo", "error"]}), "!cases.a.text.contains('error')"), "g"),
        (gate(crash.clone(), "cases.a.payload.success != true"), "g"),
        (gate(crash, "cases.a.outcome == 'server_exit' && cases.a.payload != 1"), "g"),
        (gate(json!({"name": "a", "tool": "echo", "when": "false"}), "cases.a.tool == 'echo'"), "g"),
        (of_cases(json!([{"name": "a", "tool": "exit", "outcome": "tool_error"}])), "case:a"),
        (of_cases(json!([{"name": "a", "tool": "echo", "outcome": "tool_error"}])), "case:a"),
        (of_cases(json!([{"name": "a", "tool": "echo", "when": "false"}])), "run:complete"),
        (of_cases(json!([{"name": "a", "tool": "echo", "when": "1"}])), "case:a"),
    ] {
        Sandbox::new().run(&protocol, &[]).has("failed", &[blocker]).exits(1);
    }
}

#[test]
fn a_declared_outcome_is_met() {
    let cases = json!([
        {"name": "a", "tool": "refuse", "outcome": "rpc_error", "expect": "error.code == -32602"},
        {"name": "b", "tool": "refuse", "expect": "outcome == 'rpc_error'"},
    ]);
    Sandbox::new().run(&of_cases(cases), &[]).passed();
}

#[test]
fn blocked_exits_0_and_3_under_strict_and_gives_way_to_a_real_failure() {
    let cases = json!([{"name": "a", "tool": "echo", "requires": {"env": ["ABSENT"]}}, echo("b")]);
    let with_gate = |check: Value| protocol(&[], json!({"cases": cases, "gates": {"g": check}}));
    let sandbox = Sandbox::new();
    sandbox
        .run(&with_gate(json!("cases.a.payload.x == 1 && cases.b.payload.v == 'b'")), &[])
        .has("blocked", &["g"])
        .exits(0);
    sandbox
        .run(&with_gate(json!("cases.a.payload.x == 1 && cases.b.payload.v == 'c'")), &[])
        .has("failed", &["g"])
        .exits(1);
    sandbox
        .run(&with_gate(json!({"check": "false", "blocked_if": true})), &["--strict"])
        .has("blocked", &["case:a", "g"])
        .exits(3);
}

#[test]
fn params_are_typed_by_their_default_and_recorded() {
    let params = json!({"n": {"default": 1}, "s": {}, "d": {"default": "${{ params.n + 1 }}"}});
    let cases = json!([{"name": "a", "tool": "echo", "arguments": {"n": "${{ params.d }}", "s": "<${{ params.s }}> ${HOME} {{ x }}"}}]);
    let (sandbox, protocol) = (Sandbox::new(), protocol(&[], json!({"params": params, "cases": cases})));
    let run = sandbox.run(&protocol, &["--set", "n=4", "--set", "s=${{ 1 }}"]);
    assert_eq!(run.receipt("a")["payload"], json!({"n": 5, "s": "<${{ 1 }}> ${HOME} {{ x }}"}));
    assert_eq!(read_json(run.folder.join("run.json"))["params"], json!({"n": 4, "s": "${{ 1 }}", "d": 5}));
    for (set, message) in [("n=x", "must be a number"), ("n=2", "give --set s=VALUE"), ("nn=2", "did you mean `n`")] {
        sandbox.campaign(&["run", "p.json", "--out", "unused", "--set", set]).exits(2).on_stderr(message);
    }
    assert!(!sandbox.path("unused").exists());
}

#[test]
fn the_server_gets_the_environment_that_the_protocol_allows() {
    let case = |name: &str, value: Value| json!({"name": name, "tool": "env", "arguments": {"name": name}, "expect": format!("payload.value == {value}")});
    let sandbox = Sandbox::new().with_env("A", "1").with_env("B", "2").with_env("C", "3");
    let server = json!({"inherit_env": ["A", "B"], "env": {"B": null, "D": "${{ env.C }}"}});
    let cases = [case("A", json!("1")), case("B", Value::Null), case("C", Value::Null), case("D", json!("3"))];
    sandbox.run(&protocol(&[], json!({"server": server, "cases": cases})), &[]).passed();
}

#[test]
fn files_and_artifacts_reach_gates_and_the_summary() {
    let sandbox = Sandbox::new();
    sandbox.write("fixture/a.txt", "a").write("fixture/b.txt", "b");
    let from = |name: &str| format!("${{{{ run.workspace }}}}/{name}");
    let run = sandbox.run(&protocol(&[], json!({
        "files": {"workspace": {"from": "fixture"}, "kept": {"from": "fixture"}, "link": {"symlink": "kept"}},
        "cases": [script("work", "echo x >> workspace/a.txt; printf '1\\n2\\n' > workspace/rows; echo { > workspace/bad; mkdir artifacts; echo 5 > artifacts/absent")],
        "artifacts": {
            "rows": {"from": from("rows"), "parse": "jsonl"},
            "bad": {"from": from("bad"), "parse": "json", "default": []},
            "absent": {"from": "${{ cases.work.payload.nope }}", "parse": "json", "default": [7]},
        },
        "gates": {
            "files": ["files['kept'].unchanged && files['link'].unchanged && files['workspace/b.txt'].unchanged", "!files['workspace'].unchanged"],
            "artifacts": ["artifacts.rows.data == [1, 2] && artifacts.rows.bytes == 4", "!artifacts.absent.found && artifacts.absent.data == [7]"],
            "unparsed": "artifacts.bad.data == []",
            "misspelt": "files['kept/c.txt'].unchanged",
        },
        "summary": {"rows": "size(artifacts.rows.data)", "broken": "1 / 0"},
    })), &[]);
    run.has("failed", &["unparsed", "misspelt"])
        .on_stderr("the artifact bad: it does not parse")
        .on_stderr("the summary key broken is null");
    assert_eq!((&run.summary["rows"], &run.summary["broken"]), (&json!(2), &Value::Null));
}

#[test]
fn ids_are_checked_and_never_reused() {
    let (sandbox, protocol) = (Sandbox::new(), of_cases(json!([echo("a")])));
    sandbox.run(&protocol, &["--campaign-id", "one"]).passed();
    sandbox.campaign(&["run", "p.json", "--campaign-id", "one"]).exits(2).on_stderr("already exists");
    for id in ["../x", "/x", ".", "latest.json", ""] {
        sandbox.campaign(&["run", "p.json", "--campaign-id", id]).exits(2).on_stderr("cannot name a folder");
    }
}

#[test]
fn many_protocols_run_in_shards_and_the_worst_result_counts() {
    let sandbox = Sandbox::new();
    for (name, check) in [("a", "true"), ("b", "false"), ("c", "true")] {
        sandbox.write(&format!("all/{name}.json"), protocol(&[], json!({"experiment": name, "gates": {"g": check}})));
    }
    sandbox.write("all/rows.json", "[1]");
    assert_eq!(
        sandbox.campaign(&["run", "all", "--jobs", "3", "--json", "--out", "whole"]).exits(1).stdout.lines().count(),
        3
    );
    assert_eq!(sandbox.campaign(&["run", "all", "--shard", "1/2"]).exits(0).stdout.lines().count(), 2);
    sandbox.campaign(&["run", "all", "--shard", "2/2"]).exits(1).on_stderr("experiment_b");
    sandbox.campaign(&["verify", "validation"]).exits(0).on_stdout("3 runs: 3 intact");
    sandbox.campaign(&["run", "all", "all/a.json"]).exits(2).on_stderr("would share the folder");
    sandbox.write("all/d.json", "{").campaign(&["run", "all"]).exits(2).on_stderr("d.json");
}
