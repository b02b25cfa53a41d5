//! Servers that hang, die, or leave a mess.

use std::fs;

use crate::support::*;

#[test]
fn a_timeout_is_cancelled_and_its_late_reply_goes_to_nobody() {
    let cases = json!([
        {"name": "slow", "tool": "hold", "arguments": {"v": "slow"}, "timeout": 0.1, "outcome": "timeout"},
        {"name": "next", "tool": "release", "arguments": {"v": "next"}, "expect": "payload.v == 'next'"},
    ]);
    let sandbox = Sandbox::new();
    let run = sandbox.run(&of_cases(cases), &[]);
    assert_eq!(
        run.passed().sent("notifications/cancelled")[0]["params"]["requestId"],
        run.receipt("slow")["request_ids"][0]
    );
    assert_eq!(run.receipt("next")["server_generation"], 1);
}

#[test]
fn a_server_that_stops_reading_times_out_and_is_replaced() {
    let big = json!({"name": "big", "tool": "echo", "arguments": {"v": "x".repeat(1 << 20)}, "timeout": 0.3, "outcome": "timeout"});
    Sandbox::new().run(&of_cases(json!([{"name": "a", "tool": "deafen"}, big, echo("next")])), &[]).passed();
}

#[test]
fn the_next_case_is_not_blamed_when_a_cancellation_kills_the_server() {
    let cases = json!([{"name": "a", "tool": "hang", "timeout": 0.1, "outcome": "timeout"}, echo("next")]);
    let sandbox = Sandbox::new();
    assert_eq!(
        sandbox.run(&protocol(&["--on-cancel", "die"], json!({"cases": cases})), &[]).passed().receipt("next")["server_generation"],
        2
    );
}

#[test]
fn a_dead_server_is_restarted_until_the_restarts_are_used_up() {
    let die = |name: &str| json!({"name": name, "tool": "exit", "arguments": {"stderr": "last words"}});
    let state = json!({"name": "state", "tool": "state", "expect": "payload.calls == 2"});
    let cases = json!([script("holder", "(sleep 100 &)"), die("first"), state, die("second"), echo("rest")]);
    let sandbox = Sandbox::new();
    let run = sandbox
        .run(&protocol(&[], json!({"server": {"restarts": 1, "on_start": [{"tool": "hello"}]}, "cases": cases})), &[]);
    run.ended("first", "server_exit")
        .ended("rest", "not_sent")
        .has("failed", &["case:first", "case:second", "case:rest"]);
    run.exits(1).on_stderr("exited with status 3").on_stderr("| last words").on_stderr("server.restarts");
    assert_eq!(run.receipt("state")["server_generation"], 2);
    let tools: Value = run.sent("tools/call").iter().map(|call| call["params"]["name"].clone()).collect();
    assert_eq!(tools, json!(["hello", "sh", "exit", "hello", "state", "exit"]));
}

#[test]
fn a_server_that_never_comes_up_leaves_a_sealed_failed_run() {
    for (server, cause) in [
        (json!({"command": "no-such-server"}), "not found"),
        (json!({"command": "./p.json"}), "not executable"),
        (json!({"command": testserver(), "args": ["--crash", "missing module"]}), "| missing module"),
        (
            json!({"command": testserver(), "args": ["--delay", "100"], "startup_timeout": 0.2}),
            "server.startup_timeout",
        ),
        (json!({"command": testserver(), "on_start": [{"tool": "exit"}]}), "exited with status 3"),
    ] {
        let sandbox = Sandbox::new();
        let run = sandbox.run(&json!({"experiment": "t", "server": server, "cases": [echo("a")]}), &[]);
        run.ended("a", "not_sent").has("failed", &["case:a", "run:complete"]).exits(4).on_stderr(cause);
    }
}

#[test]
fn nothing_in_the_process_group_outlives_the_run() {
    let cases = json!([script("child", "{ (trap '' TERM; exec sleep 100) & echo $! > workspace/pid; }"), {"name": "state", "tool": "state"}]);
    let sandbox = Sandbox::new();
    let run = sandbox.run(&protocol(&["--stubborn", "yes"], json!({"cases": cases})), &[]);
    assert!(!is_running(&run.passed().text("workspace/pid")));
    assert!(!is_running(&run.receipt("state")["payload"]["pid"].to_string()));
}

#[test]
fn whatever_is_left_in_the_workspace_is_sealed_without_following_links() {
    let sandbox = Sandbox::new();
    sandbox.write("outside.txt", fake_token());
    let mess = "cd workspace && mkfifo fifo && ln -s loop loop && ln -s ../../../../outside.txt out && ln -s / root && echo {} > manifest.json \
        && touch \"$(printf 'new\\nline')\" \"$(printf 'bad\\377')\" && mv ../../../../socket . && mkdir -p $(printf 'd/%.0s' $(seq 150)) && chmod 0 manifest.json d";
    drop(std::os::unix::net::UnixListener::bind(sandbox.path("socket")).unwrap());
    let artifacts =
        json!({"fifo": {"from": "${{ run.workspace }}/fifo"}, "link": {"from": "${{ run.workspace }}/out"}});
    let run = sandbox.run(&protocol(&[], json!({"cases": [script("mess", mess)], "artifacts": artifacts})), &[]);
    let manifest = read_json(run.passed().folder.join("manifest.json"));
    let entry = |path: &str| {
        manifest["files"]
            .as_array()
            .unwrap()
            .iter()
            .find(|file| file["path"] == format!("workspace/{path}"))
            .unwrap()
            .clone()
    };
    assert_eq!(
        (entry("out")["kind"].clone(), entry("out")["sha256"].clone()),
        (json!("symlink-target"), json!(sha256(b"../../../../outside.txt")))
    );
    assert_eq!(
        ["manifest.json", "new\nline", "bad%FF"].map(|path| entry(path)["bytes"].clone()),
        [json!(3), json!(0), json!(0)]
    );
    assert_eq!(read_json(run.folder.join("run.json"))["removed"], json!(["workspace/fifo", "workspace/socket"]));
    assert_eq!(run.summary["artifacts"]["link"]["found"], false);
    sandbox.campaign(&["verify", "validation"]).exits(0).never_says("runs:");
}

#[test]
fn tampering_fails_the_run_and_names_the_file() {
    for (mischief, file) in [
        ("echo {} > receipts/01_a.json", "receipts/01_a.json"),
        ("echo {} > protocol.json", "protocol.json"),
        ("rm run.json catalog.json", "catalog.json"),
        ("echo x >> transcript.jsonl", "transcript.jsonl"),
        ("echo x >> run-events.jsonl", "run-events.jsonl"),
        ("echo {} > manifest.json; mkdir summary.json", "summary.json"),
        ("cp receipts/01_a.json receipts/09_a.json", "receipts/09_a.json"),
        ("rm -r receipts; ln -s ../../../elsewhere receipts", "receipts"),
    ] {
        let sandbox = Sandbox::new();
        fs::create_dir(sandbox.path("elsewhere")).unwrap();
        let run = sandbox.run(&of_cases(json!([echo("a"), script("mischief", mischief), echo("b")])), &[]);
        run.exits(1).on_stderr("run:tampered").on_stderr(&format!("something else changed {file};"));
        assert!(files_below(&sandbox.path("elsewhere")).is_empty());
    }
}

#[test]
fn a_disk_that_takes_no_more_exits_4_and_keeps_the_pointer() {
    let sandbox = Sandbox::new();
    sandbox.run(&of_cases(json!([echo("a")])), &[]).passed();
    let pointer = || fs::read(sandbox.path("validation/experiment_t/latest.json")).unwrap();
    let before = pointer();
    sandbox.write("p.json", of_cases(json!([{"name": "a", "tool": "big", "arguments": {"bytes": 1 << 20}}])));
    Finished::of(sandbox.program("sh").args([
        "-c",
        "ulimit -f 100; exec \"$0\" run p.json --campaign-id full",
        CAMPAIGN,
    ]))
    .exits(4)
    .on_stderr("File too large");
    sandbox.campaign(&["run", "p.json", "--out", "p.json/below"]).exits(4).on_stderr("Not a directory");
    assert_eq!(pointer(), before);
    sandbox.sealed(sandbox.campaign(&["seal", "validation/experiment_t/full"]));
}

#[test]
fn sixteen_runs_share_one_folder() {
    let sandbox = Sandbox::new();
    sandbox.write("p.json", of_cases(json!([{"name": "a", "tool": "echo", "arguments": {"id": "${{ run.id }}"}, "expect": "payload.id == run.id"}])));
    let children: Vec<_> = (0..16).map(|_| sandbox.command(&["run", "p.json"]).spawn().unwrap()).collect();
    children.into_iter().for_each(|child| assert_eq!(sandbox.finish(child).code, 0));
    sandbox.campaign(&["verify", "validation"]).exits(0).on_stdout("16 runs: 16 intact");
    sandbox.campaign(&["verify", "validation/experiment_t/latest.json"]).exits(0).on_stdout("latest.json agree");
}

#[test]
fn closed_streams_change_no_exit_code() {
    for (check, code) in [("true", 0), ("false", 1)] {
        let sandbox = Sandbox::new();
        let mut child = sandbox.start(&protocol(&["--delay", "0.2"], json!({"gates": {"g": check}})), &["--json"]);
        drop((child.stdout.take(), child.stderr.take()));
        assert_eq!(child.wait().unwrap().code(), Some(code));
    }
}
